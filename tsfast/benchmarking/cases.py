"""Every op and model as a module with generated inputs, at any sizes."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tsfast import models, ops
from tsfast.data.gaps import RULES
from tsfast.data.limits import check_memory
from tsfast.ops.checks import check_positive
from tsfast.training import seeded
from tsfast.training.building import check_size

_BYTES_PER_CELL = 24  # Of the inputs and weights, with the results and gradients of two back ends.


class Case(NamedTuple):
    module: nn.Module
    inputs: tuple[Tensor, ...]
    oracle: str = "reference"
    """The back end whose results the others must give."""

    def to(self, device: Any) -> "Case":
        return Case(self.module.to(device), tuple(x.to(device) for x in self.inputs), self.oracle)


class _Call(nn.Module):
    """`function(*inputs, *parameters)`, where each of the latter is a list."""

    def __init__(self, function: Callable[..., Tensor], *parameters: list[Tensor]) -> None:
        super().__init__()
        self.function, self.lists = function, parameters
        self.owned = nn.ParameterList(each for group in parameters for each in group)

    def forward(self, *inputs: Tensor) -> Tensor:
        owned = iter(self.owned._parameters.values())
        return self.function(*inputs, *([next(owned) for _ in group] for group in self.lists))


def waves(batch: int, length: int, channels: int) -> Tensor:
    """Cycles of 24 and 8 steps, under noise."""
    angles = 2 * math.pi * torch.arange(length)[:, None] / 24
    phases = 2 * math.pi * torch.rand(2, batch, 1, channels)
    noise = torch.randn(batch, length, channels)
    return (angles + phases[0]).sin() + (3 * angles + phases[1]).sin() + noise


def _layer(inputs: int, outputs: int, kernels: int) -> tuple[list[Tensor], list[Tensor]]:
    sizes = range(1, 2 * kernels, 2)
    weights = [torch.randn(outputs, inputs, s, s) / (s * inputs**0.5) for s in sizes]
    return weights, [torch.randn(outputs) for _ in sizes]


def _attention(batch: int = 32, tokens: int = 64, heads: int = 8, width: int = 16) -> Case:
    return Case(_Call(ops.attention), tuple(torch.randn(3, batch, tokens, heads, width)))


def _depthwise_conv1d(
    batch: int = 32, channels: int = 448, length: int = 84, size: int = 51
) -> Case:
    call = _Call(lambda x, own: ops.depthwise_conv1d(x, *own), [torch.randn(channels, 1, size)])
    return Case(call, (torch.randn(batch, channels, length),))


def _dropout(batch: int = 32, length: int = 4096) -> Case:
    """The plain layer draws in another way, so the stock calls that hash are the oracle."""
    return Case(_Call(lambda x: ops.dropout(x, 0.1)), (torch.randn(batch, length),), "torch")


def _exponential_average(batch: int = 32, length: int = 336, channels: int = 7) -> Case:
    return Case(_Call(lambda x: ops.exponential_average(x, 0.3)), (waves(batch, length, channels),))


def _fold(batch: int = 32, length: int = 192, channels: int = 16, period: int = 13) -> Case:
    call = _Call(lambda x: ops.fold(x, period).contiguous())
    return Case(call, (waves(batch, length, channels),))


def _inception_conv2d(
    batch: int = 32,
    inputs: int = 16,
    outputs: int = 32,
    rows: int = 8,
    period: int = 24,
    num_kernels: int = 6,
) -> Case:
    call = _Call(ops.inception_conv2d, *_layer(inputs, outputs, num_kernels))
    return Case(call, (torch.randn(batch, inputs, rows, period),))


def _moving_average(
    batch: int = 32, length: int = 336, channels: int = 7, window: int = 25
) -> Case:
    return Case(_Call(lambda x: ops.moving_average(x, window)), (waves(batch, length, channels),))


def _select_periods(batch: int = 32, length: int = 192, channels: int = 16, top_k: int = 5) -> Case:
    return Case(_Call(lambda x: ops.select_periods(x, top_k)[1]), (waves(batch, length, channels),))


def _times_block(
    batch: int = 32,
    length: int = 192,
    d_model: int = 16,
    d_ff: int = 32,
    top_k: int = 5,
    num_kernels: int = 6,
) -> Case:
    def block(x: Tensor, *layers: Any) -> Tensor:
        return ops.times_block(x, layers[0], layers[1], layers[2], layers[3], top_k)

    call = _Call(block, *_layer(d_model, d_ff, num_kernels), *_layer(d_ff, d_model, num_kernels))
    return Case(call, (0.1 * waves(batch, length, d_model),))  # Faint, so that every period counts.


def _unfold(batch: int = 32, channels: int = 16, rows: int = 8, period: int = 24) -> Case:
    call = _Call(lambda y: ops.unfold(y, rows * period).contiguous())
    return Case(call, (torch.randn(batch, channels, rows, period),))


def _window_features(batch: int = 32, length: int = 512, windows: int = 512) -> Case:
    bounds = torch.randint(length, (windows, 2)).sort(1).values + torch.tensor([0, 1])
    return Case(_Call(ops.window_features), (torch.randn(batch, length), bounds))


_OPS: dict[str, Callable[..., Case]] = {name: globals()[f"_{name}"] for name in ops.__all__}
# The authors pool periods over the batch. Per sample, the plain layers would be slower still.
_AS_PUBLISHED = {"periods": "batch"}


def names() -> list[str]:
    return [*_OPS, *(name for name in models.names() if name not in RULES)]


def usual_sizes(name: str) -> dict[str, Any]:
    """All that `build` takes for `name`, with their defaults."""
    if name not in names():
        raise ValueError(f"unknown op or model {name!r}; choose from {', '.join(names())}")
    maker: Any = _OPS.get(name) or models.get(name).build.__init__
    sizes = {k: each.default for k, each in signature(maker).parameters.items() if k != "self"}
    return {"batch": 32} | sizes | {k: v for k, v in _AS_PUBLISHED.items() if k in sizes}


def build(name: str, sizes: Mapping[str, Any] | None = None) -> Case:
    """The same each time, in eval mode on the CPU."""
    usual, given = usual_sizes(name), dict(sizes or {})
    if unknown := sorted(given.keys() - usual.keys()):
        raise ValueError(f"{name} has no {unknown[0]}; it has {', '.join(usual)}")
    arguments = usual | given
    with seeded(0):
        if name in _OPS:
            check_positive(**arguments)
            _check_cells(partial(_OPS[name], **arguments))
            case = _OPS[name](**arguments)
        else:
            check_positive(batch=(batch := arguments.pop("batch")))
            check_size(lambda: models.get(name).create(arguments))
            model = models.get(name).create(arguments)
            _check_cells(partial(_of_model, model, batch))
            case = _of_model(model, batch)
    case.module.eval()
    return case


def _check_cells(make: Callable[[], Case]) -> None:
    with torch.device("meta"):
        case = make()
    cells = sum(each.numel() for each in (*case.inputs, *case.module.parameters()))
    check_memory(_BYTES_PER_CELL * cells, "this case", "choose smaller sizes")


class _Denoising(nn.Module):
    """RAD's draws have no gradient, so its step in training is timed in both modes."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model.denoising_error(*inputs)


def _of_model(model: Any, batch: int) -> Case:
    x = waves(batch, model.seq_len, model.enc_in)
    if isinstance(model, models.DeepAR):
        length = model.seq_len + model.pred_len
        features = torch.randn(batch, length - max(model.lags), model.arguments["num_features"])
        categories = torch.zeros(batch, len(model.embeddings), dtype=torch.long)
        rest = features, categories, torch.ones(batch), torch.arange(batch)
        return Case(model, (waves(batch, length, 1)[:, :, 0], *rest))
    if model.task != "impute":
        return Case(model, (x,))
    gappy = x.masked_fill(torch.rand(x.shape) < 0.2, torch.nan)
    if isinstance(model, models.RAD):
        return Case(_Denoising(model), (gappy, x, torch.randn(x.shape), torch.rand(batch, 2)))
    return Case(model, (gappy,))
