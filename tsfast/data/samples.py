"""Series to classify, which may have gaps and unequal lengths, as one complete array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import interpolated

Samples = NDArray[np.float64] | list[NDArray[np.float64]]
"""[sample, time, channel], or a list of [time, channel] whose lengths differ."""

LARGEST = 1e140
"""Sums of squares of larger values could overflow."""

_MOST_STRETCH = 4


def is_ragged(x: Any) -> bool:
    """Whether `x` is a sequence of series of more than one shape."""
    nested = getattr(x, "dtype", None) == np.dtype(object) and x.ndim == 1
    if not (isinstance(x, list | tuple) or nested):
        return False
    return len({np.shape(series) for series in x}) > 1


def as_samples(x: Any) -> Samples:
    """From [sample, time], [sample, time, channel], or a sequence of series of any lengths."""
    if not is_ragged(x):
        array = np.asarray(list(x) if getattr(x, "ndim", 0) == 1 else x, np.float64)
        if array.ndim not in (2, 3) or 0 in array.shape[1:]:
            raise ValueError(
                f"X must be [sample, time] or [sample, time, channel], not {list(array.shape)}"
            )
        return array if array.ndim == 3 else array[:, :, None]
    samples = [np.asarray(series, np.float64) for series in x]
    for index, series in enumerate(samples):
        if series.ndim not in (1, 2) or series.size == 0:
            raise ValueError(
                f"series {index} must be [time] or [time, channel], not {list(series.shape)}"
            )
        samples[index] = series.reshape(len(series), -1)
        if samples[index].shape[1] != samples[0].shape[1]:
            raise ValueError(
                f"series {index} has {samples[index].shape[1]} channels but series 0 has "
                f"{samples[0].shape[1]}; each must be [time] or [time, channel]"
            )
    return samples


@dataclass(frozen=True, eq=False)
class SampleLayout:
    """What a classifier was fitted on."""

    length: int
    stretches: bool
    """Whether the lengths differed, so that every series is stretched to `length`."""
    levels: NDArray[np.float64]
    """Each channel's mean, which stands in where a series lacks the channel."""

    @classmethod
    def fit(cls, samples: Samples) -> "SampleLayout":
        ragged = isinstance(samples, list)
        values = (
            np.concatenate(samples) if ragged else np.reshape(samples, (-1, samples[0].shape[1]))
        )
        _check_magnitude(values, samples)
        observed = ~np.isnan(values)
        if not (counts := observed.sum(0)).all():
            raise ValueError(f"channel {counts.argmin()} of X has no value in any series")
        # One very long series must not decide the size of all the others.
        length = min(max(map(len, samples)), _MOST_STRETCH * len(values) // len(samples))
        return cls(length, ragged, values.sum(0, where=observed) / counts)

    def complete(self, samples: Samples) -> NDArray[np.float64]:
        """[sample, channel, time], contiguous and finite."""
        channels = len(self.levels)
        found = samples[0].shape[1] if isinstance(samples, list) else samples.shape[2]
        if found != channels:
            raise ValueError(
                f"X has {found} channels, but the model was fitted on {channels}; "
                "the axes are [sample, time, channel]"
            )
        if not isinstance(samples, list) and samples.shape[1] == self.length:
            out = np.ascontiguousarray(samples.transpose(0, 2, 1))
            if -LARGEST <= out.min(initial=0) <= out.max(initial=0) <= LARGEST:
                return out
        out = np.empty((len(samples), channels, self.length))
        for index, series in enumerate(samples):
            if len(series) != self.length and not self.stretches:
                raise ValueError(
                    f"series {index} has {len(series)} steps, but the model was fitted on series "
                    f"of {self.length} steps only"
                )
            _check_magnitude(series, samples)
            out[index] = self._stretched(interpolated(series, self.levels)).T
        return out

    def _stretched(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        if len(series) == self.length:
            return series
        at = np.linspace(0, len(series) - 1, self.length)
        below = at.astype(np.int64)
        rise = series[np.minimum(below + 1, len(series) - 1)] - series[below]
        return series[below] + rise * (at - below)[:, None]


def _check_magnitude(values: NDArray[np.float64], samples: Samples) -> None:
    """Checks `values`, which are some of `samples`."""
    if (values > LARGEST).any() or (values < -LARGEST).any():
        index = next(i for i, series in enumerate(samples) if (abs(series) > LARGEST).any())
        step, channel = np.argwhere(abs(samples[index]) > LARGEST)[0]
        raise ValueError(
            f"series {index} holds {samples[index][step, channel]} at step {step}; values must be "
            f"finite and within {LARGEST:g}, with NaN for missing ones"
        )
