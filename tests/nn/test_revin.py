import pytest
import torch

from tests.support import Golden, assert_close, assert_golden_gradients, golden_names
from tsfast.nn import RevIN

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("name", golden_names("revin"))
def test_golden(backend, name):
    golden = Golden.load(name)
    layer, x = RevIN(**golden.json("config")), golden.tensors["input.x"].requires_grad_()
    layer.load_state_dict(golden.under("state."))
    z, statistics = layer(x)
    if "input.y" in golden.tensors:
        assert_close(z, golden.tensors["output.0"])
        assert_close(
            layer.restore(golden.tensors["input.y"], statistics), golden.tensors["output.1"]
        )
    else:
        output = layer.restore(z.tanh(), statistics)
        assert_close(output, golden.tensors["output"])
        assert_golden_gradients(golden, layer, output, {"x": x})


def test_the_last_step_carries_gradient(backend):
    x = torch.randn(2, 9, 3, requires_grad=True)
    z, _ = RevIN(3, affine=False, subtract_last=True)(x)
    expected = (x - x[:, -1:]) / (x.detach().var(1, correction=0, keepdim=True) + 1e-5).sqrt()
    assert_close(z, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (z, expected)))


def test_an_input_without_a_time_axis_is_refused():
    with pytest.raises(ValueError, match=r"not \[4, 3\]"):
        RevIN(3)(torch.zeros(4, 3))
