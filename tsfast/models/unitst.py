"""UniTST (Liu et al., TMLR 2025, arXiv 2406.04975). Its authors have published no code."""

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.embedding import PatchEmbedding
from tsfast.nn.heads import FlattenHead
from tsfast.nn.normalisation import standardise_rows
from tsfast.nn.patches import Patches
from tsfast.ops.checks import check_positive


class UniTST(WindowModel):
    """The patches of all channels in one sequence, which `n_dispatchers` tokens relay between.

    With none, each patch attends to all. `per_channel` keeps the channels apart, as a control.
    """

    tasks = ("forecast",)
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
        d_model: int = 128,
        d_ff: int = 256,
        n_heads: int = 8,
        e_layers: int = 2,
        dropout: float = 0.1,
        n_dispatchers: int = 10,
        per_channel: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        self.per_channel, self.patches = per_channel, Patches(seq_len, patch_len, stride, True)

        def layer() -> EncoderLayer:
            direct = per_channel or n_dispatchers == 0
            mixer = (
                Attention(d_model, n_heads) if direct else _Relay(d_model, n_heads, n_dispatchers)
            )
            return EncoderLayer(mixer, d_model, d_ff, (dropout, 0.0, dropout), norm="batch")

        self.encoder = Encoder([layer() for _ in range(e_layers)])
        places = enc_in, self.patches.count
        self.patch_embedding = PatchEmbedding(patch_len, d_model, places, True, dropout)
        self.head = FlattenHead(self.patches.count * d_model, self.steps, None, 0.0)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        rows, statistics = standardise_rows(x)
        tokens = self.patch_embedding(self.patches(rows))
        sequences = tokens.flatten(0, 1) if self.per_channel else tokens.flatten(1, 2)
        return statistics.restore(self.head(self.encoder(sequences).view(tokens.shape)))


class _Relay(nn.Module):
    def __init__(self, width: int, heads: int, count: int) -> None:
        super().__init__()
        check_positive(n_dispatchers=count)
        self.gather, self.scatter = Attention(width, heads), Attention(width, heads)
        self.dispatchers = nn.Parameter(torch.empty(count, width).uniform_(-0.02, 0.02))

    def forward(self, x: Tensor) -> Tensor:
        return self.scatter(x, self.gather(self.dispatchers.expand(x.shape[0], -1, -1), x))
