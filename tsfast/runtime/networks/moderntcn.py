"""`tsfast.models.ModernTCN`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tsfast import native
from tsfast.runtime.networks import layers
from tsfast.runtime.networks.layers import EPSILON
from tsfast.runtime.networks.weights import Floats, Weights

_HEADS = {"forecast": "head", "impute": "head_imputation2"}


class ModernTCN:
    def __init__(
        self,
        weights: Weights,
        threads: int,
        decomposition: bool = False,
        kernel_size: int = 25,
        **arguments: Any,
    ) -> None:
        names = ("model_res", "model_trend") if decomposition else ("model",)
        self._networks = [_Network(weights.under(name), threads, **arguments) for name in names]
        self._window = kernel_size

    def __call__(
        self, x: Floats, marks: Floats | None = None, mask: Floats | None = None
    ) -> Floats:
        if len(self._networks) == 1:
            return self._networks[0](x, mask)
        native.kernels().moving_average(x, self._window, False, trend := np.empty_like(x), 1)
        return self._networks[0](x - trend, None) + self._networks[1](trend, None)


class _Network:
    def __init__(
        self,
        weights: Weights,
        threads: int,
        *,
        task: str,
        seq_len: int,
        enc_in: int,
        pred_len: int | None = None,
        patch_stride: int = 4,
        num_blocks: Sequence[int] = (1,),
        mix_variables: bool = True,
        revin: bool = True,
        affine: bool = False,
        subtract_last: bool = False,
        individual: bool = False,
        **_: Any,
    ) -> None:
        self._task, self._stride, self._threads = task, patch_stride, threads
        self._revin, self._subtract_last, self._affine = revin, subtract_last, []
        if revin and affine and task in ("forecast", "detect"):
            self._affine = [
                weights.take(f"revin_layer.affine_{k}", enc_in) for k in ("weight", "bias")
            ]
        entries = weights.under("downsample_layers")
        if task in ("forecast", "classify"):
            self._stem = list(entries.layer("0.0", None, 1, None))
            self._stem += entries.batch_norm("0.1", len(self._stem[0]))
        else:
            self._stem = list(entries.layer("0", None, None))
        width, self._stages = len(self._stem[0]), []
        for i, count in enumerate(num_blocks):
            entry = _Downsample(entries.under(str(i)), width, threads) if i else None
            width = entry.width if entry else width
            own = (weights.under(f"stages.{i}.blocks.{j}") for j in range(count))
            self._stages.append((entry, [_Block(w, enc_in, width, mix_variables) for w in own]))
        if task in _HEADS:
            names = [f"linears.{i}" for i in range(enc_in)] if individual else ["linear"]
            head = weights.under(_HEADS[task])
            self._heads = [head.layer(name, pred_len or seq_len, None) for name in names]
        elif task == "classify":
            self._heads = [weights.layer("head_class", None, None)]
        else:
            self._patches = layers.Linear(*weights.layer("head_dection1", None, width), threads)
        self._whole = None
        unusual = individual or self._affine or subtract_last or list(num_blocks) != [1]
        if task == "forecast" and not unusual:
            (block,) = self._stages[0][1]
            arrays = *self._stem, *block.arrays, *self._heads[0]
            settings = EPSILON if revin else -1.0, patch_stride, block.layout, [EPSILON] * 4
            self._whole = native.kernels().FrozenForecaster(
                arrays, block.frozen, seq_len, enc_in, *settings
            )

    def __call__(self, x: Floats, mask: Floats | None) -> Floats:
        count, length, channels = x.shape
        if self._whole is not None and count <= self._threads:
            out = np.empty((count, len(self._heads[0][1]), channels), np.float32)
            self._whole.apply(x, out, self._threads)
            return out
        if self._task == "classify":
            hidden = layers.gelu_(self._encode(layers.time_last(x)))
            return self._linear(hidden, 1, *self._heads[0])
        if self._task == "impute":
            observed = layers.observed_cells(x, mask)
            x = np.where(observed, x, 0)
        if not self._revin:
            return layers.time_last(self._decode(self._encode(layers.time_last(x)), length))
        if self._task == "impute":
            z, mean, deviation = layers.standardise_observed(x, observed)
        else:
            z, mean, deviation = layers.standardise(x, self._threads)
            if self._subtract_last:
                z, mean = z - z[:, :, -1:], x[:, -1:]
        if self._affine:
            z = z * self._affine[0][:, None] + self._affine[1][:, None]
        y = layers.time_last(self._decode(self._encode(z), length))
        if self._affine:
            y = (y - self._affine[1]) / (self._affine[0] + EPSILON**2)
        y *= deviation
        y += mean
        return y

    def _encode(self, z: Floats) -> Floats:
        """[batch, variables, time] to [batch, variables, width, tokens]."""
        shape = *z.shape[:2], len(self._stem[0]), z.shape[2] // self._stride
        hidden, threads = layers.activations(shape), self._threads
        native.kernels().embed_patches(
            z, self._stem, self._stride, EPSILON, hidden, None, None, threads
        )
        for entry, blocks in self._stages:
            hidden = entry(hidden) if entry else hidden
            for block in blocks:
                block.frozen.apply(hidden, out := layers.activations(hidden.shape), threads)
                hidden = out
        return hidden

    def _decode(self, hidden: Floats, length: int) -> Floats:
        """[batch, variables, steps]"""
        if self._task == "detect":
            patches = self._patches(np.ascontiguousarray(hidden.transpose(0, 1, 3, 2)))
            count, variables, tokens, patch = patches.shape
            if tokens * patch < length:
                raise ValueError("its patches do not cover its window")
            return patches.reshape(count, variables, tokens * patch)[:, :, :length]
        if len(self._heads) == 1:
            return self._linear(hidden, 2, *self._heads[0])
        each = [self._linear(hidden[:, m].copy(), 1, *head) for m, head in enumerate(self._heads)]
        return np.stack(each, 1)

    def _linear(self, hidden: Floats, axes: int, weight: Floats, bias: Floats) -> Floats:
        """Of all but the first `axes` axes, flattened."""
        rows = hidden.reshape(-1, math.prod(hidden.shape[axes:]))
        return layers.wide_linear(rows, weight, bias, self._threads).reshape(
            *hidden.shape[:axes], len(bias)
        )


class _Block:
    def __init__(self, weights: Weights, variables: int, width: int, mix_variables: bool) -> None:
        channels, depthwise = variables * width, weights.under("dw")
        parts: list[Sequence[Floats]] = [[]] * 7
        if depthwise.has("lkb_reparam"):
            parts[:2] = ([array] for array in depthwise.layer("lkb_reparam", channels, 1, None))
        for i, name in enumerate(("lkb_origin", "small_conv")):
            if depthwise.has(name):
                parts[2 * i] = [depthwise.take(f"{name}.conv.weight", channels, 1, None)]
                parts[2 * i + 1] = depthwise.batch_norm(f"{name}.bn", channels)
        parts[4] = weights.batch_norm("norm", width)
        for i in range(1 + bool(mix_variables)):
            first, second = (weights.layer(f"ffn{i + 1}pw{j}", None, None, 1) for j in (1, 2))
            parts[5 + i] = first + second
        self.arrays, self.layout = tuple(a for part in parts for a in part), list(map(len, parts))
        self.frozen = native.kernels().FrozenBlock(
            self.arrays, variables, width, self.layout, EPSILON
        )


class _Downsample:
    def __init__(self, weights: Weights, width: int, threads: int) -> None:
        scale, shift, mean, variance = (a[:, None] for a in weights.batch_norm("0", width))
        taps, bias = weights.layer("1", None, width, None)
        gain = scale / np.sqrt(variance + EPSILON)
        self.width, self._ratio, self._threads = len(taps), taps.shape[2], threads
        self._weight: Any = (taps * gain).reshape(self.width, -1)
        self._bias = (bias + (taps * (shift - gain * mean)).sum((1, 2)))[:, None]

    def __call__(self, x: Floats) -> Floats:
        if missing := -x.shape[3] % self._ratio:
            x = np.concatenate([x, x[..., -missing:]], 3)
        count, variables, width, tokens = *x.shape[:3], x.shape[3] // self._ratio
        cells: Floats = x.reshape(count * variables, width, tokens, self._ratio).transpose(
            0, 1, 3, 2
        )
        columns = np.ascontiguousarray(cells).reshape(len(cells), width * self._ratio, tokens)
        y = layers.multiply_each(self._weight, columns, self._threads)
        y += self._bias
        return y.reshape(count, variables, self.width, tokens)
