"""A TimesBlock whose periods are found inside the graph, for each sample.

torch's exporter needs shapes that do not depend on the data, so it gets one opaque node for the
folding, which an ONNX function then spells out.
"""

import copy

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from tsfast.native.periods import NEGLIGIBLE, NOISE_FLOOR
from tsfast.nn.large_kernel import LargeKernelConv
from tsfast.nn.times_block import Inception, TimesBlock, fusable_parameters
from tsfast.ops.inception import merge

OPSET = 18

# x is [batch, 1, channels, time], and the periods and weights are [batch, k, 1].
_MIXING = f"""
<domain: "tsfast", opset_import: ["" : {OPSET}]>
MixPeriods <pads> (x, periods, weights, weight1, bias1, weight2, bias2) => (y) {{
  negligible = Constant <value = float {{{NEGLIGIBLE}}}> ()
  half = Constant <value = float {{0.5}}> ()
  unit = Constant <value = float {{1.0}}> ()
  root_two = Constant <value = float {{1.4142135623730951}}> ()
  zero = Constant <value = int64[1] {{0}}> ()
  time = Constant <value = int64[1] {{2}}> ()
  in_rows = Constant <value = int64[3] {{0, 0, -1}}> ()
  length = Shape <start = 3> (x)
  minus_length = Neg (length)
  y = Scan <num_scan_inputs = 3, body = sample (series, own_periods, own_weights) => (mixed) {{
    mixed = Scan <num_scan_inputs = 2, body = branch (total, period, weight) => (next_total) {{
      skipped = Less (weight, negligible)
      next_total = If (skipped) <
        then_branch = skip () => (unchanged) {{ unchanged = Identity (total) }},
        else_branch = convolve () => (increased) {{
          spare = Mod (minus_length, period)
          padding = Concat <axis = 0> (zero, spare)
          padded = Pad (series, padding, "", time)
          image_shape = Concat <axis = 0> (in_rows, period)
          image = Reshape (padded, image_shape)
          before = Conv <pads : ints = @pads> (image, weight1, bias1)
          scaled = Div (before, root_two)
          error_function = Erf (scaled)
          shifted = Add (error_function, unit)
          doubled = Mul (before, shifted)
          hidden = Mul (doubled, half)
          after = Conv <pads : ints = @pads> (hidden, weight2, bias2)
          unfolded = Reshape (after, in_rows)
          cropped = Slice (unfolded, zero, length, time)
          weighted = Mul (cropped, weight)
          increased = Add (total, weighted)
        }}>
    }}> (series, own_periods, own_weights)
  }}> (x, periods, weights)
}}
"""


def mixing_function() -> onnx.FunctionProto:
    return onnx.parser.parse_function(_MIXING)


def exportable(network: nn.Module) -> nn.Module:
    """A copy with merged kernels. `network` itself is set to choose periods per sample."""
    for module in network.modules():
        if isinstance(module, TimesBlock):
            module.periods = "sample"
    result = copy.deepcopy(network)
    for path, module in list(result.named_modules()):
        if isinstance(module, TimesBlock):
            result.set_submodule(path, _GraphTimesBlock(module))
        elif isinstance(module, LargeKernelConv):
            module.merge()
    return result


class _GraphTimesBlock(nn.Module):
    def __init__(self, block: TimesBlock) -> None:
        super().__init__()
        parameters = fusable_parameters(block.conv, Inception.forward)
        if parameters is None:
            raise ValueError("timesnet cannot be exported to ONNX with a 2-D module of your own")
        layers = merge(parameters[:2]), merge(parameters[2:])
        self.top_k = block.top_k
        self.merged = nn.ParameterList(t.detach() for layer in layers for (t,) in layer)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        spectrum = _amplitude_spectrum(x)
        spectrum = spectrum * ~(spectrum < NOISE_FLOOR * spectrum.amax(1, keepdim=True))
        amplitudes, bins = spectrum[:, 1:].topk(min(self.top_k, length // 2))
        periods = torch.full_like(bins, length).div(bins + 1, rounding_mode="trunc")
        # The first of equal periods takes their whole weight.
        equal = (periods[:, :, None] == periods[:, None]).float()
        is_first = equal.tril(-1).sum(2) == 0
        weights = (equal * amplitudes.softmax(1)[:, None]).sum(2) * is_first
        series = x.transpose(1, 2)[:, None]
        mixed = torch.onnx.ops.symbolic(
            "tsfast::MixPeriods",
            (series, periods[:, :, None], weights[:, :, None], *self.merged),
            {"pads": [self.merged[0].shape[2] // 2] * 4},
            dtype=x.dtype,
            shape=series.shape,
            version=1,
        )
        return mixed.squeeze(1).transpose(1, 2)


def _amplitude_spectrum(x: Tensor) -> Tensor:
    length, bins = x.shape[1], x.shape[1] // 2 + 1
    angles = np.outer(np.arange(bins), np.arange(length)) % length * (2 * np.pi / length)
    waves = torch.from_numpy(np.concatenate([np.cos(angles), np.sin(angles)]).astype(np.float32))
    squares = (waves @ x).square()
    return (squares[:, :bins] + squares[:, bins:]).sqrt().mean(2)
