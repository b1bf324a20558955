"""What the estimators around a torch model share: building it, training it, and saving it."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from torch import nn
from tqdm import tqdm

from tsfast import models
from tsfast.data.limits import check_memory
from tsfast.data.model_file import FilePath
from tsfast.data.windows import Examples, Rows, windows_at_once
from tsfast.estimators.saving import SavableEstimator
from tsfast.models.base import model_in, own_loss
from tsfast.models.inputs import Task
from tsfast.ops.checks import check_positive
from tsfast.training import DivergedError, Epoch, Settings, in_batches, seeded
from tsfast.training.building import build_checked, with_weights
from tsfast.training.checkpoints import as_arrays
from tsfast.training.distributed import own_device
from tsfast.training.pretraining import train_in_stages

_SET_FROM_DATA = {"task", "seq_len", "pred_len", "enc_in", "c_out", "num_class"}
_BYTES_PER_CELL = 400  # Of a batch, for the activations of a model of the usual width.
_FEWEST_STEPS = 100  # In an epoch, however little data there is.


class NeuralEstimator(SavableEstimator):
    _task: ClassVar[Task]
    _settings: ClassVar[Settings]
    """Those that are no argument. `steps_per_epoch` is the most; small data gets fewer."""
    _plain_attributes: ClassVar[tuple[str, ...]]

    def export(self, path: FilePath, dtype: str | None = None) -> None:
        """Writes an ONNX graph for windows of the model's length, after checking it.

        Its input and output are in the data's units, as float64 unless `dtype` is "float32".
        """
        from tsfast.exporting import export_state

        export_state(self._state(), self.model_, path, dtype)

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        return backbone

    def _entry(self) -> models.Entry:
        """Checks the arguments too, so that it is called before any long work."""
        entry = models.get(self.model)
        if self._task not in entry.tasks:
            raise ValueError(f"{self.model} cannot {self._task}; it can {', '.join(entry.tasks)}")
        if fixed := sorted(_SET_FROM_DATA.intersection(self.model_args or {})):
            raise ValueError(f"model_args must not set {', '.join(fixed)}: the data decides that")
        if getattr(self, "input_size", None) is not None:
            check_positive(input_size=self.input_size)
        own_device(self.device)
        self._chosen_settings(1)
        return entry

    def _arguments(self) -> dict[str, Any]:
        return dict(self._entry().defaults.get(self._task, {})) | dict(self.model_args or {})

    def _chosen_settings(self, examples: int) -> Settings:
        names = "learning_rate", "batch_size", "max_epochs", "patience", "mixed_precision"
        given: Any = {name: getattr(self, name) for name in names} | {
            "loss": getattr(self, "loss", None)
        }
        if self.batch_size is None:
            given["batch_size"] = round(self._settings.batch_size * models.get(self.model).effort)
        if self.max_epochs == 0:
            if self._task not in ("impute", "detect") or "pretrained" not in (
                self.model_args or {}
            ):
                raise ValueError(
                    "max_epochs must be positive, unless a pretrained model imputes or detects"
                )
            del given["max_epochs"]
        settings = replace(self._settings, **given)
        steps = min(
            max(examples // settings.batch_size, _FEWEST_STEPS),
            settings.steps_per_epoch or math.inf,
        )
        return replace(settings, steps_per_epoch=int(steps))

    def _train(
        self,
        arguments: dict[str, Any],
        training: Examples,
        validation: Examples,
        loss: Any,
        about: str,
    ) -> None:
        """`loss` serves a model that has none of its own."""
        self.model_name_, device = self.model, own_device(self.device)
        lengths = arguments["seq_len"], arguments.get("pred_len", 0)
        suited = dict(self._entry().fitted_to(*lengths))
        self.model_args_: dict[str, Any] = {"task": self._task} | suited | arguments
        cells = self._chosen_settings(1).batch_size * sum(lengths) * arguments["enc_in"]
        check_memory(
            _BYTES_PER_CELL * cells, "a batch", "lower batch_size, or choose fewer columns"
        )
        with seeded(self.random_state, device):
            self.model_ = build_checked(self._built, self.model, about).to(device)
            built = model_in(self.model_)
            if built and built.settles_arguments:
                self.model_args_ = dict(built.arguments)
            if self.max_epochs == 0:
                self.history_ = []
                self.model_.eval()
                return
            settings = self._chosen_settings(len(training))
            try:
                task = training, validation, settings, own_loss(self.model_) or loss
                self.history_ = train_in_stages(self.model_, *task, self.progress, self.checkpoint)
            except DivergedError as error:
                if not error.history:
                    raise
                self.history_ = error.history
                warnings.warn(
                    f"{error}; kept the best earlier weights", RuntimeWarning, stacklevel=4
                )

    def _built(self) -> nn.Module:
        return self._wrap(models.get(self.model_name_).create(self.model_args_))

    def _in_batches(self, count: int, what: str, size: int = 0) -> Iterator[Rows]:
        """Of examples to predict, with a bar once that has taken a while."""
        size = size or windows_at_once(self.model_args_["seq_len"], self.model_args_["enc_in"])
        if count <= size:
            return in_batches(count, size)
        hidden = None if self.progress is None else not self.progress
        return iter(tqdm(in_batches(count, size), what, -(-count // size), disable=hidden, delay=2))

    def _fitted_state(self) -> dict[str, Any]:
        names = "model_name_", "model_args_", "history_", "validation_", *self._plain_attributes
        weights = as_arrays(self.model_.state_dict())
        return {name: getattr(self, name) for name in names} | {"weights": weights}

    def _restore(self, state: dict[str, Any]) -> None:
        """Onto the CPU, whatever it was trained on."""
        for name in ("model_name_", "model_args_", "validation_", *self._plain_attributes):
            setattr(self, name, state[name])
        self.history_ = [Epoch(*epoch) for epoch in state["history_"]]
        self.model_ = with_weights(self._built, state["weights"])
