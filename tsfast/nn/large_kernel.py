"""ModernTCN's depthwise layers, in the two forms that its checkpoints come in."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.ops import depthwise_conv1d
from tsfast.ops.branch_norms import merge_branches

BRANCHES = ("lkb_origin", "small_conv")

_EPSILON = 1e-5  # nn.BatchNorm1d's.
_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")


class DepthwiseConv1d(nn.Conv1d):
    """A same-padded depthwise `nn.Conv1d` on `tsfast.ops.depthwise_conv1d`."""

    def __init__(self, channels: int, kernel_size: int, bias: bool = True) -> None:
        super().__init__(
            channels, channels, kernel_size, padding="same", groups=channels, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        return depthwise_conv1d(input, self.weight, self.bias)


class LargeKernelConv(nn.Module):
    """A large and a small depthwise convolution, each with a BatchNorm, added; or, merged, the one
    convolution that they equal in eval mode. Either form loads the other's checkpoints."""

    def __init__(self, channels: int, large: int, small: int | None, merged: bool) -> None:
        super().__init__()
        self.sizes = {"lkb_origin": large} | ({} if small is None else {"small_conv": small})
        if merged:
            self.lkb_reparam = DepthwiseConv1d(channels, max(self.sizes.values()))
            return
        for name, size in self.sizes.items():
            layers = {
                "conv": DepthwiseConv1d(channels, size, False),
                "bn": nn.BatchNorm1d(channels),
            }
            self.add_module(name, nn.Sequential(OrderedDict(layers)))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.children())
        return sum(others, first)

    def merge(self) -> None:
        if hasattr(self, "lkb_reparam"):
            return
        state = self.state_dict()
        kernel = state["lkb_origin.conv.weight"]
        self._modules.clear()
        self.lkb_reparam = DepthwiseConv1d(len(kernel), max(self.sizes.values())).to(kernel)
        self.train(self.training).load_state_dict(state)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if hasattr(self, "lkb_reparam") and f"{prefix}lkb_origin.conv.weight" in state:
            self._merge_entries(state, prefix)
        elif hasattr(self, "lkb_origin") and f"{prefix}lkb_reparam.weight" in state:
            self._split_entries(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)

    def _merge_entries(self, state: dict[str, Any], prefix: str) -> None:
        parts: list[list[Tensor]] = []
        for name in BRANCHES:
            present = f"{prefix}{name}.conv.weight" in state
            parts.append([state.pop(f"{prefix}{name}.conv.weight")] if present else [])
            parts.append([state.pop(f"{prefix}{name}.bn.{key}") for key in _NORM_KEYS if present])
            state.pop(f"{prefix}{name}.bn.num_batches_tracked", None)
        merged = merge_branches(parts, (_EPSILON, _EPSILON))
        state[f"{prefix}lkb_reparam.weight"], state[f"{prefix}lkb_reparam.bias"] = merged

    def _split_entries(self, state: dict[str, Any], prefix: str) -> None:
        """The wider branch takes the kernel behind an identity norm; the other is switched off."""
        kernel, bias = (state.pop(f"{prefix}lkb_reparam.{key}") for key in ("weight", "bias"))
        widest = max(self.sizes, key=self.sizes.__getitem__)
        zeros, ones = torch.zeros_like(bias), torch.ones_like(bias)
        for name, branch in self.named_children():
            entries = branch.state_dict() | {"bn.weight": zeros, "bn.bias": zeros}
            if name == widest:
                norm = zip(_NORM_KEYS, (ones, bias, zeros, ones - _EPSILON), strict=True)
                entries |= {"conv.weight": kernel} | {f"bn.{key}": value for key, value in norm}
            state.update({f"{prefix}{name}.{key}": value for key, value in entries.items()})
