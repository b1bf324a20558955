import inspect

import numpy as np
import pytest

import tsfast
from tests.series import COMPLETE_UCR, archive

pytestmark = pytest.mark.peers
both = pytest.mark.parametrize("model", ["TimeSeriesForest", "TSBF"])


def classes(model):
    import pyts.classification

    return getattr(tsfast, model), getattr(pyts.classification, model)


@both
def test_the_same_arguments_methods_and_attributes(model):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(Forest).parameters.values()]
        for Forest in classes(model)
    )
    assert ours == [*theirs, ("engine", "auto")]
    own, other = (
        Forest(40, random_state=0).fit(*archive("ECG200", "TRAIN")) for Forest in classes(model)
    )
    assert [name for name in dir(other) if name[0] != "_" and not hasattr(own, name)] == []


@both
@pytest.mark.parametrize("name", COMPLETE_UCR)
def test_the_sklearn_engine_reproduces_pyts(model, name):
    Ours, Theirs = classes(model)
    (x, y), (new, _) = archive(name, "TRAIN"), archive(name, "TEST")
    ours = Ours(40, random_state=1, engine="sklearn").fit(x, y)
    theirs = Theirs(40, random_state=1).fit(x, y)
    windows = "interval_indices_" if model == "TSBF" else "indices_"
    np.testing.assert_array_equal(getattr(ours, windows), getattr(theirs, windows))
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-12)
    np.testing.assert_array_equal(ours.apply(new), theirs.apply(new))
