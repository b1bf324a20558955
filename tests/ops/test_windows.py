from fractions import Fraction

import numpy as np
import pytest
import torch

import tsfast
from tests.series import random_windows
from tests.support import assert_close, output_and_gradients
from tsfast.ops import window_features

pytestmark = pytest.mark.sanitize


def exact_features(series, windows):
    """In integers, with one rounding at the end."""
    unit = max(Fraction(value).denominator for value in series.tolist())
    whole = np.array([int(Fraction(value) * unit) for value in series.tolist()], object)
    rows = []
    for start, end in windows.tolist():
        x, n = whole[start:end], end - start
        twice_time = 2 * np.arange(n).astype(object) - (n - 1)
        variance = Fraction(n * (x @ x) - x.sum() ** 2, (n * unit) ** 2)
        slope = Fraction(2 * (x @ twice_time), unit * (twice_time @ twice_time or 1))
        rows.append([x.sum() / (n * unit), float(variance) ** 0.5, float(slope)])
    return np.array(rows)


def hard_series(name):
    length = 100_000 if name.startswith("long") else 700
    noise, steps = np.random.default_rng(0).normal(size=length), np.arange(length)
    return {
        "offset": 1e9 + noise,
        "flat after a step": np.where(steps < 256, 0, 1e9) + noise,
        "quiet after a fill value": np.where(steps == 256, 9.97e36, 1e-3 * noise),
        "steep trend": 1e7 * steps + noise,
        "tiny": 1e-30 * noise,
        "long offset": 1e9 + noise,
        "long, with a spike at a pivot": np.where(steps == 65_536, 1e9, noise),
    }[name]


HARD = ["offset", "flat after a step", "quiet after a fill value", "steep trend", "tiny"]


@pytest.mark.parametrize("name", [*HARD, "long offset", "long, with a spike at a pivot"])
@pytest.mark.pitfall(24)
def test_as_accurate_as_two_passes(backend, name):
    series = hard_series(name)
    windows = random_windows(12 if name.startswith("long") else 150, len(series))
    mean, deviation, slope = window_features(series[None], windows).reshape(-1, 3).T
    exact = exact_features(series, windows)
    largest = np.array([abs(series[start:end]).max() for start, end in windows])
    assert (abs(mean - exact[:, 0]) <= 1e-13 * largest).all()
    assert (abs(deviation - exact[:, 1]) <= 1e-12 * exact[:, 1]).all()
    assert (abs(slope - exact[:, 2]) <= 1e-12 * exact[:, 1]).all()


def test_float64_gradients(each_backend_once):
    x = torch.randn(2, 13, dtype=torch.float64, requires_grad=True)
    inputs = x, torch.tensor(random_windows(20, 13))
    assert torch.autograd.gradcheck(window_features, inputs, fast_mode=True)


def test_gradients_ignore_an_offset(each_backend_once):
    x, windows = torch.randint(-99, 99, (3, 300)).double() / 64, random_windows(50, 300)
    near, far = (
        output_and_gradients(lambda x: window_features(x, windows), [series])[1]
        for series in (x, x + 1e9)
    )
    assert_close(far, near, 1e-12)


def test_a_constant_window_is_exactly_flat_with_a_finite_gradient(backend):
    x = torch.cat([torch.randn(2, 9) * 1e9, torch.full((2, 31), 0.1)], 1).double()
    windows = 9 + random_windows(60, 31)
    features, gradient = output_and_gradients(lambda x: window_features(x, windows), [x])
    assert torch.equal(features[:, 0::3], x[:, -1:].expand(2, 60))
    assert not features[:, 1::3].any()
    assert not features[:, 2::3].any()
    assert gradient.isfinite().all()


def test_a_nan_reaches_only_its_own_windows(backend):
    x, windows = np.random.default_rng(0).normal(size=(2, 50)), random_windows(200, 50)
    clean = window_features(x, windows).reshape(2, -1, 3)
    x[0, 32] = np.nan
    found = window_features(x, windows).reshape(2, -1, 3)
    inside = (windows[:, 0] <= 32) & (windows[:, 1] > 32)
    assert np.isnan(found[0, inside]).all()
    np.testing.assert_array_equal(found[0, ~inside], clean[0, ~inside])
    np.testing.assert_array_equal(found[1], clean[1])


def test_dtypes_and_no_windows(each_backend_once):
    found = window_features(np.array([[1, 3, 5]], np.int8), [(0, 3)])
    np.testing.assert_allclose(found, [[3, (8 / 3) ** 0.5, 2]], rtol=1e-15)
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        assert window_features(torch.ones(1, 3, dtype=dtype), [(0, 3)]).dtype == dtype
    assert window_features(torch.ones(2, 3), np.empty((0, 2), int)).shape == (2, 0)


@pytest.mark.parametrize(
    "convert", [np.array, lambda rows: torch.tensor(rows, device="cpu")], ids=["array", "tensor"]
)
@pytest.mark.parametrize(
    ("windows", "error", "message"),
    [
        ([[0, 2], [3, 3]], ValueError, r"window 1 is \[3, 3\)"),
        ([[-1, 2]], ValueError, "0 <= start < end <= 5"),
        ([[0, 6]], ValueError, "0 <= start < end <= 5"),
        ([0, 2], ValueError, r"shape \[count, 2\]"),
        ([[0.0, 2.0]], TypeError, "must hold integers"),
    ],
)
def test_bad_windows_are_named(each_backend_once, convert, windows, error, message):
    x = np.ones((1, 5)) if convert is np.array else torch.ones(1, 5)
    with pytest.raises(error, match=message):
        window_features(x, convert(windows))


def test_it_compiles_whole_and_differentiates_twice():
    x, windows = torch.randn(3, 20), torch.tensor(random_windows(9, 20))
    compiled = torch.compile(window_features, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x, windows), window_features(x, windows))
    with tsfast.backend("auto"):
        assert torch.autograd.gradgradcheck(window_features, (x.double().requires_grad_(), windows))
