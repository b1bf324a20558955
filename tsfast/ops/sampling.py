"""Ancestral sampling from a stacked LSTM that reads its own earlier values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.native.backends import requested_backend
from tsfast.native.likelihoods import COUNTS, FLOORS, number_of
from tsfast.ops import likelihoods
from tsfast.ops.dispatch import resolve
from tsfast.ops.function import Tensors, at_least_float32


class Autoregression(NamedTuple):
    weights: Tensors
    """`nn.LSTM`'s. Its first layer reads the lagged values, and then the features."""
    head: Tensors
    lags: Sequence[int]
    likelihood: str


@torch.no_grad()
def sample_paths(
    model: Autoregression,
    x: Tensor,
    features: Tensor,
    scale: Tensor,
    seeds: Tensor,
    kept: int,
    paths: int,
) -> Tensor:
    """[batch, kept, paths]: the last steps of `x` [batch, reach + steps], with each NaN drawn.

    `features` is [batch, steps, width], and values are divided by `scale` [batch]. A series' draws
    follow from its seed. They have the same distribution on every back end, but other values.
    """
    x, features, scale = (at_least_float32(t).contiguous() for t in (x, features, scale))
    weights, head = ([t.to(x).contiguous() for t in own] for own in model[:2])
    if resolve(requested_backend(), x) != "cpp":
        return _stepwise(
            model._replace(weights=weights, head=head), x, features, scale, seeds, paths
        )[:, -kept:]
    out, settings = (
        x.new_empty(len(x), kept, paths),
        (model.lags, number_of(model.likelihood), FLOORS),
    )
    native.kernels().sample_paths(
        x,
        features,
        scale,
        seeds.contiguous(),
        weights,
        *head,
        *settings,
        out,
        torch.get_num_threads(),
    )
    return out


def _stepwise(
    model: Autoregression, x: Tensor, features: Tensor, scale: Tensor, seeds: Tensor, paths: int
) -> Tensor:
    """There is one path for each series until any series has a gap."""
    steps, reach = features.shape[1], x.shape[1] - features.shape[1]
    gaps = x[:, reach:].isnan().any(0).tolist()
    noise = np.empty((steps, len(x), paths, 2), np.float32)
    for i, seed in enumerate(seeds.tolist()):
        noise[:, i] = np.random.default_rng(seed).uniform(1e-7, 1 - 1e-7, (steps, paths, 2))
    uniforms, values, scale = torch.from_numpy(noise).to(x), x[:, None], scale[:, None]
    zeros = x.new_zeros(len(x), model.head[0].shape[1])
    states = [(zeros, zeros)] * (len(model.weights) // 4)
    for step in range(steps):
        if gaps[step] and not any(gaps[:step]):
            values = values.repeat(1, paths, 1)
            states = [
                (h.repeat_interleave(paths, 0), c.repeat_interleave(paths, 0)) for h, c in states
            ]
        lagged = values[:, :, [reach + step - lag for lag in model.lags]]
        hidden = torch.cat(
            [lagged, features[:, step, None].expand(-1, lagged.shape[1], -1)], 2
        ).flatten(0, 1)
        for i, state in enumerate(states):
            states[i] = torch.lstm_cell(hidden, state, *model.weights[4 * i : 4 * i + 4])
            hidden = states[i][0]
        if gaps[step]:
            raw = F.linear(hidden, *model.head).unflatten(0, (len(x), paths))
            parameters = likelihoods.parameters_of(model.likelihood, raw, scale)
            drawn = likelihoods.draw(model.likelihood, parameters, uniforms[step])
            given = values[:, :, reach + step]
            given.copy_(
                given.where(~given.isnan(), drawn / scale if model.likelihood == COUNTS else drawn)
            )
    return values.expand(-1, paths, -1).mT
