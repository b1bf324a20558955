"""Whether a replacement computes what a foreign module does, tried on copies of it."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.integrations.swap import Replacement, swap, unswap
from tsfast.native.backends import backend

# Shares of the largest magnitude. The tanh form of GELU, the subtlest edit in common use, differs
# by more; gradients are longer sums, with more rounding in the host's own.
_OUTPUT_TOLERANCE = 2e-5
_GRADIENT_TOLERANCE = 1e-3


def find_difference(module: nn.Module, replacement: type[Replacement]) -> str | None:
    """How `module` differs from `replacement`, if it does. Touches neither it nor any generator."""
    generator = torch.Generator().manual_seed(0)
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
        backend("auto"),
    ):
        weights = {id(p): nn.Parameter(_random_like(p, generator)) for p in module.parameters()}
        buffers = {id(b): _random_buffer(b, generator) for b in module.buffers()}
        try:
            host, ours = (copy.deepcopy(module, weights | copy.deepcopy(buffers)) for _ in range(2))
        except Exception as error:  # The module is the user's, and may hold anything.
            return f"it cannot be copied for checking ({error})"
        for part in host.modules():
            unswap(part)
        swap(ours, replacement)
        replacement.prepare(host, ours)
        for training in (True, False):
            for x in replacement.probes(module, generator):
                if difference := _compare(host.train(training), ours.train(training), x, generator):
                    return difference
    return None


def _random_like(parameter: Tensor, generator: torch.Generator) -> Tensor:
    """Large enough to bring activations into the range where non-linearities differ."""
    fan_in = parameter[0].numel() if parameter.dim() > 1 else 16
    noise = torch.randn(parameter.shape, generator=generator, dtype=torch.float32)
    return noise * (4 / fan_in**0.5)


def _random_buffer(buffer: Tensor, generator: torch.Generator) -> Tensor:
    if not buffer.is_floating_point():
        return torch.zeros(buffer.shape, dtype=buffer.dtype)
    return torch.rand(buffer.shape, generator=generator, dtype=torch.float32) + 0.5


def _compare(host: nn.Module, ours: nn.Module, x: Tensor, generator: torch.Generator) -> str | None:
    x.requires_grad_()
    leaves = [x, *host.parameters()]
    found = _first(ours(x))
    cotangent = torch.randn(found.shape, generator=generator, dtype=found.dtype)
    before = _attributes(host)
    try:
        expected = _first(host(x * 1))  # A copy, in case it works in place.
        expected_gradients = torch.autograd.grad(
            expected, leaves, cotangent, materialize_grads=True
        )
    except Exception as error:  # The code is the user's, and may raise anything.
        return f"its own forward fails on a test input ({error})"
    after = _attributes(host)
    if before.keys() != after.keys() or any(after[key] is not before[key] for key in before):
        return "its forward stores something on the module"
    if not _agree(found, expected, _OUTPUT_TOLERANCE):
        return "its output differs from the published block's"
    buffers = zip(ours.buffers(), host.buffers(), strict=True)
    if not all(_agree(a, b, _OUTPUT_TOLERANCE) for a, b in buffers):
        return "its running statistics differ from the published block's"
    gradients = torch.autograd.grad(found, leaves, cotangent, materialize_grads=True)
    # A BatchNorm cancels some gradients, leaving only the rounding of the larger ones.
    noise = _OUTPUT_TOLERANCE * max(g.abs().max().item() for g in expected_gradients)
    pairs = zip(gradients, expected_gradients, strict=True)
    if not all(_agree(a, b, _GRADIENT_TOLERANCE, noise) for a, b in pairs):
        return "its gradients differ from the published block's"
    return None


def _first(result: Any) -> Tensor:
    """An encoder layer also has a place for its attention weights."""
    return result[0] if isinstance(result, tuple) else result


def _attributes(module: nn.Module) -> dict[tuple[str, str], Any]:
    return {(path, k): v for path, part in module.named_modules() for k, v in vars(part).items()}


def _agree(found: Tensor, expected: Tensor, tolerance: float, noise: float = 0) -> bool:
    largest = expected.abs().max().clamp(min=1)
    return bool((found - expected).abs().max() <= tolerance * largest + noise)
