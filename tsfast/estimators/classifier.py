"""Classifying whole series."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch.nn import functional as F

from tsfast.data.labelled import LabelledExamples, as_labelled, is_long
from tsfast.data.log import counted, logger
from tsfast.data.model_file import FilePath
from tsfast.data.samples import SampleLayout, Samples, as_samples
from tsfast.data.scaling import Scaler
from tsfast.data.sweeps import FARTHEST
from tsfast.estimators.neural import NeuralEstimator
from tsfast.training import Runner, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHORTEST = 4


def reported_accuracy(truth: NDArray, predicted: NDArray) -> dict[str, float]:
    ours, commonest = (
        float(np.mean(predicted == truth)),
        float(np.bincount(truth).max() / len(truth)),
    )
    logger.info(
        f"validation accuracy {ours:.3f} on {len(truth):,} series, "
        f"against {commonest:.3f} for the commonest class"
    )
    return {"accuracy": ours, "commonest class": commonest}


class Classifier(ClassifierMixin, NeuralEstimator):
    """`X` is [sample, time], [sample, time, channel], a list of series of any lengths, a long frame
    or a path, with NaN for missing values. The last two may hold the labels.

    `columns` chooses channels: by name in a frame or file, and by number in an array.
    """

    _task = "classify"
    _settings = Settings(steps_per_epoch=100, decay=0.9, full_rate_epochs=5, most_gradient_norm=4.0)
    _plain_attributes = ("classes_", "channels_", "confusion_")

    def __init__(
        self,
        model: str = "moderntcn",
        *,
        columns: Sequence[Hashable] | None = None,
        max_epochs: int = 30,
        learning_rate: float = 1e-3,
        batch_size: int = 16,
        patience: int = 10,
        model_args: Mapping[str, Any] | None = None,
        device: str = "cpu",
        mixed_precision: bool = False,
        checkpoint: FilePath | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        self._entry()
        with self._refitting():
            self.channels_ = None if self.columns is None else list(self.columns)
            samples, labels, self.channels_ = self._samples(X)
            if y is None and labels is None:
                raise ValueError("there are no labels: pass y, or data with a label column")
            y = column_or_1d(labels if y is None else y)
            if len(y) != len(samples):
                raise ValueError(f"X has {len(samples)} series, but y has {len(y)} labels")
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            self.layout_ = SampleLayout.fit(samples)
            if self.layout_.length < _SHORTEST:
                raise ValueError(
                    f"a series needs {_SHORTEST} steps, but these have {self.layout_.length}"
                )
            x = self.layout_.complete(samples).transpose(0, 2, 1)
            self.scaler_ = Scaler.fit(x.reshape(-1, x.shape[2]))
            examples = LabelledExamples({"x": self.scaler_.transform(x)}, codes.astype(np.int64))
            training, validation = examples.split(self.random_state or 0)
            sizes = {"seq_len": x.shape[1], "enc_in": x.shape[2], "num_class": len(self.classes_)}
            about = f"{len(x):,} series in {len(self.classes_)} classes"
            self._train(sizes | self._arguments(), training, validation, F.cross_entropy, about)
            self._report(examples.inputs["x"][validation.numbers], codes[validation.numbers])
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[sample, class], in the order of `classes_`."""
        check_is_fitted(self)
        series = self.layout_.complete(self._samples(X)[0])
        return self._probabilities(self.scaler_.transform(series.transpose(0, 2, 1)))

    def predict(self, X: Any) -> NDArray:
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def plot(self, X: Any = None, y: Any = None) -> "Figure":
        """The confusion matrix on labelled data, or on the held-out series. Needs matplotlib."""
        from tsfast.estimators.plots import plot_confusion

        check_is_fitted(self)
        if X is None:
            return plot_confusion(
                self.classes_[self.confusion_[0]],
                self.classes_[self.confusion_[1]],
                "Held-out series",
            )
        truth = self._samples(X)[1] if y is None else y
        if truth is None:
            raise ValueError("the plot needs labels: pass y, or data with a label column")
        return plot_confusion(np.asarray(truth), self.predict(X), "Given series")

    def _samples(self, X: Any) -> tuple[Samples, NDArray | None, list[Any] | None]:
        if is_long(X):
            found = as_labelled(X, self.channels_)
            return found.samples, found.labels, found.channels
        samples = as_samples(X)
        chosen: Any = self.channels_
        if (
            self.columns is None
            or chosen is None
            or not all(isinstance(c, int | np.integer) for c in chosen)
        ):
            if self.columns is not None and not hasattr(self, "model_"):
                raise ValueError(
                    f"columns must be numbers of channels for an array, not {self.columns!r}"
                )
            return samples, None, chosen
        if len(samples) and not all(0 <= number < samples[0].shape[1] for number in chosen):
            raise ValueError(
                f"columns is {chosen}, but X has {counted(samples[0].shape[1], 'channel')}"
            )
        return (
            [s[:, chosen] for s in samples] if isinstance(samples, list) else samples[:, :, chosen],
            None,
            chosen,
        )

    def _probabilities(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        runner, logits = Runner(self.model_), np.empty((len(x), len(self.classes_)))
        for batch in self._in_batches(len(x), "classifying"):
            logits[batch] = runner.predict({"x": x[batch].clip(-FARTHEST, FARTHEST)})
        return softmax(logits, 1) if len(x) else logits

    def _report(self, x: NDArray[np.float32], codes: NDArray[np.int64]) -> None:
        self.confusion_ = np.stack([codes, self._probabilities(x).argmax(1)])
        self.validation_ = reported_accuracy(*self.confusion_)

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {
            "layout": vars(self.layout_),
            "scaler": vars(self.scaler_),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.layout_, self.scaler_ = SampleLayout(**state["layout"]), Scaler(**state["scaler"])
        super()._restore(state)
