"""Estimators to and from the project's model file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import tsfast
from tsfast.data.model_file import (
    ESTIMATORS,
    FilePath,
    kind_of,
    read_model,
    reporting_damage,
    write_model,
)


class SavableEstimator(BaseEstimator):
    def save(self, path: FilePath) -> None:
        """Writes one safetensors file, for `tsfast.load`. A failure leaves an older file whole."""
        write_model(path, self._state())

    def export(self, path: FilePath, dtype: str | None = None) -> None:
        raise ValueError(
            f"{type(self).__name__} cannot be exported to ONNX, whose standard operators have no "
            "trees; tsfast.runtime runs it without torch or scikit-learn"
        )

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        name = next(c.__name__ for c in type(self).__mro__ if c.__name__ in ESTIMATORS)
        params = {key: _as_data(value) for key, value in self.get_params(deep=False).items()}
        return {"estimator": name, "params": params, "fitted": self._fitted_state()}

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
    if isinstance(parameter, timedelta | np.timedelta64):
        return str(parameter)
    if isinstance(parameter, dict):
        return {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in parameter.items()}
    if isinstance(parameter, range) or type(parameter).__name__ in ("device", "Index"):
        return list(parameter) if isinstance(parameter, Iterable) else str(parameter)
    return True if callable(parameter) else parameter


def load(path: FilePath) -> Any:
    """The estimator or module that `save` wrote. No code from the file is run."""
    state = read_model(path)
    with reporting_damage(path):
        if kind_of(state) == "Module":
            from tsfast.estimators.modules import restored

            return restored(state["fitted"])
        estimator = getattr(tsfast, state["estimator"])(**state["params"])
        estimator._restore(state["fitted"])
    return estimator
