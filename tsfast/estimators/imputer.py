"""Filling the gaps of series."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from tsfast.data.frames import in_library, library_of
from tsfast.data.gaps import RULES
from tsfast.data.log import counted, logger
from tsfast.data.model_file import FilePath
from tsfast.data.panel import Panel, as_frame, as_panel
from tsfast.data.sweeps import filled, imputer_inputs
from tsfast.data.windows import Batch, Subset, spread_evenly
from tsfast.estimators.reconstruction import Reconstructor, SpoiltWindows, random_blocks
from tsfast.nn.interpolation import FromInterpolation, FromNothing
from tsfast.nn.losses import absolute_error
from tsfast.training import Runner, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_VALIDATED, _CELLS_PER_WINDOW = 256, 3000


class Imputer(Reconstructor):
    """Fills the gaps in `columns`, by default all that hold numbers, from their past, their future
    and each other. Observed cells come back bit for bit.

    Without `from_interpolation`, the model stands alone, as in its paper.
    """

    _task = "impute"
    _settings = Settings(steps_per_epoch=150, decay=0.7, full_rate_epochs=3)
    _plain_attributes = ("channels_", "input_size_", "levels_", "scales_", "step_")
    _held_out_share = 0.1

    def __init__(
        self,
        model: str = "moderntcn",
        *,
        columns: Sequence[Hashable] | None = None,
        from_interpolation: bool = True,
        input_size: int | None = None,
        max_epochs: int = 10,
        learning_rate: float = 3e-3,
        batch_size: int = 32,
        patience: int = 3,
        model_args: Mapping[str, Any] | None = None,
        device: str = "cpu",
        mixed_precision: bool = False,
        checkpoint: FilePath | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, data: Any, y: None = None) -> Self:
        """Learns to restore cells that it hides. `data` is a path, a frame or an array."""
        self._entry()
        with self._refitting():
            self.from_interpolation_ = bool(self.from_interpolation) and self.model not in RULES
            training, held = (
                SpoiltWindows(w, _hide) for w in self._split(as_panel(data, self.columns))
            )
            validation = Subset(held, spread_evenly(len(held), _MOST_VALIDATED))
            about = f"{counted(len(self.channels_), 'channel')}, {self.input_size_} steps at a time"
            self._train(self._model_arguments(), training, validation, absolute_error, about)
            self._report(validation)
        return self

    def transform(self, data: Any) -> Any:
        """A frame or array comes back with the same rows, and a file as `tsfast.read` gives it."""
        frame = as_frame(data)
        panel = self._panel(frame)
        values, source = self._filled(panel), panel.source
        if source.reshaped:
            frame, rows = source.frame.reset_index(drop=True), np.arange(len(values))
        else:
            frame, rows = frame.copy(deep=False), source.frame.index.to_numpy()
        for channel in np.flatnonzero(np.isnan(panel.values[rows >= 0]).any(0)):
            column = np.full(len(frame), np.nan)
            column[rows[rows >= 0]] = values[rows >= 0, channel]
            name = panel.channels[channel]
            frame[name] = column.astype(
                frame[name].dtype if frame[name].dtype in (np.float32, np.float16) else float
            )
        if isinstance(data, np.ndarray | list | tuple):
            dtype = data.dtype if isinstance(data, np.ndarray) else None
            return frame.to_numpy(dtype, copy=True).reshape(np.shape(data))
        return (
            frame.iloc[:, 0].rename(data.name)
            if isinstance(data, pd.Series)
            else in_library(frame, library_of(data))
        )

    def fit_transform(self, data: Any, y: None = None) -> Any:
        data = as_frame(data) if isinstance(data, str) or hasattr(data, "__fspath__") else data
        return self.fit(data).transform(data)

    def plot(self, data: Any) -> "Figure":
        """The stretch of each channel with the most gaps, and what fills them. Needs matplotlib."""
        from tsfast.estimators.plots import plot_imputation

        panel = self._panel(data)
        return plot_imputation(panel, self._filled(panel), 3 * self.input_size_)

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        if self.from_interpolation_:
            return FromInterpolation(backbone, len(self.channels_))
        return FromNothing(backbone)

    def _longest_window(self, channels: int) -> int:
        """Many channels tell about a gap what a long window would, at the same cost."""
        return int(np.clip(_CELLS_PER_WINDOW // channels, 24, 96))

    def _restore(self, state: dict[str, Any]) -> None:
        self.from_interpolation_, channels = "trust" in state["weights"], len(state["channels_"])
        if self.from_interpolation_:  # The first files of format 1 bend no line.
            state["weights"].setdefault("neighbours", np.zeros((channels, channels), np.float32))
        super()._restore(state)

    def _filled(self, panel: Panel) -> NDArray[np.float64]:
        return filled(panel, self.model_name_, self._sweep(), self.levels_)

    def _report(self, validation: Subset) -> None:
        runner, errors = Runner(self.model_), []
        for batch in self._in_batches(len(validation), "validating"):
            inputs, target = validation.batch(batch)
            guesses = np.stack(
                [
                    runner.predict(inputs),
                    inputs["line"],
                ]
            )
            errors.append(abs(guesses - target)[:, ~np.isnan(target)])
        pooled = np.concatenate(errors, 1)
        ours, linear = pooled.mean(1).tolist() if pooled.size else (np.nan, np.nan)
        self.validation_ = {"MAE": ours, "linear interpolation": linear}
        logger.info(
            f"validation MAE {ours:.3f} deviations on hidden cells, against {linear:.3f} for "
            "linear interpolation"
            + ": the model is not worth using"
            * (ours >= linear and self.model not in RULES)
        )


def _hide(windows: NDArray[np.float32], random: np.random.Generator) -> Batch:
    """Single cells, runs in one channel, and runs in all at once, as gaps really come."""
    count, length, channels = shape = windows.shape
    hidden = random.random(shape) < random.uniform(0, 0.2, (count, 1, 1))
    hidden |= random_blocks(shape, length / 2, random) & (random.random((count, 1, channels)) < 0.4)
    hidden |= random_blocks((count, length, 1), length / 3, random) & (
        random.random((count, 1, 1)) < 0.3
    )
    x = np.where(hidden, np.nan, windows)
    # Windows are centred on all their cells, which an empty channel's zeros would give away.
    scored = hidden & ~np.isnan(x).all(1, keepdims=True)
    return imputer_inputs(x), np.where(scored, windows, np.nan)
