"""TimesNet's layers, with the parameter names of the authors' checkpoints."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from tsfast.nn.hooks import has_hooks, is_plain
from tsfast.ops import inception_conv2d, times_block
from tsfast.ops.checks import check_positive
from tsfast.ops.mixing import times_block_with
from tsfast.ops.strided import growing_inception, shrinking_inception

PeriodRule = Literal["auto", "batch", "sample"]


class Inception(nn.Module):
    """The mean of `num_kernels` same-padded 2-D convolutions of sizes 1, 3, 5, ..."""

    def __init__(self, in_channels: int, out_channels: int, num_kernels: int = 6) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels, num_kernels=num_kernels)
        kernels = [
            nn.Conv2d(in_channels, out_channels, 2 * radius + 1, padding=radius)
            for radius in range(num_kernels)
        ]
        for kernel in kernels:
            nn.init.kaiming_normal_(kernel.weight, mode="fan_out", nonlinearity="relu")
            nn.init.zeros_(kernel.get_parameter("bias"))
        self.kernels = nn.ModuleList(kernels)

    def forward(self, x: Tensor) -> Tensor:
        parameters = plain_parameters(self)
        if parameters is None:
            return torch.stack([kernel(x) for kernel in self.kernels]).mean(0)
        return inception_conv2d(x, *parameters)


class StridedInception(nn.Module):
    """`Inception` to an image of `stride` times fewer rows or, `growing`, its transpose."""

    def __init__(
        self, inputs: int, outputs: int, num_kernels: int, stride: int, growing: bool
    ) -> None:
        super().__init__()
        self.stride, self.growing = stride, growing
        sizes = (outputs, inputs) if growing else (inputs, outputs)
        kernels: Any = Inception(*sizes, num_kernels).kernels
        self.weights = nn.ParameterList(kernel.weight for kernel in kernels)
        self.biases = nn.ParameterList(torch.zeros(outputs) for _ in kernels)

    def forward(self, x: Tensor, rows: int) -> Tensor:
        """`rows` are the result's, which a transpose cannot tell from its input."""
        layer = list(self.weights), list(self.biases)
        if self.growing:
            return growing_inception(x, layer, self.stride, rows)
        return shrinking_inception(x, layer, self.stride)


def is_per_sample(rule: PeriodRule, training: bool) -> bool:
    return rule == "sample" or (rule == "auto" and not training)


class TimesBlock(nn.Module):
    """Convolves a series [batch, time, d_model] as an image at each of its `top_k` periods.

    `periods` is "batch" to pool the choice over the batch as the authors do, "sample" to choose for
    each sample, or "auto": pooled in training and per sample in eval mode. `conv` replaces
    Inception, GELU, Inception with any module that keeps the shape [batch, d_model, rows, period].
    """

    def __init__(
        self,
        d_model: int,
        d_ff: int,
        top_k: int = 5,
        num_kernels: int = 6,
        periods: PeriodRule = "auto",
        conv: nn.Module | None = None,
    ) -> None:
        super().__init__()
        check_positive(d_model=d_model, d_ff=d_ff, top_k=top_k)
        if periods not in get_args(PeriodRule):
            raise ValueError(f"periods must be one of {get_args(PeriodRule)}, not {periods!r}")
        self.top_k, self.periods = top_k, periods
        if conv is None:
            conv = nn.Sequential(
                Inception(d_model, d_ff, num_kernels),
                nn.GELU(),
                Inception(d_ff, d_model, num_kernels),
            )
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        per_sample = is_per_sample(self.periods, self.training)
        conv = self.conv
        parameters = fusable_parameters(conv, Inception.forward)
        if parameters is None:
            return times_block_with(x, conv, self.top_k, per_sample)
        return times_block(x, *parameters, self.top_k, per_sample)

    def extra_repr(self) -> str:
        return f"top_k={self.top_k}, periods={self.periods!r}"


# The two functions below run on every call, so they read the modules' dictionaries directly:
# nn.Module's attribute lookup would cost as much as the convolutions of one sample.
def plain_parameters(inception: Any) -> tuple[list[Tensor], list[Tensor]] | None:
    """The weights and biases of `inception.kernels`, or None where the kernels must be called.

    Pruning, adapters and quantisation work through hooks or replaced modules.
    """
    weights, biases = [], []
    for kernel in inception._modules["kernels"]._modules.values():
        if not is_plain(kernel, nn.Conv2d):
            return None
        weights.append(kernel._parameters["weight"])
        biases.append(kernel._parameters["bias"])
    return weights, [bias for bias in biases if bias is not None]


def fusable_parameters(
    conv: Any, inception_forward: Callable
) -> tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor]] | None:
    """The arguments of `times_block`, if `conv` is an untouched Inception, GELU, Inception."""
    if not is_plain(conv, nn.Sequential) or len(conv._modules) != 3:
        return None
    first, gelu, second = conv._modules.values()
    if not type(first).forward is type(second).forward is inception_forward:
        return None
    if not is_plain(gelu, nn.GELU) or gelu.approximate != "none":
        return None
    if has_hooks(first) or has_hooks(second):
        return None
    layer1, layer2 = plain_parameters(first), plain_parameters(second)
    return None if layer1 is None or layer2 is None else (*layer1, *layer2)
