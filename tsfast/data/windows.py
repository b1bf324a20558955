"""Forecasting examples cut from a series a batch at a time, never all at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ForecastWindows:
    values: NDArray[np.float32]
    """[time, series]"""
    marks: NDArray[np.float32] | None
    context: int
    horizon: int
    origins: range
    """The first forecast step of each window."""

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self, indices: NDArray[np.int64]) -> tuple[dict[str, NDArray], NDArray]:
        """The model's arguments and its target."""
        origins = (self.origins.start + self.origins.step * indices)[:, None]
        past = origins + np.arange(-self.context, 0)
        inputs = {"x": self.values.take(past, 0)}
        if self.marks is not None:
            inputs["marks"] = self.marks.take(past, 0)
        return inputs, self.values.take(origins + np.arange(self.horizon), 0)


def origins_within(first: int, end: int, context: int, horizon: int) -> range:
    """Of every window whose targets lie in rows [first, end). Its context may start earlier."""
    return range(max(first, context), end - horizon + 1)
