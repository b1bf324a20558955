"""Running the layers of a one-block ModernTCN forecaster as one call, where that is the same."""

from typing import Any

from torch import Tensor, nn

from tsfast.nn.batch_norm import norm_tensors
from tsfast.nn.dense import Linear
from tsfast.nn.heads import FlattenHead
from tsfast.nn.hooks import is_plain
from tsfast.nn.large_kernel import DepthwiseConv1d
from tsfast.nn.patches import NormalisedPatches
from tsfast.nn.revin import RevIN
from tsfast.nn.tcn_block import ModernTCNBlock, block_parts, epsilons_of
from tsfast.ops.checks import check_parameters
from tsfast.ops.tcn_forecast import tcn_forecast


def fused_forecast(layers: dict[str, Any], x: Tensor) -> Tensor | None:
    """The forecast of a network with these children, or None if they must be called one by one."""
    stem, head, revin = (
        _only(layers["downsample_layers"]),
        layers["head"],
        layers.get("revin_layer"),
    )
    block = _only(_only(_only(layers["stages"])))
    if not (is_plain(stem, NormalisedPatches) and is_plain(block, ModernTCNBlock)):
        return None
    linear, dropout = head._modules.get("linear"), head._modules.get("dropout")
    if not (is_plain(head, FlattenHead) and is_plain(linear, Linear)) or dropout.training:
        return None
    conv, norm = stem._modules.values()
    norms = norm_tensors(norm)
    found = block_parts(block, block.mix_variables, DepthwiseConv1d.forward)
    if found is None or norms is None or norm.training or not is_plain(conv, nn.Conv1d):
        return None
    parts, block_norms, probabilities = found
    if any(probabilities) or any(each is not None and each.training for each in block_norms):
        return None
    check_parameters(x, parts.large_kernel)
    stem_tensors, head_tensors = (
        [*conv._parameters.values(), *norms],
        [*linear._parameters.values()],
    )
    network = stem_tensors, stem.stride, parts, head_tensors, [norm.eps, *epsilons_of(block_norms)]
    if revin is None:
        return tcn_forecast(x, None, *network)
    if is_plain(revin, RevIN) and not (revin.affine or revin.subtract_last):
        return tcn_forecast(x, revin.eps, *network)
    z, statistics = revin(x)
    return revin.restore(tcn_forecast(z, None, *network), statistics)


def _only(container: Any) -> Any:
    """The one child of a plain container, or None."""
    if not (is_plain(container, nn.Sequential) or type(container) is nn.ModuleList):
        return None
    return next(iter(container._modules.values())) if len(container._modules) == 1 else None
