import copy
from collections import OrderedDict

import pytest
import torch
from torch import nn

import tsfast
from tests.integrations.test_accelerate import ops_called, pickled
from tests.support import assert_close

VARIABLES, WIDTH, CHANNELS = 3, 4, 12


class HostKernels(nn.Module):
    def __init__(self):
        super().__init__()
        for name, size in (("lkb_origin", 9), ("small_conv", 3)):
            conv = nn.Conv1d(
                CHANNELS, CHANNELS, size, padding=size // 2, groups=CHANNELS, bias=False
            )
            self.add_module(
                name, nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm1d(CHANNELS)))
            )

    def forward(self, x):
        return self.lkb_origin(x) + self.small_conv(x)


class HostBlock(nn.Module):
    """A stand-in for another library's block, written from the paper."""

    order = ("pw1", "drop1", "act", "pw2", "drop2")

    def __init__(self, p=0.0):
        super().__init__()
        self.dw, self.norm = HostKernels(), nn.BatchNorm1d(WIDTH)
        for i, groups in ((1, VARIABLES), (2, WIDTH)):
            self.add_module(f"ffn{i}pw1", nn.Conv1d(CHANNELS, 2 * CHANNELS, 1, groups=groups))
            self.add_module(f"ffn{i}pw2", nn.Conv1d(2 * CHANNELS, CHANNELS, 1, groups=groups))
            for name, layer in (
                ("act", nn.GELU()),
                ("drop1", nn.Dropout(p)),
                ("drop2", nn.Dropout(p)),
            ):
                self.add_module(f"ffn{i}{name}", layer)

    def feed_forward(self, i, x):
        rows = x.flatten(1, 2)
        for name in self.order:
            rows = getattr(self, f"ffn{i}{name}")(rows)
        return rows.view(x.shape)

    def mix_variables(self, y):
        return self.feed_forward(2, y.transpose(1, 2)).transpose(1, 2)

    def forward(self, x):
        y = self.norm(self.dw(x.flatten(1, 2)).view(-1, *x.shape[2:])).view(x.shape)
        return x + self.mix_variables(self.feed_forward(1, y))


class ShortTerm(HostBlock):
    def mix_variables(self, y):
        return y


class DropsAfterGelu(HostBlock):
    order = ("pw1", "act", "drop1", "pw2", "drop2")


class DropsOnce(HostBlock):
    order = ("pw1", "drop1", "act", "pw2")


class HasASecondResidual(HostBlock):
    def mix_variables(self, y):
        return y + super().mix_variables(y)


class ForgetsToTranspose(HostBlock):
    def mix_variables(self, y):
        return self.feed_forward(2, y)


def batch(samples=4):
    return torch.randn(samples, VARIABLES, WIDTH, 10)


@pytest.mark.parametrize("block", [HostBlock, ShortTerm])
@pytest.mark.filterwarnings("error")
def test_training_and_then_inference_give_the_hosts_numbers(block):
    plain = block()
    fast = pickled(tsfast.accelerate(copy.deepcopy(plain)))
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (plain, fast)]
    for x in (batch() for _ in range(4)):
        for model, optimiser in zip((plain, fast), optimisers, strict=True):
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
    for key, value in plain.state_dict().items():
        assert_close(fast.state_dict()[key], value, name=key)
    assert_close(fast.eval()(x), plain.eval()(x))
    called = ops_called(fast, x)
    assert "tsfast::tcn_block" in called
    assert "aten::convolution" not in called
    assert not any("tsfast" in name for name in ops_called(tsfast.restore(fast), x))


def test_dropout_keeps_the_hosts_distribution():
    plain, x = HostBlock(0.3), batch(1).expand(6000, -1, -1, -1)
    fast = tsfast.accelerate(copy.deepcopy(plain))
    assert fast.ffn1drop1.p == 0.3
    with torch.no_grad():
        (spread, mean), (expected_spread, expected_mean) = (
            torch.std_mean(m(x), 0) for m in (fast, plain)
        )
    assert ((mean - expected_mean).abs() < 0.1 * expected_spread).all()
    assert ((spread / expected_spread - 1).abs() < 0.1).all()


@pytest.mark.parametrize(
    "edited", [DropsAfterGelu, DropsOnce, HasASecondResidual, ForgetsToTranspose]
)
def test_an_edited_copy_keeps_its_maths(edited):
    block = edited(0.2)
    with pytest.warns(UserWarning, match="output differs"):
        tsfast.accelerate(block)
    assert type(block) is edited


def test_checking_leaves_the_running_statistics_alone():
    block = HostBlock(0.2)
    state, generator = copy.deepcopy(block.state_dict()), torch.get_rng_state()
    tsfast.accelerate(block)
    assert all(torch.equal(value, state[key]) for key, value in block.state_dict().items())
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.pitfall(16)
def test_warns_of_steps_that_the_host_never_reads():
    model = nn.Sequential(HostBlock())
    model.seq_len, model.patch_size, model.patch_stride = 99, 4, 4
    with pytest.warns(UserWarning, match="the newest 3 steps fall in no patch"):
        tsfast.accelerate(model)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.pitfall(9)
def test_only_plain_depthwise_convolutions_are_swapped():
    swapped = [
        nn.Conv1d(16, 16, 7, padding=3, groups=16),
        nn.Conv1d(16, 16, 4, padding="same", groups=16),
    ]
    others = [
        nn.Conv1d(16, 16, 3, padding=1),
        nn.Conv1d(16, 16, 3, padding=2, groups=16),
        nn.Conv1d(16, 16, 3, padding=1, groups=16, padding_mode="circular"),
        nn.Conv1d(16, 16, 3, padding="same", groups=16, dilation=2),
        nn.Conv1d(16, 32, 3, padding=1, groups=16),
    ]
    model, x = nn.Sequential(*swapped, *others), torch.randn(8, 16, 300)
    expected = model(x)
    assert_close(tsfast.accelerate(model)(x), expected)
    assert all("tsfast::depthwise_conv1d" in ops_called(conv, x) for conv in swapped)
    assert all(type(conv) is nn.Conv1d for conv in others)
