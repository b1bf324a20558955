"""T5's gated encoder (Raffel et al., 2020), with Hugging Face's parameter names."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.ops.attention import attention
from tsfast.ops.checks import check_positive, check_probability
from tsfast.ops.dropout import dropout

_BUCKETS, _FARTHEST, _EPSILON = 32, 128, 1e-6


def distance_buckets(tokens: int) -> Tensor:
    """[query, key]. Each direction has 16: eight exact distances, and then logarithmic ranges."""
    ahead, half = torch.arange(tokens) - torch.arange(tokens)[:, None], _BUCKETS // 2
    distance, exact = ahead.abs(), half // 2
    far = (distance.clamp(min=exact) / exact).log() / math.log(_FARTHEST / exact) * (half - exact)
    ranged = (exact + far.long()).clamp(max=half - 1)
    return half * (ahead > 0) + torch.where(distance < exact, distance, ranged)


def _projection(inputs: int, outputs: int, gain: float = 1.0) -> Linear:
    layer = Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=gain * inputs**-0.5)
    return layer


class _SelfAttention(nn.Module):
    """Its scores are not scaled: the queries start smaller instead."""

    def __init__(self, width: int, heads: int, head_width: int, p: float, first: bool) -> None:
        super().__init__()
        self.heads, self.p, inner = heads, p, heads * head_width
        self.q = _projection(width, inner, head_width**-0.5)
        self.k, self.v = _projection(width, inner), _projection(width, inner)
        self.o = _projection(inner, width)
        if first:
            self.relative_attention_bias = nn.Embedding(_BUCKETS, heads)
            nn.init.normal_(self.relative_attention_bias.weight, std=width**-0.5)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        query, key, value = (f(x).unflatten(2, (self.heads, -1)) for f in (self.q, self.k, self.v))
        return self.o(attention(query, key, value, 1.0, self.p * self.training, bias).flatten(2))


class _GatedFeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, p: float) -> None:
        super().__init__()
        self.wi_0, self.wi_1 = _projection(width, hidden), _projection(width, hidden)
        self.dropout, self.wo = Dropout(p), _projection(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.wo(self.dropout(F.gelu(self.wi_0(x), approximate="tanh") * self.wi_1(x)))


class T5Encoder(nn.Module):
    buckets: Tensor

    def __init__(
        self, tokens: int, width: int, hidden: int, heads: int, d_kv: int, layers: int, p: float
    ) -> None:
        super().__init__()
        check_positive(d_model=width, d_ff=hidden, n_heads=heads, d_kv=d_kv, e_layers=layers)
        check_probability(p)

        def block(first: bool) -> nn.ModuleDict:
            branches = {
                "SelfAttention": _SelfAttention(width, heads, d_kv, p, first),
                "DenseReluDense": _GatedFeedForward(width, hidden, p),
            }
            parts = (
                nn.ModuleDict({"layer_norm": nn.RMSNorm(width, _EPSILON), name: branch})
                for name, branch in branches.items()
            )
            return nn.ModuleDict({"layer": nn.ModuleList(parts)})

        self.block = nn.ModuleList(block(i == 0) for i in range(layers))
        self.final_layer_norm, self.p = nn.RMSNorm(width, _EPSILON), p
        self.register_buffer("buckets", distance_buckets(tokens), persistent=False)

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """`x` is [batch, tokens, width]. Only the tokens that are `present` are attended to."""
        table = self.get_submodule("block.0.layer.0.SelfAttention.relative_attention_bias")
        # Laid out by key first, as the kernel reads it.
        bias = table(self.buckets.T).permute(2, 0, 1).contiguous()[None]
        if present is not None:
            bias = bias + (~present[:, None, :, None]).to(bias.dtype) * (
                torch.finfo(bias.dtype).min / 2
            )
        bias = bias.mT
        x = dropout(x, self.p, self.training)
        for block in self.block:
            for part, more in zip(
                block.get_submodule("layer").children(), ([bias], []), strict=True
            ):
                norm, branch = part.children()
                x = x + dropout(branch(norm(x), *more), self.p, self.training)
        return dropout(self.final_layer_norm(x), self.p, self.training)
