from torch import Tensor, nn

from tsfast.native.backends import requested_backend
from tsfast.ops.dispatch import resolve
from tsfast.ops.function import Tensors
from tsfast.ops.lstm import lstm


class LSTM(nn.LSTM):
    """From [batch, time, inputs] to the last layer's outputs. Forget gates start at a bias of 1."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__(inputs, hidden, layers, batch_first=True, dropout=dropout * (layers > 1))
        for *_, first, second in self.all_weights:
            nn.init.constant_(first[hidden : 2 * hidden], 1)
            nn.init.zeros_(second[hidden : 2 * hidden])

    def weights(self) -> Tensors:
        return list(self.parameters())

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if resolve(requested_backend(), x) != "cpp":
            return super().forward(x)[0]
        return lstm(x, self.weights(), self.dropout * self.training)
