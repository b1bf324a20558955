"""OLinear's two layers (Yue et al., NeurIPS 2025), which can wrap or join any model.

What they take from the data is kept in buffers, and so is saved with the weights. Training calls
`adapt`, which acts once: an eigenvector's sign is arbitrary, and a new one would ruin the weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.ops.checks import check_positive
from tsfast.ops.linear import linear

_LEAST_VARIANCE = 1e-4


class OrthoTrans(nn.Module):
    """Turns a window into uncorrelated coefficients, and predicted coefficients into a forecast.

        forecast = ortho.restore(model(ortho(x)))

    Inputs are [batch, time, channels]. With a number of `channels`, each has bases of its own.
    Until they are fitted, the bases change nothing.
    """

    inputs: Tensor
    outputs: Tensor
    fitted: Tensor

    def __init__(self, seq_len: int, pred_len: int, channels: int | None = None) -> None:
        super().__init__()
        check_positive(seq_len=seq_len, pred_len=pred_len)
        each = () if channels is None else (channels,)
        self.register_buffer("inputs", torch.eye(seq_len).repeat(*each, 1, 1))
        self.register_buffer("outputs", torch.eye(pred_len).repeat(*each, 1, 1))
        self.register_buffer("fitted", torch.tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        return along_time(x.mT, self.inputs).mT

    def restore(self, y: Tensor) -> Tensor:
        return along_time(y.mT, self.outputs.mT).mT

    def fit(self, rows: Tensor) -> None:
        """On every window of the training `rows` [time, channels]."""
        sizes = self.inputs.shape[-1], self.outputs.shape[-1]
        if rows.dim() != 2 or len(rows) <= max(sizes):
            raise ValueError(
                f"rows must be [time, channels] with time > {max(sizes)}, not {list(rows.shape)}"
            )
        self.fitted.zero_()
        self.adapt(*(rows.unfold(0, size, 1).mT for size in sizes))

    def adapt(self, x: Tensor, target: Tensor) -> None:
        if not self.fitted:
            _fit_basis(self.inputs, x)
            _fit_basis(self.outputs, target)
            self.fitted.fill_(1)


def along_time(rows: Tensor, basis: Tensor) -> Tensor:
    """`rows` is [batch, channels, ..., time], and `basis` one matrix or one for each channel."""
    if basis.dim() == 2:
        return linear(rows, basis)
    return torch.einsum("bc...t,cvt->bc...v", rows, basis)


def _fit_basis(basis: Tensor, windows: Tensor) -> None:
    """A channel that hardly varies has no say, and takes the basis of the others."""
    total, usable = torch.zeros(basis.shape[-2:], dtype=torch.float64, device=basis.device), []
    for channel, own in enumerate(windows.unbind(2)):
        own = own[own.isfinite().all(1)].to(total)
        if len(own) < 2:
            continue
        covariance = own.T.cov().reshape(total.shape)
        if covariance.diagonal().min() >= _LEAST_VARIANCE:
            total += covariance / covariance.diagonal()
            usable.append(channel)
            if basis.dim() == 3:
                basis[channel] = _eigenvectors(covariance / covariance.diagonal())
    if usable and basis.dim() == 2:
        basis.copy_(_eigenvectors(total))
    elif usable:
        basis[sorted(set(range(len(basis))) - set(usable))] = _eigenvectors(total).to(basis)


def _eigenvectors(matrix: Tensor) -> Tensor:
    """As rows, largest first. The matrix is not quite symmetric; the authors' use this triangle."""
    return torch.linalg.eigh(matrix, "L").eigenvectors.T.flip(0)


class NormLin(nn.Module):
    """Mixes the tokens of [batch, tokens, width] by a positive matrix whose rows sum to 1.

    It takes the place of attention. With `correlated`, the matrix is not learnt, but is the softmax
    of the correlations between the training data's channels.
    """

    correlations: Tensor

    def __init__(self, tokens: int, width: int, dropout: float = 0.0, correlated: bool = False):
        super().__init__()
        check_positive(tokens=tokens, d_model=width)
        self.correlated, self.dropout = correlated, Dropout(dropout)
        if correlated:
            self.register_buffer("correlations", torch.zeros(tokens, tokens))
        else:
            self.weight_mat = nn.Parameter(torch.eye(tokens) + torch.randn(tokens, tokens))
        self.v_proj, self.out_proj = Linear(width, width), Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        if self.correlated:
            matrix = self.correlations.softmax(1)
        else:
            matrix = F.normalize(F.softplus(self.weight_mat), 1)
        return self.out_proj(linear(self.v_proj(x).mT, self.dropout(matrix)).mT)

    def adapt(self, x: Tensor, target: Tensor) -> None:
        if self.correlated and not self.correlations.any():
            self.correlations.copy_(x.flatten(0, 1).T.double().corrcoef().nan_to_num())
