"""Wrong arrays and damaged files."""

import numpy as np
import pytest

import tsfast
from tests.estimators.test_deepar_forecaster import shops
from tests.models import test_moderntcn, test_timesnet
from tests.runtime.cases import LENGTH, fitted, gappy_windows, in_runtime
from tests.series import noisy_waves
from tsfast.data.model_file import read_model, write_model

SAVERS = {
    "timesnet module": lambda path: tsfast.save(test_timesnet.small(), path, calendar=True),
    "moderntcn module": lambda path: tsfast.save(test_moderntcn.small(), path),
    "two stages": lambda path: tsfast.save(test_moderntcn.small("detect", num_blocks=[1, 1]), path),
    "covariates": lambda path: fitted("covariates", "moderntcn").save(path),
    "deepar": lambda path: shops()[1].save(path),
    "imputer": lambda path: fitted("imputer", "moderntcn").save(path),
    "detector": lambda path: fitted("detector", "timesnet").save(path),
    "classifier": lambda path: fitted("classifier", "timesnet").save(path),
    "forest": lambda path: (
        tsfast.TimeSeriesForest(3, random_state=0).fit(*noisy_waves(20, 12)).save(path)
    ),
    "tsbf": lambda path: tsfast.TSBF(30, random_state=0).fit(*noisy_waves(20, 12)).save(path),
}


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((LENGTH, 2)), r"\[batch, 16, 2\], not \[16, 2\]; for one window, pass x\[None\]"),
        (np.zeros((1, 2, LENGTH)), r"\[batch, 16, 2\], not \[1, 2, 16\]"),
        (np.zeros((1, LENGTH + 1, 2)), r"not \[1, 17, 2\]"),
        (np.zeros((1, LENGTH, 2), complex), "real numbers, not complex128"),
        (np.full((1, LENGTH, 2), "1"), "real numbers, not <U1"),
        (None, "real numbers, not object"),
        (np.where(np.arange(32).reshape(1, 16, 2) == 7, np.inf, 1), r"x\[0, 3, 1\] is inf"),
    ],
)
def test_wrong_windows_are_refused(tmp_path, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        in_runtime(fitted("forecaster", "moderntcn"), tmp_path).predict(x)


@pytest.mark.sanitize
def test_any_layout_of_real_numbers_gives_the_same(tmp_path):
    runtime = in_runtime(fitted("forecaster", "moderntcn"), tmp_path)
    x = np.random.default_rng(0).integers(9, size=(2, LENGTH, 2))
    expected = runtime.predict(x.astype(float))
    unaligned = np.frombuffer(b"\0" + x.astype(float).tobytes(), offset=1).reshape(x.shape)
    for same in (x, x.tolist(), x.astype(">f4"), np.asfortranarray(x, float), unaligned):
        np.testing.assert_array_equal(runtime.predict(same), expected)
    gappy = gappy_windows()
    masked = np.ma.array(np.nan_to_num(gappy), mask=np.isnan(gappy))
    np.testing.assert_array_equal(runtime.predict(masked), runtime.predict(gappy))


def test_a_file_whose_parts_do_not_match_is_named(tmp_path):
    SAVERS["timesnet module"](path := tmp_path / "model")
    for edit, message in [
        (lambda own: own["model_args_"].update(enc_in=4), "tokenConv.weight is float32 .6, 3, 3."),
        (lambda own: own["model_args_"].update(e_layers=1), "model.1.* has no place"),
        (lambda own: own["weights"].pop("projection.bias"), "lacks 'projection.bias'"),
        (lambda own: own.update(model_name_="other"), "holds a other, but the runtime has only"),
    ]:
        edit((state := read_model(path))["fitted"])
        write_model(tmp_path / "edited", state)
        with pytest.raises(ValueError, match=message):
            tsfast.runtime.load(tmp_path / "edited")


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list) and key not in ("history_", "params"):
            yield from places(value)


def mutated(value, random):
    options = [None, 0, -1, 1, 3, 2**31, 2**70, 1.5, "x", [], True]
    if isinstance(value, np.ndarray) and value.size and value.ndim and value.dtype.kind in "iuf":
        changed = value.copy()
        changed.flat[random.integers(value.size)] = np.array(random.choice([-1, 99, 2**30])).astype(
            value.dtype
        )
        options = [None, changed, value[:-1], value[..., :-1], value.T, value[None], value[:0]]
        options += [np.concatenate([value, value], -1), np.zeros(value.shape, np.int8)]
    return options[random.integers(len(options))]


@pytest.mark.sanitize
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SAVERS)
def test_a_mutated_file_is_refused_or_safe(tmp_path, name):
    """Bytes first; then states, under a checksum that matches so that it protects nothing."""
    SAVERS[name](path := tmp_path / "model")
    random, edited, whole = np.random.default_rng(0), tmp_path / "edited", path.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    refused = []
    for turn in range(200):
        if turn < 40:
            at = random.integers(header if turn % 2 else len(whole))
            edited.write_bytes(whole[:at] + (bytes([whole[at] ^ 4]) + whole[at + 1 :]) * (turn > 9))
        else:
            everywhere = list(places(state := read_model(path)))
            holder, key = everywhere[random.integers(len(everywhere))]
            holder[key] = mutated(holder[key], random)
            write_model(edited, state)
        try:
            runtime = tsfast.runtime.load(edited)
        except (ValueError, MemoryError) as error:
            refused.append(str(error))
        else:
            assert turn >= 40
            assert len(runtime.predict(**runtime.example(3))) == 3
    assert len(refused) > 60
    assert all("edited" in message or "damaged" in message for message in refused)
