"""Fitting a model that draws paths, and forecasting with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from tsfast import models
from tsfast.data.calendar import Times, clock_times, frequency_code
from tsfast.data.framing import Contexts, Framing, not_counts, quantiles_of
from tsfast.data.gaps import interpolated
from tsfast.data.panel import Panel
from tsfast.data.statistics import mean_sizes, window_statistics
from tsfast.data.windows import Batch, Positions, Rows, Subset, cut, seasonal_naive, spread_evenly
from tsfast.estimators.forecasting.examples import History
from tsfast.estimators.forecasting.recent import Recent
from tsfast.native.likelihoods import COUNTS, number_of
from tsfast.ops.checks import check_positive

if TYPE_CHECKING:
    from tsfast.estimators.forecasting.forecaster import Forecaster

_LARGEST_USUAL_COUNT = 100  # Beyond it a continuous likelihood fits as well, and learns faster.
_MOST_VALIDATED, _MOST_REPORTED, _REPORTED_PATHS = 1000, 256, 31


@dataclass(frozen=True, eq=False)
class _Examples:
    """An example for each channel of each origin, repeated `copies` [series * channel] times."""

    history: History
    times: Times | None
    framing: Framing
    length: int
    first: Rows
    last: Rows
    ends: Rows
    copies: Rows

    @cached_property
    def _positions(self) -> Positions:
        counts = (self.last - self.first).repeat(self.history.values.shape[1]) * self.copies
        return Positions(0 * counts, counts)

    def __len__(self) -> int:
        return len(self._positions)

    def batch(self, indices: Rows) -> Batch:
        return self.framing.frame(*self.cut(indices))[:2]

    def cut(self, indices: Rows) -> tuple[Contexts, NDArray[np.float64]]:
        history, length, total = self.history, self.length, self.length + self.framing.horizon
        pairs, numbers = self._positions.find(indices)
        series, channels = np.divmod(pairs, history.values.shape[1])
        origins = self.first[series] + numbers % (self.last - self.first)[series]
        where = origins - length, total, history.starts[series], self.ends[series]
        window = cut(history.values, *where, channels)[:, :, 0]
        future = np.empty((len(series), total, 0), np.float32)
        if history.future.size:
            future = interpolated(cut(history.future, *where), 0)
        last = None if self.times is None else self.framing.step_before(self.times[origins])
        return Contexts(window[:, :length], last, future, history.static[series]), window[
            :, length:
        ]


def check_draws_paths(model: str) -> None:
    if not models.get(model).draws_paths:
        raise ValueError(f"{model} draws no paths; use level for intervals, or the deepar model")


def fit(own: "Forecaster", panel: Panel, splits: Rows) -> NDArray[np.float64]:
    """Gives the series' scales."""
    if own.jointly or own._covariates()["past"]:
        raise ValueError(
            f"{own.model} reads one series at a time, and covariates that are known ahead; "
            "it takes neither jointly=True nor past_covariates"
        )
    arguments, history = own._arguments(), own._history(panel, splits, coded=True)
    options = {name: arguments.pop(name) for name in ("scaling", "weight_cap", "num_paths")}
    check_positive(weight_cap=options["weight_cap"], num_paths=options["num_paths"])
    sizes = mean_sizes(panel.values, panel.starts, splits)
    arguments["likelihood"] = _likelihood(arguments["likelihood"], panel, sizes)
    lags = arguments["lags"] = arguments["lags"] or _default_lags(
        own.season_length_, splits - panel.starts
    )
    if not isinstance(lags, list | tuple) or not all(
        type(lag) is int and 0 < lag < panel.lengths.max() for lag in lags
    ):
        raise ValueError(
            f"lags must be positive integers under the longest series' length, not {lags!r}"
        )
    length = own.input_size_ = max(lags) + (own.input_size or max(2 * own.horizon, 16))
    counts = arguments["likelihood"] == COUNTS
    own.framing_ = framing = _framing(
        own, panel, history, sizes + counts, counts, max(lags), options
    )
    times = _clock(panel.source.frame[panel.source.time]) if framing.freq else None
    examples = partial(_Examples, history, times, framing, length)
    copies = _copies(sizes + counts, options["weight_cap"])
    training = examples(panel.starts, splits, splits, copies)
    held = examples(splits, np.maximum(panel.ends - own.horizon + 1, splits), panel.ends, copies)
    arguments |= {
        "seq_len": length,
        "pred_len": own.horizon,
        "enc_in": 1,
        "num_features": framing.width(history.future.shape[1], history.static.shape[1]),
        "cardinalities": [len(table) - 1 for table in framing.by_category.values()],
    }
    about = (
        f"{sizes.size:,} series, {arguments['likelihood']}: {length} steps in, {own.horizon} out"
    )
    own._train(
        arguments, training, Subset(held, spread_evenly(len(held), _MOST_VALIDATED)), None, about
    )
    contexts, truth = held.cut(spread_evenly(len(held), _MOST_REPORTED))
    (median,) = quantiles_of(framing.sample(contexts, _network(own), _REPORTED_PATHS), [0.5])
    context, season = interpolated(contexts.values[:, :, None], 0), min(own.season_length_, length)
    scales = window_statistics(context, season)[1]
    naive = seasonal_naive(context, season, own.horizon)[:, :, 0]
    own._report(abs(median - truth) / scales, abs(naive - truth) / scales)
    return history.scales


