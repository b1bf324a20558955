"""CARD (Wang et al., ICLR 2024, arXiv 2305.12095)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import Linear, TokenBatchNorm, mlp
from tsfast.nn.dropout import Dropout
from tsfast.nn.heads import FlattenHead
from tsfast.nn.losses import signal_decay
from tsfast.nn.normalisation import Statistics, standardise_rows
from tsfast.nn.patches import Patches
from tsfast.ops import attention, exponential_average
from tsfast.ops.checks import check_positive
from tsfast.ops.function import at_least_float32
from tsfast.ops.trends import check_smoothing


class CARD(WindowModel):
    """Attention across channels and then across patches, each also between the features.

    `official` ends the average over channels after as many as there are tokens, as the authors'
    code does by a slip. Their checkpoints need it where channels outnumber tokens.
    """

    output_layers = ("head",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        patch_len: int = 16,
        stride: int = 8,
        d_model: int = 16,
        d_ff: int = 32,
        n_heads: int = 2,
        e_layers: int = 2,
        dropout: float = 0.3,
        dp_rank: int = 8,
        merge_size: int = 2,
        alpha: float = 0.5,
        use_statistic: bool = False,
        official: bool = False,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(d_model=d_model, d_ff=d_ff, n_heads=n_heads, e_layers=e_layers)
        check_positive(dp_rank=dp_rank, merge_size=merge_size)
        check_smoothing(alpha, None)
        if d_model % n_heads or n_heads % merge_size:
            raise ValueError(
                f"merge_size={merge_size} must divide n_heads={n_heads}, and that d_model={d_model}"
            )
        if use_statistic and task == "classify":
            raise ValueError("use_statistic needs the standardisation that classification lacks")
        self.patches = Patches(seq_len, patch_len, stride, padded=False)
        tokens = self.patches.count + 1
        self.embed = nn.Sequential(Linear(patch_len, d_model), Dropout(dropout))
        self.positions = nn.Parameter(0.01 * torch.randn(tokens - 1, d_model))
        self.statistic = Linear(2, d_model) if use_statistic else None
        if not use_statistic:
            self.cls = nn.Parameter(0.01 * torch.randn(d_model))
        sizes = d_model, d_ff, n_heads, merge_size, dropout, alpha, tokens if official else None
        self.layers = nn.Sequential(
            *(
                _Layer(_Block(*sizes, dp_rank), _Block(*sizes, None), d_model, dropout)
                for _ in range(e_layers)
            )
        )
        if task == "classify":
            self.projection = Linear(enc_in * d_model, self.classes)
        else:
            self.head = FlattenHead(tokens * d_model, self.steps, None, 0.0)
        if task == "forecast":
            self.loss = signal_decay

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.task == "classify":
            return self.projection(self._encode(x.mT, None).mean(2).flatten(1))
        if self.task == "impute":
            rows, statistics = standardise_rows(x, mask)
            return statistics.restore(self.head(self._encode(rows, statistics)))
        mean, deviation = _moments(at_least_float32(x))
        rows = ((x - mean) / (deviation + 1e-4)).mT.to(x.dtype)
        return (
            self.head(self._encode(rows, Statistics(mean, deviation))) * (deviation + 1e-4) + mean
        )

    def _encode(self, rows: Tensor, statistics: Statistics | None) -> Tensor:
        tokens = self.embed(self.patches(rows)) + self.positions
        if self.statistic is None or statistics is None:
            first = self.cls.expand(*rows.shape[:2], -1)
        else:
            both = torch.cat(statistics, 1).mT
            if self.enc_in > 1:
                mean, deviation = _moments(both)
                both = (both - mean) / (deviation + 1e-4)
            first = self.statistic(both.to(rows.dtype))
        return self.layers(torch.cat([first[:, :, None], tokens], 2))


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Along the second axis. The deviation is the unbiased one, with a finite gradient at zero."""
    mean = x.mean(1, True)
    variance = (x - mean).square().sum(1, True) / max(x.shape[1] - 1, 1)
    return mean, variance.clamp(min=1e-20).sqrt()


class _Layer(nn.Module):
    """On [batch, channels, tokens, width]."""

    def __init__(self, channels: nn.Module, tokens: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.over_channels, self.over_tokens, self.p = channels, tokens, dropout
        self.mix, self.norm = Linear(width, width), TokenBatchNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        turned = x.transpose(1, 2)
        a = (
            self.over_channels(turned.flatten(0, 1))
            .view(turned.shape)
            .transpose(1, 2)
            .flatten(0, 1)
        )
        return self.norm(x, self.mix(a + self.over_tokens(a)).view(x.shape), self.p * self.training)


class _Block(nn.Module):
    """On [sequences, length, width]. With a `rank`, keys and values are that many summaries."""

    def __init__(
        self,
        width: int,
        hidden: int,
        heads: int,
        merge: int,
        dropout: float,
        alpha: float,
        cut: int | None,
        rank: int | None,
    ) -> None:
        super().__init__()
        self.heads, self.merge, self.p, self.alpha, self.cut = heads, merge, dropout, alpha, cut
        self.qkv = Linear(width, 3 * width)
        self.summaries = (
            nn.ModuleList(Linear(width // heads, rank) for _ in range(2)) if rank else None
        )
        self.between, self.inside = (
            nn.Sequential(TokenBatchNorm(width), *mlp(width, hidden, width, dropout))
            for _ in range(2)
        )
        self.norm = TokenBatchNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        """Scores are multiplied by the root of a length, as in the authors' code."""
        parts, p = self.qkv(x).unflatten(2, (3, self.heads, -1)), self.p * self.training
        query, key, value = parts.permute(2, 0, 1, 3, 4).contiguous().unbind()
        turned = parts.permute(2, 0, 4, 3, 1).contiguous().unbind()  # With features as the tokens.
        inside = attention(turned[0], turned[1], turned[2], x.shape[1] ** 0.5, p)
        if self.summaries is not None:
            key, value = (
                torch.einsum("snhr,snhd->srhd", weigh(each).softmax(3), each)
                for weigh, each in zip(self.summaries, (key, value), strict=True)
            )
        between = attention(
            self._smoothed(query), self._smoothed(key), value, query.shape[3] ** 0.5, p
        )
        mixed = self.between(self._blended(between.transpose(1, 2)))
        return self.norm(x, mixed + self.inside(self._blended(inside.permute(0, 2, 3, 1))))

    def _smoothed(self, x: Tensor) -> Tensor:
        smooth = exponential_average(x.flatten(2), self.alpha).reshape(x.shape)
        if self.cut is None or self.cut >= x.shape[1]:
            return smooth
        return F.pad(smooth[:, : self.cut], (0, 0, 0, 0, 0, x.shape[1] - self.cut))

    def _blended(self, x: Tensor) -> Tensor:
        """From [sequences, heads, length, size], joining `merge` neighbours in place of heads."""
        count, heads, length, size = x.shape
        grouped = x.reshape(count, heads // self.merge, length, self.merge, size)
        return grouped.permute(0, 2, 3, 1, 4).flatten(2)
