"""The DeepAR paper's measures of sample paths [series, horizon, path] against the truth.

The truth is [series, horizon]. A step or a span whose truth has a NaN is left out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.frames import to_pandas
from tsfast.data.framing import checked_span, quantiles_of

Reals = NDArray[np.float64]
Span = tuple[int, int] | None

DECILES = tuple(tenths / 10 for tenths in range(1, 10))


def paths_and_truth(backtest: Any) -> tuple[Reals, Reals]:
    """From the table of `cross_validation(..., paths=True)`. Each cutoff counts as a series."""
    table = to_pandas(backtest)
    paths = table.filter(regex=r"-path-\d+$")
    if paths.empty:
        raise ValueError("the table has no paths; make it with cross_validation(paths=True)")
    order = table.sort_values(["cutoff", "unique_id", "ds"]).index
    count = len(table.drop_duplicates(["cutoff", "unique_id"]))
    truth = table["y"][order].to_numpy(float).reshape(count, -1)
    return paths.loc[order].to_numpy(float).reshape(*truth.shape, -1), truth


def rho_risk(paths: Reals, truth: Reals, rho: float, span: Span = None) -> float:
    """The weighted quantile loss of single steps, or of the total over a `span` counted from 1."""
    return _risks(paths, truth, [rho], span)[0]


def weighted_quantile_loss(paths: Reals, truth: Reals) -> float:
    """The mean risk of the nine deciles."""
    return float(np.mean(_risks(paths, truth, DECILES, None)))


def nd(paths: Reals, truth: Reals) -> float:
    return rho_risk(paths, truth, 0.5)


def nrmse(paths: Reals, truth: Reals) -> float:
    paths, truth = _known(paths, truth, None)
    return float(np.sqrt(np.square(truth - quantiles_of(paths, [0.5])).mean()) / abs(truth).mean())


def coverage(paths: Reals, truth: Reals, shares: Sequence[float], span: Span = None) -> Reals:
    """The share of truths below each quantile, which should be that quantile.

    A truth that equals some draws, as counts do, is spread evenly over their ranks.
    """
    paths, truth = _known(paths, truth, span)
    below, ties = (paths < truth[:, None]).sum(1), (paths == truth[:, None]).sum(1)
    ranks = np.multiply(shares, paths.shape[1] + 1)
    return np.array([((rank - below) / (ties + 1)).clip(0, 1).mean() for rank in ranks])


def probabilistic_scores(paths: Reals, truth: Reals) -> dict[str, float]:
    whole, (low, high) = (1, truth.shape[1]), coverage(paths, truth, [0.1, 0.9])
    return {
        "ND": nd(paths, truth),
        "NRMSE": nrmse(paths, truth),
        "0.9-risk": rho_risk(paths, truth, 0.9),
        "0.5-risk of the total": rho_risk(paths, truth, 0.5, whole),
        "0.9-risk of the total": rho_risk(paths, truth, 0.9, whole),
        "weighted quantile loss": weighted_quantile_loss(paths, truth),
        "80% coverage": float(high - low),
    }


def plot_calibration(paths: Reals, truth: Reals) -> Any:
    """Coverage of single steps and of the horizon's total. Needs matplotlib.

    The total is shown again with the paths shuffled at each step, which removes their dependence.
    """
    from tsfast.data.figures import Figure

    shares, whole = np.linspace(0.02, 0.98, 49).tolist(), (1, truth.shape[1])
    shuffled = np.random.default_rng(0).permuted(paths, axis=2)
    figure = Figure(figsize=(5.5, 5.5), layout="constrained")
    axis = figure.subplots()
    axis.plot([0, 1], [0, 1], "0.7", linewidth=1, label="ideal")
    axis.plot(shares, coverage(paths, truth, shares), label="single steps")
    axis.plot(shares, coverage(paths, truth, shares, whole), label=f"total of {whole[1]} steps")
    axis.plot(shares, coverage(shuffled, truth, shares, whole), ":", label="total, paths shuffled")
    axis.set(xlabel="quantile", ylabel="share of outcomes below it", xlim=(0, 1), ylim=(0, 1))
    axis.set_title("Calibration", loc="left", fontweight="bold")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False)
    return figure


def _known(paths: Reals, truth: Reals, span: Span) -> tuple[Reals, Reals]:
    """[outcome, path] and [outcome]."""
    if np.ndim(paths) != 3 or np.shape(paths)[:2] != np.shape(truth):
        raise ValueError(
            "paths must be [series, horizon, path] and the truth [series, horizon], "
            f"not {list(np.shape(paths))} and {list(np.shape(truth))}"
        )
    if span is not None:
        steps = checked_span(span, truth.shape[1])
        paths, truth = paths[:, steps].sum(1), truth[:, steps].sum(1)
    return paths[~np.isnan(truth)], truth[~np.isnan(truth)]


def _risks(paths: Reals, truth: Reals, rhos: Sequence[float], span: Span) -> list[float]:
    paths, truth = _known(paths, truth, span)
    excess = truth - quantiles_of(paths, rhos)
    losses = excess * (np.array(rhos)[:, None] - (excess <= 0))
    return (2 * losses.sum(1) / abs(truth).sum()).tolist()
