"""The ModernTCN blocks of the authors' five folders and of PyPOTS, and depthwise convolutions."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.integrations.swap import Replacement
from tsfast.nn.hooks import has_hooks
from tsfast.nn.patches import unseen_steps
from tsfast.nn.tcn_block import block_parts, fused_block
from tsfast.ops import depthwise_conv1d

_FEED_FORWARD_PARTS = ("pw1", "act", "pw2", "drop1", "drop2")
_SHORTEST_SERIES = 16  # On shorter ones, torch's own depthwise convolution is as fast.
_CHILDREN = {"dw", "norm", *(f"ffn{i}{part}" for i in (1, 2) for part in _FEED_FORWARD_PARTS)}


class FastDepthwise(Replacement):
    weight: Tensor
    bias: Tensor | None

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 3 or not x.is_cpu or x.shape[2] < _SHORTEST_SERIES:
            return super().forward(x)
        return depthwise_conv1d(x, self.weight, self.bias)

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        if type(module) is not nn.Conv1d or has_hooks(module):
            return False
        (size,) = module.kernel_size
        return (
            module.groups == module.in_channels == module.out_channels
            and size > 1
            and (module.stride, module.dilation, module.padding_mode) == ((1,), (1,), "zeros")
            and (module.padding == "same" or (size % 2 == 1 and module.padding == (size // 2,)))
        )

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        yield torch.randn(2, module.in_channels, 19, generator=generator, dtype=torch.float32)


class FastTCNBlock(Replacement):
    mix_variables = True

    def forward(self, x: Tensor) -> Tensor:
        out = fused_block(self, x, self.mix_variables, FastDepthwise.forward)
        return super().forward(x) if out is None else out

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        return module._modules.keys() >= {"dw", "norm", "ffn1pw1", "ffn1pw2"}

    @classmethod
    def objection(cls, module: Any) -> str | None:
        own = [*module._modules, *module._parameters, *module._buffers]
        if not _CHILDREN.issuperset(own) or "forward" in vars(module):
            return "it has parts or a forward of its own"
        if block_parts(module, cls.mix_variables, FastDepthwise.forward) is None:
            return "its layers are not the published block's, or have hooks"
        return None

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        width = module.norm.num_features
        shape = (3, module.ffn1pw1.in_channels // width, width, 11)
        yield torch.randn(shape, generator=generator, dtype=torch.float32)

    @staticmethod
    def prepare(host: nn.Module, ours: nn.Module) -> None:
        """Two generators never drop the same elements, so the dropouts' places are checked:
        each multiplies by what its linear layer is made to divide by."""
        pairs = [(f"ffn{i}pw{j}", f"ffn{i}drop{j}") for i in (1, 2) for j in (1, 2)]
        for factor, (linear, dropout) in zip((2, 4, 8, 16), pairs, strict=True):
            if hasattr(host, linear) and hasattr(host, dropout):
                getattr(host, dropout).p = getattr(ours, dropout).p = 0.0
                getattr(host, linear).register_forward_hook(lambda _, __, y, c=factor: y / c)
                getattr(host, dropout).register_forward_hook(lambda _, __, y, c=factor: y * c)


class FastShortTermBlock(FastTCNBlock):
    """The authors' short-term model builds the second feed-forward and never calls it."""

    mix_variables = False


def remark_on_patches(module: nn.Module) -> str | None:
    sizes = [vars(module).get(name) for name in ("seq_len", "patch_size", "patch_stride")]
    if None not in sizes and any(isinstance(part, FastTCNBlock) for part in module.modules()):
        return unseen_steps(*sizes)  # type: ignore[arg-type]
    return None
