"""ModernTCN's block, with the parameter names of the authors' checkpoints."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from tsfast.nn.batch_norm import norm_tensors, track
from tsfast.nn.dropout import Dropout
from tsfast.nn.hooks import has_hooks, is_plain
from tsfast.nn.large_kernel import BRANCHES, DepthwiseConv1d, LargeKernelConv
from tsfast.ops.checks import check_input, check_parameters, check_positive
from tsfast.ops.tcn_block import BlockParts, tcn_block

_FEED_FORWARDS = [
    tuple(f"ffn{i}{part}" for part in ("pw1", "drop1", "act", "pw2", "drop2")) for i in (1, 2)
]


class ModernTCNBlock(nn.Module):
    """Mixes [batch, variables, width, tokens] over time, then features, then variables."""

    def __init__(
        self,
        variables: int,
        width: int,
        ffn_ratio: int = 1,
        large_size: int = 51,
        small_size: int | None = 5,
        dropout: float = 0.0,
        small_kernel_merged: bool = False,
        mix_variables: bool = True,
    ) -> None:
        super().__init__()
        check_positive(variables=variables, width=width, ffn_ratio=ffn_ratio, large_size=large_size)
        if small_size is not None:
            check_positive(small_size=small_size)
        self.mix_variables = bool(mix_variables)
        channels, hidden = variables * width, variables * width * ffn_ratio
        self.dw = LargeKernelConv(channels, large_size, small_size, small_kernel_merged)
        self.norm = nn.BatchNorm1d(width)
        all_groups = (variables, width) if mix_variables else (variables,)
        for names, groups in zip(_FEED_FORWARDS, all_groups, strict=False):
            first = nn.Conv1d(channels, hidden, 1, groups=groups)
            second = nn.Conv1d(hidden, channels, 1, groups=groups)
            layers = first, Dropout(dropout), nn.GELU(), second, Dropout(dropout)
            for name, layer in zip(names, layers, strict=True):
                self.add_module(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        out = fused_block(self, x, self.mix_variables, DepthwiseConv1d.forward)
        if out is not None:
            return out
        y = self.dw(x.flatten(1, 2)).reshape(x.shape)
        y = self.norm(y.flatten(0, 1)).view(x.shape)
        for names in _FEED_FORWARDS[: 1 + self.mix_variables]:
            rows = y.flatten(1, 2)
            for name in names:
                rows = self.get_submodule(name)(rows)
            y = rows.view(y.shape)
            y = y.transpose(1, 2) if self.mix_variables else y
        return x + y


# These run on every call, so they read the modules' dictionaries directly: nn.Module's attribute
# lookup would take as long as the block's arithmetic on one sample.
def fused_block(
    block: Any, x: Tensor, mix_variables: bool, depthwise_forward: Callable
) -> Tensor | None:
    """The output of a block of the authors' structure, or None if its layers must be called."""
    found = block_parts(block, mix_variables, depthwise_forward)
    if found is None:
        return None
    parts, norms, probabilities = found
    check_input(x, "batch", "variables", "width", "tokens")
    check_parameters(x, parts.large_kernel)
    width = len(parts.norm[0])
    if x.shape[2] != width or x.shape[1] * width != len(parts.large_kernel[0]):
        raise ValueError(
            f"the block takes [batch, {len(parts.large_kernel[0]) // width}, {width}, tokens], "
            f"not {list(x.shape)}"
        )
    out, statistics = tcn_block(x, parts, epsilons_of(norms), probabilities)
    if statistics is not None:
        track(statistics, norms, [x.shape[1] * width, x.shape[1] * width, width])
    return out


def epsilons_of(norms: list[Any]) -> list[float]:
    return [0.0 if norm is None else norm.eps for norm in norms]


def block_parts(
    block: Any, mix_variables: bool, depthwise_forward: Callable
) -> tuple[BlockParts, list[Any], list[float]] | None:
    """The block's tensors, its three norms and its four dropout probabilities."""
    children = block._modules
    branches = children["dw"]._modules
    parts: list[Any] = [[], [], [], [], norm_tensors(children["norm"]), [], []]
    norms, probabilities = [None, None, children["norm"]], [0.0] * 4
    for i, name in enumerate(("lkb_reparam",) if "lkb_reparam" in branches else BRANCHES):
        conv = branch = branches.get(name)
        if branch is None:
            continue
        if name == "lkb_reparam":
            parts[1] = [conv._parameters.get("bias")]
        elif is_plain(branch, nn.Sequential) and len(branch._modules) == 2:
            conv, norms[i] = branch._modules.values()
            parts[2 * i + 1] = norm_tensors(norms[i])
        if (
            type(conv).forward is not depthwise_forward
            or has_hooks(conv)
            or "weight" not in conv._parameters
        ):
            return None
        parts[2 * i] = [conv._parameters["weight"]]
    for i in range(1 + mix_variables):
        first, drop1, gelu, second, drop2 = map(children.get, _FEED_FORWARDS[i])
        if not (is_plain(gelu, nn.GELU) and gelu.approximate == "none"):
            return None
        for j, (layer, drop) in enumerate(((first, drop1), (second, drop2))):
            if not is_plain(layer, nn.Conv1d) or not is_plain(drop, nn.Dropout, Dropout.forward):
                return None
            parts[5 + i] += layer._parameters["weight"], layer._parameters["bias"]
            probabilities[2 * i + j] = float(drop.p) if drop.training else 0.0
    if any(part is None for part in parts) or not parts[0] or has_hooks(children["dw"]):
        return None
    return BlockParts(*parts), norms, probabilities
