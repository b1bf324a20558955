"""One covariate's values as a model's inputs."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rule = dict[str, Any]
"""A covariate's `mean` and `scale`, or its `categories`, which if `coded` are given by number."""

KINDS = ("past", "future", "static")


def width_of(rule: Rule) -> int:
    return len(rule["categories"]) if "categories" in rule and not rule.get("coded") else 1


def encode(name: Hashable, rule: Rule, values: NDArray) -> NDArray[np.float32]:
    """[..., width], with NaN for a missing number, and zeros for a text not seen in fitting."""
    if "categories" not in rule:
        scaled = (finite_numbers(name, values) - rule["mean"]) / rule["scale"]
        return scaled[..., None].astype(np.float32)
    codes = places_of(map(str, values.flat), rule["categories"]).reshape(*values.shape, 1)
    return (codes if rule.get("coded") else codes == np.arange(width_of(rule))).astype(np.float32)


def places_of(items: Iterable[Hashable], known: Iterable[Hashable]) -> NDArray[np.int64]:
    """Of each item among the known ones, or -1."""
    places = {item: place for place, item in enumerate(known)}
    return np.fromiter((places.get(item, -1) for item in items), np.int64)


def finite_numbers(name: Hashable, values: NDArray) -> NDArray[np.float64]:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"covariate {name!r} must hold numbers, not {values.dtype}")
    if np.isinf(values).any():
        raise ValueError(f"covariate {name!r} holds an infinite value")
    return values.astype(np.float64, copy=False)
