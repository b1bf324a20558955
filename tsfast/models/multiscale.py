"""What TimeMixer and TimeMixer++ share: all but their blocks. Keys are Time-Series-Library's."""

from typing import Any

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.nn.decomposition import Scales
from tsfast.nn.dense import Activation, Linear
from tsfast.nn.embedding import DataEmbedding
from tsfast.nn.hooks import is_plain
from tsfast.nn.revin import RevIN
from tsfast.ops.checks import check_positive
from tsfast.ops.dispatch import is_reference
from tsfast.ops.linear import linear


class MultiScale(WindowModel):
    """A window at several scales, each [series, time, d_model] between the embedding and the head.

    A series is a whole sample or, where channels are `independent`, one channel of it.
    """

    def add_ends(
        self,
        scales: Scales,
        independent: bool,
        d_model: int,
        dropout: float,
        revin_eps: float | None,
        *calendar: Any,
    ) -> None:
        check_positive(d_model=d_model)
        self.scales, self.per_sample = scales, self.enc_in if independent else 1
        channels = self.enc_in // self.per_sample
        self.enc_embedding = DataEmbedding(channels, d_model, None, *calendar, dropout=dropout)  # type: ignore[misc]
        self.normalize_layers = nn.ModuleList(
            RevIN(self.enc_in, revin_eps) for _ in scales.lengths if revin_eps
        )
        if self.task == "classify":
            self.activation = Activation("gelu", dropout)
            self.projection = Linear(self.per_sample * self.seq_len * d_model, self.classes)
        else:
            self.projection_layer = Linear(d_model, channels)
        if self.task == "forecast":
            self.output_layers = tuple(f"predict_layers.{i}" for i in range(len(scales.lengths)))
            self.predict_layers = nn.ModuleList(Linear(n, self.steps) for n in scales.lengths)

    def normalised(self, x: Tensor) -> tuple[list[Tensor], Any]:
        """The scales, and the statistics of the finest, if any."""
        scales = self.scales(x)
        if not self.normalize_layers:
            return scales, None
        pairs = [revin(each) for revin, each in zip(self.normalize_layers, scales, strict=True)]
        return [z for z, _ in pairs], pairs[0][1]

    def embedded(self, scales: list[Tensor], marks: Tensor | None = None) -> list[Tensor]:
        hidden = []
        for x in scales:
            series = x.mT[..., None] if self.per_sample > 1 else x[:, None]
            own = None if marks is None else marks[:, : x.shape[1]]
            hidden.append(self.enc_embedding(series, own).flatten(0, 1))
            marks = None if marks is None else marks[:, :: self.scales.window]
        return hidden

    def forecast_at(self, scale: int, hidden: Tensor) -> Tensor:
        """[series, channels, time]. The maps commute, and narrowing first is cheaper."""
        along_time: Any = self.predict_layers[scale]
        across = self.projection_layer
        if is_reference() or not is_plain(along_time, Linear):
            return across(along_time(hidden.mT).mT).mT
        narrow = linear(hidden, across.weight).mT
        shift = torch.outer(across.weight.sum(1), along_time.bias) + across.bias[:, None]
        return linear(narrow, along_time.weight) + shift

    def finish(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """The answer to any task but forecasting, from the finest scale."""
        if self.task != "classify":
            return self.as_window(self.projection_layer(hidden).mT)
        features = self.activation(hidden).unflatten(0, (-1, self.per_sample))
        if mask is not None:
            features = features * mask[:, None, :, None].to(features.dtype)
        return self.projection(features.flatten(1))

    def as_window(self, series: Tensor) -> Tensor:
        return series.reshape(-1, self.enc_in, self.steps).mT

    def restored(self, y: Tensor, statistics: Any) -> Tensor:
        first: Any = self.normalize_layers[0] if statistics else None
        return first.restore(y, statistics) if statistics else y
