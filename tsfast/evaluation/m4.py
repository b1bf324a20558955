"""The M4 competition's protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.log import listed
from tsfast.data.panel import Panel, as_panel
from tsfast.data.windows import Batch, Positions, Rows, cut
from tsfast.evaluation.experiment import Experiment
from tsfast.nn.losses import smape
from tsfast.training import predictions

# Each group's horizon, its season, and among how many last horizons its training cuts are drawn.
GROUPS = {
    "Yearly": (6, 1, 1.5),
    "Quarterly": (8, 4, 1.5),
    "Monthly": (18, 12, 1.5),
    "Weekly": (13, 1, 10),
    "Daily": (14, 1, 10),
    "Hourly": (48, 24, 10),
}


@dataclass(frozen=True, eq=False)
class _Cuts:
    panel: Panel
    origins: Positions
    ends: Rows
    horizon: int

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self, indices: Rows) -> Batch:
        (series, origins), values, context = (
            self.origins.find(indices),
            self.panel.values,
            2 * self.horizon,
        )
        x = cut(values, origins - context, context, self.panel.starts[series], origins)
        y = cut(values, origins, self.horizon, origins, self.ends[series])
        return {"x": np.nan_to_num(x).astype(np.float32)}, y.astype(np.float32)


def m4(experiment: Experiment, data: Any, test: Any) -> dict[str, dict[str, float]]:
    """The last horizon of the training series, and not the test, chooses the epoch."""
    if experiment.dataset.title() not in GROUPS:
        raise ValueError(
            f"the M4 group must be one of {listed(GROUPS)}, not {experiment.dataset!r}"
        )
    (horizon, season, reach), panel, future = (
        GROUPS[experiment.dataset.title()],
        as_panel(data),
        as_panel(test),
    )
    if (
        panel.names is None
        or not panel.names.equals(future.names)
        or (future.lengths != horizon).any()
    ):
        raise ValueError(f"the test file must hold {horizon} values of each training series")
    splits = np.maximum(panel.ends - horizon, panel.starts + 2)
    firsts = np.maximum(splits - int(reach * horizon), panel.starts + 1)
    training = _Cuts(panel, Positions(firsts, splits), splits, horizon)
    validation, last = (
        _Cuts(panel, Positions(at, at + 1), panel.ends, horizon) for at in (splits, panel.ends)
    )
    experiment.one_pass_per_epoch(len(splits))
    sizes = {"task": "forecast", "seq_len": 2 * horizon, "pred_len": horizon, "enc_in": 1}
    network = experiment.trained(training, validation, smape, **sizes)
    ours = np.concatenate([y[:, :, 0].cpu().numpy() for y, _ in predictions(network, last, 256)])
    histories, truth = (
        np.split(panel.values[:, 0], panel.starts[1:]),
        future.values.reshape(-1, horizon),
    )
    naive = np.stack([naive2(history, horizon, season) for history in histories])
    baseline = m4_scores(naive, truth, histories, season)
    figures = {experiment.model: m4_scores(ours, truth, histories, season), "Naive2": baseline}
    return {
        name: own | {"OWA": sum(own[k] / baseline[k] for k in own) / 2}
        for name, own in figures.items()
    }


def m4_scores(
    forecast: NDArray, truth: NDArray, histories: list[NDArray], season: int
) -> dict[str, float]:
    errors = abs(forecast - truth)
    scales = np.array([abs(history[season:] - history[:-season]).mean() for history in histories])
    return {
        "sMAPE": (200 * errors / (abs(forecast) + abs(truth))).mean(),
        "MASE": (errors / scales[:, None]).mean(),
    }


def naive2(history: NDArray[np.float64], horizon: int, season: int) -> NDArray[np.float64]:
    """The last value, adjusted by a classical multiplicative season if a 90% test finds one."""
    count, centred = len(history), history - history.mean()
    if season == 1 or count < 3 * season:
        return np.full(horizon, history[-1])
    likeness = np.array([centred[lag:] @ centred[:-lag] for lag in range(1, season + 1)]) / (
        centred @ centred
    )
    if abs(likeness[-1]) <= 1.645 * np.sqrt((1 + 2 * np.square(likeness[:-1]).sum()) / count):
        return np.full(horizon, history[-1])
    window = np.convolve(np.ones(season), [0.5, 0.5] if season % 2 == 0 else [1]) / season
    steps = np.arange(len(window) // 2, count - len(window) // 2)
    ratios = history[steps] / np.convolve(history, window, "valid")
    index = np.bincount(steps % season, ratios) / np.bincount(steps % season)
    return history[-1] / index[(count - 1) % season] * index[(count + np.arange(horizon)) % season]
