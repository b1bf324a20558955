"""The whole model under Inductor, export, tracing, autocast and DistributedDataParallel."""

import copy

import pytest
import torch

from tests.models.test_timesnet import small
from tests.support import assert_close, run_python, sines


def test_inductor_gives_eager_outputs_and_gradients():
    torch.compiler.reset()
    eager = small(dropout=0.0).train()
    model = copy.deepcopy(eager)
    compiled = torch.compile(model, fullgraph=True)
    for stance, periods in (("default", [8, 8]), ("fail_on_recompile", [5, 3])):
        x = sines(periods, 24, 3) + 0.1 * torch.randn(2, 24, 3)
        with torch.compiler.set_stance(stance):
            found = compiled(x)
        expected = eager(x)
        assert_close(found, expected)
        (found.square().sum() + expected.square().sum()).backward()
    for ours, theirs in zip(model.parameters(), eager.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


@torch.no_grad()
def test_export_freezes_no_period(each_backend_once):
    model, other = small(), sines([3, 12], 24, 3) + 0.1 * torch.randn(2, 24, 3)
    exported = torch.export.export(model, (sines([8, 8], 24, 3),)).module()
    assert_close(exported(other), model(other))


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_tracing_freezes_no_period():
    model, other = small(), sines([3, 12], 24, 3) + 0.1 * torch.randn(2, 24, 3)
    assert_close(torch.jit.trace(model, sines([8, 8], 24, 3))(other), model(other))


def test_autocast_trains():
    model, x = small(top_k=1, dropout=0.0).train(), sines([8, 8], 24, 3)
    with torch.autocast("cpu"):
        output = model(x)
    assert_close(output, model(x), 0.05)
    output.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def train_in_parallel(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    torch.manual_seed(0)
    alone = small(dropout=0.0, periods="sample").train()
    model = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    for x in torch.randn(3, 4, 24, 3):
        model(x.chunk(2)[rank]).square().mean().backward()
        alone(x).square().mean().backward()
    for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)
    torch.distributed.destroy_process_group()


def test_two_processes_get_the_gradients_of_one(tmp_path):
    result = run_python(
        f"""
import torch
from tests.models.test_timesnet_in_torch import train_in_parallel
torch.multiprocessing.spawn(train_in_parallel, ({str(tmp_path)!r},), nprocs=2)
""",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert result.returncode == 0, result.stderr
