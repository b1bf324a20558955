"""Checks of what a user passes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.samples import LARGEST


def as_numbers(values: Any, name: str) -> NDArray:
    if type(values) is not np.ndarray:
        if hasattr(values, "filled"):  # The cells under a masked array's mask are missing.
            return as_numbers(values.data, name) + np.where(values.mask, np.nan, 0)
        values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    return values


def check_names(given: Mapping[Hashable, Any], covariates: Mapping[Hashable, Any]) -> None:
    if given.keys() != covariates.keys():
        raise ValueError(f"the model's covariates are {list(covariates)}, not {list(given)}")


def check_magnitude(x: NDArray) -> None:
    if (wrong := abs(x) > LARGEST).any():
        at = np.argwhere(wrong)[0].tolist()
        raise ValueError(f"x{at} is {x[tuple(at)]}; use NaN for a missing value")
