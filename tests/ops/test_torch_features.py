"""The ops under opcheck, gradcheck, torch.compile, export and autocast."""

import pytest
import torch
from torch.autograd import forward_ad

import tsfast
from tests.support import (
    assert_close,
    flat_block,
    flat_parameters,
    inception_layer,
    output_and_gradients,
)
from tsfast import ops
from tsfast.native.backends import available_backends
from tsfast.ops import function


def block_inputs(batch=3, length=20):
    parameters = flat_parameters(3, 4, 2)
    return [torch.randn(batch, length, 3), *parameters]


def every_op(x, *parameters):
    y = flat_block(2, per_sample=True)(x, *parameters)
    image = ops.inception_conv2d(ops.fold(y, 6), parameters[:2], parameters[2:4])
    return ops.unfold(image, x.shape[1]) * ops.select_periods(y, 1)[1][:, :, None]


def tcn_inputs():
    shapes = [(3, 2, 3, 7), (6, 1, 5), 6, 6, (6, 1, 3), 6, 6, 3, 3]
    shapes += [(6, 3, 1), 6, (6, 3, 1), 6, (6, 2, 1), 6, (6, 2, 1), 6]
    return [*map(torch.rand, shapes), torch.arange(4)]


def op_cases():
    x, *parameters = block_inputs()
    weights, biases = inception_layer(3, 4, 2)
    image, periods = torch.randn(2, 3, 4, 5), torch.randint(2, 20, (3, 2))
    tcn = tcn_inputs()
    return {
        "select_periods": ([x], 2, True),
        "transpose_resize": ([x], 3, 24),
        "inception_conv2d": ([image, *weights, *biases], 2, False),
        "direct_conv2d": ([image, weights[1]],),
        "dropout": ([x, torch.tensor(2**40 + 5)], 0.3),
        "depthwise_conv1d": ([x, torch.randn(20, 1, 4), torch.randn(20)],),
        "depthwise_branches": ([x, torch.randn(20, 1, 4), torch.randn(20, 1, 3)],),
        "branch_norms": ([torch.randn(2, 3, 2, 3, 7), *tcn[2:4], *tcn[5:9]], [1e-5] * 3),
        "feed_forward": ([tcn[0], *tcn[9:13], torch.arange(2)], 2, [0.2, 0.3]),
        "activate": ([x, torch.tensor(5)], False, 0.3),
        "layer_norm": ([x, torch.randn(3), torch.randn(3), x + 1, torch.tensor(5)], 1e-5, 0.3),
        "attention": ([*(torch.randn(2, 5, 2, 3) for _ in range(3)), torch.tensor(5)], 0.5, 0.3),
        "moving_average": ([x], 5),
        "moving_average_transposed": ([x], 5),
        "exponential_average": ([x], 0.3, 0.2),
        "strided_depthwise": ([image[0], torch.randn(4, 1, 2)], 2),
        "linear": ([x[0], torch.randn(5, 3), torch.randn(5)],),
        "lstm": ([x, torch.arange(1), *map(torch.randn, [(8, 3), (8, 2), 8, 8])], 0.0),
        "negative_log_density": ([torch.rand(20, 3) + 2, x[0, :, 0]], "student-t"),
        "standardise": ([x], 1e-5),
        "embed_patches": ([image[0], torch.randn(6, 3), *torch.randn(3, 6).unbind()], 2, 1e-5),
        "tcn_block": (tcn, [1, 2, 1, 2, 2, 4, 4], [1e-5] * 3, [0.2] * 4, True),
        "window_features": ([x[0], torch.tensor([[0, 3], [1, 2], [1, 3]])],),
        "mix_periods": ([x, periods, torch.rand(3, 2), *parameters], [2, 2, 2], False),
    }


@pytest.mark.parametrize(
    ("name", "backend_name"),
    [
        pytest.param(name, backend, marks=[pytest.mark.triton] * (backend == "triton"))
        for name, op in function._OPS.items()
        for backend in (*op.kernels, *op.composites)
        if backend in available_backends()
    ],
)
def test_opcheck(name, backend_name):
    op, (inputs, *options) = function._OPS[name], op_cases()[name]
    if backend_name == "triton" and torch.cuda.is_available():
        inputs = [t.cuda() for t in inputs]
    torch.library.opcheck(getattr(torch.ops.tsfast, name).default, (inputs, backend_name, *options))
    outputs = op.forward(inputs, backend_name, *options)
    kept, wanted = outputs[op.keep], [t.is_floating_point() for t in inputs]
    gradient = outputs[0].new_ones(()).expand_as(outputs[0])  # That of a sum, with no strides.
    torch.library.opcheck(
        getattr(torch.ops.tsfast, f"{name}_backward").default,
        (inputs, kept, gradient, wanted, backend_name, *options),
    )


@pytest.mark.parametrize("name", ["torch", "reference"])
def test_gradcheck(name):
    inputs = [t.double().requires_grad_() for t in block_inputs(2, 9)]
    with tsfast.backend(name):
        assert torch.autograd.gradcheck(every_op, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(every_op, inputs, fast_mode=True)


def gradient_penalty(x, *parameters):
    (gradient,) = torch.autograd.grad(every_op(x, *parameters).square().sum(), x, create_graph=True)
    return gradient.square().sum()


def test_double_backward_moves_to_the_torch_back_end():
    inputs = block_inputs()
    expected = output_and_gradients(gradient_penalty, [t.double() for t in inputs])
    for pair in zip(output_and_gradients(gradient_penalty, inputs), expected, strict=True):
        assert_close(*pair)
    with pytest.raises(RuntimeError, match="no double backward"), tsfast.backend("numba"):
        output_and_gradients(gradient_penalty, inputs)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_and_torch_func_move_to_the_torch_back_end():
    x, *parameters = block_inputs()
    direction = torch.randn_like(x)

    def loss(x):
        return every_op(x, *parameters).square().sum()

    leaf = x.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss(leaf), leaf)
    assert_close(torch.func.grad(loss)(x), expected)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(x, direction))).tangent
    assert_close(tangent, (expected * direction).sum(), 1e-4)


def test_compiles_to_one_graph_whatever_the_periods(each_backend_once):
    torch.compiler.reset()
    compiled = torch.compile(every_op, fullgraph=True, backend="aot_eager")
    for stance in ("default", "fail_on_recompile"):
        inputs = block_inputs()
        with torch.compiler.set_stance(stance):
            found = output_and_gradients(compiled, inputs)
        for pair in zip(found, output_and_gradients(every_op, inputs), strict=True):
            assert_close(*pair)


def test_compiles_with_dynamic_shapes():
    torch.compiler.reset()
    compiled = torch.compile(every_op, fullgraph=True, dynamic=True, backend="aot_eager")
    for inputs in (block_inputs(5, 20), block_inputs(7, 31)):
        assert_close(compiled(*inputs), every_op(*inputs))


@pytest.mark.not_interpreted
def test_autocast(each_backend_once):
    x, *parameters = block_inputs()
    x = x.bfloat16()  # As a preceding Linear would hand it over.
    expected = output_and_gradients(flat_block(2), [x.float(), *parameters])
    with torch.autocast(x.device.type, torch.bfloat16):
        found = output_and_gradients(flat_block(2), [x, *parameters])
    assert found[0].dtype == torch.float32
    assert found[1].dtype == torch.bfloat16
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, 3e-2)
