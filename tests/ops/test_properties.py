"""Every back end against the float64 reference, on random shapes and memory layouts."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.series import random_windows
from tests.support import assert_matches_reference, flat_block, flat_parameters, is_interpreted
from tsfast import ops

pytestmark = pytest.mark.sanitize

seeds = st.integers(0, 2**31)
widths = st.one_of(st.integers(1, 20), st.sampled_from([31, 32, 33, 50, 70]))
layouts = st.sampled_from(["contiguous", "reversed axes", "channels last", "strided", "offset"])


def laid_out(x, layout):
    if layout == "reversed axes":
        axes = list(reversed(range(x.dim())))
        return x.permute(axes).contiguous().permute(axes)
    if layout == "channels last" and x.dim() > 2:
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "strided":
        return x.repeat_interleave(2, -1)[..., ::2]
    if layout == "offset":
        return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)
    return x


def has_near_tie(x, k, per_sample):
    spectrum = torch.fft.rfft(x.double(), dim=1).abs().mean(2)[:, 1:]
    scores = spectrum if per_sample else spectrum.mean(0, keepdim=True)
    top = scores.sort(descending=True).values[:, : k + 1]
    return bool((top[:, 1:] > top[:, :-1] * (1 - 1e-4)).any())


@given(
    seeds,
    st.integers(1, 9),
    st.integers(2, 1300),
    widths,
    st.integers(1, 7),
    st.booleans(),
    layouts,
)
def test_select_periods(backend, seed, batch, length, channels, k, per_sample, layout):
    assume(not is_interpreted(backend) or batch * length**2 < 200_000)
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, length, channels), layout)
    assume(not has_near_tie(x, k, per_sample))
    spectrum = torch.fft.rfft(x.double(), dim=1).abs().mean(2)[:, 1:]
    scores = spectrum if per_sample else spectrum.mean(0).expand_as(spectrum)
    expected = length // (scores.topk(min(k, length // 2)).indices + 1)
    assert torch.equal(ops.select_periods(x, k, per_sample)[0], expected)
    assert_matches_reference(lambda x: ops.select_periods(x, k, per_sample)[1], x)


@given(seeds, st.integers(1, 4), st.integers(1, 90), widths, st.integers(1, 100), layouts)
def test_fold_and_unfold(backend, seed, batch, length, channels, period, layout):
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, length, channels), layout)
    image, steps = ops.fold(x, period), torch.arange(length)
    assert image.shape == (batch, channels, -(-length // period), period)
    assert torch.equal(image[:, :, steps // period, steps % period], x.transpose(1, 2))
    assert not image.flatten(2)[:, :, length:].any()
    assert torch.equal(ops.unfold(laid_out(image, layout), length), x)
    assert_matches_reference(lambda x: ops.fold(x, period), x)
    assert_matches_reference(lambda y: ops.unfold(y, length), torch.randn(image.shape))


sides = st.one_of(st.integers(1, 14), st.integers(1, 110))
kernel_sizes = st.lists(
    st.tuples(*[st.sampled_from([1, 3, 5, 7, 11, 15])] * 2), min_size=1, max_size=4
)


@given(seeds, st.integers(1, 9), sides, sides, widths, widths, kernel_sizes, st.booleans(), layouts)
def test_inception(backend, seed, batch, height, width, inputs, outputs, sizes, biased, layout):
    assume(not is_interpreted(backend) or max(inputs, outputs) <= 32)
    assume(batch * height * width * inputs * outputs < 1_500_000)
    assume(not is_interpreted(backend) or batch * height * width * max(map(max, sizes)) < 300)
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, inputs, height, width), layout)
    weights = [laid_out(torch.randn(outputs, inputs, *size), layout) for size in sizes]
    biases = [laid_out(torch.randn(outputs), layout) for _ in sizes] if biased else []

    def convolve(x, *parameters):
        return ops.inception_conv2d(x, parameters[: len(sizes)], parameters[len(sizes) :] or None)

    assert_matches_reference(convolve, x, *weights, *biases)


@given(
    seeds,
    st.integers(1, 9),
    st.integers(2, 260),
    widths,
    widths,
    st.integers(1, 6),
    st.integers(1, 5),
    st.booleans(),
    layouts,
)
def test_times_block(
    backend, seed, batch, length, channels, hidden, kernels, k, per_sample, layout
):
    assume(batch * length * channels * hidden * kernels**2 < 6_000_000)
    assume(not is_interpreted(backend) or batch * length * k * kernels**2 < 1000)
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, length, channels), layout)
    assume(not has_near_tie(x, k, per_sample))
    parameters = flat_parameters(channels, hidden, kernels)
    assert_matches_reference(flat_block(k, per_sample), x, *parameters)


@pytest.mark.not_interpreted
@pytest.mark.parametrize(
    ("batch", "length", "channels", "hidden", "kernels"),
    [(150, 50, 3, 5, 3), (2, 2003, 2, 3, 6), (2, 12, 130, 140, 6)],
    ids=["several waves", "long", "wide"],
)
def test_times_block_at_sizes_that_take_other_paths(
    backend, batch, length, channels, hidden, kernels
):
    x = torch.randn(batch, length, channels)
    assert_matches_reference(flat_block(3), x, *flat_parameters(channels, hidden, kernels))


@given(batch=st.integers(0, 19), length=st.integers(1, 70), count=st.integers(1, 40))
def test_window_features(backend, batch, length, count):
    windows = random_windows(count, length, seed=batch)
    x = torch.randn(length, batch).T
    assert_matches_reference(lambda x: ops.window_features(x, windows), x)
