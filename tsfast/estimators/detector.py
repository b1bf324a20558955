"""Finding the timestamps at which series depart from their usual patterns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.encoding import places_of
from tsfast.data.frames import in_library, library_of
from tsfast.data.gaps import interpolated, mean_of_known
from tsfast.data.log import counted, logger
from tsfast.data.model_file import FilePath
from tsfast.data.panel import Panel, as_panel
from tsfast.data.statistics import levels_and_scales
from tsfast.data.sweeps import anomaly_scores, squared_errors
from tsfast.data.windows import Batch, Rows, Subset, spread_evenly
from tsfast.estimators.reconstruction import Reconstructor, SpoiltWindows, random_blocks
from tsfast.nn.losses import squared_error
from tsfast.training import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_VALIDATED, _MOST_CALIBRATED = 256, 100_000


class AnomalyDetector(Reconstructor):
    """Scores each timestamp by how badly a model of normal data reconstructs it.

    The threshold is the score that a share `false_alarm_rate` of held-out rows exceed: the last
    fifth of each series given to `fit`. Rows that helped to set it are judged by another.
    """

    _task = "detect"
    _settings = Settings(steps_per_epoch=150, decay=0.7, full_rate_epochs=3)
    _plain_attributes = (
        *("channels_", "input_size_", "levels_", "scales_", "step_", "usual_errors_"),
        *("threshold_", "folds_", "fold_thresholds_", "series_"),
    )
    _held_out_share = 0.2

    def __init__(
        self,
        model: str = "timesnet",
        *,
        false_alarm_rate: float = 0.01,
        columns: Sequence[Hashable] | None = None,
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
        """`data` is a path, a frame or an array, and should be mostly normal."""
        self._entry()
        if not 0 < self.false_alarm_rate < 1:
            raise ValueError(
                f"false_alarm_rate must lie between 0 and 1, not {self.false_alarm_rate!r}"
            )
        with self._refitting():
            panel = as_panel(data, self.columns)
            training, held = self._split(panel)
            names = [None] if panel.names is None else panel.names.tolist()
            self.series_ = {
                "names": names,
                "scales": training.scales,
                "limits": _limits(panel, held.starts),
            }
            spoilt = SpoiltWindows(held, _disturb)
            validation = Subset(spoilt, spread_evenly(len(spoilt), _MOST_VALIDATED))
            about = f"{counted(len(self.channels_), 'channel')}, {self.input_size_} steps at a time"
            self._train(
                self._model_arguments(),
                SpoiltWindows(training, _disturb),
                validation,
                squared_error,
                about,
            )
            self._calibrate(
                panel, np.arange(len(panel.values)) >= held.starts.repeat(panel.lengths)
            )
        return self

    def detect(self, data: Any) -> Any:
        """The series' ids and times, with `score`, `threshold` and `anomaly`.

        A timestamp with no value has no score, and is no anomaly.
        """
        panel = self._panel(data)
        return in_library(self._verdicts(panel), library_of(data))

    def plot(self, data: Any) -> "Figure":
        """The channels and the scores, with anomalies marked. Needs matplotlib."""
        from tsfast.estimators.plots import plot_anomalies

        panel = self._panel(data)
        return plot_anomalies(panel, self._verdicts(panel))

    def _verdicts(self, panel: Panel) -> pd.DataFrame:
        scores, thresholds = (
            anomaly_scores(self._errors(panel), self.usual_errors_),
            np.full(len(panel.values), self.threshold_),
        )
        marks = _fingerprints(panel)
        for fold, threshold in zip(self.folds_, self.fold_thresholds_, strict=True):
            thresholds[np.isin(marks, fold)] = threshold
        frame = panel.source.frame[panel.source.ids].reset_index(drop=True)
        frame["ds" if panel.source.time is None else panel.source.time] = panel.times(
            np.arange(len(scores))
        )
        return frame.assign(score=scores, threshold=thresholds, anomaly=scores > thresholds)

    def _errors(self, panel: Panel) -> NDArray[np.float64]:
        names = [None] if panel.names is None else panel.names.tolist()
        return squared_errors(
            panel, self._sweep(), self.series_, places_of(names, self.series_["names"])
        )

    def _calibrate(self, panel: Panel, held_out: NDArray[np.bool_]) -> None:
        errors = self._errors(panel)
        # So that a noisy channel does not drown a quiet one.
        self.usual_errors_ = np.fmax(mean_of_known(errors[~held_out]), 1e-4)
        scores = anomaly_scores(errors, self.usual_errors_)
        rows = np.flatnonzero(held_out & ~np.isnan(scores))
        if len(rows) < 2:
            raise ValueError(
                "the last rows, which are held out to set the threshold, hold no values"
            )
        rows = rows[spread_evenly(len(rows), _MOST_CALIBRATED)]
        halves, marks = np.array_split(rows, 2), _fingerprints(panel)

        def threshold(some: NDArray[np.int64]) -> float:
            return float(np.quantile(scores[some], 1 - self.false_alarm_rate, method="higher"))

        self.threshold_, self.folds_ = threshold(rows), [marks[half] for half in halves]
        self.fold_thresholds_ = [threshold(half) for half in reversed(halves)]
        self.validation_ = {
            "median score": float(np.median(scores[rows])),
            "threshold": self.threshold_,
        }
        logger.info(
            f"threshold {self.threshold_:.3g} from {counted(len(rows), 'held-out row')}, "
            f"whose median score is {self.validation_['median score']:.3g}"
        )


def _limits(panel: Panel, splits: Rows) -> NDArray[np.float64]:
    """[series, 2, channel]: the range of the training rows, for channels that keep their level.

    The model centres each window, and so could not tell that a level is unheard of.
    """
    edges = np.stack([panel.starts, splits], 1).ravel()
    low, high = (each.reduceat(panel.values, edges)[::2] for each in (np.fmin, np.fmax))
    early, late = (
        levels_and_scales(panel.values, *rows)[0]
        for rows in ((panel.starts, splits), (splits, panel.ends))
    )
    steady = abs(late - early) <= (high - low) / 4
    return np.stack([np.where(steady, low, -np.inf), np.where(steady, high, np.inf)], 1)


def _fingerprints(panel: Panel) -> NDArray[np.uint64]:
    """By which a row is known again, without being stored."""
    rows = pd.DataFrame(panel.values).assign(time=panel.times(np.arange(len(panel.values))))
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def _disturb(windows: NDArray[np.float32], random: np.random.Generator) -> Batch:
    """A model that only ever saw its own target would learn to copy, anomalies and all."""
    count, length, channels = shape = windows.shape
    x = interpolated(windows, 0)
    spikes = (random.random(shape) < 0.02) * random.normal(0, 2, shape)
    chosen = random.random((count, 1, channels)) < 0.3
    shifts = (
        random_blocks(shape, length / 3, random)
        * chosen
        * random.normal(0, 1.5, (count, 1, channels))
    )
    flat = random_blocks(shape, length / 3, random) & (random.random((count, 1, channels)) < 0.15)
    moves = np.ptp(x, axis=1, keepdims=True) > 0
    return {"x": (np.where(flat, 0, x) + moves * (spikes + shifts)).astype(np.float32)}, windows
