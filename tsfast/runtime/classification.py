"""A saved Classifier, TimeSeriesForest or TSBF. They take what the estimators take as arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.samples import SampleLayout, as_samples, is_ragged
from tsfast.data.scaling import Scaler
from tsfast.data.sweeps import FARTHEST
from tsfast.native.bags import Bags
from tsfast.native.forest import FlatForest
from tsfast.native.windows import plan_windows
from tsfast.runtime.inputs import as_numbers
from tsfast.runtime.networks import Network
from tsfast.runtime.predictor import Predictor


class _AnyClassifier(Predictor):
    def _set_layout(self, fitted: dict[str, Any]) -> None:
        self.layout, self.classes = SampleLayout(**fitted["layout"]), fitted["classes_"]
        self._set_window("classify", self.layout.length, len(self.layout.levels))

    def predict(self, x: Any, times: Any = None) -> NDArray:
        """The label of each series."""
        return self.classes[self.predict_proba(x).argmax(1)]

    def predict_proba(self, x: Any) -> NDArray[np.float64]:
        """[sample, class], in the order of `classes`."""
        samples = as_samples(x if is_ragged(x) else as_numbers(x, "x"))
        probabilities = self._probabilities(self.layout.complete(samples))
        if probabilities.shape[1:] != self.classes.shape:
            raise ValueError("its classes do not match its model")
        return probabilities

    def _probabilities(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        """From [sample, channel, time]."""
        raise NotImplementedError


class Classifier(_AnyClassifier):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._set_layout(fitted)
        self.scaler = Scaler(**fitted["scaler"])

    def _probabilities(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        x = self.scaler.transform(series.transpose(0, 2, 1)).clip(-FARTHEST, FARTHEST)
        logits = self._run({"x": np.ascontiguousarray(x)}).astype(np.float64)
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)


class _Forest(_AnyClassifier):
    def __init__(self, fitted: dict[str, Any], network: None, threads: int) -> None:
        self._set_layout(fitted)
        self.columns, self._threads = fitted["channels"], threads
        self._forest = FlatForest.from_state(fitted["forest"])
        if self.classes.shape != (self._forest.classes,):
            raise ValueError("its classes do not match its forest")


class TimeSeriesForest(_Forest):
    def __init__(self, fitted: dict[str, Any], network: None, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._plan = plan_windows(fitted["indices_"], self.length)

    def _probabilities(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._forest.vote(series, self._plan, self._threads) / self._forest.trees


class TSBF(_Forest):
    def __init__(self, fitted: dict[str, Any], network: None, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._bags = Bags(fitted["interval_indices_"], fitted["edges"], self.length)
        self._first = FlatForest.from_state(fitted["first"])
        self._bags.check_forests(self._first, self._forest, self.channels)

    def _probabilities(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        features = self._bags.features(series, self._first, self._threads)
        return self._forest.vote(features, None, self._threads) / self._forest.trees
