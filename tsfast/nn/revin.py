"""Reversible instance normalisation (Kim et al., ICLR 2022)."""

import torch
from torch import Tensor, nn

from tsfast.nn.normalisation import Statistics
from tsfast.ops.checks import check_floating, check_positive
from tsfast.ops.standardise import standardise_channels


class RevIN(nn.Module):
    """Normalises each sample's channels on the way into a model, and undoes it on the way out.

        z, statistics = revin(x)
        forecast = revin.restore(model(z), statistics)

    Inputs are [batch, ..., num_features]. The statistics go to the caller, so threads can share the
    layer; they are constants for gradients, and at least float32. With `subtract_last` the last
    step takes the place of the mean, and does carry gradient.
    """

    def __init__(
        self, num_features: int, eps: float = 1e-5, affine: bool = True, subtract_last: bool = False
    ) -> None:
        super().__init__()
        check_positive(num_features=num_features)
        self.num_features, self.eps = num_features, float(eps)
        self.affine, self.subtract_last = bool(affine), bool(subtract_last)
        if affine:
            self.affine_weight = nn.Parameter(torch.ones(num_features))
            self.affine_bias = nn.Parameter(torch.zeros(num_features))

    def forward(self, x: Tensor) -> tuple[Tensor, Statistics]:
        steps = self._as_steps(x)
        z, mean, deviation = standardise_channels(steps, self.eps)
        z = z.transpose(1, 2)
        if self.subtract_last:
            z, mean = z - z[:, -1:], steps[:, -1:].to(mean.dtype)
        if self.affine:
            z = torch.addcmul(self.affine_bias, z, self.affine_weight)
        return (z if x.dim() == 3 else z.reshape(x.shape)).to(x.dtype), Statistics(mean, deviation)

    def restore(self, y: Tensor, statistics: Statistics) -> Tensor:
        steps = self._as_steps(y)
        if self.affine:
            steps = (steps - self.affine_bias) / (self.affine_weight + self.eps**2)
        restored = statistics.restore(steps)
        return restored if y.dim() == 3 else restored.reshape(y.shape)

    def _as_steps(self, x: Tensor) -> Tensor:
        check_floating(x)
        shape = x.shape
        if len(shape) < 3 or shape[-1] != self.num_features or 0 in shape[1:]:
            raise ValueError(
                f"RevIN needs shape [batch, time, ..., {self.num_features}], not {list(shape)}"
            )
        return x if len(shape) == 3 else x.flatten(1, -2)

    def extra_repr(self) -> str:
        return f"{self.num_features}, affine={self.affine}, subtract_last={self.subtract_last}"
