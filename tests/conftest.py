import os
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import tsfast
from tests.gpu import interpreter
from tests.support import is_interpreted, on_instruction_set
from tsfast import native
from tsfast.native.backends import available_backends

SANITIZING = bool(os.environ.get("TSFAST_SANITIZE"))

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # For deterministic mode.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# `python -m bench.gpu` must work on a machine that has few packages.
if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=150 if SANITIZING else 40,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")
else:
    collect_ignore = [
        path for path in Path(__file__).parent.rglob("test_*.py") if "@given" in path.read_text()
    ]

CPP = [f"cpp-{name}" for name in native.instruction_sets()]
OTHERS = [] if SANITIZING else ["numba", "torch", "reference"]
TRITON = [pytest.param("triton", marks=pytest.mark.triton)] * (
    "triton" in available_backends() and not SANITIZING
)


CORE = {"timesnet", "moderntcn", "deepar", "patchtst"}


def pytest_addoption(parser):
    parser.addoption("--every-model", action="store_true", help="run `core_models` tests for all")


def pytest_runtest_setup(item):
    if item.get_closest_marker("core_models") and not item.config.getoption("--every-model"):
        given = item.callspec.params
        if given.get("name", given.get("model")) not in CORE:
            pytest.skip("`make test-all` runs it")


def _serve_from(request, monkeypatch):
    backend, _, instruction_set = request.param.partition("-")
    if is_interpreted(backend) and request.node.get_closest_marker("not_interpreted"):
        pytest.skip(
            "too large for Triton's interpreter, or in bfloat16, which it multiplies wrongly"
        )
    if backend == "triton" and hasattr(request.function, "hypothesis"):
        few = settings(
            max_examples=4 if is_interpreted(backend) else 10
        )  # Each is slow to interpret, or to compile.
        monkeypatch.setattr(request.function, "_hypothesis_internal_use_settings", few)
    if is_interpreted(backend):
        interpreter.speed_up()
    on_gpu = backend == "triton" and not is_interpreted(backend)
    with (
        on_instruction_set(instruction_set),
        tsfast.backend(backend),
        torch.device("cuda") if on_gpu else nullcontext(),
    ):
        yield backend


@pytest.fixture(params=CPP + OTHERS + TRITON)
def backend(request, monkeypatch):
    """Every back end, the C++ one once per instruction set."""
    yield from _serve_from(request, monkeypatch)


@pytest.fixture(params=CPP[:1] + OTHERS + TRITON)
def each_backend_once(request, monkeypatch):
    yield from _serve_from(request, monkeypatch)


@pytest.fixture(params=CPP + OTHERS[:1])
def cpu_kernels(request, monkeypatch):
    """The back ends that work without torch."""
    yield from _serve_from(request, monkeypatch)


@pytest.fixture(params=CPP)
def cpp(request, monkeypatch):
    yield from _serve_from(request, monkeypatch)


@pytest.fixture(params=TRITON)
def triton(request, monkeypatch):
    """On the GPU if there is one, and otherwise in the interpreter."""
    yield from _serve_from(request, monkeypatch)


@pytest.fixture(autouse=True)
def _seeded_and_poisoned():
    """Deterministic mode fills `torch.empty` with NaN, which exposes outputs never written."""
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    threads = torch.get_num_threads()
    torch._C._set_deterministic_algorithms(True)
    yield
    torch._C._set_deterministic_algorithms(False)
    torch.set_num_threads(threads)
