"""What only a real GPU can show."""

import copy

import pytest
import torch

import tsfast
from tests.gpu.test_kernels import CASES
from tests.support import assert_close, flat_block, flat_parameters, output_and_gradients, sines
from tsfast import ops
from tsfast.data.windows import ForecastWindows
from tsfast.models import ModernTCN, TimesNet
from tsfast.nn.graphs import Replayed

pytestmark = [
    pytest.mark.triton,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
]


def batches(length):
    periods = [(24, 12, 8), (6, 48, 4), (16, 3, 32), (5, 7, 9), (8, 8, 24)]
    return [(0.1 * sines(p, length, 7) + 0.02 * torch.randn(3, length, 7)).cuda() for p in periods]


@pytest.mark.parametrize("Model", [TimesNet, ModernTCN])
def test_a_whole_training_step_replays_with_other_periods(Model):
    def step_of(model):
        optimiser = torch.optim.SGD(model.parameters(), 1e-2)

        def step(x):
            optimiser.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            optimiser.step()
            return loss.detach()

        return step

    model = Model(dropout=0.0).cuda()
    twin = copy.deepcopy(model)
    replayed, eager = Replayed(step_of(model)), step_of(twin)
    for x in batches(model.seq_len):
        assert_close(replayed(x), eager(x))
    assert len(replayed.graphs) == 1
    for pair in zip(model.state_dict().values(), twin.state_dict().values(), strict=True):
        assert_close(*pair)


def test_replays_draw_new_dropout_masks():
    replayed, x = Replayed(ops.dropout), torch.ones(999, device="cuda")
    assert len({tuple(replayed(x).tolist()) for _ in range(6)}) == 6
    assert replayed.graphs


def test_a_function_that_waits_is_not_captured():
    replayed = Replayed(lambda x: x * x.sum().item())
    assert [replayed(torch.full((1,), i, device="cuda")).item() for i in range(5)] == [
        0,
        1,
        4,
        9,
        16,
    ]
    assert not replayed.graphs


@pytest.mark.parametrize("name", CASES)
def test_every_run_gives_the_same_bits_on_any_stream_and_device(name):
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    with last:
        function, tensors = CASES[name]()
        first = output_and_gradients(function, tensors)
        stream = torch.cuda.Stream(last)
        stream.wait_stream(torch.cuda.current_stream(last))
        with torch.cuda.stream(stream):
            late = [torch.zeros_like(t) for t in tensors]
            torch.cuda._sleep(50_000_000)  # A launch on another stream would read the zeros.
            again = output_and_gradients(
                function, [a.copy_(b) for a, b in zip(late, tensors, strict=True)]
            )
        stream.synchronize()
    assert all(map(torch.equal, again, first))


def test_tf32_follows_torchs_switch(triton):
    tensors = [torch.randn(4, 96, 32), *flat_parameters(32, 64, 3)]
    exact = flat_block(3)(*tensors)
    torch.backends.cudnn.allow_tf32 = True
    rounded = flat_block(3)(*tensors)
    assert not torch.equal(rounded, exact)
    assert_close(rounded, exact, 5e-3)


@pytest.mark.parametrize("name", ["depthwise", "inception", "periods", "windows"])
def test_tensors_past_two_billion_elements(triton, name):
    if torch.cuda.mem_get_info()[0] < 30e9:
        pytest.skip("needs 30 GB of GPU memory")
    weight = torch.randn(16, 16, 3, 3).half()
    function = {
        "depthwise": lambda x: ops.depthwise_conv1d(x.mT.contiguous(), weight[:, :1, 0]),
        "inception": lambda x: ops.inception_conv2d(x.unflatten(1, (8, 8)).movedim(3, 1), [weight]),
        "periods": lambda x: ops.select_periods(x, 2, True)[1],
        "windows": lambda x: ops.window_features(x.flatten(1), [(3, 999)]),
    }[name]
    x = torch.randn(2**21 + 3, 64, 16, dtype=torch.float16)
    found = function(x)[-3:].clone()
    with tsfast.backend("reference"):
        assert_close(found, function(x[-3:]), 5e-3)


def test_the_training_loop_learns_through_its_graphs():
    pytest.importorskip("tqdm")
    from tsfast.training import Settings, train

    values = sines([12], 600, 2)[0].numpy()
    windows = ForecastWindows(values, None, 24, 8, range(24, 590))
    model = TimesNet(seq_len=24, pred_len=8, enc_in=2).cuda()
    history = train(model, windows, windows, Settings(1e-2, max_epochs=3))
    assert history[-1].validation_loss < 0.05
