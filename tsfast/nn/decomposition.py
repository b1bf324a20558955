"""Splitting a series [batch, time, channels] by frequency, and into coarser scales."""

import torch
from torch import Tensor, nn

from tsfast.ops.checks import check_choice, check_positive
from tsfast.ops.function import at_least_float32


def strongest_waves(x: Tensor, count: int) -> Tensor:
    """The sum of each channel's `count` strongest frequencies, of which zero is never one."""
    if len(x) == 0 or x.shape[1] == 1:
        return 0 * x
    spectrum = torch.fft.rfft(at_least_float32(x), dim=1)
    amplitudes = spectrum.detach().abs()
    chosen = amplitudes[:, 1:].topk(min(count, x.shape[1] // 2), 1).indices + 1
    kept = torch.zeros_like(amplitudes).scatter(1, chosen, 1.0)
    return torch.fft.irfft(spectrum * kept, x.shape[1], 1).to(x.dtype)


class Scales(nn.Module):
    """A series and `count` coarser ones, each `window` times shorter. A leftover tail is dropped.

    `method` is "avg", "max" or "conv": one learnt circular filter of three steps for all channels.
    """

    def __init__(self, length: int, count: int, window: int, method: str) -> None:
        super().__init__()
        check_positive(down_sampling_layers=count, down_sampling_window=window)
        check_choice(down_sampling_method=(method, "avg", "max", "conv"))
        self.lengths = [length // window**scale for scale in range(count + 1)]
        if self.lengths[-1] == 0:
            raise ValueError(
                f"down_sampling_layers={count} and down_sampling_window={window} "
                f"need a seq_len of at least {window**count}, not {length}"
            )
        self.window, self.method = window, method
        if method == "conv":
            self.filter = nn.Parameter(torch.empty(3).uniform_(-(3**-0.5), 3**-0.5))

    def forward(self, x: Tensor) -> list[Tensor]:
        scales = [x]
        for length in self.lengths[1:]:
            x, end = scales[-1], length * self.window
            if self.method == "conv":
                around = torch.stack([x.roll(1, 1), x, x.roll(-1, 1)], 3)
                scales.append(around[:, : end : self.window] @ self.filter)
            else:
                groups = x[:, :end].unflatten(1, (length, self.window))
                scales.append(groups.mean(2) if self.method == "avg" else groups.amax(2))
        return scales
