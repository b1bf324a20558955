"""Linear layers, activations and norms over the last axis, on the ops."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.nn.batch_norm import apply_norm
from tsfast.ops.activation import activate
from tsfast.ops.checks import check_choice, check_positive, check_probability
from tsfast.ops.dropout import dropout
from tsfast.ops.layer_norm import layer_norm
from tsfast.ops.linear import linear


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class TokenConv(nn.Conv1d):
    """Along the tokens of [batch, tokens, width]. At a size of 1 it is a matrix product."""

    def __init__(self, inputs: int, outputs: int, size: int = 1) -> None:
        check_positive(d_ff=outputs, kernel_size=size)
        super().__init__(inputs, outputs, size, padding="same")

    def forward(self, input: Tensor) -> Tensor:
        if self.kernel_size == (1,):
            return linear(input, self.weight.squeeze(2), self.bias)
        return super().forward(input.mT).mT


class Activation(nn.Module):
    """Exact GELU, ReLU or SELU, and then dropout."""

    def __init__(self, name: str = "gelu", dropout: float = 0.0) -> None:
        super().__init__()
        check_choice(activation=(name, "gelu", "relu", "selu"))
        check_probability(dropout)
        self.name, self.p = name, dropout

    def forward(self, x: Tensor) -> Tensor:
        if self.name == "selu":
            return dropout(F.selu(x), self.p, self.training)
        return activate(x, self.name == "relu", self.p * self.training)


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        Linear(inputs, hidden), Activation("gelu", dropout), Linear(hidden, outputs)
    )


class EachChannel(nn.ModuleList):
    """A layer for each channel of [batch, channels, ...]."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([layer(own) for layer, own in zip(self, x.unbind(1), strict=True)], 1)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor, branch: Tensor | None = None, p: float = 0.0) -> Tensor:
        """Of `input + dropout(branch, p)`."""
        return layer_norm(input, self.weight, self.bias, self.eps, branch, p)


class TokenBatchNorm(nn.Module):
    """Over the last axis, and called as `LayerNorm` is. Checkpoints name the norm inside "1"."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.add_module("1", nn.BatchNorm1d(width))

    def forward(self, x: Tensor, branch: Tensor | None = None, p: float = 0.0) -> Tensor:
        x = x if branch is None else x + dropout(branch, p)
        return apply_norm(self._modules["1"], x.flatten(0, -2)).view(x.shape)


NORMS = {"layer": LayerNorm, "batch": TokenBatchNorm}
