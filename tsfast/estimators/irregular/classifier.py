"""Classifying irregular series."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from torch import nn
from torch.nn import functional as F

from tsfast.data.event_windows import EventWindows
from tsfast.data.events import Events, labels_in
from tsfast.data.labelled import LabelledExamples
from tsfast.data.model_file import FilePath
from tsfast.data.windows import Rows
from tsfast.estimators.classifier import reported_accuracy
from tsfast.estimators.irregular.base import IrregularEstimator
from tsfast.nn.events import OnEvents
from tsfast.training import Runner, Settings


class IrregularClassifier(ClassifierMixin, IrregularEstimator):
    """`X` has a row for each observation; see `tsfast.read_events`. Its series are taken in the
    natural order of their ids, and each one's time is counted from its first observation."""

    _task = "classify"
    _settings = Settings(steps_per_epoch=50, decay=0.9, full_rate_epochs=5, most_gradient_norm=4.0)
    _plain_attributes = (*IrregularEstimator._plain_attributes, "classes_")

    def __init__(
        self,
        model: str = "hi_patch",
        *,
        id_column: Hashable | None = None,
        time_column: Hashable | None = None,
        variable_column: Hashable | None = None,
        value_column: Hashable | None = None,
        label_column: Hashable | None = None,
        max_epochs: int = 20,
        learning_rate: float = 1e-3,
        batch_size: int = 16,
        patience: int = 5,
        model_args: Mapping[str, Any] | None = None,
        device: str = "cpu",
        mixed_precision: bool = False,
        checkpoint: FilePath | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """The labels are a column of `X`, or else `y`: a dict or Series of them by id."""
        self._entry()
        with self._refitting():
            frame = self._frame(X)
            events = self._first_events(frame)
            check_classification_targets(labels := _labels(frame, events.names, y))
            self.classes_, codes = np.unique(labels, return_inverse=True)
            parts = [
                part.numbers for part in LabelledExamples({}, codes).split(self.random_state or 0)
            ]
            self._prepare(events, np.isin(events.series, parts[0]))
            durations = events.times[events.ends - 1] - events.times[events.starts]
            self.history_size_, self.horizon_ = float(np.quantile(durations, 0.95)) or 1.0, 0.0
            levels = self._levels(events, parts[0], np.zeros(len(parts[0])))
            training, validation = (self._whole(events, own, levels, labels=codes) for own in parts)
            sizes = {"num_class": len(self.classes_), "patch_layer": levels}
            self._fit_model((training, validation), F.cross_entropy, len(codes), **sizes)
            predicted = self._probabilities(validation).argmax(1)
            self.validation_ = reported_accuracy(codes[parts[1]], predicted)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[series, class], in the order of `classes_`."""
        events = self._later_events(self._frame(X))
        return self._probabilities(self._whole(events, np.arange(len(events.names))))

    def predict(self, X: Any) -> NDArray:
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, with labels as in `fit`."""
        frame = self._frame(X)
        return super().score(frame, _labels(frame, frame["unique_id"].unique(), y), sample_weight)

    def _whole(self, events: Events, series: Rows, levels: int = 0, **more: Any) -> EventWindows:
        cutoffs = events.times[events.starts[series]] + self.history_size_
        return self._windows(events, series, cutoffs, levels, **more)

    def _probabilities(self, windows: EventWindows) -> NDArray[np.float64]:
        runner, batches = Runner(self.model_), self._batches(windows, "classifying")
        return softmax(np.concatenate([runner.predict(windows.inputs(b)) for b in batches]), 1)

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        return OnEvents(backbone, len(self.variables_), False)


def _labels(frame: pd.DataFrame, names: Any, y: Any) -> NDArray:
    if y is None and (own := labels_in(frame)) is not None:
        return own
    if not isinstance(y, Mapping | pd.Series):
        raise ValueError("pass data with a label column, or y as a dict or Series of labels by id")
    labels = pd.Series(y).dropna()
    if absent := [name for name in names if name not in labels.index]:
        raise ValueError(f"y has no label for series {absent[0]}")
    return np.asarray(labels.loc[names].tolist())
