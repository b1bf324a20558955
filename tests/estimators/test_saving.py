import json
import resource

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import tsfast
from tests.folders import ROOT
from tests.series import noisy_waves
from tsfast.data.model_file import read_model, write_model

X, Y = noisy_waves(40, 12, classes=3)


@pytest.fixture
def path(tmp_path):
    forest = tsfast.TimeSeriesForest(4, max_depth=3, random_state=0).fit(X, Y)
    forest.save(tmp_path / "forest.safetensors")
    return tmp_path / "forest.safetensors"


@pytest.mark.parametrize("Forest", [tsfast.TimeSeriesForest, tsfast.TSBF])
@pytest.mark.parametrize(
    "y", [Y, Y > 0, Y.astype(str), np.array(["é", "=1", "b"], object)[Y], Y.astype("M8[D]")]
)
def test_a_forest_comes_back_whole(cpu_kernels, tmp_path, Forest, y):
    frame = pd.DataFrame(X).add_prefix("t")
    saved = Forest(40, oob_score=True, random_state=0).fit(frame, y)
    saved.save(tmp_path / "m")
    loaded = tsfast.load(tmp_path / "m")
    assert (type(loaded), loaded.get_params()) == (Forest, saved.get_params())
    np.testing.assert_equal(loaded._fitted_state(), saved._fitted_state())
    np.testing.assert_array_equal(loaded.predict(frame), saved.predict(frame), strict=True)


def test_arguments_that_are_not_json(tmp_path):
    options = {"class_weight": {0: 2.0, 1: 1, 2: 1}, "random_state": np.random.RandomState(0)}
    tsfast.TimeSeriesForest(np.int32(3), **options).fit(X, Y).save(tmp_path / "m")
    loaded = tsfast.load(tmp_path / "m")
    assert (loaded.class_weight, loaded.random_state) == (options["class_weight"], None)


RAMPS = np.linspace(0, 1, 8) * np.array([[1], [-1]])
WAVE = np.where(np.arange(24) == 9, np.nan, np.sin(np.arange(24.0)))
FUTURE = pd.DataFrame({"ds": pd.date_range("2024-02-10", periods=2), "promo": [0, 1]})
EVENTS = pd.DataFrame(
    {
        "id": np.arange(60) % 4,
        "t": np.arange(60) ** 1.2,
        "variable": list("abc") * 20,
        "y": np.sin(np.arange(60)),
    }
)
USES = {
    "time_series_forest": lambda own: own.predict_proba(RAMPS),
    "tsbf": lambda own: own.predict_proba(RAMPS),
    "classifier": lambda own: own.predict_proba(RAMPS),
    "forecaster": lambda own: own.predict(future=FUTURE, level=80).iloc[:, 2:],
    "imputer": lambda own: own.transform(WAVE),
    "detector": lambda own: own.detect(WAVE)[["score", "threshold"]],
    "rad": lambda own: own.transform(WAVE, level=80),
    "moment": lambda own: own.transform(WAVE),
    "irregular_forecaster": lambda own: own.predict(EVENTS, steps=2)["hi_patch"],
    "irregular_classifier": lambda own: own.predict_proba(EVENTS),
}


@pytest.mark.parametrize("name", USES)
def test_files_of_format_1_give_what_they_gave(name):
    """These files stand for users' own: never write them again."""
    folder = ROOT / "tests/estimators/format_1"
    expected = json.loads((folder / "results.json").read_text())[name]
    found = USES[name](tsfast.load(folder / f"{name}.safetensors"))
    np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-3, atol=1e-4)


def test_foreign_files_are_named(path):
    whole = path.read_bytes()
    newer = whole.replace(b'"tsfast_format":"1"', b'"tsfast_format":"9"')
    for content, message in [
        (b"", "truncated"),
        (whole[:-1], "truncated"),
        (b"date,value\n" * 9, "not a saved model"),
        (safetensors.numpy.save({"weight": X}), "not a model that tsfast saved"),
        (newer, "format version 9.*upgrade"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "damaged: its checksum"),
        (whole.replace(b"entropy", b"entrapy"), "damaged: its checksum"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            tsfast.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        tsfast.load(path.with_name("absent"))


@pytest.mark.sanitize
@given(st.data())
def test_an_edited_forest_is_refused_or_safe(cpu_kernels, path, data):
    """With a checksum that matches, so that only the structure's own checks stand in the way."""
    state = read_model(path)
    holder = data.draw(st.sampled_from([state["fitted"]["forest"], state["fitted"]]))
    names = [k for k, v in holder.items() if isinstance(v, np.ndarray) and v.dtype.kind == "i"]
    array = holder[name := data.draw(st.sampled_from(sorted(names)))]
    if data.draw(st.booleans()):
        value = data.draw(st.sampled_from([-(2**31), -2, -1, 0, 1, 3, 40, 2**31 - 1]))
        array.flat[data.draw(st.integers(0, array.size - 1))] = value
    else:
        holder[name] = data.draw(st.sampled_from([array[:-1], array * 1.0, array[None], None]))
    write_model(edited := path.with_name("edited"), state)
    try:
        forest = tsfast.load(edited)
    except ValueError as error:
        refusal = str(error)
    else:
        refusal = "is damaged"
        np.testing.assert_allclose(forest.predict_proba(X).sum(1), 1)
    assert "is damaged" in refusal


def test_a_full_disk_loses_neither_the_old_file_nor_the_model(path):
    before, forest = path.read_bytes(), tsfast.TimeSeriesForest(50).fit(X, Y)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            forest.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]
    assert forest.score(X, Y) == 1
