"""Layers that turn a model's features into its answer."""

from torch import Tensor, nn

from tsfast.nn.dense import EachChannel, Linear
from tsfast.nn.dropout import Dropout


class FlattenHead(nn.Module):
    """[batch, variables, ...] to [batch, steps, variables], by a linear map of each variable's
    features. The variables share it, unless `individual` gives their number."""

    def __init__(self, features: int, steps: int, individual: int | None, dropout: float) -> None:
        super().__init__()
        self.features, self.steps, self.individual = features, steps, individual
        if individual:
            self.linears = EachChannel(Linear(features, steps) for _ in range(individual))
        else:
            self.linear = Linear(features, steps)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        y = (self.linears if self.individual else self.linear)(x.flatten(2))
        return (self.dropout(y) if self.dropout.training else y).transpose(1, 2)
