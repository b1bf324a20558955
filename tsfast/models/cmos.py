"""CMoS (Si et al., ICML 2025, arXiv 2505.19090)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import Linear
from tsfast.nn.normalisation import standardise_rows
from tsfast.ops.checks import check_positive
from tsfast.ops.strided import strided_depthwise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CMoS(WindowModel):
    """Each series blends `num_map` shared maps from past chunks of `seg_size` steps to future ones.

    With `use_pi`, the first map starts by repeating the past at `period`.
    """

    tasks = ("forecast",)
    output_layers = ("gates",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 336,
        pred_len: int | None = None,
        enc_in: int = 7,
        seg_size: int = 24,
        num_map: int = 2,
        kernel_size: int = 8,
        conv_stride: int = 4,
        use_pi: bool = False,
        period: int = 24,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(seg_size=seg_size, num_map=num_map, period=period)
        check_positive(kernel_size=kernel_size, conv_stride=conv_stride)
        if seq_len % seg_size or self.steps % seg_size:
            raise ValueError(
                f"seg_size={seg_size} must divide seq_len={seq_len} and pred_len={self.steps}"
            )
        if kernel_size > seq_len:
            raise ValueError(f"kernel_size={kernel_size} must not exceed seq_len={seq_len}")
        if use_pi and period < seg_size:
            raise ValueError(f"period={period} must be at least seg_size={seg_size}")
        self.seg_size, past, future = seg_size, seq_len // seg_size, self.steps // seg_size
        self.summary = nn.Conv1d(enc_in, enc_in, kernel_size, conv_stride, groups=enc_in)
        self.gates = Linear((seq_len - kernel_size) // conv_stride + 1, num_map)
        mappings = torch.empty(num_map, future, past + 1).uniform_(-(past**-0.5), past**-0.5)
        if use_pi:
            source = torch.arange(past + 1) - torch.arange(future)[:, None]
            repeats = (source > 0) & ((past - source) % (period // seg_size) == 0)
            injected = (repeats & (torch.arange(past + 1) < past)) * (period / seq_len)
            mappings = torch.cat([injected[None], mappings[1:]])
        self.mappings = nn.Parameter(mappings)
        """[map, future chunk, past chunk], with the biases as a last column."""

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        rows, statistics = standardise_rows(x, eps=1e-10)
        conv = self.summary
        gates = self.gates(strided_depthwise(rows, conv.weight, conv.bias, conv.stride[0]))
        blend = (gates.softmax(2) @ self.mappings.flatten(1)).unflatten(2, self.mappings.shape[1:])
        chunks = blend[..., :-1] @ rows.unflatten(2, (-1, self.seg_size)) + blend[..., -1:]
        return statistics.restore(chunks.flatten(2).mT)

    def plot_mappings(self) -> "Figure":
        """What each map takes from each past chunk. Needs matplotlib."""
        from tsfast.data.heat_maps import plot_mappings

        return plot_mappings(self.mappings.detach()[:, :, :-1].float().cpu().numpy(), self.seg_size)
