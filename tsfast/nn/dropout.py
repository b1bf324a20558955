from torch import Tensor, nn

from tsfast.ops import dropout


class Dropout(nn.Dropout):
    """`nn.Dropout` on `tsfast.ops.dropout`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input
