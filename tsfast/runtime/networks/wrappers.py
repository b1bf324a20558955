"""The layers of `tsfast.nn.covariates` and `tsfast.nn.interpolation`."""

from collections.abc import Callable

import numpy as np

from tsfast.data.gaps import interpolated
from tsfast.runtime.networks.layers import Linear, gelu_
from tsfast.runtime.networks.weights import Floats, Weights


def _small_network(weights: Weights, threads: int) -> Callable[[Floats], Floats]:
    first = Linear(*weights.layer("0", None, None), threads)
    last = Linear(weights.take("2.weight", None, None), None, threads)
    return lambda x: last(gelu_(first(x)))


class WithCovariates:
    def __init__(
        self, backbone: Callable[[Floats], Floats], weights: Weights, targets: int, threads: int
    ) -> None:
        self._backbone, self._targets = backbone, targets
        self._parts = {
            name: _small_network(weights.under(name), threads)
            for name in ("effect", "course")
            if weights.has(name)
        }

    def __call__(
        self,
        x: Floats,
        past: Floats | None = None,
        future: Floats | None = None,
        static: Floats | None = None,
    ) -> Floats:
        length, ahead = x.shape[1], []
        if future is not None:
            if static is not None:
                future = np.concatenate([future, static[:, None].repeat(future.shape[1], 1)], 2)
            effect = self._parts["effect"](future)
            x, ahead = x - effect[:, :length], [effect[:, length:]]
        y = self._backbone(x if past is None else np.concatenate([x, past], 2))[
            :, :, : self._targets
        ]
        if static is not None:
            ahead.append(self._parts["course"](static).reshape(y.shape))
        return sum(ahead, y)


class FromInterpolation:
    def __init__(
        self, backbone: Callable[[Floats], Floats], weights: Weights, threads: int
    ) -> None:
        self._backbone, self._trust = backbone, 10 * weights.take("trust", 2, None)
        channels = self._trust.shape[1]
        self._neighbours = None  # Which the first files of format 1 lack.
        if weights.has("neighbours"):
            self._neighbours = Linear(
                weights.take("neighbours", channels, channels).T, None, threads
            )

    def __call__(self, x: Floats, line: Floats, distance: Floats) -> Floats:
        logit = self._trust[0] + (1 + self._trust[1]) * np.log(np.maximum(distance, 1))
        departure = (1 + np.tanh(logit / 2)) / 2 * (self._backbone(x) - line)
        if self._neighbours is None:
            return line + departure
        explained = self._neighbours(line)
        return explained + interpolated(x - explained, 0) + departure


def from_nothing(backbone: Callable[[Floats], Floats]) -> Callable[..., Floats]:
    return lambda x, line, distance: backbone(x)
