"""`tsfast.models.TimesNet`, with each sample's own periods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tsfast import native
from tsfast.data.calendar import TABLE_ROWS, feature_names, table_names
from tsfast.native.periods import LONGEST_MATRIX_DFT, NEGLIGIBLE, NOISE_FLOOR
from tsfast.runtime.networks import layers
from tsfast.runtime.networks.weights import Floats, Weights


class TimesNet:
    def __init__(
        self,
        weights: Weights,
        threads: int,
        *,
        task: str,
        seq_len: int,
        enc_in: int,
        pred_len: int | None = None,
        e_layers: int = 2,
        top_k: int = 5,
        num_kernels: int = 6,
        embed: str = "timeF",
        freq: str = "h",
        **_: Any,
    ) -> None:
        self._task, self._kept, self._threads = task, pred_len or seq_len, threads
        length, embedding = seq_len + (pred_len or 0), weights.under("enc_embedding")
        self._top_k = min(top_k, length // 2)
        taps = embedding.take("value_embedding.tokenConv.weight", None, enc_in, 3)
        width = len(taps)
        self._values = layers.Linear(taps.reshape(width, -1), None, threads)
        self._start = embedding.take("position_embedding.pe", 1, None, width)[0, :seq_len].copy()
        if len(self._start) != seq_len:
            raise ValueError("its positions do not match its length")
        # Where each step's circular neighbours lie in a sample [channels, time].
        steps = (np.arange(seq_len)[:, None, None] + [-1, 0, 1]) % seq_len
        self._neighbours: Any = (np.arange(enc_in)[:, None] * seq_len + steps).reshape(seq_len, -1)
        self._calendar = _calendar(
            embedding.under("temporal_embedding"), embed, freq, width, threads
        )
        if task == "forecast":
            self._extend, bias = weights.layer("predict_linear", length, seq_len)
            self._start = layers.multiply_each(self._extend, self._start[None], 1) + bias[:, None]
        self._mixers = [
            _mixer(weights.under(f"model.{i}.conv"), num_kernels) for i in range(e_layers)
        ]
        self._norm = weights.layer("layer_norm", width)
        if task == "classify":
            self._head = weights.layer("projection", None, seq_len * width)
        else:
            self._projection = layers.Linear(*weights.layer("projection", enc_in, width), threads)

    def __call__(
        self, x: Floats, marks: Floats | None = None, mask: Floats | None = None
    ) -> Floats:
        if self._task == "classify":
            hidden = layers.gelu_(self._encode(layers.time_last(x), marks))
            if mask is not None:
                hidden *= mask[:, :, None]
            rows = hidden.reshape(len(x), self._head[0].shape[1])
            return layers.wide_linear(rows, *self._head, self._threads)
        if self._task == "impute":
            z, mean, deviation = layers.standardise_observed(x, layers.observed_cells(x, mask))
        else:
            z, mean, deviation = layers.standardise(x, self._threads)
        y = self._projection(self._encode(z, marks))
        y *= deviation
        y += mean
        return y

    def _encode(self, z: Floats, marks: Floats | None) -> Floats:
        count, channels, length = z.shape
        hidden = self._values(z.reshape(count, channels * length).take(self._neighbours, 1))
        if marks is not None:
            hidden += self._calendar(marks)
        if self._task == "forecast":
            hidden = layers.multiply_each(self._extend, hidden, self._threads)
        hidden += self._start
        *inner, last = self._mixers
        for mixer in inner:
            hidden = layers.layer_norm_(self._block(mixer, hidden), *self._norm)
        kept = np.ascontiguousarray(self._block(last, hidden)[:, -self._kept :])
        return layers.layer_norm_(kept, *self._norm)

    def _block(self, mixer: Any, x: Floats) -> Floats:
        kernels, (count, length, _), threads = native.kernels(), x.shape, self._threads
        if length <= LONGEST_MATRIX_DFT:
            spectrum = np.empty((count, length // 2 + 1), np.float32)
            kernels.amplitude_spectrum(x, spectrum, threads)
        else:
            spectrum = np.ascontiguousarray(abs(np.fft.rfft(x, axis=1)).mean(2), np.float32)
        amplitudes, out = np.empty((count, self._top_k), np.float32), np.empty_like(x)
        frequencies, periods = np.empty((2, count, self._top_k), np.int64)
        kernels.strongest_frequencies(
            spectrum, length, True, NOISE_FLOOR, amplitudes, frequencies, periods, threads
        )
        mixer.mix(x, periods, amplitudes, NEGLIGIBLE, out, threads)
        return out


def _mixer(weights: Weights, kernels: int) -> Any:
    def inception(name: str) -> tuple:
        pairs = [
            weights.layer(f"{name}.kernels.{i}", None, None, 2 * i + 1, 2 * i + 1)
            for i in range(kernels)
        ]
        return tuple(zip(*pairs, strict=True))

    return native.kernels().FrozenMixer(inception("0"), inception("2"))


def _calendar(
    weights: Weights, embed: str, freq: str, width: int, threads: int
) -> Callable[[Floats], Floats]:
    if embed == "timeF":
        return layers.Linear(
            weights.take("embed.weight", width, len(feature_names(freq))), None, threads
        )
    key = "emb.weight" if embed == "fixed" else "weight"
    tables = [
        weights.take(f"{name}_embed.{key}", TABLE_ROWS[name], width) for name in table_names(freq)
    ]
    return lambda marks: np.sum(
        [table[marks[:, :, i].astype(np.int64)] for i, table in enumerate(tables)], 0
    )
