"""Cutting [batch, variables, time] into patches, and ModernTCN's embeddings of them."""

from typing import Any

from torch import Tensor, nn

from tsfast.nn.batch_norm import norm_tensors, track
from tsfast.nn.hooks import is_plain
from tsfast.ops.checks import check_parameters, check_positive
from tsfast.ops.patches import embed_patches, repeat_last


class Patches(nn.Module):
    """[batch, variables, count, patch_len]. `padded` first repeats the last value for a stride.

    Steps that fill no patch are dropped from the end, or `from_start`.
    """

    def __init__(
        self, length: int, patch_len: int, stride: int, padded: bool, from_start: bool = False
    ) -> None:
        super().__init__()
        check_positive(patch_len=patch_len, stride=stride)
        if patch_len > length + stride * padded:
            raise ValueError(f"patch_len={patch_len} is too long for seq_len={length}")
        self.size, self.stride, self.padding = patch_len, stride, stride * padded
        self.count = (length + self.padding - patch_len) // stride + 1
        self.first = (length - patch_len) % stride if from_start else 0

    def forward(self, rows: Tensor) -> Tensor:
        rows = repeat_last(rows, self.padding) if self.padding else rows[:, :, self.first :]
        return rows.unfold(2, self.size, self.stride)


class LinearPatches(nn.Linear):
    """To [batch, variables, width, time // stride]."""

    def __init__(self, patch: int, stride: int, width: int) -> None:
        super().__init__(patch, width)
        self.stride = stride

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        check_parameters(input, [weight])
        return embed_patches(input, weight, self.bias, self.stride, [], 0.0)[0]


class NormalisedPatches(nn.Sequential):
    """A strided convolution and a BatchNorm, as one op."""

    def __init__(self, patch: int, stride: int, width: int) -> None:
        super().__init__(nn.Conv1d(1, width, patch, stride), nn.BatchNorm1d(width))
        self.patch, self.stride = patch, stride

    def forward(self, input: Tensor) -> Tensor:
        layers: Any = self._modules
        conv, norm = layers.values()
        tensors = norm_tensors(norm)
        if tensors is None or not is_plain(conv, nn.Conv1d):
            rows = repeat_last(input, self.patch - self.stride).flatten(0, 1)[:, None]
            return norm(conv(rows)).unflatten(0, input.shape[:2])
        weight, bias = conv._parameters.values()
        check_parameters(input, [weight])
        tokens, statistics = embed_patches(input, weight, bias, self.stride, tensors, norm.eps)
        if statistics is not None:
            track(statistics, [norm], [norm.num_features])
        return tokens


def unseen_steps(length: int, patch: int, stride: int) -> str | None:
    """A warning's text, if the newest steps of a window fall in no patch."""
    unseen = length % stride - (patch - stride)
    if unseen <= 0:
        return None
    return (
        f"with seq_len={length}, patch_size={patch} and patch_stride={stride}, the newest {unseen} "
        f"steps fall in no patch; make seq_len a multiple of {stride}"
    )
