"""Sliding a model's window over series of any length, to fill their gaps or to score them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import RULES, interpolated, mean_of_known, nearest_known
from tsfast.data.statistics import levels_and_scales
from tsfast.data.windows import Positions, Rows, cut

Inputs = dict[str, NDArray]

FARTHEST = 1e4
"""In scales, for a model's input. A channel that was constant in fitting has almost no scale."""


class EndToEnd(Protocol):
    @property
    def values(self) -> NDArray[np.float64]: ...
    @property
    def starts(self) -> Rows: ...
    @property
    def ends(self) -> Rows: ...


class Stretches(NamedTuple):
    values: NDArray
    starts: Rows
    ends: Rows


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of a panel, each centred in float64 and divided by its series' scale."""

    values: NDArray[np.float64]
    scales: NDArray[np.float64]
    positions: Positions
    starts: Rows
    ends: Rows
    length: int

    def cut(self, numbers: Rows) -> tuple[NDArray[np.float32], NDArray, NDArray]:
        """The scaled windows, their centres and their scales."""
        series, first = self.positions.find(numbers)
        windows = cut(self.values, first, self.length, self.starts[series], self.ends[series])
        centres, scales = mean_of_known(windows)[:, None], self.scales[series, None]
        scaled = ((windows - centres) / scales).clip(-FARTHEST, FARTHEST)
        return scaled.astype(np.float32), centres, scales


class Sweep(NamedTuple):
    length: int
    predict: Callable[[Inputs], NDArray]
    batches: Callable[[int], Iterable[Rows]]

    def over(
        self,
        data: EndToEnd,
        scales: NDArray[np.float64],
        inputs_of: Callable[[NDArray[np.float32]], Inputs],
        gaps_only: bool = False,
        limits: NDArray[np.float64] | None = None,
        outputs: tuple[int, ...] = (),
    ) -> NDArray[np.float64]:
        """[row, channel]: the mean of overlapping windows, each weighing most at its middle.

        It is NaN where no window had a value of the channel. `limits` [series, 2, channel] bound
        the level at which a window's output is put back. `outputs` are axes in front of both the
        predictions and the result.
        """
        length, stride = self.length, max(1, self.length // 4)
        lasts = np.maximum(data.ends - length, data.starts)
        grid = Positions(data.starts, lasts + stride, stride)
        series, firsts = grid.find(np.arange(len(grid)))
        firsts = np.minimum(firsts, lasts[series])
        if gaps_only:
            gaps = np.append(0, np.isnan(data.values).any(1).cumsum())
            wanted = gaps[np.minimum(firsts + length, data.ends[series])] > gaps[firsts]
            series, firsts = series[wanted], firsts[wanted]
        bounds = data.starts[series], data.ends[series], length
        windows = Windows(data.values, scales[series], Positions(firsts, firsts + 1), *bounds)
        total, weight = np.zeros((*outputs, *data.values.shape)), np.zeros(data.values.shape)
        taper = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))[:, None]
        anchors = np.full_like(scales, np.nan)  # Sums are taken from these, to keep their digits.
        for batch in self.batches(len(firsts)):
            scaled, centres, own_scales = windows.cut(batch)
            offsets = self.predict(inputs_of(scaled)) * own_scales
            if limits is not None:
                centres = centres.clip(limits[series[batch], :1], limits[series[batch], 1:])
            for own, first, centre, offset in zip(
                series[batch],
                firsts[batch],
                centres[:, 0],
                np.moveaxis(offsets, -3, 0),
                strict=True,
            ):
                anchors[own] = np.where(np.isnan(anchors[own]), centre, anchors[own])
                rows = slice(first, min(first + length, data.ends[own]))
                count, known = rows.stop - first, ~np.isnan(centre)
                weighted = np.where(known, taper * (offset + (centre - anchors[own])), 0)
                total[..., rows, :] += weighted[..., :count, :]
                weight[rows] += (taper * known)[:count]
        return total / np.where(weight > 0, weight, np.nan) + _per_row(anchors, data)


