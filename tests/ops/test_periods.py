import pytest
import torch

from tests.support import assert_close, sines
from tsfast.ops import select_periods

pytestmark = pytest.mark.sanitize


@pytest.mark.pitfall(2)
def test_finds_each_samples_own_period(backend):
    periods, amplitudes = select_periods(sines([24, 12, 8], 96, 3), 1, per_sample=True)
    assert periods.tolist() == [[24], [12], [8]]
    assert_close(amplitudes, torch.full((3, 1), 48.0))


@pytest.mark.parametrize("level", [0.0, 3.7, 1e6])
@pytest.mark.parametrize("per_sample", [False, True])
@pytest.mark.pitfall(4)
def test_constant_input_ties_to_the_lowest_frequencies(backend, level, per_sample):
    x = torch.full((2, 12, 5), level, requires_grad=True)
    periods, amplitudes = select_periods(x, 3, per_sample)
    assert periods.tolist() == [[12, 6, 4]] * 2
    assert not amplitudes.any()
    amplitudes.sum().backward()
    assert not x.grad.any()


def test_rounding_noise_picks_no_period(backend):
    assert select_periods(sines([12], 96, 4), 3)[0].tolist() == [[12, 96, 48]]


@pytest.mark.pitfall(4)
def test_k_is_capped_at_the_frequencies_that_exist(backend):
    assert sorted(select_periods(torch.randn(1, 5, 2), 9)[0][0].tolist()) == [2, 5]


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.pitfall(3)
def test_a_sample_that_is_not_finite_has_no_say(backend, bad):
    x = torch.randn(4, 48, 3)
    clean = select_periods(x[1:], 3)
    x[0, 7, 1] = bad
    periods, amplitudes = select_periods(x, 3)
    assert torch.equal(periods[1:], clean[0])
    assert_close(amplitudes[1:], clean[1])
    assert amplitudes[0].isnan().all()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_magnitudes_give_the_same_periods(backend, scale):
    x = torch.randn(2, 40, 3)
    periods, amplitudes = select_periods(x * scale, 3, per_sample=True)
    expected = select_periods(x, 3, per_sample=True)
    assert torch.equal(periods, expected[0])
    assert_close(amplitudes.double() / scale, expected[1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.pitfall(7)
def test_spectra_of_half_precision_input_are_float32(backend, dtype):
    periods, amplitudes = select_periods((sines([24], 192, 2) * 1000).to(dtype), 1)
    assert periods.item() == 24
    assert amplitudes.dtype == torch.float32
    assert amplitudes.item() == pytest.approx(96_000, rel=1e-2)
