"""ModernTCN (Luo and Wang, ICLR 2024)."""

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import Model, drop_keys
from tsfast.models.inputs import (
    Task,
    check_mask,
    check_task,
    check_window,
    horizon_of,
    observed_cells,
)
from tsfast.nn.batch_norm import apply_norm
from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.heads import FlattenHead
from tsfast.nn.large_kernel import LargeKernelConv
from tsfast.nn.normalisation import standardise_observed
from tsfast.nn.patches import LinearPatches, NormalisedPatches, unseen_steps
from tsfast.nn.revin import RevIN
from tsfast.nn.tcn_block import ModernTCNBlock
from tsfast.nn.tcn_forecast import fused_forecast
from tsfast.ops import tcn_forecast
from tsfast.ops.checks import check_positive
from tsfast.ops.function import like_input
from tsfast.ops.trends import moving_average

# What the authors' checkpoints may hold and their code never runs.
_SOMETIMES_UNUSED = re.compile(
    r"(te_patch|lat_layer|smooth_layer|up_sample_conv|head|revin_layer|downsample_layers\.\d+"
    r"|stages\.\d+\.blocks\.\d+\.ffn2pw\d)\."
)


class ModernTCN(Model):
    """Arguments and checkpoint keys are the authors'; the defaults are their ETTh1 recipe's.

    `forward(x, marks, mask)` is as `TimesNet`'s, but marks and padding masks have no effect. There
    is one stage per item of `num_blocks`. `mix_variables=False` is the authors' short-term model.
    `stem_ratio`, `dw_dims`, `use_multi_scale` and `freq` are accepted and change nothing.
    """

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 336,
        pred_len: int | None = None,
        enc_in: int = 7,
        patch_size: int = 8,
        patch_stride: int = 4,
        num_blocks: Sequence[int] = (1,),
        dims: Sequence[int] = (64,),
        large_size: Sequence[int] = (51,),
        small_size: Sequence[int | None] = (5,),
        ffn_ratio: int = 1,
        downsample_ratio: int = 2,
        small_kernel_merged: bool = False,
        mix_variables: bool = True,
        dropout: float = 0.3,
        head_dropout: float = 0.0,
        class_dropout: float = 0.05,
        num_class: int | None = None,
        revin: bool = True,
        affine: bool = False,
        subtract_last: bool = False,
        individual: bool = False,
        decomposition: bool = False,
        kernel_size: int = 25,
        stem_ratio: object = None,
        dw_dims: object = None,
        use_multi_scale: object = None,
        freq: object = None,
    ) -> None:
        super().__init__()
        check_task(task)
        check_positive(seq_len=seq_len, enc_in=enc_in, downsample_ratio=downsample_ratio)
        check_positive(patch_size=patch_size, patch_stride=patch_stride, kernel_size=kernel_size)
        _check_stages(num_blocks, dims=dims, large_size=large_size, small_size=small_size)
        if not patch_stride <= min(patch_size, seq_len):
            raise ValueError(
                f"patch_stride={patch_stride} must not exceed patch_size={patch_size} "
                f"or seq_len={seq_len}"
            )
        if decomposition and task != "forecast":
            raise ValueError(f"decomposition is for forecasting, not for task {task!r}")
        if individual and task not in ("forecast", "impute"):
            raise ValueError(f"individual heads are for forecasting and imputation, not {task!r}")
        if remark := unseen_steps(seq_len, patch_size, patch_stride):
            warnings.warn(remark, stacklevel=2)
        self.task, self.seq_len, self.enc_in = task, seq_len, enc_in
        self.pred_len = horizon_of(task, pred_len)
        self.trend_window = kernel_size if decomposition else None
        self.output_layers = ("model_trend.head" if decomposition else "model.head",)

        tokens = seq_len // patch_stride
        for _ in num_blocks[1:]:
            if 2 * tokens < downsample_ratio:
                raise ValueError(
                    f"{tokens} tokens are too few for downsample_ratio={downsample_ratio}"
                )
            tokens = -(-tokens // downsample_ratio)
        width = dims[len(num_blocks) - 1]

        def block(stage: int) -> nn.Module:
            sizes = enc_in, dims[stage], ffn_ratio, large_size[stage], small_size[stage]
            return ModernTCNBlock(*sizes, dropout, small_kernel_merged, mix_variables)

        def head() -> tuple[str, nn.Module]:
            if task == "classify":
                check_positive(num_class=num_class)
                return "head_class", Linear(enc_in * width * tokens, num_class or 0)
            if task == "detect":
                if tokens * patch_size < seq_len:
                    raise ValueError(
                        f"{tokens} tokens of patch_size={patch_size} cannot reconstruct "
                        f"seq_len={seq_len}; use larger patches or fewer stages"
                    )
                return "head_dection1", nn.Linear(width, patch_size)
            sizes = width * tokens, self.pred_len or seq_len, enc_in if individual else None
            return "head" if task == "forecast" else "head_imputation2", FlattenHead(
                *sizes, head_dropout
            )

        for name in ("model_res", "model_trend") if decomposition else ("model",):
            network = _Network(task, bool(revin), class_dropout)
            if revin and task in ("forecast", "detect"):
                network.revin_layer = RevIN(enc_in, affine=affine, subtract_last=subtract_last)
            patches = NormalisedPatches if task in ("forecast", "classify") else LinearPatches
            stem = patches(patch_size, patch_stride, dims[0])
            network.add_stages(stem, num_blocks, dims, downsample_ratio, block)
            network.add_module(*head())
            self.add_module(name, network)

    def forward(self, x: Tensor, marks: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        networks: dict[str, Any] = self._modules
        check_window(x, self.seq_len, self.enc_in)
        check_mask(self.task, x, mask)
        if self.trend_window is None:
            return like_input(networks["model"](x, mask), x)
        trend = moving_average(x, self.trend_window)
        rest = networks["model_res"](x - trend, None)
        return like_input(rest + networks["model_trend"](trend, None), x)

    def structural_reparam(self) -> None:
        """Merges each block's branches for good. Eval mode is as fast without this."""
        self.arguments = self.arguments | {"small_kernel_merged": True}
        for module in list(self.modules()):
            if isinstance(module, LargeKernelConv):
                module.merge()


class _Network(nn.Module):
    """Normalisation, stages and head. With decomposition there are two."""

    revin_layer: RevIN

    def __init__(self, task: Task, revin: bool, class_dropout: float) -> None:
        super().__init__()
        self.task, self.revin = task, revin
        if task == "classify":
            self.class_dropout = Dropout(class_dropout)

    def add_stages(
        self,
        stem: nn.Module,
        num_blocks: Sequence[int],
        dims: Sequence[int],
        ratio: int,
        block: Callable[[int], nn.Module],
    ) -> None:
        later = (_Downsample(dims[i - 1], dims[i], ratio) for i in range(1, len(num_blocks)))
        self.downsample_layers = nn.ModuleList([stem, *later])
        self.stages = nn.ModuleList(
            nn.Sequential(OrderedDict(blocks=nn.Sequential(*(block(i) for _ in range(count)))))
            for i, count in enumerate(num_blocks)
        )

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        parts: dict[str, Any] = self._modules
        if self.task == "forecast" and tcn_forecast.suits(x):
            forecast = fused_forecast(parts, x)
            if forecast is not None:
                return forecast
        if self.task == "classify":
            return parts["head_class"](self.class_dropout(F.gelu(self._encode(x))).flatten(1))
        if self.task == "impute":
            observed = observed_cells(x, mask)
            if not self.revin:
                return parts["head_imputation2"](self._encode(x.where(observed, 0))).contiguous()
            z, statistics = standardise_observed(x, observed)
            y = parts["head_imputation2"](self._encode(z.to(x.dtype)))
            return statistics.restore(y).contiguous()
        z, scale = parts["revin_layer"](x) if self.revin else (x, None)
        if self.task == "forecast":
            y = parts["head"](self._encode(z))
        else:  # Patches are laid end to end even where they overlap, as the checkpoints need.
            y = parts["head_dection1"](self._encode(z).mT).flatten(2)[:, :, : x.shape[1]].mT
        return (parts["revin_layer"].restore(y, scale) if self.revin else y).contiguous()

    def _encode(self, x: Tensor) -> Tensor:
        hidden = x.transpose(1, 2)
        for entry, stage in zip(self.downsample_layers, self.stages, strict=True):
            hidden = stage(entry(hidden))
        return hidden

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        own = dict(self.named_modules())

        def is_unused(key: str) -> bool:
            match = _SOMETIMES_UNUSED.match(key)
            return bool(match and match[1] not in own and not self._would_have_used(match[1]))

        drop_keys(state, prefix, is_unused)
        super()._load_from_state_dict(state, prefix, *rest)

    def _would_have_used(self, name: str) -> bool:
        """RevIN's parameters in a checkpoint for a task that runs them are never dropped."""
        return name == "revin_layer" and self.task in ("forecast", "detect")


class _Downsample(nn.Sequential):
    def __init__(self, width: int, next_width: int, ratio: int) -> None:
        super().__init__(nn.BatchNorm1d(width), nn.Conv1d(width, next_width, ratio, ratio))
        self.ratio = ratio

    def forward(self, input: Tensor) -> Tensor:
        rows = input.flatten(0, 1)
        if missing := -rows.shape[2] % self.ratio:
            rows = torch.cat([rows, rows[:, :, -missing:]], 2)
        norm, conv = self
        return conv(apply_norm(norm, rows)).unflatten(0, input.shape[:2])


def _check_stages(num_blocks: Sequence[int], **per_stage: Sequence[Any]) -> None:
    for name, values in {"num_blocks": num_blocks, **per_stage}.items():
        if not isinstance(values, Sequence) or not values or len(values) < len(num_blocks):
            raise ValueError(f"{name} must be a list with an item for each stage, not {values!r}")
    for count, width in zip(num_blocks, per_stage["dims"], strict=False):
        check_positive(num_blocks=count, dims=width)
