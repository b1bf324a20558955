"""Multi-head attention and the post-norm layer around it, with Time-Series-Library's names."""

from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.nn.dropout import Dropout
from tsfast.ops.checks import check_positive


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, scaled: bool = True) -> None:
        super().__init__()
        check_positive(d_model=width, n_heads=heads)
        if heads > width:
            raise ValueError(f"n_heads={heads} must not exceed d_model={width}")
        inner, self.heads, self.scale = width // heads * heads, heads, None if scaled else 1.0
        self.query_projection = nn.Linear(width, inner)
        self.key_projection = nn.Linear(width, inner)
        self.value_projection = nn.Linear(width, inner)
        self.out_projection = nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        maps = self.query_projection, self.key_projection, self.value_projection
        query, key, value = (
            each(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for each in maps
        )
        mixed = F.scaled_dot_product_attention(query, key, value, scale=self.scale)
        return self.out_projection(mixed.transpose(1, 2).flatten(2))


class TokenConv(nn.Conv1d):
    """Along the tokens of [batch, tokens, width]. At a size of 1 it is a matrix product."""

    def __init__(self, inputs: int, outputs: int, size: int = 1) -> None:
        check_positive(d_ff=outputs, kernel_size=size)
        super().__init__(inputs, outputs, size, padding="same")

    def forward(self, input: Tensor) -> Tensor:
        if self.kernel_size == (1,):
            return F.linear(input, self.weight.squeeze(2), self.bias)
        return super().forward(input.mT).mT


class EncoderLayer(nn.Module):
    def __init__(
        self, attention: nn.Module, width: int, hidden: int, dropout: float, kernel_size: int = 1
    ) -> None:
        super().__init__()
        self.attention, self.dropout = attention, Dropout(dropout)
        self.conv1, self.conv2 = (
            TokenConv(width, hidden, kernel_size),
            TokenConv(hidden, width, kernel_size),
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm1(x + self.dropout(self.attention(x)))
        return self.norm2(x + self.dropout(self.conv2(self.dropout(self.conv1(x).relu()))))
