"""OLinear (Yue et al., NeurIPS 2025, arXiv 2505.08550)."""

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Encoder, EncoderLayer
from tsfast.nn.dense import Activation, LayerNorm, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.losses import signal_decay
from tsfast.nn.orthogonal import NormLin, OrthoTrans, along_time
from tsfast.nn.revin import RevIN
from tsfast.ops.checks import check_positive
from tsfast.ops.linear import as_one_map, linear


class OLinear(WindowModel):
    """Forecasts in the eigenbasis of the training windows, with `NormLin` between the channels.

    Training fits the bases, as does `model.bases.fit(rows)`. `Q_chan_indep` gives each channel its
    own, and `correlated` is the paper's OLinear-C.
    """

    tasks = ("forecast",)
    output_layers = ("head.1",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        embed_size: int = 16,
        d_model: int = 512,
        d_ff: int = 512,
        e_layers: int = 2,
        dropout: float = 0.2,
        activation: str = "gelu",
        Q_chan_indep: bool = False,
        correlated: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(embed_size=embed_size)
        self.revin_layer, self.copies, self.shared = RevIN(enc_in), embed_size, not Q_chan_indep
        self.bases = OrthoTrans(seq_len, self.steps, None if self.shared else enc_in)
        sizes = d_model, d_ff, (dropout,) * 3, activation
        layers = [
            EncoderLayer(NormLin(enc_in, d_model, dropout, correlated), *sizes)
            for _ in range(e_layers)
        ]
        self.encoder = Encoder(layers, LayerNorm(d_model))
        if embed_size > 1:
            self.embeddings = nn.Parameter(torch.randn(embed_size))
        if self.shared:
            self.delta1 = nn.Parameter(torch.zeros(enc_in, seq_len))
            self.delta2 = nn.Parameter(torch.zeros(enc_in, self.steps))
        self.embed = Linear(embed_size * seq_len, d_model)
        self.expand = Linear(d_model, embed_size * self.steps)
        self.hidden = Linear(embed_size * self.steps, d_ff)
        self.head = nn.Sequential(Activation(), Linear(d_ff, self.steps), Dropout(dropout))

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        z, statistics = self.revin_layer(x)
        tokens = as_one_map(self._embed, self.bases(z).mT)
        if self.shared:  # Each copy gets the same delta, so their weights add up.
            weight = self.embed.weight.unflatten(1, (self.copies, -1)).sum(1)
            hidden = as_one_map(self._expand, self.encoder(tokens + linear(self.delta1, weight)))
            weight = self.hidden.weight.unflatten(1, (-1, self.copies)).sum(2)
            hidden = hidden + linear(self.delta2, weight)
        else:
            hidden = self._expand(self.encoder(tokens))
        return self.revin_layer.restore(self.head(hidden).mT, statistics)

    def _embed(self, coefficients: Tensor) -> Tensor:
        if self.copies > 1:
            coefficients = (coefficients[..., None, :] * self.embeddings[:, None]).flatten(-2)
        return self.embed(coefficients)

    def _expand(self, tokens: Tensor) -> Tensor:
        coefficients = self.expand(tokens).unflatten(-1, (self.copies, -1))
        return self.hidden(along_time(coefficients, self.bases.outputs.mT).mT.flatten(-2))

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return signal_decay(prediction, target)
