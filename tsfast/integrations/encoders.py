"""The layers of Time-Series-Library's DLinear, PatchTST, iTransformer and TimeMixer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.integrations.swap import Replacement
from tsfast.nn.hooks import has_hooks, is_plain
from tsfast.ops import attention, dropout, moving_average
from tsfast.ops.activation import activate
from tsfast.ops.layer_norm import layer_norm
from tsfast.ops.linear import linear

_PROJECTIONS = [f"{name}_projection" for name in ("query", "key", "value", "out")]


class FastMovingAverage(Replacement):
    kernel_size: int

    def forward(self, x: Tensor) -> Tensor:
        return moving_average(x, self.kernel_size)

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        pool, size = module._modules.get("avg"), vars(module).get("kernel_size")
        return len(module._modules) == 1 and type(pool) is nn.AvgPool1d and isinstance(size, int)

    @staticmethod
    def objection(module: Any) -> str | None:
        if module.kernel_size % 2 == 0 or module.avg.stride not in (1, (1,)):
            return "its window is even or has a stride, so it shortens the series"
        return None

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        yield torch.randn(2, module.kernel_size + 6, 3, generator=generator, dtype=torch.float32)


class FastEncoderLayer(Replacement):
    def forward(
        self: Any, x: Tensor, attn_mask: Any = None, tau: Any = None, delta: Any = None
    ) -> Any:
        if not _is_untouched(self) or any(extra is not None for extra in (attn_mask, tau, delta)):
            return super().forward(x, attn_mask=attn_mask, tau=tau, delta=delta)
        outer, inner, p = self.attention, self.attention.inner_attention, _chance(self.dropout)
        *inputs, output = map(outer._modules.get, _PROJECTIONS)
        query, key, value = (each(x).unflatten(2, (outer.n_heads, -1)) for each in inputs)
        mixed = output(attention(query, key, value, inner.scale, _chance(inner.dropout)).flatten(2))
        x = layer_norm(x, self.norm1.weight, self.norm1.bias, self.norm1.eps, mixed, p)
        hidden = linear(x, self.conv1.weight.squeeze(2), self.conv1.bias)
        hidden = activate(hidden, self.activation is F.relu, p)
        branch = linear(hidden, self.conv2.weight.squeeze(2), self.conv2.bias)
        return layer_norm(x, self.norm2.weight, self.norm2.bias, self.norm2.eps, branch, p), None

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        names = {"attention", "conv1", "conv2", "norm1", "norm2", "dropout"}
        return module._modules.keys() == names and hasattr(module.attention, "inner_attention")

    @staticmethod
    def objection(module: Any) -> str | None:
        inner = module.attention.inner_attention
        if type(inner).__name__ != "FullAttention" or inner.mask_flag or inner.output_attention:
            return "its attention is not the full and unmasked kind, or reports its weights"
        return (
            None
            if _is_untouched(module)
            else "its layers are not the published ones, or have hooks"
        )

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        shape = 2, 5, module.conv1.in_channels
        yield 0.1 * torch.randn(shape, generator=generator, dtype=torch.float32)

    @staticmethod
    def prepare(host: Any, ours: Any) -> None:
        """Two generators never drop the same elements, so the dropouts' places are checked: each
        multiplies by what a linear layer beside it is made to divide by."""
        for layer in (host, ours):
            layer.dropout.p = layer.attention.inner_attention.dropout.p = 0.0
        for part, factor in (
            (host.dropout, 2),
            (host.attention.inner_attention.dropout, 8),
            (host.attention.value_projection, 1 / 8),
            (host.attention.out_projection, 1 / 2),
            (host.conv2, 1 / 2),
        ):
            part.register_forward_hook(lambda _, __, y, c=factor: y * c)
        host.conv2.register_forward_pre_hook(lambda _, inputs: inputs[0] / 2)


def _chance(layer: Any) -> float:
    return layer.p * layer.training


def _is_untouched(layer: Any) -> bool:
    """Whether the parts that are read, and not called, would have done nothing else."""
    inner = layer.attention.inner_attention
    return (
        layer.activation in (F.relu, F.gelu)
        and not (has_hooks(layer.attention) or has_hooks(inner) or inner.output_attention)
        and all(
            is_plain(c, nn.Conv1d) and c.kernel_size == (1,) for c in (layer.conv1, layer.conv2)
        )
        and all(
            is_plain(n, nn.LayerNorm) and n.bias is not None for n in (layer.norm1, layer.norm2)
        )
        and all(
            is_plain(d, nn.Dropout, FastDropout.forward) for d in (layer.dropout, inner.dropout)
        )
    )


class FastLinear(Replacement):
    def forward(self: Any, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class FastDropout(Replacement):
    def forward(self: Any, input: Tensor) -> Tensor:
        if self.inplace or not input.is_cpu:
            return super().forward(input)
        return dropout(input, self.p, self.training)


class FastGelu(Replacement):
    def forward(self: Any, input: Tensor) -> Tensor:
        return activate(input) if self.approximate == "none" else super().forward(input)


STOCK_LAYERS = {nn.Linear: FastLinear, nn.Dropout: FastDropout, nn.GELU: FastGelu}
"""Swapped unchecked, being torch's own, and only in a model that has one of the blocks above."""
