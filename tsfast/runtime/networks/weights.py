"""A file's weights, each of which must be used and have the expected shape."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_CACHE_LINE = 64


def aligned(values: NDArray) -> Floats:
    """A contiguous float32 copy that starts on a cache line."""
    memory = np.empty(values.size + _CACHE_LINE // 4, np.float32)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE // 4
    out = memory[start : start + values.size].reshape(values.shape)
    out[...] = values
    return out


class Weights:
    def __init__(self, arrays: dict[str, NDArray], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def under(self, name: str) -> "Weights":
        return Weights(self._arrays, f"{self._prefix}{name}.")

    def has(self, start: str) -> bool:
        return any(key.startswith(self._prefix + start) for key in self._arrays)

    def take(self, name: str, *shape: int | None) -> Floats:
        """None in `shape` stands for any positive size."""
        array = self._arrays.pop(self._prefix + name)
        fits = len(shape) == array.ndim and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        if not fits or array.size == 0 or array.dtype.kind != "f":
            raise ValueError(
                f"its weight {self._prefix}{name} is {array.dtype} {list(array.shape)}, "
                "which does not match its sizes"
            )
        return aligned(array)

    def layer(self, name: str, *shape: int | None) -> tuple[Floats, Floats]:
        """A weight, and the bias of its first axis."""
        weight = self.take(f"{name}.weight", *shape)
        return weight, self.take(f"{name}.bias", len(weight))

    def batch_norm(self, name: str, width: int) -> list[Floats]:
        self._arrays.pop(f"{self._prefix}{name}.num_batches_tracked", None)
        keys = "weight", "bias", "running_mean", "running_var"
        return [self.take(f"{name}.{key}", width) for key in keys]

    def check_all_taken(self) -> None:
        if self._arrays:
            raise ValueError(f"its weight {next(iter(self._arrays))} has no place in the model")