def columns(
    own: "Forecaster", recent: Recent, ahead: NDArray[np.float32], levels: list[float]
) -> list[NDArray[np.float64]]:
    """[series * channel, horizon]: the median, the lower bounds and the upper ones, ascending."""
    shares = [
        0.5,
        *(0.5 - level / 200 for level in levels[::-1]),
        *(0.5 + level / 200 for level in levels),
    ]
    return list(quantiles(own, recent, ahead, shares))


def quantiles(
    own: "Forecaster",
    recent: Recent,
    ahead: NDArray[np.float32],
    shares: list[float],
    span: slice | None = None,
) -> NDArray[np.float64]:
    """[share, series * channel, step]: of each step, or of the total over `span`."""
    out = np.empty((len(shares), recent.levels.size, 1 if span else own.horizon_))
    for batch, paths in each_batch(own, recent, ahead):
        out[:, batch] = quantiles_of(paths, shares, span)
    return out


def each_batch(
    own: "Forecaster", recent: Recent, ahead: NDArray[np.float32]
) -> Iterator[tuple[Rows, NDArray[np.float64]]]:
    """Some series' numbers, and their paths [series, horizon, path]."""
    framing, channels = own.framing_, recent.values.shape[2]
    if framing.counts and (wrong := not_counts(recent.values)).any():
        series, _, channel = at = tuple(np.argwhere(wrong)[0])
        name = recent.labels()[series * channels + channel]
        raise ValueError(f"the model is of counts, but series {name!r} holds {recent.values[at]}")
    last = _clock(recent.last) if framing.freq else None
    size = framing.series_at_once(own.input_size_)
    for batch in own._in_batches(recent.levels.size, "sampling", size):
        series, channel = np.divmod(batch, channels)
        future = interpolated(np.concatenate([recent.future[series], ahead[series]], 1), 0)
        values, times = recent.values[series, :, channel], None if last is None else last[series]
        yield (
            batch,
            framing.sample(Contexts(values, times, future, recent.static[series]), _network(own)),
        )


def _clock(times: Any) -> Times:
    if times.dtype.kind != "M":
        raise ValueError("the model reads the calendar, so the history needs dates")
    return clock_times(times)


def _network(own: "Forecaster") -> Any:
    device = next(own.model_.parameters()).device

    @torch.no_grad()
    def sample(paths: int, **inputs: NDArray) -> NDArray:
        tensors = {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}
        return own.model_.sample(**tensors, paths=paths).cpu().numpy()  # type: ignore[operator]

    return sample


def _likelihood(name: str, panel: Panel, sizes: NDArray[np.float64]) -> str:
    if name != "auto":
        number_of(name)
    if name not in ("auto", COUNTS):
        return name
    if np.isnan(sizes).all():
        raise ValueError("the training rows hold no value")
    if name == "auto" and np.nanmedian(sizes) > _LARGEST_USUAL_COUNT:
        return "student-t"
    for rows in (slice(at, at + 100_000) for at in range(0, len(panel.values), 100_000)):
        if (wrong := not_counts(panel.values[rows])).any():
            if name == "auto":
                return "student-t"
            row, channel = np.argwhere(wrong)[0] + (rows.start, 0)
            raise ValueError(
                f"the {COUNTS} likelihood needs whole numbers from 0, but "
                f"{panel.describe(row, channel)} is {panel.values[row, channel]}"
            )
    return COUNTS


def _default_lags(season: int, lengths: Rows) -> list[int]:
    """The last steps, and those around one and two seasons back, as far as the series reach."""
    seasonal = [season - 1, season, season + 1, 2 * season] * (season > 1)
    longest = max(1, int(0.75 * np.median(lengths)))
    return sorted({lag for lag in (*range(1, 8), *seasonal) if lag <= longest})


def _framing(
    own: "Forecaster",
    panel: Panel,
    history: History,
    sizes: NDArray[np.float64],
    counts: bool,
    reach: int,
    options: dict[str, Any],
) -> Framing:
    logs = pd.DataFrame(np.log(np.where(sizes > 0, sizes, np.nan))).mean(axis=1)
    usual = float(np.nan_to_num(logs.mean()))
    by_category = {
        column: np.append(
            (logs - usual)
            .groupby(history.static[:, column])
            .mean()
            .reindex(range(len(rule["categories"])))
            .fillna(0),
            0,
        )
        for column, rule in enumerate(own.encoders_["static"].columns.values())
        if "categories" in rule
    }
    step = panel.step
    dated = panel.times(panel.starts[:1]).dtype.kind == "M"
    return Framing(
        counts=counts,
        scaling=bool(options["scaling"]),
        never_negative=not np.fmin.reduce(panel.values, None) < 0,
        reach=reach,
        horizon=own.horizon,
        paths=options["num_paths"],
        seed=int(own.random_state or 0),
        step={"unit": step.unit, "size": step.size},
        freq=frequency_code(step.seconds) if dated and step.seconds else None,
        floor=1e-3 * float(sizes.min(where=sizes > 0, initial=1)),
        usual=usual,
        spread=float(np.fmax(logs.std(), 1)),
        by_category=by_category,
    )


def _copies(sizes: NDArray[np.float64], cap: int) -> Rows:
    """In proportion to size, from 1 for the small series to `cap` for the largest hundredth."""
    sizes = np.nan_to_num(sizes).ravel()
    return np.rint(cap * sizes / (np.percentile(sizes, 99) or 1)).clip(1, cap).astype(np.int64)
