"""HDMixer (Huang et al., AAAI 2024)."""

import math

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import LayerNorm, Linear, mlp
from tsfast.nn.dropout import Dropout
from tsfast.nn.heads import FlattenHead
from tsfast.nn.losses import add_penalty
from tsfast.nn.patches import Patches
from tsfast.nn.revin import RevIN
from tsfast.ops.checks import check_positive
from tsfast.ops.dispatch import is_reference
from tsfast.ops.folding import transposed
from tsfast.ops.function import at_least_float32


class HDMixer(WindowModel):
    """Patches that shift and stretch, mixed within each, across time and across channels.

    In training, the patches' entropy loss goes to `tsfast.nn.penalties`. One channel is never mixed
    with itself, which would only add a constant.
    """

    tasks = ("forecast",)
    output_layers = ("head",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 336,
        pred_len: int | None = None,
        enc_in: int = 7,
        patch_len: int = 16,
        stride: int = 8,
        d_model: int = 16,
        e_layers: int = 1,
        dropout: float = 0.8,
        head_dropout: float = 0.0,
        deform_patch: bool = True,
        deform_range: float = 0.25,
        lambda_: float = 0.1,
        r: float = 0.01,
        mix_channel: bool = True,
        mix_time: bool = True,
        mix_variable: bool = True,
        revin: bool = True,
        affine: bool = False,
        subtract_last: bool = False,
        individual: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(d_model=d_model, e_layers=e_layers)
        self.fixed = Patches(seq_len, patch_len, stride, padded=not deform_patch)
        if stride > seq_len:
            raise ValueError(f"stride={stride} must not exceed seq_len={seq_len}")
        count = seq_len // stride if deform_patch else self.fixed.count
        self.extendable = (
            _ExtendablePatches(seq_len, count, patch_len, deform_range) if deform_patch else None
        )
        self.entropy_weight, self.radius = lambda_, r
        self.revin_layer = (
            RevIN(enc_in, affine=affine, subtract_last=subtract_last) if revin else None
        )
        sizes = d_model * mix_channel, count * mix_time, enc_in * (mix_variable and enc_in > 1)
        self.embed = Linear(patch_len, d_model)
        self.layers = nn.Sequential(*(_Layer(sizes, dropout) for _ in range(e_layers)))
        self.head = FlattenHead(
            count * d_model, self.steps, enc_in if individual else None, head_dropout
        )

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.revin_layer is not None:
            x, statistics = self.revin_layer(x)
        patches = (self.extendable or self.fixed)(x.mT)
        if self.extendable is not None and self.entropy_weight:
            add_penalty(lambda: self._entropy_loss(x.mT, patches))
        y = self.head(self.layers(self.embed(patches)))
        return y if self.revin_layer is None else self.revin_layer.restore(y, statistics)

    def _entropy_loss(self, rows: Tensor, patches: Tensor) -> Tensor:
        fixed, own = (
            _regularity(each.detach().flatten(0, 1).float(), self.radius)
            for each in (self.fixed(rows), patches)
        )
        return self.entropy_weight * (patches.sum((2, 3)).flatten() * (fixed - own)).mean()


def _regularity(patches: Tensor, radius: float) -> Tensor:
    """For each series of [series, count, size]: the mean log(1 + share of patches near a patch)."""
    count = patches.shape[1]
    if is_reference() or not patches.is_cpu:
        near = (torch.cdist(patches, patches, torch.inf) < radius).sum(2)
    else:  # Few pairs are near even in their first value, so only those are compared in full.
        first = patches[:, :, 0].contiguous()
        series, i, j = ((first[:, :, None] - first[:, None]).abs_() < radius).triu_(1).nonzero().T
        close = ((patches[series, i] - patches[series, j]).abs_().amax(1) < radius).float()
        near = torch.ones_like(first).index_put_((series, i), close, True)
        near.index_put_((series, j), close, True)
    return ((near - 1) / max(count - 1, 1)).log1p().mean(1)


class _ExtendablePatches(nn.Module):
    """Each patch is sampled between ends that the series itself moves. The window spans -1 to 1."""

    def __init__(self, length: int, count: int, size: int, reach: float) -> None:
        super().__init__()
        self.count, self.size, self.reach = count, size, reach
        self.offsets = Linear(length, 3 * count)
        self.wh_bias = nn.Parameter(torch.full((2,), math.log(5 / 3) / 2))

    def forward(self, rows: Tensor) -> Tensor:
        length, width = rows.shape[2], 2 / self.count
        offsets = at_least_float32(self.offsets(rows)).unflatten(2, (self.count, 3))
        middles = torch.arange(self.count, dtype=offsets.dtype, device=rows.device)[:, None] + 0.5
        centres = (middles + offsets[..., :1].tanh() / 4) * width - 1
        sides = width * (1 + self.reach * (offsets[..., 1:] + self.wh_bias).tanh().relu())
        left, right = (
            (centres - sides[..., :1]).clamp(min=-1),
            (centres + sides[..., 1:]).clamp(max=1),
        )
        along = torch.linspace(0, 1, self.size, dtype=offsets.dtype, device=rows.device)
        first, span = ((left + 1) * length - 1) / 2, (right - left) * (length / 2)
        places = first.addcmul(span, along).clamp(0, length - 1).flatten(2)
        below = places.detach().nan_to_num(0.0).long()
        slopes = torch.diff(rows, append=rows[:, :, -1:])
        values = rows.gather(2, below) + slopes.gather(2, below) * (places - below)
        return values.unflatten(2, (self.count, self.size)).to(rows.dtype)


class _Layer(nn.Module):
    """On [batch, channels, patches, width]. Every residual adds the layer's own input."""

    def __init__(self, sizes: tuple[int, int, int], dropout: float) -> None:
        super().__init__()
        self.within, self.across_time, self.across_channels = (
            nn.Sequential(LayerNorm(n), *mlp(n, 2 * n, n, dropout), Dropout(dropout)) if n else None
            for n in sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        y = x if self.within is None else x + self.within(x)
        if self.across_time is not None:
            y = x + transposed(self.across_time(transposed(y.flatten(0, 1)))).view(x.shape)
        if self.across_channels is not None:
            y = x + transposed(self.across_channels(transposed(y.flatten(2)))).view(x.shape)
        return y
