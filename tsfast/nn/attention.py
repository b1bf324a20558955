"""Multi-head attention and the post-norm encoder around it, with Time-Series-Library's names."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.nn.dense import NORMS, Activation, Linear, TokenConv
from tsfast.ops.attention import attention
from tsfast.ops.checks import check_positive, check_probability


class Attention(nn.Module):
    """Of the tokens of [batch, tokens, width] to each other, or to those of a `context`."""

    def __init__(
        self, width: int, heads: int, scaled: bool = True, dropout: float = 0.0, bias: bool = True
    ) -> None:
        super().__init__()
        check_positive(d_model=width, n_heads=heads)
        check_probability(dropout)
        if heads > width:
            raise ValueError(f"n_heads={heads} must not exceed the tokens' width of {width}")
        inner, self.heads, self.p = width // heads * heads, heads, dropout
        self.scale = (width // heads) ** -0.5 if scaled else 1.0
        self.query_projection = Linear(width, inner, bias)
        self.key_projection = Linear(width, inner, bias)
        self.value_projection = Linear(width, inner, bias)
        self.out_projection = Linear(inner, width, bias)

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        earlier: list[Tensor] | None = None,
        **more: Any,
    ) -> Tensor:
        """Layers that share a list `earlier` add up their scores, which is residual attention."""
        context, heads = x if context is None else context, (self.heads, -1)
        query = self.query_projection(x).unflatten(2, heads)
        key = self.key_projection(context).unflatten(2, heads)
        if earlier is not None:
            if earlier:  # A sum of products is the product of their factors side by side.
                query, key = torch.cat([earlier[0], query], 3), torch.cat([earlier[1], key], 3)
            earlier[:] = query, key
        value = self.value_projection(context).unflatten(2, heads)
        return self.out_projection(self.mix(query, key, value, **more).flatten(2))

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """All are [batch, tokens, heads, width]."""
        return attention(query, key, value, self.scale, self.p * self.training)


class EncoderLayer(nn.Module):
    """Any mixing of tokens and then a feed-forward, each added to its input and normalised.

    `dropouts` are those after the mixing, inside the feed-forward and after it. Without `skip`,
    the mixing replaces its input.
    """

    def __init__(
        self,
        attention: nn.Module,
        width: int,
        hidden: int,
        dropouts: tuple[float, float, float],
        activation: str = "gelu",
        norm: str = "layer",
        kernel_size: int = 1,
        skip: bool = True,
    ) -> None:
        super().__init__()
        self.attention, self.dropouts, self.skip = attention, dropouts, skip
        self.conv1 = TokenConv(width, hidden, kernel_size)
        self.activation = Activation(activation, dropouts[1])
        self.conv2 = TokenConv(hidden, width, kernel_size)
        self.norm1, self.norm2 = NORMS[norm](width), NORMS[norm](width)

    def forward(self, x: Tensor, **for_attention: Any) -> Tensor:
        mixed = self.attention(x, **for_attention)
        x = self.norm1(
            x if self.skip else torch.zeros_like(x), mixed, self.dropouts[0] * self.training
        )
        branch = self.conv2(self.activation(self.conv1(x)))
        return self.norm2(x, branch, self.dropouts[2] * self.training)


class Encoder(nn.Module):
    def __init__(
        self, layers: Iterable[nn.Module], norm: nn.Module | None = None, residual: bool = False
    ) -> None:
        super().__init__()
        self.attn_layers, self.norm, self.residual = nn.ModuleList(layers), norm, residual
        check_positive(e_layers=len(self.attn_layers))

    def forward(self, x: Tensor, **shared: Any) -> Tensor:
        if self.residual:
            shared["earlier"] = []
        for layer in self.attn_layers:
            x = layer(x, **shared)
        return x if self.norm is None else self.norm(x)
