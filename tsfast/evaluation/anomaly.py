"""Anomaly detection by reconstruction, with a threshold that has not seen the test data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from torch import nn

from tsfast.data.gaps import interpolated
from tsfast.data.panel import as_panel
from tsfast.data.reading import read
from tsfast.data.scaling import Scaler
from tsfast.data.windows import Batch, Rows
from tsfast.evaluation.experiment import Experiment
from tsfast.nn.losses import squared_error
from tsfast.training import predictions

_LENGTH = 100
_LABEL_COLUMNS = ("anomaly", "label", "changepoint")


@dataclass(frozen=True, eq=False)
class _Windows:
    values: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.values) - _LENGTH + 1

    def batch(self, indices: Rows) -> Batch:
        x = self.values[indices[:, None] + np.arange(_LENGTH)]
        return {"x": x}, x


def anomaly(
    experiment: Experiment,
    data: Any,
    test: Any = None,
    train_rows: int | None = None,
    labels: Any = None,
    anomaly_ratio: float = 1.0,
) -> dict[str, dict[str, float]]:
    """Trains on `data`, or its first `train_rows`, and judges `test`, or the other rows.

    The truth is in `labels`, or in a column `anomaly` or `label`. The threshold flags
    `anomaly_ratio` percent of the last fifth of the training rows, which are not trained on.
    """
    if (test is None) == (train_rows is None):
        raise ValueError("give either a test file or train_rows")
    frame = read(data, freq=False)
    judged = frame.iloc[train_rows:] if test is None else read(test, freq=False)
    marks = [name for name in judged if str(name).casefold() in _LABEL_COLUMNS]
    if labels is None and not marks:
        raise ValueError("the truth must be in a labels file, or in a column 'anomaly' or 'label'")
    truth = np.asarray(judged[marks[0]] if labels is None else read(labels).iloc[:, -1]) != 0
    normal = as_panel(
        frame.iloc[:train_rows], experiment.columns, [name for name in marks if name in frame]
    )
    values = (
        interpolated(normal.values, 0),
        interpolated(as_panel(judged, normal.channels).values, 0),
    )
    split = int(0.8 * len(values[0]))
    if min(split, len(truth)) < _LENGTH or len(truth) != len(values[1]):
        raise ValueError(
            f"there are {len(values[0]):,} rows to train on and {len(values[1]):,} to judge, with "
            f"{len(truth):,} labels; windows have {_LENGTH} rows, and each judged row needs a label"
        )
    scaler = Scaler.fit(values[0][:split])
    scale = np.where(np.ptp(values[0][:split], axis=0) > 0, scaler.scale, 1)
    known, unseen = (Scaler(scaler.mean, scale).transform(each) for each in values)
    held = _Windows(known[split - _LENGTH + 1 :])
    sizes = {"task": "detect", "seq_len": _LENGTH, "enc_in": known.shape[1]}
    network = experiment.trained(_Windows(known[:split]), held, squared_error, **sizes)
    scores = {
        experiment.model: (
            _errors(network, held)[_LENGTH - 1 :],
            _errors(network, _Windows(unseen)),
        ),
        "distance from the mean": (np.square(known[split:]).mean(1), np.square(unseen).mean(1)),
    }
    return {
        name: detection_scores(truth, own, np.percentile(usual, 100 - anomaly_ratio))
        for name, (usual, own) in scores.items()
    }


def _errors(network: nn.Module, windows: _Windows) -> NDArray[np.float64]:
    """Each row's squared error, averaged over its channels and the windows that hold it."""
    total, first = np.zeros(len(windows.values)), 0
    for output, x in predictions(network, windows, 128):
        rows = first + np.arange(len(x))[:, None] + np.arange(_LENGTH)
        np.add.at(total, rows, (output - x).square().mean(2).cpu().numpy())
        first += len(x)
    return total / np.convolve(np.ones(len(windows)), np.ones(_LENGTH))


def point_adjusted(truth: NDArray[np.bool_], flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A run of anomalies counts as found if any of it is. That flatters even random scores."""
    runs = np.cumsum(truth & ~np.append(False, truth[:-1])) * truth
    return flags | (truth & np.isin(runs, runs[flags]))


def detection_scores(
    truth: NDArray[np.bool_], scores: NDArray, threshold: float
) -> dict[str, float]:
    plain, adjusted = (
        precision_recall_fscore_support(truth, flags, average="binary", zero_division=0)
        for flags in (scores > threshold, point_adjusted(truth, scores > threshold))
    )
    return {
        "F1": plain[2],
        "precision": plain[0],
        "recall": plain[1],
        "average precision": average_precision_score(truth, scores),
        "point-adjusted F1": adjusted[2],
    }
