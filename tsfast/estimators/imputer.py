"""Filling the gaps of series."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from tsfast import models
from tsfast.data.frames import in_library, library_of
from tsfast.data.gaps import RULES
from tsfast.data.intervals import Levels, checked_levels, conformal_multiples, multiple_for
from tsfast.data.log import counted, logger
from tsfast.data.model_file import FilePath
from tsfast.data.panel import Panel, as_frame, as_panel
from tsfast.data.sweeps import Stretches, Windows, filled, filled_with_bounds, imputer_inputs
from tsfast.data.windows import Batch, Subset, spread_evenly
from tsfast.estimators.reconstruction import Reconstructor, SpoiltWindows, random_blocks
from tsfast.nn.interpolation import FromDraws, FromInterpolation, FromNothing
from tsfast.nn.losses import absolute_error
from tsfast.training import Runner, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_VALIDATED, _CELLS_PER_WINDOW = 256, 3000
_MOST_CALIBRATED, _WINDOWS_IN_A_STRETCH = 32, 4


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
            draws = models.get(self.model).draws_paths
            self.from_interpolation_ = bool(self.from_interpolation) and not (
                self.model in RULES or draws
            )
            windows = self._split(as_panel(data, self.columns))
            training, held = (SpoiltWindows(w, _hide_and_draw if draws else _hide) for w in windows)
            validation = Subset(held, spread_evenly(len(held), _MOST_VALIDATED))
            about = f"{counted(len(self.channels_), 'channel')}, {self.input_size_} steps at a time"
            self._train(self._model_arguments(), training, validation, absolute_error, about)
            self._report(Subset(SpoiltWindows(windows[1], _hide), validation.numbers))
            if draws:
                self._calibrate(windows[1])
        return self

    def transform(self, data: Any, level: Levels = None) -> Any:
        """A frame or array comes back with the same rows, and a file as `tsfast.read` gives it.

        For a model that draws, each `level` adds `<column>-lo-<level>` and `<column>-hi-<level>`,
        and the result is always a frame.
        """
        frame, levels = as_frame(data), checked_levels(level)
        panel = self._panel(frame)
        (values, *bounds), source = self._filled(panel, levels), panel.source
        if source.reshaped:
            frame, rows = source.frame.reset_index(drop=True), np.arange(len(values))
        else:
            frame, rows = frame.copy(deep=False), source.frame.index.to_numpy()

        def in_given_rows(own: NDArray[np.float64]) -> NDArray[np.float64]:
            placed = np.full((len(frame), *own.shape[1:]), np.nan)
            placed[rows[rows >= 0]] = own[rows >= 0]
            return placed

        for channel in np.flatnonzero(np.isnan(panel.values[rows >= 0]).any(0)):
            column = in_given_rows(values[:, channel])
            name = panel.channels[channel]
            frame[name] = column.astype(
                frame[name].dtype if frame[name].dtype in (np.float32, np.float16) else float
            )
        if levels:
            sides = [f"{side}-{each:g}" for each in levels for side in ("lo", "hi")]
            names = [f"{channel}-{side}" for channel in panel.channels for side in sides]
            if taken := [name for name in names if name in frame]:
                raise ValueError(f"there is a column {taken[0]!r} already; rename it")
            cells = in_given_rows(np.stack(bounds, 2).reshape(len(values), -1))
            frame = pd.concat([frame, pd.DataFrame(cells, frame.index, names)], axis=1)
            return in_library(frame, library_of(data))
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

    def plot(self, data: Any, level: float = 80) -> "Figure":
        """The stretch of each channel with the most gaps, and what fills them. Needs matplotlib."""
        from tsfast.estimators.plots import plot_imputation

        panel = self._panel(data)
        values, *bounds = self._filled(panel, checked_levels(level) if self._draws() else [])
        return plot_imputation(panel, values, 3 * self.input_size_, bounds, level)

    def _draws(self) -> bool:
        return models.get(self.model_name_).draws_paths

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        if self._draws():
            return FromDraws(backbone)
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
        if self._draws():
            self.multiples_ = state["multiples_"]

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | ({"multiples_": self.multiples_} if self._draws() else {})

    def _filled(self, panel: Panel, levels: list[float]) -> list[NDArray[np.float64]]:
        """The values, and then each level's lower and upper bounds."""
        if levels:
            check_draws(self.model_name_)
        if not self._draws():
            return [filled(panel, self.model_name_, self._sweep(), self.levels_)]
        multiples = [s * multiple_for(level, self.multiples_) for level in levels for s in (-1, 1)]
        return filled_with_bounds(panel, self._sweep(), self.levels_, self.scales_, multiples)

    def _calibrate(self, held: Windows) -> None:
        """On stretches of held-out rows that are filled as `transform` fills them."""
        length, channels = self.input_size_, len(self.channels_)
        numbers = spread_evenly(len(held.positions), _MOST_CALIBRATED)
        truth = replace(held, length=_WINDOWS_IN_A_STRETCH * length).cut(numbers)[0]
        inputs, hidden = _hide(truth.reshape(-1, length, channels), np.random.default_rng(0))
        starts, hidden = truth.shape[1] * np.arange(len(truth)), hidden.reshape(-1, channels)
        gappy = Stretches(inputs["x"].reshape(-1, channels), starts, starts + truth.shape[1])
        scales = np.ones((len(truth), channels))
        middle, low, high = self._sweep().over(gappy, scales, imputer_inputs, outputs=(3,))
        scores = abs(hidden - middle) / abs(np.where(hidden < middle, low, high) - middle).clip(
            1e-6
        )
        if np.isnan(scores).all():
            raise ValueError("the last rows, which are held out for the intervals, hold no values")
        self.multiples_ = conformal_multiples(scores[~np.isnan(scores)])

    def _report(self, validation: Subset) -> None:
        runner, errors = Runner(self.model_), []
        for batch in self._in_batches(len(validation), "validating"):
            inputs, target = validation.batch(batch)
            guess = runner.predict(inputs)
            guesses = np.stack([guess[0] if self._draws() else guess, inputs["line"]])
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


def check_draws(model: str) -> None:
    if not models.get(model).draws_paths:
        raise ValueError(f"{model} gives no intervals; rad does")


def _hide_and_draw(windows: NDArray[np.float32], random: np.random.Generator) -> Batch:
    """With the noise and the step of a diffusion, so that validation meets the same each time."""
    inputs, hidden = _hide(windows, random)
    noise = random.standard_normal(windows.shape, np.float32)
    draws = random.random((len(windows), 2), np.float32)
    return inputs | {"hidden": hidden, "noise": noise, "draws": draws}, hidden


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
