import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import tsfast
from tsfast import native
from tsfast.ops import inception

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150 if os.environ.get("TSFAST_SANITIZE") else 40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

CPP = [f"cpp-{name}" for name in native.instruction_sets()]
OTHERS = [] if os.environ.get("TSFAST_SANITIZE") else ["numba", "torch", "reference"]


def _forget_instruction_set():
    native.instruction_set.cache_clear()
    native.kernels.cache_clear()
    inception._caches.clear()


def _serve_from(name, monkeypatch):
    backend, _, instruction_set = name.partition("-")
    monkeypatch.setenv("TSFAST_ISA", instruction_set)
    _forget_instruction_set()
    with tsfast.backend(backend):
        yield backend
    _forget_instruction_set()


@pytest.fixture(params=CPP + OTHERS)
def backend(request, monkeypatch):
    """Every back end, the C++ one once per instruction set."""
    yield from _serve_from(request.param, monkeypatch)


@pytest.fixture(params=CPP[:1] + OTHERS)
def each_backend_once(request, monkeypatch):
    yield from _serve_from(request.param, monkeypatch)


@pytest.fixture(params=CPP + OTHERS[:1])
def cpu_kernels(request, monkeypatch):
    """The back ends that work without torch."""
    yield from _serve_from(request.param, monkeypatch)


@pytest.fixture(params=CPP)
def cpp(request, monkeypatch):
    yield from _serve_from(request.param, monkeypatch)


@pytest.fixture(autouse=True)
def _seeded_and_poisoned():
    """Deterministic mode fills `torch.empty` with NaN, which exposes outputs never written."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch._C._set_deterministic_algorithms(True)
    yield
    torch._C._set_deterministic_algorithms(False)
    torch.set_num_threads(threads)
