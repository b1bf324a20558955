"""What the estimators for irregular series put around a model."""

from typing import Any

import torch
from torch import Tensor, nn

from tsfast.nn.losses import errors


class OnEvents(nn.Module):
    """With `from_last_value`, a forecast also gets a learnt share of its variable's last value,
    which fades with that value's age."""

    def __init__(self, backbone: nn.Module, variables: int, from_last_value: bool) -> None:
        super().__init__()
        self.backbone: Any = backbone
        self.memory = nn.Parameter(torch.zeros(2, variables)) if from_last_value else None

    def forward(self, **inputs: Tensor) -> Tensor:
        y = self.backbone.on_events(**inputs)
        if self.memory is None:
            return y
        values, times = last_observed(inputs, self.memory.shape[1])
        # Times ten, so that it learns within the few epochs that the backbone needs.
        level, slope = 10 * self.memory[:, inputs["query_variables"]]
        return y + values * torch.sigmoid(1 + level - (2 + slope) * (inputs["query_times"] - times))


def last_observed(inputs: dict[str, Tensor], count: int) -> tuple[Tensor, Tensor]:
    """For each query, its variable's last value and time, or zeros. Events are in order of time."""
    variables = inputs["variables"]
    slots = torch.arange(variables.shape[1], device=variables.device).expand_as(variables)
    last = variables.new_full((len(variables), count + 1), -1)
    last = last.scatter_reduce(1, variables + 1, slots, "amax").gather(
        1, inputs["query_variables"] + 1
    )
    values, times = (inputs[name].gather(1, last.clamp(min=0)) for name in ("values", "times"))
    return values * (last >= 0), times * (last >= 0)


def error_by_variable(prediction: Tensor, target: Tensor, count: int) -> Tensor:
    """Hi-Patch's loss: each variable's squared error, averaged over those that have targets."""
    values, variables = target[..., 0].flatten(), target[..., 1].flatten().long()
    terms = torch.stack([errors(prediction.flatten(), values).square(), ~values.isnan()], 1)
    totals, counts = terms.new_zeros((count, 2)).index_add(0, variables, terms).unbind(1)
    return (totals / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)
