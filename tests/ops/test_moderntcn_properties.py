"""ModernTCN's ops on every back end against float64, on random shapes and memory layouts."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional as F

import tsfast
from tests.ops.cases import random_block, random_norm, with_constants
from tests.ops.test_properties import laid_out, layouts, seeds, widths
from tests.support import (
    assert_close,
    assert_matches_reference,
    is_interpreted,
    output_and_gradients,
)
from tsfast import ops
from tsfast.ops.linear import linear
from tsfast.ops.patches import embed_patches
from tsfast.ops.standardise import standardise_channels

pytestmark = [pytest.mark.sanitize, pytest.mark.filterwarnings("ignore:Using padding='same'")]

batches = st.integers(0, 9)
lengths = st.one_of(st.integers(1, 40), st.integers(1, 700))
sizes = st.one_of(st.integers(1, 9), st.integers(1, 80))


@given(seeds, batches, widths, lengths, sizes, st.booleans(), layouts)
def test_depthwise_conv1d(backend, seed, batch, channels, length, size, biased, layout):
    assume(not is_interpreted(backend) or batch * channels * length * size < 300_000)
    torch.manual_seed(seed)
    tensors = [torch.randn(batch, channels, length), torch.randn(channels, 1, size)]
    tensors = [laid_out(t, layout) for t in tensors + [torch.randn(channels)] * biased]
    expected = F.conv1d(*[t.double() for t in tensors], padding="same", groups=channels)
    assert_close(ops.depthwise_conv1d(*tensors), expected)
    assert_matches_reference(ops.depthwise_conv1d, *tensors)


def test_a_nan_reaches_only_the_steps_that_its_kernel_covers(backend):
    x = torch.randn(2, 3, 60)
    x[1, 2, 30] = torch.nan
    found = ops.depthwise_conv1d(x, torch.randn(3, 1, 7)).isnan().nonzero()
    assert found.tolist() == [[1, 2, step] for step in range(27, 34)]


@given(
    seeds,
    st.one_of(batches, st.integers(0, 600)),
    st.integers(1, 1700),
    st.integers(1, 210),
    layouts,
)
def test_wide_linear(backend, seed, rows, inputs, outputs, layout):
    torch.manual_seed(seed)
    tensors = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    assert_matches_reference(linear, *[laid_out(t, layout) for t in tensors])


@given(seeds, batches, st.integers(3, 700), widths, layouts)
def test_standardise(backend, seed, batch, length, channels, layout):
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, length, channels) * 3 + 5, layout)
    assert_matches_reference(lambda x: standardise_channels(x, 1e-5)[0], x)
    _, mean, deviation = standardise_channels(x, 1e-5)
    assert_close(mean, x.double().mean(1, keepdim=True))
    assert_close(deviation, ((x - mean).double().square().mean(1, keepdim=True) + 1e-5).sqrt())


@given(
    seeds,
    st.integers(2, 6),
    st.integers(1, 5),
    st.integers(40, 300),
    widths,
    st.integers(1, 9),
    st.integers(0, 9),
    st.sampled_from([0, 2, 4]),
    layouts,
)
def test_embed_patches(
    backend, seed, batch, variables, length, width, stride, overlap, kind, layout
):
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, variables, length), layout)
    weight, bias = torch.rand(width, stride + overlap) + 0.2, torch.randn(width)

    def embed(x, norms, rest):
        tokens, statistics = embed_patches(x, rest[0], bias.to(x.dtype), stride, norms[0], 1e-5)
        return tokens if statistics is None else tokens + statistics.sum(0)[:, None]

    function, norm_tensors = with_constants([random_norm(kind, width)], embed)
    assert_matches_reference(function, x, *norm_tensors, weight, cancelling=kind == 2)


kinds = st.sampled_from([2, 4])
structures = st.one_of(
    st.tuples(st.tuples(sizes, sizes), st.tuples(kinds, kinds, kinds)),
    st.tuples(st.tuples(sizes), st.tuples(st.sampled_from([1, 2, 4]), st.just(0), kinds)),
)


@given(
    seeds,
    st.integers(1, 9),
    st.integers(1, 9),
    widths,
    lengths,
    st.integers(1, 4),
    structures,
    st.booleans(),
    layouts,
)
def test_tcn_block(backend, seed, batch, variables, width, tokens, ratio, structure, mixes, layout):
    assume(
        batch * tokens * variables * width * ratio < (8000 if is_interpreted(backend) else 400_000)
    )
    assume(batch * tokens >= 12 or 2 not in structure[1])  # Few values make a variance ill-posed.
    torch.manual_seed(seed)
    x = laid_out(torch.randn(batch, variables, width, tokens), layout)
    function, tensors = random_block(variables, width, ratio, *structure, mixes)
    assert_matches_reference(function, x, *tensors, cancelling=2 in structure[1])


@pytest.mark.parametrize(
    "shape", [(5, 3, 20, 37), (2, 150, 3, 5), (2, 2, 150, 600), (2, 1, 1100, 4)], ids=str
)
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_the_blocks_dropout_is_that_of_the_separate_layers(cpp, shape, threads):
    torch.set_num_threads(threads)
    function, tensors = random_block(*shape[1:3], 1, (9, 3), (4, 4, 4), True, (0.1, 0.2, 0.3, 0.4))
    tensors = [torch.randn(shape), *tensors]
    with tsfast.backend("torch"):
        expected = output_and_gradients(function, [t.double() for t in tensors])
    for pair in zip(output_and_gradients(function, tensors), expected, strict=True):
        assert_close(*pair)


def test_batch_statistics_survive_a_high_level(cpp):
    x = torch.randn(6, 2, 5, 30) * 0.1 + 100
    function, tensors = random_block(2, 5, 1, (1, 1), (2, 2, 2), True)
    with tsfast.backend("reference"):
        expected = function(x.double(), *[t.double() for t in tensors])
    assert_close(function(x, *tensors), expected)


def test_every_run_gives_the_same_bits(cpp):
    function, tensors = random_block(7, 32, 2, (31, 5), (2, 2, 2), True, (0.3,) * 4)
    tensors = [torch.randn(10, 7, 32, 42), *tensors]
    first = output_and_gradients(function, tensors)
    for _ in range(5):
        assert all(map(torch.equal, output_and_gradients(function, tensors), first))
    torch.set_num_threads(3)
    assert torch.equal(function(*tensors), first[0])
