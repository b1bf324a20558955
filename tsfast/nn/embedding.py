"""The input embedding of Time-Series-Library's models, with its parameter names."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from tsfast.data.calendar import TABLE_ROWS, feature_names, table_names
from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.ops.linear import linear

CalendarKind = Literal["timeF", "fixed", "learned"]

# Checkpoints hold a table of this many positions, whatever the length in use.
_STORED_POSITIONS = 5000


def sinusoids(positions: int, width: int) -> Tensor:
    """Entry (t, 2i) is sin(t / 10000^(2i / width)), and entry (t, 2i + 1) the cosine."""
    rates = torch.exp(torch.arange(0, width, 2) * (-math.log(10000.0) / width))
    angles = torch.outer(torch.arange(positions), rates)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :width].contiguous()


class ValueEmbedding(nn.Module):
    """A circular convolution of width 3 over time."""

    def __init__(self, channels: int, d_model: int) -> None:
        super().__init__()
        self.tokenConv = nn.Conv1d(channels, d_model, 3, bias=False)
        nn.init.kaiming_normal_(self.tokenConv.weight, mode="fan_in")

    def forward(self, x: Tensor) -> Tensor:
        # As one matrix product, which is several times faster than conv1d at these widths.
        neighbours = torch.cat([x.roll(1, -2), x, x.roll(-1, -2)], -1)
        return linear(neighbours, self.tokenConv.weight.transpose(1, 2).flatten(1))


class PositionEmbedding(nn.Module):
    pe: Tensor

    def __init__(self, length: int, d_model: int) -> None:
        super().__init__()
        self.register_buffer("pe", sinusoids(max(length, _STORED_POSITIONS), d_model)[None])

    def forward(self, length: int) -> Tensor:
        return self.pe[:, :length]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        state_dict.setdefault(prefix + "pe", self.pe)  # A constant, which files may leave out.
        super()._load_from_state_dict(state_dict, prefix, *rest)


class PatchEmbedding(nn.Module):
    """A linear map of each patch, and a position for each of `places`, the axes before the patch.

    Positions are `learnt`, or else sinusoids, and the map then has no bias.
    """

    def __init__(
        self, patch_len: int, d_model: int, places: tuple[int, ...], learnt: bool, dropout: float
    ) -> None:
        super().__init__()
        self.learnt, self.dropout = learnt, Dropout(dropout)
        self.value_embedding = Linear(patch_len, d_model, bias=learnt)
        if learnt:
            self.positions = nn.Parameter(torch.empty((*places, d_model)).uniform_(-0.02, 0.02))
        else:
            self.position_embedding = PositionEmbedding(places[-1], d_model)

    def forward(self, patches: Tensor) -> Tensor:
        positions = self.positions if self.learnt else self.position_embedding(patches.shape[-2])
        return self.dropout(self.value_embedding(patches) + positions)


class LinearCalendar(nn.Module):
    """A linear map of the features of `tsfast.data.calendar`."""

    def __init__(self, freq: str, d_model: int) -> None:
        super().__init__()
        self.width = len(feature_names(freq))
        self.embed = nn.Linear(self.width, d_model, bias=False)

    def forward(self, marks: Tensor) -> Tensor:
        return self.embed(marks.to(self.embed.weight.dtype))


class FixedTable(nn.Module):
    def __init__(self, rows: int, d_model: int) -> None:
        super().__init__()
        self.emb = nn.Embedding.from_pretrained(sinusoids(rows, d_model), freeze=True)

    def forward(self, index: Tensor) -> Tensor:
        return self.emb(index)


class TableCalendar(nn.Module):
    """The sum of a table row each for month, day, weekday, hour and, at freq "t", quarter-hour."""

    def __init__(self, freq: str, d_model: int, learned: bool) -> None:
        super().__init__()
        self.width, table = len(table_names(freq)), nn.Embedding if learned else FixedTable
        for name in table_names(freq):
            self.add_module(f"{name}_embed", table(TABLE_ROWS[name], d_model))

    def forward(self, marks: Tensor) -> Tensor:
        columns = zip(self.children(), marks.long().unbind(2), strict=True)
        first, *others = [table(column) for table, column in columns]
        return sum(others, first)


class DataEmbedding(nn.Module):
    """Values, position and, where marks are given, calendar, summed to [batch, time, d_model].

    A `length` of None leaves positions out. `x` may have one more axis after the batch.
    """

    def __init__(
        self,
        channels: int,
        d_model: int,
        length: int | None,
        embed: CalendarKind = "timeF",
        freq: str = "h",
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if embed not in ("timeF", "fixed", "learned"):
            raise ValueError(f"embed must be 'timeF', 'fixed' or 'learned', not {embed!r}")
        self.value_embedding = ValueEmbedding(channels, d_model)
        self.position_embedding = None if length is None else PositionEmbedding(length, d_model)
        self.temporal_embedding = (
            LinearCalendar(freq, d_model)
            if embed == "timeF"
            else TableCalendar(freq, d_model, learned=embed == "learned")
        )
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, marks: Tensor | None = None) -> Tensor:
        embedded = self.value_embedding(x)
        if self.position_embedding is not None:
            embedded = embedded + self.position_embedding(x.shape[-2])
        if marks is not None:
            expected = (x.shape[0], x.shape[-2], self.temporal_embedding.width)
            if marks.shape != expected:
                raise ValueError(f"marks must have shape {list(expected)}, not {list(marks.shape)}")
            calendar = self.temporal_embedding(marks)
            embedded = embedded + (calendar if x.dim() == 3 else calendar[:, None])
        elif self.training:
            # DistributedDataParallel refuses a parameter that gets no gradient.
            for parameter in self.temporal_embedding.parameters():
                embedded = embedded + parameter[:0].sum()
        return self.dropout(embedded) if self.training else embedded
