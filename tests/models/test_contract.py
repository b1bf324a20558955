"""What holds for every registered model and task."""

import copy
from functools import partial

import pytest
import torch

import tsfast
from tests.models import test_moderntcn, test_timesnet
from tests.models.sizes import small
from tests.support import assert_close, run_python, sines
from tsfast import models
from tsfast.data.gaps import RULES
from tsfast.native.backends import CPU_DEFAULT

SMALL = {name: partial(small, name) for name in models.names()}
SMALL |= {"timesnet": test_timesnet.small, "moderntcn": test_moderntcn.small}

# A model that draws paths has other inputs, and Time-LLM needs a language model.
ON_WINDOWS = [n for n in models.names() if not models.get(n).draws_paths and n != "time_llm"]
LEARNT = [name for name in ON_WINDOWS if name not in RULES]

IN_ONE_GRAPH = [name for name in LEARNT if not models.get(name).onnx_obstacle]
ON_THEIR_KERNELS = ("timesnet", "moderntcn", "timemixerpp", "ftmixer")
# Where rounding could tip a choice.
NO_CHOICES = {"timesnet": {"top_k": 1}, "duet": {"num_experts": 1, "k": 1}}

every_model = pytest.mark.parametrize("name", LEARNT)
every_graph = pytest.mark.parametrize("name", IN_ONE_GRAPH)
every_task = pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name in LEARNT for task in models.get(name).tasks]
)


@pytest.fixture(autouse=True)
def _once_where_back_ends_agree(request):
    """For the other models, Numba and Triton mostly run the calls of the `torch` back end."""
    given = getattr(getattr(request.node, "callspec", None), "params", {})
    if (
        given.get("each_backend_once") in ("numba", "triton")
        and given["name"] not in ON_THEIR_KERNELS
    ):
        pytest.skip("covered by the torch back end")


def windows(*periods):
    return sines(periods, 24, 3) + 0.1 * torch.randn(len(periods), 24, 3)


@every_task
@pytest.mark.pitfall(1)
def test_a_prediction_ignores_its_batch_mates(name, task):
    model, x = SMALL[name](task), windows(12, 5, 8, 3)
    with torch.no_grad():
        alone = torch.cat([model(sample[None]) for sample in x])
    assert_close(model(x), alone)
    x[0, 3, 1] = torch.nan
    assert_close(model(x)[1:], alone[1:])


@every_task
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.pitfall(10)
def test_empty_and_constant_input(each_backend_once, name, task, training):
    model = SMALL[name](task).train(training)
    output = model(torch.full((2, 24, 3), 5.0))
    assert output.isfinite().all()
    before = copy.deepcopy(model.state_dict())
    assert model(torch.empty(0, 24, 3)).shape == (0, *output.shape[1:])
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())


@every_task
@pytest.mark.parametrize("sizes", [(24, 3), (24, 1), (37, 2), (8, 2)], ids=str)
def test_shapes_and_gradients_equal_the_plain_layers(name, task, sizes):
    length, channels = sizes
    horizon = {"pred_len": 7} if task == "forecast" else {}
    model = SMALL[name](task, seq_len=length, enc_in=channels, **horizon)
    x, plain = torch.randn(3, length, channels), copy.deepcopy(model).double()
    with tsfast.backend("reference"):
        expected = plain(x.double())
        expected.square().mean().backward()
    with tsfast.backend(CPU_DEFAULT):  # By name, since stock calls would serve sizes this small.
        output = model(x)
        output.square().mean().backward()
    shapes = {"forecast": (3, 7, channels), "classify": (3, 4)}
    assert output.shape == shapes.get(task, x.shape)
    assert_close(output, expected, 1e-4)
    for ours, exact in zip(model.parameters(), plain.parameters(), strict=True):
        if exact.grad is not None:
            assert_close(ours.grad, exact.grad, 1e-4)


@every_model
def test_a_seed_decides_weights_and_dropout(name):
    def output(seed):
        torch.manual_seed(seed)
        model = SMALL[name]().train()
        return model(x, mask=x > 0 if model.task == "impute" else None)

    x = windows(8, 5)
    assert torch.equal(output(1), output(1))
    assert not torch.equal(output(1), output(2))


@every_task
def test_saving_keeps_the_function(name, task, tmp_path):
    model, x = SMALL[name](task), windows(8, 5)
    tsfast.save(model, tmp_path / "model", calendar=True)
    assert torch.equal(tsfast.load(tmp_path / "model")(x), model(x))


@every_task
@pytest.mark.pitfall(10)
def test_wrong_windows_are_refused(name, task):
    model = SMALL[name](task)
    with pytest.raises(ValueError, match=r"\[batch, 24, 3\].*has shape \[2, 27, 3\]"):
        model(torch.zeros(2, 27, 3))
    with pytest.raises(TypeError, match=r"dtype torch\.float64"):
        model(torch.zeros(2, 24, 3).double())
    with pytest.raises(ValueError, match="input is on meta"):
        model(torch.zeros(2, 24, 3, device="meta"))


