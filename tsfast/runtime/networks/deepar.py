"""`tsfast.models.DeepAR`'s `sample`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast import native
from tsfast.native.likelihoods import FLOORS, number_of
from tsfast.runtime.networks.weights import Floats, Weights


class DeepAR:
    def __init__(
        self,
        weights: Weights,
        threads: int,
        *,
        pred_len: int,
        likelihood: str,
        lags: Sequence[int],
        cardinalities: Sequence[int],
        num_layers: int = 2,
        **_: Any,
    ) -> None:
        ranks = {"weight_ih": 2, "weight_hh": 2, "bias_ih": 1, "bias_hh": 1}
        layers = [
            weights.take(f"lstm.{name}_l{i}", *[None] * rank)
            for i in range(num_layers)
            for name, rank in ranks.items()
        ]
        self._tables = [
            weights.take(f"embeddings.{i}.weight", 1 + count, None)
            for i, count in enumerate(cardinalities)
        ]
        head = weights.layer("head", None, None)
        self._model = layers, *head, lags, number_of(likelihood), FLOORS
        self._horizon, self._threads = pred_len, threads

    def __call__(
        self,
        x: Floats,
        features: Floats,
        categories: NDArray[np.int64],
        scale: Floats,
        seeds: NDArray[np.int64],
        paths: int,
    ) -> Floats:
        pairs = zip(self._tables, categories.T, strict=True)
        vectors = [table[own + 1, None].repeat(features.shape[1], 1) for table, own in pairs]
        features, out = (
            np.concatenate([features, *vectors], 2),
            np.empty((len(x), self._horizon, paths), np.float32),
        )
        native.kernels().sample_paths(x, features, scale, seeds, *self._model, out, self._threads)
        return out
