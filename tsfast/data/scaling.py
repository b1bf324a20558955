"""Standardising whole series in float64, before a cast to float32 can erase their variation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsfast.data.statistics import CONSTANT_SCALE


@dataclass(frozen=True)
class Scaler:
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[np.float64]) -> "Scaler":
        mean = values.mean(0)
        constant_scale = CONSTANT_SCALE * np.where(mean == 0, 1, np.abs(mean))
        return cls(mean, np.where(np.ptp(values, axis=0) > 0, values.std(0), constant_scale))

    def transform(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        return ((values - self.mean) / self.scale).astype(np.float32)

    def inverse(self, scaled: NDArray[np.float32]) -> NDArray[np.float64]:
        return scaled * self.scale + self.mean
