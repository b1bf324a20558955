"""Windows of single series as DeepAR's inputs, and its draws as paths in the data's units.

All that a forecast depends on is in its window, so a long history gives the same as its last rows.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsfast.data.calendar import Times, calendar_features, feature_names, times_around
from tsfast.data.gaps import interpolated, mean_of_known
from tsfast.data.statistics import CONSTANT_SCALE

Reals = NDArray[np.float64]

_FARTHEST = 100  # In scales. A context of zeros has almost no scale.
_FEWEST_FOR_DEVIATION = 8
_MOST_DEVIATIONS = 2  # In a scale, so that a high level does not hide the variation.
_DRAWS_AT_ONCE = 1 << 21


class Contexts(NamedTuple):
    values: Reals
    """[window, length], with NaN for gaps and for the time before a series began."""
    last: Times | None
    """What the clock showed at each window's last step."""
    future: NDArray[np.float32]
    """[window, length + horizon, width], without gaps."""
    static: NDArray[np.float32]
    """[window, column]: standardised numbers, and the places of categories or -1."""


class Framed(NamedTuple):
    inputs: dict[str, NDArray]
    target: NDArray[np.float32]
    offsets: Reals
    scales: Reals


@dataclass(frozen=True, eq=False)
class Framing:
    """What a fit fixes."""

    counts: bool
    scaling: bool
    never_negative: bool
    reach: int
    """The first steps of a window, which only the lags read."""
    horizon: int
    paths: int
    seed: int
    step: dict[str, Any]
    freq: str | None
    """Of the calendar features, if the data has dates."""
    floor: float
    usual: float
    spread: float
    """With `usual`, the mean and deviation of the logarithms of the series' sizes."""
    by_category: dict[int, Reals]
    """For each static column of categories, how far each lies from `usual`; last, 0 for unseen."""

    def width(self, future: int, static: int) -> int:
        """Of the features: age, size, calendar, and the covariates that are not categories."""
        calendar = len(feature_names(self.freq)) if self.freq else 0
        return 2 + calendar + future + static - len(self.by_category)

    def series_at_once(self, length: int) -> int:
        return max(1, _DRAWS_AT_ONCE // ((length + self.horizon) * max(self.paths, 64)))

    def step_before(self, times: Times) -> Times:
        return times_around(times, np.array([-1]), self.step["unit"], self.step["size"])[:, 0]

    def frame(self, contexts: Contexts, truth: Reals | None = None) -> Framed:
        """With the `truth` [window, horizon] for training, and without it for sampling."""
        values, reach = contexts.values, self.reach
        count, length = values.shape
        categories = contexts.static[:, list(self.by_category)].astype(np.int64)
        offsets, scales, sizes = self._scaling(values, categories)
        ahead = np.full((count, self.horizon), np.nan) if truth is None else truth
        window = np.concatenate([values, ahead], 1)
        scaled = (window - offsets[:, None]) / scales[:, None]
        scaled = (scaled.clip(-_FARTHEST, _FARTHEST) if self.scaling else scaled).astype(np.float32)
        known, steps, x = ~np.isnan(window), np.arange(window.shape[1]), scaled.copy()
        first = np.where(known[:, :length].any(1), known.argmax(1), length)[:, None]
        x[steps < first] = 0
        if np.isnan(x[:, :reach]).any():
            x[:, :reach] = interpolated(x[:, :length, None], 0)[:, :reach, 0]
        if truth is not None:  # No loss depends on what follows the last value.
            x[~np.logical_or.accumulate(known[:, ::-1], 1)[:, ::-1]] = 0
        features = self._features(contexts, (steps + 1 - first).clip(0)[:, reach:], sizes)
        own = zip(x[:, :length], features, categories, strict=True)
        seeds = [zlib.crc32(b"".join(map(np.ndarray.tobytes, parts))) for parts in own]
        inputs: dict[str, NDArray] = {
            "x": x,
            "features": features,
            "categories": categories,
            "scale": (scales if self.counts else np.ones(count)).astype(np.float32),
            "seeds": np.array(seeds, np.int64),
        }
        target: NDArray = window.astype(np.float32) if self.counts else scaled
        return Framed(inputs, target[:, reach:], offsets, scales)

    def sample(self, contexts: Contexts, network: Callable[..., NDArray], paths: int = 0) -> Reals:
        """[window, horizon, path]"""
        inputs, _, offsets, scales = self.frame(contexts)
        inputs["seeds"] ^= self.seed * 0x9E3779B97F4A7C15 % 2**63
        drawn = network(**inputs, paths=paths or self.paths) * scales[:, None, None]
        if self.counts:
            return np.rint(drawn, drawn)
        drawn += offsets[:, None, None]
        if self.never_negative:
            floors = np.where((contexts.values < 0).any(1), -np.inf, 0)
            np.maximum(drawn, floors[:, None, None], out=drawn)
        return drawn

    def _scaling(self, values: Reals, categories: NDArray[np.int64]) -> tuple[Reals, Reals, Reals]:
        """Offsets, scales and sizes, from the steps that the network runs over if they tell any."""
        count = len(values)
        if not self.scaling:
            return np.zeros(count), np.ones(count), np.full(count, np.exp(self.usual))
        values = values.copy()
        values[(abs(values[:, self.reach :]) > 0).any(1), : self.reach] = np.nan
        shifts = [
            table[own] for table, own in zip(self.by_category.values(), categories.T, strict=True)
        ]
        guess = np.exp(self.usual + sum(shifts) / max(len(shifts), 1))
        level, size = mean_of_known(values.T), mean_of_known(abs(values).T)
        if self.counts:
            scales = np.where(np.isnan(size), guess, 1 + size)
            return np.zeros(count), scales, scales
        offsets = np.where(np.isnan(size), guess * self.never_negative, level)
        size = np.where(np.isnan(size), guess, np.where(size > 0, size, self.floor))
        deviation = mean_of_known(abs(values.T - level))
        enough = np.count_nonzero(~np.isnan(values), 1) >= min(
            _FEWEST_FOR_DEVIATION, values.shape[1] - self.reach
        )
        narrower = np.clip(_MOST_DEVIATIONS * deviation, CONSTANT_SCALE * size * 1e-3, size)
        return offsets, np.where(enough, narrower, size), size

    def _features(
        self, contexts: Contexts, ages: NDArray[np.int64], sizes: Reals
    ) -> NDArray[np.float32]:
        length = contexts.values.shape[1]
        numbers = np.nan_to_num(np.delete(contexts.static, list(self.by_category), 1))
        parts = [
            (2 * np.log1p(ages) / np.log1p(length + self.horizon) - 1)[:, :, None],
            ((np.log(sizes) - self.usual) / self.spread).clip(-5, 5)[:, None, None],
            contexts.future[:, self.reach :],
            numbers[:, None],
        ]
        if self.freq and contexts.last is not None:
            distinct, places = np.unique(contexts.last, return_inverse=True)
            moves = np.arange(self.reach + 1 - length, self.horizon + 1)
            times = times_around(distinct, moves, self.step["unit"], self.step["size"])
            parts.append(12**0.5 * calendar_features(times, self.freq)[places])
        shaped = [np.broadcast_to(part, (*ages.shape, part.shape[2])) for part in parts]
        return np.concatenate(shaped, 2, dtype=np.float32)


def not_counts(values: Reals) -> NDArray[np.bool_]:
    return (values < 0) | (values > np.floor(values))


def quantiles_of(paths: Reals, shares: Sequence[float], span: slice | None = None) -> Reals:
    """[share, ...] over the last axis. Each is a drawn value, with that share of new draws below.

    With `span`, they are of the total over those steps of [series, step, path].
    """
    paths, count = paths[:, span].sum(1, keepdims=True) if span else paths, paths.shape[-1]
    ranks = np.rint(np.multiply(shares, count + 1) - 1).astype(np.int64).clip(0, count - 1)
    return np.moveaxis(np.sort(paths)[..., ranks], -1, 0)


def checked_shares(quantiles: Any) -> list[float]:
    shares = np.ravel(quantiles).tolist()
    if not shares or not all(isinstance(share, float) and 0 < share < 1 for share in shares):
        raise ValueError(
            f"quantiles must lie between 0 and 1, such as [0.1, 0.9], not {quantiles!r}"
        )
    return shares


def checked_span(span: Any, horizon: int) -> slice:
    """From the first and the last step ahead, counted from 1."""
    pair = np.ravel(span).tolist()
    if (
        len(pair) != 2
        or not all(type(n) is int for n in pair)
        or not 1 <= pair[0] <= pair[1] <= horizon
    ):
        raise ValueError(f"span must be a first and a last step from 1 to {horizon}, not {span!r}")
    return slice(pair[0] - 1, pair[1])
