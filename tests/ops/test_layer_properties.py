"""The layers that many models share, against stock torch in float64 on random shapes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import tsfast
from tests.support import assert_close, assert_matches_reference, output_and_gradients
from tsfast import ops
from tsfast.ops.activation import activate
from tsfast.ops.layer_norm import layer_norm
from tsfast.ops.linear import linear
from tsfast.ops.strided import strided_depthwise

pytestmark = pytest.mark.sanitize
sizes, chances = st.integers(1, 40), st.sampled_from([0.0, 0.3])


def assert_matches_with_dropout(function, *tensors):
    """Against the `torch` back end, which drops the same elements."""

    def seeded(*leaves):
        torch.manual_seed(1)
        return function(*leaves)

    with tsfast.backend("torch"):
        expected = output_and_gradients(seeded, [t.double() for t in tensors])
    for ours, exact in zip(output_and_gradients(seeded, tensors), expected, strict=True):
        assert_close(ours, exact)


@given(
    st.sampled_from([1, 3, 50, 300, 2100]), st.integers(1, 300), st.integers(1, 300), st.booleans()
)
def test_linear(cpp, rows, inputs, outputs, bias):
    tensors = [torch.randn(rows, inputs), torch.randn(outputs, inputs) / inputs**0.5]
    assert_matches_reference(linear, *tensors, *[torch.randn(outputs)] * bias)


@given(sizes, sizes, sizes)
def test_linear_on_a_transposed_input(cpp, batch, rows, inputs):
    tensors = torch.randn(batch, inputs, rows), torch.randn(5, inputs)
    assert_matches_reference(lambda x, weight: linear(x.mT, weight), *tensors)


@given(st.integers(0, 5000), st.booleans(), chances)
def test_activation(cpp, count, relu, p):
    assert_matches_with_dropout(lambda x: activate(x, relu, p), 3 * torch.randn(count))


@given(st.integers(1, 400), st.integers(3, 150), chances, st.booleans())
def test_layer_norm(cpp, rows, width, p, added):
    tensors = [torch.randn(rows, width) + torch.arange(width), *torch.randn(2, width)]
    tensors += [torch.randn(rows, width)] * added
    assert_matches_with_dropout(lambda x, w, b, y=None: layer_norm(x, w, b, 1e-5, y, p), *tensors)


@given(st.integers(1, 150), st.integers(1, 150), st.integers(1, 3), sizes, sizes, chances)
def test_attention(cpp, queries, keys, heads, width, value_width, p):
    shapes = (2, queries, heads, width), (2, keys, heads, width), (2, keys, heads, value_width)
    assert_matches_with_dropout(lambda *qkv: ops.attention(*qkv, p=p), *map(torch.randn, shapes))
    tensors = map(torch.randn, [*shapes, (1 + keys % 2, heads, queries, keys)])
    assert_matches_with_dropout(
        lambda *given: ops.attention(*given[:3], p=p, bias=given[3]), *tensors
    )


def test_attention_is_torchs(each_backend_once):
    tensors = torch.randn(3, 2, 9, 2, 4)
    expected = F.scaled_dot_product_attention(*tensors.transpose(2, 3)).transpose(1, 2)
    assert_close(ops.attention(*tensors), expected)
    bias = torch.randn(2, 2, 9, 9).where(torch.arange(9) > 2, -torch.inf)
    expected = F.scaled_dot_product_attention(*tensors.transpose(2, 3), bias).transpose(1, 2)
    assert_close(ops.attention(*tensors, bias=bias), expected)


@given(st.integers(1, 200), sizes, st.integers(1, 60))
def test_moving_average(cpp, length, channels, window):
    x = torch.randn(2, length, channels)
    assert_matches_reference(lambda x: ops.moving_average(x, window), x)


def test_a_spike_or_nan_stays_inside_its_windows(each_backend_once):
    x = torch.randn(1, 200, 2)
    expected = ops.moving_average(x, 9)
    x[0, 50] = torch.tensor([1e30, torch.nan])
    found = ops.moving_average(x, 9)
    assert_close(found[:, 55:], expected[:, 55:])
    assert_close(found[:, :46], expected[:, :46])


@given(st.integers(2, 300), sizes, st.floats(0.05, 1), st.none() | st.floats(0, 1))
def test_exponential_average(cpp, length, channels, alpha, beta):
    x = torch.randn(2, length, channels)
    assert_matches_reference(lambda x: ops.exponential_average(x, alpha, beta), x)


def test_a_long_exponential_average_is_the_recurrence(each_backend_once):
    x = torch.randn(1, 3000, 1)
    expected = [x[0, 0].item()]
    for value in x[0, 1:, 0].tolist():
        expected.append(0.9 * value + 0.1 * expected[-1])
    assert_close(ops.exponential_average(x, 0.9).flatten(), torch.tensor(expected))


@given(sizes, sizes, st.integers(1, 20), st.integers(0, 200))
def test_strided_depthwise(cpp, channels, size, stride, spare):
    tensors = map(torch.randn, [(3, channels, size + spare), (channels, 1, size), channels])
    assert_matches_reference(lambda *each: strided_depthwise(*each, stride), *tensors)