def imputer_inputs(x: NDArray[np.float32]) -> Inputs:
    steps, (before, after) = np.arange(x.shape[1])[:, None], nearest_known(x)
    distance = np.minimum(abs(steps - before), abs(after - steps))
    return {"x": x, "line": interpolated(x, 0), "distance": distance.astype(np.float32)}


def filled(
    data: EndToEnd, model: str, sweep: Sweep, levels: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A channel of which a series has no value takes its item of `levels`."""
    if model in RULES:
        return _by_rule(data.values.copy(), data, RULES[model], levels)
    _, scales = levels_and_scales(data.values, data.starts, data.ends)
    return _completed(data, sweep.over(data, scales, imputer_inputs, gaps_only=True), levels)


def filled_with_bounds(
    data: EndToEnd, sweep: Sweep, levels: NDArray, usual_scales: NDArray, multiples: list[float]
) -> list[NDArray[np.float64]]:
    """The filled values, and then a bound at each multiple of the draws' spread on that side.

    The sweep gives the middle, and one spread below and above it.
    """
    own_levels, scales = levels_and_scales(data.values, data.starts, data.ends)
    middle, low, high = sweep.over(data, scales, imputer_inputs, gaps_only=True, outputs=(3,))
    values, missing = _completed(data, middle, levels), np.isnan(data.values)
    # Where no window reaches, a value may be anywhere that the series goes.
    widest = _per_row(np.where(np.isnan(own_levels), usual_scales, scales), data)
    spreads = [np.where(np.isnan(middle), widest, abs(side - middle)) for side in (low, high)]
    bounds = (np.where(missing, values + m * spreads[m > 0], values) for m in multiples)
    floors = _floors(data)
    return [values, *(np.maximum(bound, floors) for bound in bounds)]


def _completed(data: EndToEnd, estimates: NDArray, levels: NDArray) -> NDArray[np.float64]:
    values = np.where(np.isnan(data.values), np.maximum(estimates, _floors(data)), data.values)
    # What is left lies further from any value than a window reaches.
    return _by_rule(values, data, interpolated, levels)


def _floors(data: EndToEnd) -> NDArray[np.float64]:
    """An amount that is never negative stays so."""
    return _per_row(np.where(np.fmin.reduceat(data.values, data.starts) >= 0, 0, -np.inf), data)


def _by_rule(values: NDArray, data: EndToEnd, rule: Callable, levels: NDArray) -> NDArray:
    gaps = np.flatnonzero(np.isnan(values).any(1))
    for series in set(data.ends.searchsorted(gaps, "right").tolist()):
        rows = slice(data.starts[series], data.ends[series])
        values[rows] = rule(values[rows], levels)
    return values


def squared_errors(
    data: EndToEnd, sweep: Sweep, fitted: dict[str, Any], places: Rows
) -> NDArray[np.float64]:
    """In the scales of the fit, since new data's own would shrink with its anomalies.

    `places` says which of the `fitted` series each one is. With -1 it is judged by its own scale,
    unless there was only one.
    """
    scales, limits, unknown = fitted["scales"][places], fitted["limits"][places], places < 0
    if unknown.any() and len(fitted["names"]) > 1:
        own = levels_and_scales(data.values, data.starts, data.ends)[1]
        scales = np.where(unknown[:, None], own, scales)
        limits[unknown] = [[-np.inf], [np.inf]]
    expected = sweep.over(data, scales, lambda x: {"x": interpolated(x, 0)}, limits=limits)
    return np.square((data.values - expected) / _per_row(scales, data))


def anomaly_scores(errors: NDArray[np.float64], usual: NDArray[np.float64]) -> NDArray[np.float64]:
    return mean_of_known((errors / usual).T)


def _per_row(of_series: NDArray, data: EndToEnd) -> NDArray:
    return of_series.repeat(data.ends - data.starts, 0)