@every_task
def test_training_reaches_every_parameter(name, task):
    model = SMALL[name](task).train()
    model(windows(8, 5)).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@every_task
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.pitfall(7)
def test_other_precisions(name, task, dtype):
    model = SMALL[name](task, **NO_CHOICES.get(name, {}))
    size = 1 if task == "classify" else 1000
    x = (sines([8, 12], 24, 3) * size).to(dtype)
    expected = model(x.float())
    output = model.to(dtype)(x)
    assert output.dtype == dtype
    assert_close(output / size, expected / size, 0.05)
    model.train()(x).float().mean().backward()
    assert all(parameter.grad.dtype == dtype for parameter in model.parameters())


@pytest.mark.parametrize("name", models.names("impute"))
@pytest.mark.pitfall(12)
def test_imputation_never_reads_a_missing_cell(name):
    model, x = SMALL[name]("impute"), torch.randn(2, 24, 3)
    mask = torch.rand(2, 24, 3) > 0.3
    mask[0, :, 1] = False
    expected = model(x * mask, mask=mask.float())
    assert expected.isfinite().all()
    assert torch.equal(model(x.where(mask, torch.inf), mask=mask), expected)
    assert torch.equal(model(x.where(mask, torch.nan)), expected)


@pytest.mark.parametrize(
    ("name", "compiler"),
    [(name, "aot_eager") for name in IN_ONE_GRAPH]
    + [(name, "inductor") for name in ("timesnet", "moderntcn", "itransformer")],
)
@pytest.mark.pitfall(6)
@pytest.mark.core_models
def test_compiled_training_equals_eager_in_one_graph(name, compiler):
    torch.compiler.reset()
    # Inductor draws its seeds in a way of its own.
    eager = SMALL[name](dropout=0.0 if compiler == "inductor" else 0.2).train()
    model = copy.deepcopy(eager)
    compiled = torch.compile(model, fullgraph=True, backend=compiler)
    for stance, x in (("default", windows(8, 8)), ("fail_on_recompile", windows(5, 3))):
        outputs = []
        for run in (compiled, eager):
            torch.manual_seed(1)
            with torch.compiler.set_stance(stance):
                outputs.append(run(x))
        assert_close(*outputs)
        sum(output.square().sum() for output in outputs).backward()
    for ours, theirs in zip(model.parameters(), eager.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, 1e-4)
    for ours, theirs in zip(model.buffers(), eager.buffers(), strict=True):
        assert_close(ours, theirs)


@every_graph
@torch.no_grad()
@pytest.mark.pitfall(5)
@pytest.mark.core_models
def test_export_freezes_nothing_of_its_example(each_backend_once, name):
    model, other = SMALL[name](), windows(3, 12)
    assert_close(torch.export.export(model, (windows(8, 8),)).module()(other), model(other))


@every_graph
@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_tracing_freezes_nothing_of_its_example(name):
    model, other = SMALL[name](), windows(3, 12)
    # The newest torch no longer offers it by name, but older ones do.
    assert_close(torch.jit._trace.trace(model, windows(8, 8))(other), model(other))


@every_model
@pytest.mark.not_interpreted
def test_autocast_trains(each_backend_once, name):
    model = SMALL[name](dropout=0.0, **NO_CHOICES.get(name, {})).train()
    x, twin = windows(8, 8), copy.deepcopy(model)
    torch.manual_seed(1)
    with torch.autocast(torch.get_default_device().type, torch.bfloat16):
        output = model(x)
    torch.manual_seed(1)
    assert_close(output, twin(x), 0.05)
    output.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def train_in_parallel(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    for name in LEARNT:
        torch.manual_seed(0)
        alone = SMALL[name](dropout=0.0).train()
        model = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
        for halves in torch.randn(3, 2, 2, 24, 3):
            start = copy.deepcopy(alone.state_dict())
            for half, network in ((rank, model), (1, alone), (0, alone)):
                # Some models draw noise, and CCM's buffers steer its next step.
                getattr(network, "module", network).load_state_dict(start)
                torch.manual_seed(half)
                (network(halves[half]).square().mean() / (1 + (network is alone))).backward()
        for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
            assert_close(ours.grad, theirs.grad)
    torch.distributed.destroy_process_group()


@pytest.mark.pitfall(17)
def test_two_processes_get_the_gradients_of_one(tmp_path):
    result = run_python(
        f"""
import torch
from tests.models.test_contract import train_in_parallel
torch.multiprocessing.spawn(train_in_parallel, ({str(tmp_path)!r},), nprocs=2)
""",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert result.returncode == 0, result.stderr
