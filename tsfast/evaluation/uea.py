"""Classification on a data set of the UEA archive."""

from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from torch.nn import functional as F

from tsfast.data.gaps import interpolated
from tsfast.data.labelled import LabelledExamples, as_labelled
from tsfast.data.scaling import Scaler
from tsfast.evaluation.experiment import Experiment
from tsfast.training import predictions


def uea(experiment: Experiment, data: Any, test: Any) -> dict[str, dict[str, float]]:
    """Unlike the authors' code, it scales and chooses the epoch on the training file alone."""
    parts = as_labelled(data, experiment.columns), as_labelled(test, experiment.columns)
    if parts[0].labels is None or parts[1].labels is None:
        raise ValueError("both files need labels")
    classes, codes = np.unique(
        np.concatenate([parts[0].labels, parts[1].labels]), return_inverse=True
    )
    series = [interpolated(each, 0) for part in parts for each in part.samples]
    known, length = len(parts[0].samples), max(map(len, series))
    scaler = Scaler.fit(np.concatenate(series[:known]))
    x = np.stack([np.pad(scaler.transform(s), [(0, length - len(s)), (0, 0)]) for s in series])
    mask = (np.arange(length) < np.array([len(s) for s in series])[:, None]).astype(np.float32)
    given, unseen = (
        LabelledExamples({"x": x[some], "mask": mask[some]}, codes[some])
        for some in (slice(known), slice(known, None))
    )
    sizes = {"task": "classify", "seq_len": length, "enc_in": x.shape[2], "num_class": len(classes)}
    network = experiment.trained(*given.split(experiment.seed), F.cross_entropy, **sizes)
    right = sum(
        (y.argmax(1) == truth).sum().item() for y, truth in predictions(network, unseen, 64)
    )
    flat = x.reshape(len(x), -1)
    nearest = (
        KNeighborsClassifier(1).fit(flat[:known], codes[:known]).score(flat[known:], codes[known:])
    )
    return {
        experiment.model: {"accuracy": right / len(unseen)},
        "nearest neighbour": {"accuracy": nearest},
    }
