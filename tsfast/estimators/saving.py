"""Estimators to and from the project's model file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import tsfast
from tsfast.data.model_file import FilePath, read_model, reporting_damage, write_model

_ESTIMATORS = ("AnomalyDetector", "Classifier", "Forecaster", "Imputer", "TSBF", "TimeSeriesForest")


class SavableEstimator(BaseEstimator):
    def save(self, path: FilePath) -> None:
        """Writes one safetensors file, for `tsfast.load`. A failure leaves an older file whole."""
        check_is_fitted(self)
        name = next(c.__name__ for c in type(self).__mro__ if c.__name__ in _ESTIMATORS)
        params = {key: _as_data(value) for key, value in self.get_params(deep=False).items()}
        write_model(path, {"estimator": name, "params": params, "fitted": self._fitted_state()})

    @contextmanager
    def _refitting(self) -> Iterator[None]:
        """Forgets the last fit, and brings it back if the new one fails or is interrupted."""
        before = dict(vars(self))
        for name in [name for name in before if name.endswith("_")]:
            delattr(self, name)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keeps a constructor's `locals()` as attributes, as scikit-learn's contract asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fitted_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


def _as_data(parameter: Any) -> Any:
    """A function or a generator cannot be stored, and has no part in prediction."""
    if isinstance(parameter, np.random.RandomState):
        return None
    if isinstance(parameter, os.PathLike):
        return os.fspath(parameter)
    if isinstance(parameter, range) or type(parameter).__name__ in ("device", "Index"):
        return list(parameter) if isinstance(parameter, Iterable) else str(parameter)
    return True if callable(parameter) else parameter


def load(path: FilePath) -> Any:
    """The estimator that `save` wrote. No code from the file is run."""
    state = read_model(path)
    with reporting_damage(path):
        if "checkpoint" in state:
            raise ValueError("it is a training checkpoint, which only `fit` reads")
        if state["estimator"] not in _ESTIMATORS:
            raise ValueError(f"it names an unknown estimator, {state['estimator']!r}")
        estimator = getattr(tsfast, state["estimator"])(**state["params"])
        estimator._restore(state["fitted"])
    return estimator
