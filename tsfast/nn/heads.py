"""Layers that turn a model's features into its answer."""

import torch
from torch import Tensor, nn

from tsfast.nn.dropout import Dropout
from tsfast.ops.linear import wide_linear


class WideLinear(nn.Linear):
    """`nn.Linear` on [rows, inputs], with a kernel for many inputs and few outputs."""

    def forward(self, input: Tensor) -> Tensor:
        return wide_linear(input, self.weight, self.bias)


class FlattenHead(nn.Module):
    """[batch, variables, ...] to [batch, steps, variables], by a linear map of each variable's
    features. The variables share it, unless `individual` gives their number."""

    def __init__(self, features: int, steps: int, individual: int | None, dropout: float) -> None:
        super().__init__()
        self.features, self.steps, self.individual = features, steps, individual
        if individual:
            self.linears = nn.ModuleList(WideLinear(features, steps) for _ in range(individual))
        else:
            self.linear = WideLinear(features, steps)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if self.individual:
            pairs = zip(self.linears, x.flatten(2).unbind(1), strict=True)
            y = torch.stack([linear(features) for linear, features in pairs], 1)
        else:
            y = self.linear(x.reshape(-1, self.features)).view(x.shape[0], x.shape[1], self.steps)
        return (self.dropout(y) if self.dropout.training else y).transpose(1, 2)
