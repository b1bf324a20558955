"""TimeSeriesForest and TSBF as users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import tsfast
from tests.series import archive, noisy_waves
from tests.support import run_python
from tsfast import TSBF, TimeSeriesForest

both = pytest.mark.parametrize("Forest", [TimeSeriesForest, TSBF])


@parametrize_with_checks([TimeSeriesForest(20), TimeSeriesForest(5, engine="sklearn"), TSBF(40)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_windows_are_drawn_as_specified():
    forest = TimeSeriesForest(1, 0.31, 0.1, max_features="auto", random_state=7)
    random = np.random.RandomState(7)
    starts = random.randint(0, 41, 14)
    expected = np.stack([starts, random.randint(starts + 5, 46)], 1)
    np.testing.assert_array_equal(forest.fit(*noisy_waves(9, 45)).indices_, expected)


@pytest.mark.parametrize(
    ("Forest", "name", "least"),
    [
        (TimeSeriesForest, "GunPoint", 0.93),
        (TimeSeriesForest, "Adiac", 0.70),
        (TimeSeriesForest, "DodgerLoopDay", 0.55),
        (TimeSeriesForest, "PickupGestureWiimoteZ", 0.65),
        (TimeSeriesForest, "JapaneseVowels", 0.93),
        (TSBF, "GunPoint", 0.95),
        (TSBF, "JapaneseVowels", 0.9),
    ],
)
def test_accuracy_on_real_data(Forest, name, least):
    forest = Forest(random_state=0).fit(*archive(name, "TRAIN"))
    assert forest.score(*archive(name, "TEST")) >= least


@both
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 8}], ids=str)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e-3, 1e9), (1e100, 0)])
@pytest.mark.pitfall(24)
def test_scale_and_offset_keep_classes_apart(cpu_kernels, Forest, options, scale, offset):
    y = np.arange(120) % 2
    x = offset + scale * (np.random.default_rng(0).normal(size=(120, 40)) + 1.5 * y[:, None])
    forest = Forest(40, random_state=0, **options).fit(x[:60], y[:60])
    assert forest.score(x[60:], y[60:]) > 0.95
    assert forest.engine_ == ("cpp" if cpu_kernels == "cpp" and not options else "sklearn")


@pytest.mark.pitfall(25)
def test_gaps_are_bridged_by_straight_lines():
    x, y = noisy_waves(60, 20)
    forest, new = TimeSeriesForest(30, random_state=0).fit(x, y), x[:9].copy()
    new[:, :2], new[:, 5:8] = new[:, 2:3], np.linspace(new[:, 4], new[:, 8], 5).T[:, 1:4]
    gappy = new.copy()
    gappy[:, [0, 1, 5, 6, 7]] = np.nan
    np.testing.assert_array_equal(forest.apply(gappy), forest.apply(new))
    assert np.isnan(gappy).sum() == 45
    empty, level = np.full((1, 20), np.nan), np.full((1, 20), x.mean())
    np.testing.assert_array_equal(forest.apply(empty), forest.apply(level))


def test_unequal_lengths_are_stretched():
    ramps = [np.linspace(0, (-1) ** i, 10 + i) for i in range(20)]
    forest = TimeSeriesForest(30, random_state=0).fit(ramps, ["up", "down"] * 10)
    assert forest.predict([np.linspace(0, 1, 3), np.linspace(0, -1, 999)]).tolist() == [
        "up",
        "down",
    ]
    assert forest.predict(np.linspace(0, 1, 50)[None]).tolist() == ["up"]
    assert forest.predict(pd.Series(ramps[:2])).tolist() == ["up", "down"]


def test_a_long_frames_channels_go_by_name():
    up = np.tile(np.arange(8.0), 20) * np.repeat([1, -1] * 10, 8)
    ids = np.repeat(np.arange(20), 8)
    frame = pd.DataFrame(
        {"unique_id": ids, "a": up, "b": -up, "label": np.where(ids % 2, "x", "y")}
    )
    forest = TimeSeriesForest(9, random_state=0).fit(frame)
    assert forest.predict(frame[["b", "a", "unique_id"]]).tolist() == ["y", "x"] * 10


def test_importance_points_at_the_channel_and_steps_that_matter():
    x, y = np.random.default_rng(0).normal(size=(200, 60, 3)), np.arange(200) % 2
    x[:, 20:25, 1] += 3 * y[:, None]
    forest = TimeSeriesForest(100, n_windows=300, random_state=0).fit(x, y)
    importance = forest.importance_over_time()
    step, channel = np.unravel_index(importance.sum(2).argmax(), (60, 3))
    assert (20 <= step < 25, channel, importance.sum()) == (True, 1, pytest.approx(1))
    assert [len(forest.plot(*data).axes) for data in ((), (x,), (x, y))] == [3, 6, 6]


@both
def test_one_class_is_predicted_with_certainty(Forest):
    forest = Forest(40, random_state=0).fit(noisy_waves(9, 20)[0], ["only"] * 9)
    assert forest.predict(np.zeros((1, 20))).tolist() == ["only"]
    assert forest.predict_proba(np.zeros((1, 20))).tolist() == [[1]]
    assert not forest.feature_importances_.any()


@both
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((2, 19)), "19 features.*expecting 20"),
        (np.zeros((2, 21)), "21 features.*expecting 20"),
        ([np.zeros(20), np.zeros(7)], "series 1 has 7 steps.*fitted on series of 20"),
        (np.zeros((2, 20, 3)), "3 channels.*fitted on 1"),
        (np.zeros((2, 20, 1, 1)), r"\[sample, time, channel\]"),
        ([np.zeros(20), []], "series 1 must be"),
        (np.where(np.arange(40).reshape(2, 20) == 23, -np.inf, 0), "series 1 holds -inf at step 3"),
        (np.full((1, 20), 1e200), r"holds 1e\+200"),
    ],
)
@pytest.mark.pitfall(25)
def test_bad_series_are_named(Forest, x, message):
    forest = Forest(40, random_state=0).fit(*noisy_waves(12, 20))
    with pytest.raises(ValueError, match=message):
        forest.predict(x)


@pytest.mark.parametrize(
    ("forest", "error", "message"),
    [
        (TimeSeriesForest(n_windows=0), ValueError, "'n_windows' parameter"),
        (TimeSeriesForest(n_windows=10**13), MemoryError, "lower n_windows"),
        (TimeSeriesForest(min_window_size=21), ValueError, "series have 20 steps"),
        (TimeSeriesForest(bootstrap=False, oob_score=True), ValueError, "need bootstrap"),
        (TimeSeriesForest(ccp_alpha=0.1, engine="cpp"), ValueError, "cannot grow trees"),
        (TSBF(bins=[1, 0]), ValueError, "increasing order"),
        (TSBF(min_interval_size=15), ValueError, "at most min_subsequence_size"),
    ],
)
def test_bad_arguments_are_named(forest, error, message):
    with pytest.raises(error, match=message):
        forest.fit(*noisy_waves(12, 20))


@both
def test_a_failed_fit_leaves_the_last_forest(Forest):
    x, y = noisy_waves(30, 20)
    forest = Forest(40, random_state=0).fit(x, y)
    expected = forest.predict_proba(x)
    with pytest.raises(ValueError, match="holds inf"):
        forest.fit(np.full((3, 9), np.inf), [1, 2, 3])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).predict_proba(x), expected)


def test_too_few_trees_for_out_of_bag_scores_warn(cpp):
    with pytest.warns(UserWarning, match="use more trees"):
        TSBF(2).fit(*noisy_waves(12, 20))


def test_a_back_end_that_needs_torch_is_refused():
    with tsfast.backend("torch"), pytest.raises(RuntimeError, match="use cpp or numba"):
        TimeSeriesForest(1).fit(*noisy_waves(5, 5))


@pytest.mark.parametrize("name", ["auto", "numba"])
def test_no_torch_is_imported(name, tmp_path):
    result = run_python(
        f"""
import sys, numpy as np, tsfast
for Forest in tsfast.TimeSeriesForest, tsfast.TSBF:
    Forest(50, random_state=0).fit(np.eye(6), [0, 1] * 3).save({str(tmp_path / "m")!r})
    tsfast.load({str(tmp_path / "m")!r}).predict(np.eye(6))
assert "torch" not in sys.modules
""",
        TSFAST_BACKEND=name,
    )
    assert result.returncode == 0, result.stderr


def test_ctrl_c_stops_a_fit(cpp):
    """Left alone, this fit would run far past the helper's time limit."""
    result = run_python("""
import os, signal, threading, numpy as np, tsfast
from tsfast import native
grow = native.kernels().grow_trees
def grow_and_interrupt(*arguments):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    return grow(*arguments)
native.kernels().grow_trees = grow_and_interrupt
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.random.default_rng(0).normal(size=(5000, 50))
tsfast.TimeSeriesForest(200_000, max_features=None, n_jobs=2).fit(x, np.arange(5000) % 2)
""")
    assert result.stderr.endswith("KeyboardInterrupt\n")
