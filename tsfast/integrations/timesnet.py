"""The TimesNet blocks of Time-Series-Library, neuralforecast and PyPOTS, known by structure."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.integrations.swap import Replacement
from tsfast.nn.times_block import fusable_parameters, plain_parameters
from tsfast.ops import inception_conv2d, times_block

_LENGTH_ATTRIBUTES = (("seq_len", "pred_len"), ("input_size", "h"))


class FastInception(Replacement):
    def forward(self, x: Tensor) -> Tensor:
        parameters = plain_parameters(self)
        if parameters is None or x.dim() != 4:
            return super().forward(x)
        return inception_conv2d(x, *parameters)

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        kernels = getattr(module, "kernels", None)
        return isinstance(kernels, nn.ModuleList) and any(
            isinstance(part, nn.Conv2d) for part in kernels.modules()
        )

    @staticmethod
    def objection(module: Any) -> str | None:
        if _has_more_than(module, "kernels"):
            return "it has parts or a forward of its own"
        if plain_parameters(module) is None:
            return "its kernels are wrapped or have hooks"
        first = module.kernels[0]
        for kernel in module.kernels:
            same = tuple(size // 2 for size in kernel.kernel_size)
            if (
                (kernel.stride, kernel.dilation, kernel.groups) != ((1, 1), (1, 1), 1)
                or kernel.padding not in (same, "same")
                or kernel.padding_mode != "zeros"
                or not all(size % 2 for size in kernel.kernel_size)
                or kernel.weight.shape[:2] != first.weight.shape[:2]
                or (kernel.bias is None) != (first.bias is None)
            ):
                return "its kernels are not plain same-padded convolutions"
        return None

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        channels = module.kernels[0].in_channels
        for height, width in ((7, 8), (9, 2)):
            yield torch.randn(2, channels, height, width, generator=generator, dtype=torch.float32)


class FastTimesBlock(Replacement):
    conv: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        parameters = fusable_parameters(self.conv, FastInception.forward)
        if parameters is None:
            return super().forward(x)
        return times_block(x, *parameters, top_k_of(self))

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        conv = getattr(module, "conv", None)
        return (
            isinstance(conv, nn.Sequential)
            and any(map(FastInception.resembles, conv))
            and isinstance(top_k_of(module), int)
            and _length(module) is not None
        )

    @staticmethod
    def objection(module: Any) -> str | None:
        if _has_more_than(module, "conv"):
            return "it has parts or a forward of its own"
        if fusable_parameters(module.conv, FastInception.forward) is None:
            return "its `conv` is not a plain Inception, GELU, Inception"
        if not 1 <= top_k_of(module) <= (_length(module) or 0) // 2:
            return "its series has fewer frequencies than it asks for"
        return None

    @staticmethod
    def probes(module: Any, generator: torch.Generator) -> Iterator[Tensor]:
        """Series in which each sample prefers other periods, and no mixing weight is negligible.

        Besides random frequencies the two ends of the spectrum each lead once, and the mean is
        stronger than any of them.
        """
        length, channels = _length(module) or 0, module.conv[0].kernels[0].in_channels
        bins, k = length // 2 + 1, top_k_of(module)
        for leader in (1, bins - 1):
            shuffled = (torch.randperm(bins - 1, generator=generator) + 1).tolist()
            ranking = [leader, *(f for f in shuffled if f != leader)]
            pooled, preference = torch.ones(bins), torch.rand(bins, generator=generator) * 2 - 1
            pooled[0], pooled[ranking[:k]] = 12, torch.linspace(9, 7, k)
            # Each sample's strongest frequency is one that the batch as a whole does not choose.
            for sign, decoy in zip((1, -1), ranking[k:], strict=False):
                pooled[decoy], preference[decoy] = 6, 5 * sign
            amplitudes = torch.stack([pooled + preference, pooled - preference])
            angles = torch.rand(2, bins, channels, generator=generator) * 2 * torch.pi
            angles[:, 0] = 0
            if length % 2 == 0:
                angles[:, -1] = 0
            spectrum = torch.polar(amplitudes[:, :, None].expand_as(angles), angles)
            yield torch.fft.irfft(spectrum, length, dim=1).float().contiguous()


def top_k_of(block: nn.Module) -> Any:
    return vars(block).get("k", vars(block).get("top_k"))


def _length(block: nn.Module) -> int | None:
    for names in _LENGTH_ATTRIBUTES:
        if all(isinstance(vars(block).get(name), int) for name in names):
            return sum(vars(block)[name] for name in names)
    return None


def _has_more_than(module: nn.Module, child: str) -> bool:
    parts = [*module._modules, *module._parameters, *module._buffers]
    return parts != [child] or "forward" in vars(module)
