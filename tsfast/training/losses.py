"""The losses that `Settings.loss` names."""

from collections.abc import Callable

from torch import Tensor, nn

from tsfast.models.base import model_in
from tsfast.nn.losses import absolute_error, squared_error
from tsfast.nn.structural_loss import structural_loss
from tsfast.training.settings import Settings

Loss = Callable[[Tensor, Tensor], Tensor]


def named_loss(settings: Settings, network: nn.Module) -> Loss | None:
    if settings.loss != "ps":
        return {"mae": absolute_error, "mse": squared_error, None: None}[settings.loss]
    model = model_in(network)
    if model is not None and model.task != "forecast":
        raise ValueError(f"the ps loss is for forecasting, not for task {model.task!r}")
    layers = [model.get_submodule(name) for name in model.output_layers] if model else []
    weight = next(layers[-1].parameters()) if layers else None

    def with_structure(prediction: Tensor, target: Tensor) -> Tensor:
        """Validation uses the squared error alone."""
        error = squared_error(prediction, target)
        if not prediction.requires_grad:
            return error
        return error + settings.ps_lambda * structural_loss(prediction, target, weight)

    return with_structure
