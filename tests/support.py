"""Oracles and inputs that the tests and benchmarks share."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import torch
from safetensors import safe_open

import tsfast
from tests.folders import ROOT, SHARED, shared
from tsfast import native
from tsfast.ops import inception

TOLERANCE = 2e-5


@dataclass
class Golden:
    tensors: dict
    metadata: dict

    @classmethod
    def load(cls, name):
        with safe_open(shared(f"golden/{name}.safetensors"), "pt") as file:
            device = torch.get_default_device()
            return cls(
                {k: file.get_tensor(k).to(device) for k in list(file.keys())}, file.metadata()
            )

    def under(self, prefix):
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def json(self, key):
        return json.loads(self.metadata[key])


def golden_names(folder, pattern="*"):
    found = sorted(SHARED.glob(f"golden/{folder}/{pattern}.safetensors"))
    return [f"{folder}/{path.stem}" for path in found] or [f"{folder}/absent"]


def is_interpreted(backend):
    """Triton's interpreter is thousands of times slower than any real back end."""
    return backend == "triton" and not torch.cuda.is_available()


@contextmanager
def on_instruction_set(name):
    def forget():
        for cached in (native.instruction_set, native.kernels):
            cached.cache_clear()
        inception._caches.clear()

    try:
        with mock.patch.dict(os.environ, TSFAST_ISA=name):
            forget()
            yield
    finally:
        forget()


def assert_close(found, expected, tolerance=TOLERANCE, name=""):
    assert found.shape == expected.shape, name
    if expected.numel():
        error = (found.double() - expected.to(found.device, torch.float64)).abs().max().item()
        assert error <= tolerance * max(1, expected.abs().max().item()), f"{name}: off by {error}"


def assert_golden_gradients(golden, module, output, inputs):
    (output * golden.tensors["input.cotangent"]).sum().backward()
    leaves = dict(module.named_parameters()) | {f"input.{k}": v for k, v in inputs.items()}
    found = {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
    expected = golden.under("grad.")
    assert found.keys() == expected.keys()
    for name in expected:
        assert_close(found[name], expected[name], name=name)


def output_and_gradients(function, tensors):
    leaves = [t.detach().requires_grad_() for t in tensors]
    output = function(*leaves)
    cotangent = torch.randn(output.shape, generator=torch.Generator().manual_seed(1), device="cpu")
    return [output, *torch.autograd.grad(output, leaves, cotangent.to(output))]


def assert_matches_reference(function, *tensors, cancelling=False):
    """The output and all gradients, against the reference back end in float64.

    Batch statistics are `cancelling`: they make some gradients the small difference of large sums,
    so gradients are then judged on the scale of the largest.
    """
    with tsfast.backend("reference"):
        expected = output_and_gradients(function, [t.double() for t in tensors])
    found = output_and_gradients(function, tensors)
    assert_close(found[0], expected[0], name="output")
    scale = max(1, *(g.abs().max().item() for g in expected[1:])) if cancelling else 1
    for index, (ours, exact) in enumerate(zip(found[1:], expected[1:], strict=True)):
        assert_close(ours / scale, exact / scale, name=f"gradient {index}")
    with torch.no_grad():
        assert_close(function(*tensors), expected[0], name="inference")


def inception_layer(inputs, outputs, kernels):
    sizes = range(1, 2 * kernels, 2)
    weights = [torch.randn(outputs, inputs, s, s) / (s * inputs**0.5) for s in sizes]
    return weights, [torch.randn(outputs) for _ in sizes]


def block_parameters(channels, hidden, kernels):
    return (
        *inception_layer(channels, hidden, kernels),
        *inception_layer(hidden, channels, kernels),
    )


def flat_parameters(channels, hidden, kernels):
    return [t for group in block_parameters(channels, hidden, kernels) for t in group]


def flat_block(k, per_sample=False):
    """`times_block` as a function of x and all its parameters in a row."""

    def block(x, *parameters):
        n = len(parameters) // 4
        layers = [parameters[i * n : (i + 1) * n] for i in range(4)]
        return tsfast.ops.times_block(x, *layers, k, per_sample)

    return block


def sines(periods, length, channels):
    """One sample per period."""
    steps = torch.arange(length, dtype=torch.float64)[:, None]
    waves = [torch.sin(2 * torch.pi * steps / p + torch.rand(channels) * 6) for p in periods]
    return torch.stack(waves).float()


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
