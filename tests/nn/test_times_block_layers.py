import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import tsfast
from tests.support import (
    Golden,
    assert_close,
    assert_golden_gradients,
    golden_names,
    is_interpreted,
)
from tsfast.nn import Inception, TimesBlock


@pytest.mark.sanitize
@pytest.mark.parametrize("fused", [True, False], ids=["fused", "through fold"])
@pytest.mark.parametrize("name", golden_names("timesnet", "block_*"))
def test_golden(backend, name, fused):
    if is_interpreted(backend) and ("six" in name or not (fused or "odd" in name)):
        pytest.skip("too slow in Triton's interpreter")
    golden = Golden.load(name)
    sizes = {k: v for k, v in golden.json("config").items() if not k.endswith("_len")}
    block = TimesBlock(**sizes, periods="batch")
    block.load_state_dict(golden.under("state."))
    if not fused:
        block.conv.append(nn.Identity())
    x = golden.tensors["input.x"].requires_grad_()
    assert tsfast.ops.select_periods(x, block.top_k)[0][:1].tolist() == golden.json("periods")
    output = block(x)
    assert_close(output, golden.tensors["output"])
    assert_golden_gradients(golden, block, output, {"x": x})


def test_any_2d_module_can_take_inceptions_place():
    x = torch.randn(3, 30, 4)
    block = TimesBlock(4, 4, top_k=3, conv=nn.ReLU(inplace=True)).eval()
    assert_close(block(x), x + x.relu())


def test_a_module_that_changes_the_shape_is_refused():
    with pytest.raises(ValueError, match="must keep its input's shape"):
        TimesBlock(4, 4, conv=nn.Conv2d(4, 5, 1))(torch.randn(1, 30, 4))


def test_pruned_kernels_are_honoured():
    x, pruned, zeroed = torch.randn(2, 3, 5, 6), Inception(3, 4, 2), Inception(3, 4, 2)
    zeroed.load_state_dict(pruned.state_dict())
    prune.l1_unstructured(pruned.kernels[1], "weight", 0.5)
    zeroed.kernels[1].weight.data *= pruned.kernels[1].weight_mask
    assert_close(pruned(x), zeroed(x))
