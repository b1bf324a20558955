"""ModernTCN's usual forecaster, of one block, as a single native call for the lowest latency."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tsfast import native
from tsfast.native.backends import requested_backend
from tsfast.ops.dispatch import resolve
from tsfast.ops.function import Tensors, is_unwatched
from tsfast.ops.tcn_block import BlockParts


def suits(x: Tensor) -> bool:
    """Whether `x` is a few samples for the C++ back end, with nothing watching or differentiating.

    The call is not a registered op, so every tracer must get the separate ops instead.
    """
    return (
        is_unwatched([x])
        and not torch.is_grad_enabled()
        and x.dtype is torch.float32
        and len(x) <= torch.get_num_threads()
        and resolve(requested_backend(), x) == "cpp"
    )


def tcn_forecast(
    x: Tensor,
    revin_eps: float | None,
    stem: Tensors,
    stride: int,
    block: BlockParts,
    head: Tensors,
    epsilons: Sequence[float],
) -> Tensor:
    """[batch, time, variables] to [batch, horizon, variables], on running statistics.

    `stem` is a weight, a bias and a norm; `epsilons` are that norm's, then the block's three.
    """
    out = x.new_empty((x.shape[0], head[0].shape[0], x.shape[2]))
    arrays = [t.contiguous() for part in (stem, *block, head) for t in part]
    eps = -1.0 if revin_eps is None else revin_eps
    settings = eps, stride, list(map(len, block)), epsilons
    native.kernels().tcn_forecast(x.contiguous(), arrays, *settings, out, torch.get_num_threads())
    return out
