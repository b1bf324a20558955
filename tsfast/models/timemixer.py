"""TimeMixer (Wang et al., ICLR 2024, arXiv 2405.14616)."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn

from tsfast.models.base import drop_keys
from tsfast.models.inputs import Task
from tsfast.models.multiscale import MultiScale
from tsfast.nn.decomposition import Scales, strongest_waves
from tsfast.nn.dense import Linear, mlp
from tsfast.nn.embedding import CalendarKind
from tsfast.nn.normalisation import EPSILON, standardise_rows
from tsfast.ops import moving_average
from tsfast.ops.checks import check_choice, check_positive
from tsfast.ops.folding import transposed

_SOMETIMES_UNUSED = re.compile(
    r"enc_embedding\.position_embedding|normalize_layers|pdm_blocks\.\d+\."
    r"(layer_norm|out_cross_layer|mixing_multi_scale_season)"
)


class TimeMixer(MultiScale):
    """Mixes seasons from fine scales to coarse, and trends back. Keys are Time-Series-Library's."""

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        d_model: int = 16,
        d_ff: int = 32,
        e_layers: int = 2,
        down_sampling_layers: int = 3,
        down_sampling_window: int = 2,
        down_sampling_method: str = "avg",
        decomp_method: Literal["moving_avg", "dft_decomp"] = "moving_avg",
        moving_avg: int = 25,
        top_k: int = 5,
        channel_independence: bool = True,
        use_norm: bool = True,
        dropout: float = 0.1,
        embed: CalendarKind = "timeF",
        freq: str = "h",
        use_marks: bool = True,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(d_ff=d_ff, e_layers=e_layers, moving_avg=moving_avg, top_k=top_k)
        check_choice(decomp_method=(decomp_method, "moving_avg", "dft_decomp"))
        scales = Scales(seq_len, down_sampling_layers, down_sampling_window, down_sampling_method)
        self.use_marks = use_marks
        eps = EPSILON if use_norm and task in ("forecast", "detect") else None
        self.add_ends(scales, channel_independence, d_model, dropout, eps, embed, freq)
        self.window, self.splits_input = moving_avg, task == "forecast" and not channel_independence
        trend_of = partial(moving_average, window=moving_avg)
        if decomp_method == "dft_decomp":
            trend_of = partial(_without_waves, count=top_k)
        sizes = scales.lengths, d_model, d_ff, trend_of, channel_independence
        self.pdm_blocks = nn.Sequential(
            *(_Block(*sizes, task != "forecast" and i == e_layers - 1) for i in range(e_layers))
        )
        if self.splits_input:
            self.out_res_layers = nn.ModuleList(Linear(n, n) for n in scales.lengths)
            self.regression_layers = nn.ModuleList(Linear(n, self.steps) for n in scales.lengths)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.task == "impute":
            rows, observed = standardise_rows(x, mask)
            hidden = self.pdm_blocks(self.embedded(self.scales(rows.mT)))
            return observed.restore(self.finish(hidden[0], None))
        scales, statistics = self.normalised(x)
        if self.task != "forecast":
            hidden = self.pdm_blocks(self.embedded(scales))
            return self.restored(self.finish(hidden[0], mask), statistics)
        parts = []
        for i, each in enumerate(scales if self.splits_input else ()):
            trend = moving_average(each, self.window)
            parts.append(self.regression_layers[i](self.out_res_layers[i](trend.mT)))
            scales[i] = each - trend
        hidden = self.pdm_blocks(self.embedded(scales, marks if self.use_marks else None))
        parts += [self.forecast_at(*each) for each in enumerate(hidden)]
        return self.restored(self.as_window(torch.stack(parts).sum(0)), statistics)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        own = self.state_dict()
        drop_keys(state, prefix, lambda key: key not in own and _SOMETIMES_UNUSED.match(key))
        super()._load_from_state_dict(state, prefix, *rest)


def _without_waves(x: Tensor, count: int) -> Tensor:
    return x - strongest_waves(x, count)


class _Block(nn.Module):
    def __init__(
        self,
        lengths: list[int],
        d_model: int,
        d_ff: int,
        trend_of: Callable[[Tensor], Tensor],
        independent: bool,
        finest_only: bool,
    ) -> None:
        super().__init__()
        self.trend_of, self.independent = trend_of, independent
        down = [mlp(a, b, b) for a, b in pairwise(lengths) if not finest_only]
        up = [mlp(a, b, b) for a, b in pairwise(lengths[::-1])]
        self.mixing_multi_scale_season: Any = nn.ModuleDict(
            {"down_sampling_layers": nn.ModuleList(down)}
        )
        self.mixing_multi_scale_trend: Any = nn.ModuleDict(
            {"up_sampling_layers": nn.ModuleList(up)}
        )
        name = "out_cross_layer" if independent else "cross_layer"
        self.add_module(name, mlp(d_model, d_ff, d_model))

    def forward(self, hidden: list[Tensor]) -> list[Tensor]:
        """A block whose coarser scales are not needed leaves them out of its result."""
        down, up = (
            self.mixing_multi_scale_season["down_sampling_layers"],
            self.mixing_multi_scale_trend["up_sampling_layers"],
        )
        trends = [self.trend_of(each) for each in hidden]
        seasons = [hidden[i] - trends[i] for i in range(len(down) + 1)]
        across: Any = self.out_cross_layer if self.independent else self.cross_layer
        seasons, trends = (
            [transposed(each if self.independent else across(each)) for each in parts]
            for parts in (seasons, trends)
        )
        for i, layer in enumerate(down):
            seasons[i + 1] = seasons[i + 1] + layer(seasons[i])
        for i, layer in enumerate(up, 1):
            trends[-1 - i] = trends[-1 - i] + layer(trends[-i])
        mixed = [transposed(season + trends[i]) for i, season in enumerate(seasons)]
        return (
            [hidden[i] + across(each) for i, each in enumerate(mixed)]
            if self.independent
            else mixed
        )
