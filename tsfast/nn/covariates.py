"""Covariates for any forecaster."""

import torch
from torch import Tensor, nn

_HIDDEN = 32


def _silent_network(inputs: int, outputs: int) -> nn.Module:
    """It starts with no effect, so that a useless covariate costs little."""
    last = nn.Linear(_HIDDEN, outputs, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.GELU(), last)


class WithCovariates(nn.Module):
    """Past covariates are further channels of `backbone`, which must have been built with them.

    The backbone standardises each channel, which would erase the others. So the effect of future
    ones is taken out of the context and added to the forecast, and static ones shape both that
    effect and the forecast's course.
    """

    def __init__(
        self, backbone: nn.Module, targets: int, horizon: int, future: int, static: int
    ) -> None:
        super().__init__()
        self.backbone, self.targets, self.horizon = backbone, targets, horizon
        if future:
            self.effect = _silent_network(future + static, targets)
        if static:
            self.course = _silent_network(static, horizon * targets)

    def forward(
        self,
        x: Tensor,
        past: Tensor | None = None,
        future: Tensor | None = None,
        static: Tensor | None = None,
    ) -> Tensor:
        ahead: Tensor | float = 0.0
        if future is not None:
            if static is not None:
                future = torch.cat([future, static[:, None].expand(-1, future.shape[1], -1)], 2)
            effect = self.effect(future)
            x, ahead = x - effect[:, : x.shape[1]], effect[:, x.shape[1] :]
        if static is not None:
            ahead = ahead + self.course(static).unflatten(1, (self.horizon, self.targets))
        forecast = self.backbone(x if past is None else torch.cat([x, past], 2))
        return forecast[:, :, : self.targets] + ahead
