"""TimeMixer++ (Wang et al., ICLR 2025, arXiv 2410.16032), as PyPOTS has it."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.inputs import Task
from tsfast.models.multiscale import MultiScale
from tsfast.nn.attention import Attention
from tsfast.nn.decomposition import Scales
from tsfast.nn.dense import Activation, LayerNorm, Linear
from tsfast.nn.times_block import Inception, PeriodRule, StridedInception, is_per_sample
from tsfast.ops import attention, select_periods
from tsfast.ops.checks import check_choice, check_positive
from tsfast.ops.mixing import distinct_periods
from tsfast.ops.periods import select_shared_periods


class TimeMixerPP(MultiScale):
    """Folds every scale at the coarsest one's periods, and mixes the images between the scales.

    `heads="coarsest"` forecasts from that scale alone, which weights trained in PyPOTS need.
    `periods` is described at `TimesBlock`; the channels of a sample always share theirs.
    """

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        d_model: int = 16,
        d_ff: int = 32,
        n_heads: int = 2,
        e_layers: int = 1,
        top_k: int = 3,
        num_kernels: int = 3,
        down_sampling_layers: int = 2,
        down_sampling_window: int = 2,
        down_sampling_method: str = "avg",
        channel_mixing: bool = True,
        channel_independence: bool = True,
        use_norm: bool = True,
        dropout: float = 0.1,
        heads: Literal["sum", "coarsest"] = "sum",
        periods: PeriodRule = "auto",
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(d_ff=d_ff, e_layers=e_layers, top_k=top_k)
        check_choice(heads=(heads, "sum", "coarsest"), periods=(periods, "auto", "batch", "sample"))
        scales = Scales(seq_len, down_sampling_layers, down_sampling_window, down_sampling_method)
        step, coarsest = down_sampling_window**down_sampling_layers, scales.lengths[-1]
        if seq_len % step or coarsest < 2:
            raise ValueError(
                f"down_sampling_layers={down_sampling_layers} needs a seq_len that is a multiple "
                f"of {step} and at least {2 * step}, not {seq_len}"
            )
        eps = 1e-9 if use_norm and task == "forecast" else None
        self.add_ends(scales, channel_independence, d_model, dropout, eps)
        self.heads, self.top_k, self.periods = heads, top_k, periods
        mixes = channel_mixing and channel_independence and task != "classify"
        self.channel_mixing = Attention(coarsest, n_heads, bias=False) if mixes else None
        sizes = d_model, d_ff, num_kernels, down_sampling_window
        self.blocks = nn.ModuleList(
            _Block(*sizes, task != "forecast" and i == e_layers - 1) for i in range(e_layers)
        )

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if torch.jit.is_tracing():
            raise RuntimeError("TimeMixerPP cannot be traced: that would freeze its periods")
        scales, statistics = self.normalised(x)
        if self.channel_mixing is not None:
            scales[-1] = scales[-1] + self.channel_mixing(scales[-1].mT).mT
        hidden = self.embedded(scales)
        for block in self.blocks:
            if is_per_sample(self.periods, self.training):
                hidden = block(
                    hidden, *select_shared_periods(hidden[-1], self.top_k, self.per_sample)
                )
            else:
                hidden = block(hidden, *select_periods(hidden[-1], self.top_k))
        if self.task != "forecast":
            return self.finish(hidden[0], mask if self.task == "classify" else None)
        used = list(enumerate(hidden))[0 if self.heads == "sum" else -1 :]
        parts = torch.stack([self.forecast_at(*each) for each in used])
        return self.restored(self.as_window(parts.sum(0)), statistics)


class _Block(nn.Module):
    def __init__(
        self, d_model: int, d_ff: int, kernels: int, stride: int, finest_only: bool
    ) -> None:
        super().__init__()
        self.rows, self.columns = _AxisAttention(d_model, d_ff), _AxisAttention(d_model, d_ff)
        self.norm = LayerNorm(d_model)
        self.down = None if finest_only else _Step(d_model, d_ff, kernels, stride, growing=False)
        self.up = _Step(d_model, d_ff, kernels, stride, growing=True)

    def forward(self, hidden: list[Tensor], periods: Tensor, amplitudes: Tensor) -> list[Tensor]:
        """Without `down`, the result has the finest scale alone."""
        totals = hidden[:1] if self.down is None else hidden
        for period, some, weights in distinct_periods(periods, amplitudes):
            mixed = self._at_period(hidden if some is None else [h[some] for h in hidden], period)
            totals = [
                total + own if some is None else total.index_add(0, some, own)
                for total, each in zip(totals, mixed, strict=True)
                for own in [(each * weights).to(total.dtype)]
            ]
        return [self.norm(total) for total in totals]

    def _at_period(self, hidden: list[Tensor], period: int) -> list[Tensor]:
        images = [
            F.pad(h, (0, 0, 0, -h.shape[1] % period)).unflatten(1, (-1, period)) for h in hidden
        ]
        trends = [self.rows(each.flatten(0, 1)[:, :, None]).view(each.shape) for each in images]
        seasons = [self.columns(images[0])]
        if self.down is not None:
            for image in images[1:]:
                seasons.append(self.columns(image) + self.down(seasons[-1], image.shape[1]))
        for i in reversed(range(len(images) - 1)):
            trends[i] = trends[i] + self.up(trends[i + 1], images[i].shape[1])
        return [
            (s + trends[i]).flatten(1, 2)[:, : hidden[i].shape[1]] for i, s in enumerate(seasons)
        ]


class _AxisAttention(nn.Module):
    """Along the second axis of [images, rows, columns, width]. Each column is as one head."""

    def __init__(self, width: int, key_width: int) -> None:
        super().__init__()
        self.query, self.key = Linear(width, key_width), Linear(width, key_width)
        self.value, self.gamma = Linear(width, width), nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x.addcmul(attention(self.query(x), self.key(x), self.value(x), 1.0), self.gamma)


class _Step(nn.Module):
    """From an image [images, rows, columns, width] to that of the next scale."""

    def __init__(self, d_model: int, d_ff: int, kernels: int, stride: int, growing: bool) -> None:
        super().__init__()
        self.first = StridedInception(d_model, d_ff, kernels, stride, growing)
        self.activation, self.second = Activation(), Inception(d_ff, d_model, kernels)

    def forward(self, image: Tensor, rows: int) -> Tensor:
        hidden = self.activation(self.first(image.permute(0, 3, 1, 2), rows).permute(0, 2, 3, 1))
        return self.second(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
