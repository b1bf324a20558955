"""Stretches of irregular series as a model's padded inputs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsfast.data.events import Events
from tsfast.data.scaling import Scaler
from tsfast.data.windows import Batch, Rows

Reals = NDArray[np.float64]

_FARTHEST = 10.0  # In deviations.


def scaler_of(events: Events, rows: NDArray[np.bool_], count: int) -> Scaler:
    """For each variable, with its most extreme values drawn in: records have typing slips."""
    order, means, scales = events.variables.argsort(kind="stable"), [], []
    for own in np.split(order, events.variables[order].searchsorted(np.arange(1, count))):
        values = events.values[own[rows[own]] if rows[own].any() else own]
        drawn_in = values.clip(*np.quantile(values, [0.005, 0.995]))
        scaler = Scaler.fit((drawn_in if np.ptp(drawn_in) else values)[:, None])
        means.append(scaler.mean[0])
        scales.append(scaler.scale[0])
    return Scaler(np.array(means), np.array(scales))


def padded_rows(firsts: Rows, ends: Rows) -> tuple[Rows, NDArray[np.bool_]]:
    """[window, slot]: rows, and which of them lie within their window."""
    rows = firsts[:, None] + np.arange((ends - firsts).max(initial=1))
    inside = rows < ends[:, None]
    return rows * inside, inside


@dataclass(frozen=True, eq=False)
class EventWindows:
    """Each is a series' `history` up to a cutoff, with targets within `horizon` of that."""

    events: Events
    scaler: Scaler
    series: Rows
    cutoffs: Reals
    history: float
    horizon: float
    patches: int
    ends: Rows | None = None
    """For each series, the first row that may not be a target."""
    labels: Rows | None = None
    """Of the series, for classification, whose windows take whatever follows their cutoff too."""

    def __len__(self) -> int:
        return len(self.series)

    def rows(self, indices: Rows) -> tuple[Rows, Rows]:
        series, cutoffs = self.series[indices], self.cutoffs[indices]
        if not self.horizon:
            return self.events.starts[series], self.events.ends[series]
        return self.events.since(series, cutoffs - self.history), self.events.after(series, cutoffs)

    def inputs(self, indices: Rows) -> dict[str, NDArray]:
        rows, inside = padded_rows(*self.rows(indices))
        times = self.on_clock(self.events.times[rows], indices).clip(0, 2)
        patches = times * ((self.history + self.horizon) / self.history * self.patches)
        return {
            "values": self._scaled(rows),
            "times": times.astype(np.float32),
            "variables": np.where(inside, self.events.variables[rows], -1),
            "patches": (patches + 1e-9).astype(np.int64).clip(0, self.patches - 1),
        }

    def on_clock(self, times: Reals, indices: Rows) -> Reals:
        """0 is the start of the history, and 1 the end of the horizon."""
        return (times - self.cutoffs[indices, None] + self.history) / (self.history + self.horizon)

    def batch(self, indices: Rows) -> Batch:
        """A forecast's target is [window, query, 2]: the value and the variable."""
        series, cutoffs, events = self.series[indices], self.cutoffs[indices], self.events
        if self.labels is not None:
            return self.inputs(indices), self.labels[series]
        ends = events.after(series, cutoffs + self.horizon)
        ends = ends if self.ends is None else np.minimum(ends, self.ends[series])
        rows, inside = padded_rows(events.after(series, cutoffs), ends)
        times, variables = (
            self.on_clock(events.times[rows], indices) * inside,
            events.variables[rows],
        )
        queries: dict[str, NDArray] = {
            "query_times": times.astype(np.float32),
            "query_variables": variables,
        }
        target = np.stack([np.where(inside, self._scaled(rows), np.nan), variables], 2)
        return self.inputs(indices) | queries, target.astype(np.float32)

    def _scaled(self, rows: Rows) -> NDArray[np.float32]:
        variables = self.events.variables[rows]
        scaled = (self.events.values[rows] - self.scaler.mean[variables]) / self.scaler.scale[
            variables
        ]
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
