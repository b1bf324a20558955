import copy
import io
import logging
import types

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import tsfast
from tests.integrations import hosts
from tests.integrations.hosts import HostBlock, HostInception, host_model
from tests.support import assert_close


def ops_called(model, x):
    with torch.profiler.profile() as profile:
        model(x)
    return {event.name for event in profile.events()}


def is_fused(model):
    called = ops_called(model, torch.randn(2, 37, 2))
    return "tsfast::mix_periods" in called and "aten::convolution" not in called


def test_swaps_in_place_logs_and_restores(caplog):
    model, x = host_model().eval(), torch.randn(5, 37, 2)
    expected, parameters, keys = model(x), list(model.parameters()), list(model.state_dict())
    with caplog.at_level(logging.INFO, "tsfast"):
        assert tsfast.accelerate(model) is model
    assert caplog.messages == ["accelerated 4 x HostInception, 2 x HostBlock"]
    assert is_fused(model)
    assert isinstance(model[1], HostBlock)
    assert_close(model(x), expected)  # With the host's pooled periods, in eval mode too.
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == keys

    assert tsfast.restore(model) is model
    assert type(model[1]) is HostBlock
    assert type(model[1].conv[0]) is HostInception
    assert torch.equal(model(x), expected)


def test_a_running_optimiser_carries_on():
    plain = host_model()
    fast = copy.deepcopy(plain)
    optimisers = [torch.optim.SGD(m.parameters(), 0.05, momentum=0.9) for m in (plain, fast)]
    for step, x in enumerate(torch.randn(6, 4, 37, 2)):
        if step == 2:
            tsfast.accelerate(fast)
        for model, optimiser in zip((plain, fast), optimisers, strict=True):
            optimiser.zero_grad()
            (model(x) - x).square().mean().backward()
            optimiser.step()
    for key, value in plain.state_dict().items():
        assert_close(fast.state_dict()[key], value, name=key)


def pickled(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_copies_stay_fast_and_use_their_own_weights(duplicate):
    model, x = tsfast.accelerate(host_model().eval()), torch.randn(2, 37, 2)
    expected, twin = model(x), duplicate(model)
    model[1].conv[0].kernels[0].weight.data.zero_()
    assert torch.equal(twin(x), expected)
    assert is_fused(twin)
    assert type(tsfast.restore(twin)[1]) is HostBlock


def test_it_compiles_to_one_graph():
    model, x = tsfast.accelerate(host_model()), torch.randn(2, 37, 2)
    assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(x), model(x))


@pytest.mark.parametrize("edited", HostBlock.__subclasses__())
def test_an_edited_copy_keeps_its_maths(edited):
    model, x = host_model(edited), torch.randn(3, 37, 2)
    torch.manual_seed(1)
    expected = model(x)
    with pytest.warns(UserWarning, match=rf"left 1 \({edited.__name__}\)"):
        tsfast.accelerate(model)
    assert type(model[1]) is edited
    torch.manual_seed(1)
    assert_close(model(x), expected)


def test_zero_weights_do_not_hide_an_edit():
    block = hosts.MixesEvenly()
    for parameter in block.parameters():
        parameter.data.zero_()
    with pytest.warns(UserWarning, match="output differs"):
        tsfast.accelerate(block)


@pytest.mark.filterwarnings("ignore:tsfast.accelerate left")
@pytest.mark.parametrize("block", [HostBlock, hosts.DropsOutInTraining])
def test_checking_leaves_the_users_state_alone(block):
    model = host_model(block)
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    tsfast.accelerate(model)
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize("context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_it_can_be_called_in_any_mode(context):
    model = host_model()
    with context():
        tsfast.accelerate(model)
    assert is_fused(model)


@pytest.mark.parametrize("model", [nn.Linear(2, 2), HostInception(2, 2, stride=2)])
def test_warns_if_nothing_was_swapped(model):
    with pytest.warns(UserWarning, match="found nothing to swap"):
        tsfast.accelerate(model)


@pytest.mark.filterwarnings("error")
def test_a_second_call_changes_nothing():
    model = tsfast.accelerate(tsfast.accelerate(host_model()))
    assert type(tsfast.restore(model)[1]) is HostBlock


@pytest.mark.pitfall(9)
def test_a_lone_inception_block():
    layer, x = HostInception(3, 5), torch.randn(2, 3, 6, 7)
    expected = layer(x)
    assert "tsfast::inception_conv2d" in ops_called(tsfast.accelerate(layer), x)
    assert_close(layer(x), expected)
    assert_close(layer(x[0]), expected[0])


def test_later_pruning_and_hooks_are_honoured():
    plain, x, calls = HostBlock(), torch.randn(2, 37, 4), []
    fast = tsfast.accelerate(copy.deepcopy(plain))
    for block in (plain, fast):
        prune.l1_unstructured(block.conv[0].kernels[2], "weight", 0.5)
    fast.conv[1].register_forward_hook(lambda *_: calls.append(1))
    assert_close(fast(x), plain(x))
    assert len(calls) == 3


def test_an_estimator_that_holds_modules():
    estimator = types.SimpleNamespace(model=host_model(), spares=[host_model()])
    assert tsfast.accelerate(estimator) is estimator
    assert is_fused(estimator.model)
    assert is_fused(estimator.spares[0])
    with pytest.raises(TypeError, match="not str"):
        tsfast.accelerate("model.pt")
