"""Saving and exporting a bare torch module, which has no estimator around it."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from tsfast import models
from tsfast.data.model_file import FilePath, write_model
from tsfast.integrations import tslib
from tsfast.models.base import Model
from tsfast.training import seeded
from tsfast.training.building import with_weights
from tsfast.training.checkpoints import as_arrays

_TOLERANCE = 1e-3


def save(
    model: nn.Module,
    path: FilePath,
    *,
    calendar: bool | None = None,
    mean: Any = None,
    scale: Any = None,
) -> None:
    """Writes a model of `tsfast.models`, or Time-Series-Library's TimesNet, in float32.

    `calendar` says whether it was trained with marks. With each channel's `mean` and `scale`, by
    which its training data was standardised, the runtime works in the data's own units.
    """
    write_model(path, _state(model, calendar, mean, scale))


def export(
    model: nn.Module,
    path: FilePath,
    *,
    calendar: bool | None = None,
    mean: Any = None,
    scale: Any = None,
    dtype: str | None = None,
) -> None:
    """Writes what `save` takes as an ONNX graph. `dtype` is that of its input and output."""
    from tsfast.exporting import export_state

    state = _state(model, calendar, mean, scale)
    export_state(state, restored(state["fitted"]), path, dtype)


def restored(fitted: dict[str, Any]) -> Any:
    entry = models.get(fitted["model_name_"])
    model: Any = with_weights(lambda: entry.create(fitted["model_args_"]), fitted["weights"])
    model.saved_with = {"calendar": fitted["calendar"]} | (fitted["scaler"] or {})
    return model


def _state(model: Any, calendar: bool | None, mean: Any, scale: Any) -> dict[str, Any]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"expected a torch module, not a {type(model).__name__}; "
            "an estimator has save and export methods of its own"
        )
    earlier = getattr(model, "saved_with", {})
    calendar = earlier.get("calendar") if calendar is None else calendar
    if mean is None and scale is None:
        mean, scale = earlier.get("mean"), earlier.get("scale")
    arguments: dict[str, Any]
    if isinstance(model, Model):
        name, arguments = models.name_of(model), dict(model.arguments)
        if model.pred_len:  # The argument may have been None.
            arguments["pred_len"] = model.pred_len
    else:
        name, arguments = tslib.describe(model)
        calendar = tslib.reads_calendar(model) if calendar is None else calendar
    if models.get(name).draws_paths:
        raise ValueError(f"a bare {name} lacks the scaling of its data; save its estimator")
    if calendar is None and models.get(name).reads_marks:
        raise ValueError(
            f"pass calendar=True if this {name} was trained with marks, and calendar=False if not"
        )
    weights = {k: t.float() if t.is_floating_point() else t for k, t in model.state_dict().items()}
    fitted = {
        "model_name_": name,
        "model_args_": arguments,
        "weights": as_arrays(weights),
        "calendar": bool(calendar) and models.get(name).reads_marks,
        "scaler": _scaler(mean, scale, arguments["enc_in"]),
    }
    _check_same_function(model, fitted)
    return {"estimator": "Module", "params": {}, "fitted": fitted}


def _scaler(mean: Any, scale: Any, channels: int) -> dict[str, Any] | None:
    if mean is None and scale is None:
        return None
    arrays = {
        "mean": np.array(mean, np.float64, ndmin=1),
        "scale": np.array(scale, np.float64, ndmin=1),
    }
    for name, values in arrays.items():
        if values.shape != (channels,) or not np.isfinite(values).all():
            raise ValueError(f"{name} must be a finite number for each of the {channels} channels")
    if (arrays["scale"] <= 0).any():
        raise ValueError("scale must be positive")
    return arrays


@torch.no_grad()
def _check_same_function(model: Any, fitted: dict[str, Any]) -> None:
    """A file holds arguments and weights, and so none of a module's hooks or edited code."""
    from tsfast.runtime.module import Module

    refusal = f"this {type(model).__name__} has been changed from the published model: "
    try:
        ours = restored(fitted)
    except (RuntimeError, ValueError) as error:
        raise ValueError(refusal + " ".join(str(error).split())) from None
    described = Module(fitted, ours, 1)
    own = isinstance(model, Model)
    theirs = copy.deepcopy(model).cpu().float().eval() if own else tslib.forward_of(model)
    times = described.example(1)["times"]
    marks = torch.from_numpy(described.marks(times)) if fitted["calendar"] else None
    with seeded(0):
        windows = torch.randn(5, 1, described.length, described.channels)
    # The median, since rounding may break a near tie between two periods either way.
    errors = [
        (ours(x, marks) - (y := theirs(x, marks))).abs().max() / y.abs().max().clamp(min=1)
        for x in windows
    ]
    if not (gap := torch.stack(errors).median().item()) <= _TOLERANCE:
        raise ValueError(refusal + f"its output differs by {gap:.2g}")
