"""DUET (Qiu et al., KDD 2025, arXiv 2412.10859)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.dense import Activation, LayerNorm, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.losses import absolute_error, add_penalty
from tsfast.nn.revin import RevIN
from tsfast.ops import dropout, moving_average
from tsfast.ops.checks import check_positive
from tsfast.ops.function import at_least_float32
from tsfast.ops.linear import linear

_MASKED_SCORE = -math.log(1e10)


class DUET(WindowModel):
    """Linear experts embed each series, and channels attend to those with like spectra.

    In eval mode a link is on if it is likelier than not. `official` keeps three slips of the
    authors' code, which their checkpoints need: `W_h` acts in training alone, the load estimate
    compares logits with probabilities, and links are drawn at the square of their odds.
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
        d_model: int = 512,
        d_ff: int = 512,
        n_heads: int = 8,
        e_layers: int = 2,
        hidden_size: int = 256,
        num_experts: int = 4,
        k: int = 2,
        noisy_gating: bool = True,
        CI: bool = True,
        moving_avg: int = 25,
        dropout: float = 0.1,
        fc_dropout: float = 0.1,
        activation: str = "gelu",
        official: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(moving_avg=moving_avg, d_model=d_model)
        self.each_channel, self.window, self.revin = CI, moving_avg, RevIN(enc_in)
        self.router = _Router(seq_len, hidden_size, num_experts, k, noisy_gating, official)
        # All experts side by side.
        self.seasonal, self.trend = (Linear(seq_len, num_experts * d_model) for _ in range(2))
        for experts in (self.seasonal, self.trend):
            nn.init.constant_(experts.weight, 1 / seq_len)
        if enc_in > 1:
            sizes = d_model, d_ff, (dropout,) * 3, activation
            mixers = [_LinkedAttention(d_model, n_heads, dropout=dropout) for _ in range(e_layers)]
            self.encoder = Encoder(
                [EncoderLayer(each, *sizes) for each in mixers], LayerNorm(d_model)
            )
            self.links = _Links(seq_len, official)
        self.head = nn.Sequential(Linear(d_model, self.steps), Dropout(fc_dropout))

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        gates = self.router(x.mT if self.each_channel else x.mean(2)[:, None])
        z, statistics = self.revin(x)
        trend = moving_average(z, self.window)
        experts = self.seasonal((z - trend).mT) + self.trend(trend.mT)
        tokens = (experts.unflatten(2, (gates.shape[2], -1)) * gates[..., None]).sum(2)
        if self.enc_in > 1:
            tokens = self.encoder(tokens, links=self.links(x).to(tokens.dtype))
        return self.revin.restore(self.head(tokens).mT, statistics)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return absolute_error(prediction, target)


class _Router(nn.Module):
    """The gates of each row of [batch, rows, time]. Their imbalance goes to `nn.penalties`."""

    def __init__(
        self, length: int, hidden: int, experts: int, k: int, noisy: bool, official: bool
    ) -> None:
        super().__init__()
        check_positive(hidden_size=hidden, num_experts=experts, k=k)
        if k > experts:
            raise ValueError(f"k={k} must not exceed num_experts={experts}")

        def network() -> nn.Module:
            layers = (
                Linear(length, hidden, False),
                Activation("relu"),
                Linear(hidden, experts, False),
            )
            return nn.Sequential(*layers)

        self.k, self.noisy, self.official, self.gate = k, noisy, official, network()
        if noisy:
            self.noise, self.W_h = network(), nn.Parameter(torch.eye(experts))

    def forward(self, rows: Tensor) -> Tensor:
        logits = clean = noisy = self.gate(rows)
        spread = F.softplus(self.noise(rows)) + 0.01 if self.noisy and self.training else None
        if spread is not None:
            noisy = clean + spread * torch.randn_like(at_least_float32(clean)).to(clean.dtype)
        if self.noisy and (self.training or not self.official):
            logits = noisy @ self.W_h
        chances = logits.softmax(2)
        # A row of zeros ties all experts, and each runtime would break that in its own way.
        order = 1e-6 * torch.arange(chances.shape[2], device=rows.device)
        kept = chances.gather(
            2, chosen := (at_least_float32(chances) - order).topk(self.k, 2).indices
        )
        gates = torch.zeros_like(chances).scatter(2, chosen, kept / (kept.sum(2, True) + 1e-6))

        def imbalance() -> Tensor:
            load = (gates > 0).to(gates.dtype)
            if spread is not None and self.k < gates.shape[2]:
                ranked = (chances if self.official else noisy).topk(self.k + 1, 2).values
                last_in, first_out = ranked[..., -2:-1], ranked[..., -1:]
                load = torch.special.ndtr(
                    (clean - first_out.where(noisy > first_out, last_in)) / spread
                )
            totals = torch.stack([gates, load.to(gates.dtype)]).float().sum((1, 2))
            return (totals.var(1) / (totals.mean(1).square() + 1e-10)).sum()

        if gates.shape[2] > 1:
            add_penalty(imbalance)
        return gates


class _Links(nn.Module):
    """Which channels each one attends to, [batch, channels, channels]."""

    waves: Tensor

    def __init__(self, length: int, official: bool) -> None:
        super().__init__()
        bins, self.sharpness = length // 2 + 1, 2 if official else 1
        self.A = nn.Parameter(torch.randn(bins, bins))
        turns = torch.outer(torch.arange(bins), torch.arange(length)) % length
        angles = turns * (2 * torch.pi / length)
        self.register_buffer("waves", torch.cat([angles.cos(), angles.sin()]), persistent=False)

    def chances(self, x: Tensor) -> Tensor:
        rows = at_least_float32(x.detach()).mT
        with torch.autocast(x.device.type, enabled=False):
            spectrum = (
                linear(rows, self.waves.to(rows.dtype)).square().unflatten(2, (2, -1)).sum(2).sqrt()
            )
            # Centred, so that the products below lose little.
            points = linear(spectrum - spectrum.mean(1, True), self.A.to(rows.dtype))
            products = points @ points.mT
        norms, own = points.square().sum(2), torch.eye(x.shape[2], device=x.device) > 0
        pairs = norms[:, None] + norms[:, :, None]
        # Spectra that differ by rounding alone are equally near, and not by chance.
        size = spectrum.square().mean((1, 2), True) * self.A.detach().to(rows.dtype).square().sum()
        distances = (
            (pairs - 2 * products).maximum(1e-6 * pairs.detach() + 1e-10 * size).clamp(min=1e-10)
        )
        nearness = distances.masked_fill(own, torch.inf).reciprocal()
        return 0.99 * (nearness / nearness.detach().amax(2, True)).masked_fill(own, 1)

    def forward(self, x: Tensor) -> Tensor:
        chances = self.chances(x)
        if not self.training:
            return chances > 0.5
        score = self.sharpness * chances.logit(1e-10) + torch.rand_like(chances).logit(1e-7)
        return (score > 0) + (score.sigmoid() - score.sigmoid().detach())


class _LinkedAttention(Attention):
    def mix(self, query: Tensor, key: Tensor, value: Tensor, links: Tensor) -> Tensor:  # type: ignore[override]
        """An unlinked channel keeps some weight in a wide head, which trained weights rely on."""
        query, key, value = (each.transpose(1, 2) for each in (query, key, value))
        scores = (query @ key.mT - _MASKED_SCORE) * links[:, None]
        chances = dropout((self.scale * scores).softmax(3), self.p, self.training)
        return (chances @ value).transpose(1, 2)
