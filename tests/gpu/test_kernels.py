"""The Triton kernels at fixed shapes that span several tiles, in each precision."""

import pytest
import torch

import tsfast
from tests.ops.cases import random_block
from tests.series import random_windows
from tests.support import (
    assert_close,
    flat_block,
    flat_parameters,
    inception_layer,
    is_interpreted,
    output_and_gradients,
)
from tsfast import ops

TOLERANCES = {torch.float32: 2e-5, torch.float16: 5e-3, torch.bfloat16: 4e-2}


def inception():
    (small, large), biases = inception_layer(35, 70, 2)
    return lambda x, *p: ops.inception_conv2d(x, p[:2], p[2:]), [
        torch.randn(2, 35, 5, 15),
        small,
        large,
        *biases,
    ]


def tcn(width, norms):
    function, tensors = random_block(2, width, 2, (18, 4), norms, True, (0.1, 0.2, 0.3, 0.4))
    return function, [torch.randn(3, 2, width, 13), *tensors]


CASES = {
    "periods": lambda: (lambda x: ops.select_periods(x, 18, True)[1], [torch.randn(2, 70, 35)]),
    "long periods": lambda: (lambda x: ops.select_periods(x, 3)[1], [torch.randn(2, 1100, 2)]),
    "inception": inception,
    "times block": lambda: (
        flat_block(3, True),
        [torch.randn(2, 67, 5), *flat_parameters(5, 20, 2)],
    ),
    "wide times block": lambda: (
        flat_block(2),
        [torch.randn(1, 21, 66), *flat_parameters(66, 70, 2)],
    ),
    "depthwise": lambda: (ops.depthwise_conv1d, [*map(torch.randn, [(3, 7, 400), (7, 1, 20), 7])]),
    "tcn block": lambda: tcn(20, (4, 4, 4)),
    "tcn block on batch statistics": lambda: tcn(5, (2, 2, 2)),
    "windows": lambda: (
        lambda x: ops.window_features(x, random_windows(99, 77)),
        [torch.randn(5, 77)],
    ),
}


@pytest.mark.parametrize(
    "dtype",
    [torch.float32, torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.not_interpreted)],
    ids=str,
)
@pytest.mark.parametrize("name", CASES)
def test_against_float64(triton, name, dtype):
    function, tensors = CASES[name]()
    tensors = [t.to(dtype) for t in tensors]
    with tsfast.backend("torch"):  # Which drops the same elements.
        expected = output_and_gradients(function, [t.double() for t in tensors])
    found = output_and_gradients(function, tensors)
    scale = max(g.abs().max() for g in expected[1:]) if "statistics" in name else 1
    assert_close(found[0], expected[0], TOLERANCES[dtype])
    for index, (ours, exact) in enumerate(zip(found[1:], expected[1:], strict=True)):
        assert_close(ours / scale, exact / scale, TOLERANCES[dtype], f"gradient {index}")


@pytest.mark.parametrize("name", ["inception", "times block", "tcn block"])
def test_autocast_and_double_backward(triton, name, monkeypatch):
    function, tensors = CASES[name]()
    expected = output_and_gradients(function, tensors)
    with torch.autocast(tensors[0].device.type, torch.float16):
        found = output_and_gradients(function, tensors)
    assert not torch.equal(found[0].float(), expected[0])
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, 1e-2)

    def penalty(x, *rest):
        loss = function(x, *rest).square().sum()
        return torch.autograd.grad(loss, x, create_graph=True)[0].square().mean()

    def second_order(backend):
        x = tensors[0].clone().requires_grad_()
        with tsfast.backend(backend):
            return torch.autograd.grad(penalty(x, *tensors[1:]), x)[0]

    if is_interpreted(triton):
        monkeypatch.setattr(ops.dispatch, "CPU_DEFAULT", "triton")
    assert_close(second_order("auto"), second_order("torch"), 1e-4)


def test_the_back_end_names_what_it_cannot_serve(triton):
    with pytest.raises(RuntimeError, match="triton back end cannot serve float64"):
        ops.select_periods(torch.ones(1, 4, 1).double(), 1)
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        ops.select_periods(torch.ones(1, 4, 1, device="meta"), 1)
