import copy

import pytest
import torch
from torch import nn

import tsfast
from tests.integrations import encoder_hosts as hosts
from tests.support import assert_close
from tsfast.integrations.swap import Replacement

pytestmark = pytest.mark.filterwarnings("error")


def test_an_encoder_keeps_its_function_and_keys(cpp):
    host, x = hosts.HostEncoder().eval(), torch.randn(3, 11, 8)
    fast = tsfast.accelerate(copy.deepcopy(host))
    assert all(isinstance(part, Replacement) for part in (fast.layer, fast.average, *fast.head))
    assert fast.state_dict().keys() == host.state_dict().keys()
    for model in (host, fast):
        model(x).square().sum().backward()
    assert_close(fast(x), host(x))
    for ours, theirs in zip(fast.parameters(), host.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)
    assert not any(isinstance(part, Replacement) for part in tsfast.restore(fast).modules())


def test_dropout_is_as_strong_as_the_hosts():
    host, x = hosts.HostEncoder(), torch.randn(1, 11, 8).expand(4000, -1, -1)
    fast = tsfast.accelerate(copy.deepcopy(host))
    assert_close(fast(x).std(0).mean() / host(x).std(0).mean(), torch.tensor(1.0), 0.02)


@pytest.mark.parametrize(
    "edit",
    [
        {"layer": hosts.DropsNothingInside},
        {"layer": hosts.DropsBeforeTheActivation},
        {"average": hosts.PadsWithZeros},
    ],
    ids=str,
)
def test_an_edited_copy_is_left_alone(edit):
    (name,) = edit
    with pytest.warns(UserWarning, match=f"left {name} .* differs"):
        model = tsfast.accelerate(hosts.HostEncoder(**edit))
    assert not isinstance(getattr(model, name), Replacement)


def test_a_hook_added_later_still_runs():
    model, calls = tsfast.accelerate(hosts.HostEncoder()), []
    model.layer.conv1.register_forward_hook(lambda *_: calls.append(1))
    model(torch.randn(2, 5, 8))
    assert calls == [1]


def test_stock_layers_alone_are_not_swapped():
    with pytest.warns(UserWarning, match="found nothing"):
        tsfast.accelerate(nn.Sequential(nn.Linear(2, 2), nn.Dropout()))
