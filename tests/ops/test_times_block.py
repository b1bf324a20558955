import gc

import pytest
import torch
from torch.nn import functional as F

import tsfast
from tests.support import (
    assert_close,
    block_parameters,
    flat_block,
    flat_parameters,
    inception_layer,
    sines,
)
from tsfast import ops
from tsfast.ops import inception

pytestmark = pytest.mark.sanitize


def test_an_empty_batch_gives_empty_results_and_zero_gradients(backend):
    parameters = block_parameters(3, 4, 2)
    weight = parameters[0][0].requires_grad_()
    x = torch.empty(0, 20, 3, requires_grad=True)
    assert ops.times_block(x, *parameters, 2).shape == (0, 20, 3)
    ops.times_block(x, *parameters, 2).sum().backward()
    image = ops.inception_conv2d(ops.fold(x, 6), *parameters[:2])
    assert ops.unfold(image, 20).shape == (0, 20, 4)
    image.sum().backward()
    assert x.grad.shape == x.shape
    assert not weight.grad.any()


def test_constant_input_gives_the_references_finite_result(backend):
    x, parameters = torch.full((2, 12, 3), 2.0), block_parameters(3, 4, 3)
    found = ops.times_block(x, *parameters, 5)
    with tsfast.backend("reference"):
        assert_close(found, ops.times_block(x, *parameters, 5))


@pytest.mark.pitfall(2)
def test_skipping_negligible_periods_stays_within_rounding(backend):
    x = sines([24, 8, 16], 96, 4) + 0.3 * torch.randn(3, 96, 4)
    assert ops.select_periods(x, 4, True)[1].softmax(1).min() < 2**-24
    flat = flat_parameters(4, 6, 3)
    with tsfast.backend("reference"):
        expected = flat_block(4, True)(x.double(), *[t.double() for t in flat])
    assert_close(flat_block(4, True)(x, *flat), expected, 2e-6)


@pytest.mark.parametrize("per_sample", [False, True])
def test_a_nan_stays_in_its_own_sample(backend, per_sample):
    x, parameters = torch.randn(5, 48, 4), block_parameters(4, 6, 3)
    expected = ops.times_block(x[1:], *parameters, 3, per_sample)
    x[0, 5, 2] = torch.nan
    found = ops.times_block(x, *parameters, 3, per_sample)
    assert_close(found[1:], expected)
    assert found[0].isnan().all()


@pytest.mark.parametrize("wanted", [[0], [1], [4], [5, 8]])
def test_gradients_of_some_inputs_only(backend, wanted):
    tensors = [torch.randn(3, 30, 4), *flat_parameters(4, 5, 2)]
    leaves = [t.clone().requires_grad_() for t in tensors]
    expected = torch.autograd.grad(flat_block(2)(*leaves).sum(), leaves)
    some = [tensors[i].requires_grad_() for i in wanted]
    for i, found in zip(
        wanted, torch.autograd.grad(flat_block(2)(*tensors).sum(), some), strict=True
    ):
        assert_close(found, expected[i])


def test_gelu_is_exact_over_the_whole_range(cpp):
    x = torch.linspace(-12, 12, 4096).view(1, 2, -1)
    x = torch.cat([x, x * 1e4]).flatten().view(-1, 2, 1).requires_grad_()
    one = [torch.ones(1, 1, 1, 1)]
    y = ops.times_block(x, one, None, one, None, 1)
    exact = x.detach().double().requires_grad_()
    expected = exact + F.gelu(exact)
    assert ((y - expected).abs() <= 5e-7 * exact.abs().clamp(min=1)).all()
    assert_close(
        torch.autograd.grad(y.sum(), x)[0], torch.autograd.grad(expected.sum(), exact)[0], 1e-6
    )


@pytest.mark.parametrize("kernel", range(3))
def test_the_cache_never_serves_stale_weights(cpp, kernel):
    x, (weights, biases) = torch.randn(2, 16, 8, 12), inception_layer(16, 32, 3)
    before = ops.inception_conv2d(x, weights, biases)
    weights[kernel].data.view(-1)[-1] += 1  # Leaves the tensor's version as it was.
    biases[kernel].data[0] += 1
    after = ops.inception_conv2d(x, weights, biases)
    assert_close(after, inception.reference(x, (weights, biases)))
    assert not torch.allclose(after, before)


def test_the_cache_is_bounded_and_goes_with_the_weights(cpp):
    layer = inception_layer(64, 64, 6)
    for side in range(8, 24):
        x = torch.randn(1, 64, side, side + 1)
        assert_close(ops.inception_conv2d(x, *layer), inception.merged_torch(x, layer))
        assert 0 < inception.cache_for(layer).nbytes <= 32 << 20
    del layer
    gc.collect()
    assert not inception._caches


def test_channels_last_is_kept(backend):
    x = torch.randn(2, 3, 5, 7).contiguous(memory_format=torch.channels_last)
    y = ops.inception_conv2d(x, *inception_layer(3, 4, 2))
    assert y.is_contiguous(memory_format=torch.channels_last)


def test_inputs_stay_resizable_and_fold_makes_a_copy(backend):
    x = torch.randn(2, 12, 1)
    original = x.clone()
    ops.times_block(x, *block_parameters(1, 2, 2), 2)
    ops.fold(x, 4).zero_()
    ops.unfold(x.view(2, 1, 3, 4), 12).zero_()
    assert torch.equal(x, original)
    assert x.untyped_storage().resizable()
