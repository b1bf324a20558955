"""How an op meets torch: registration, autograd and precision, written once for all ops.

An op maps a list of tensors and some options to a list of tensors. A back end implements it either
as a `Kernel`, whose two passes fill contiguous buffers, or as a composite: a function of other
differentiable calls, which autograd sees through. CPU kernels get 16-bit inputs as float32.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tsfast.native import buffers
from tsfast.native.backends import requested_backend
from tsfast.ops.dispatch import resolve

Tensors = list[Tensor]
Gradients = list[Tensor | None]

_library = torch.library.Library("tsfast", "DEF")
_OPS: dict[str, "Op"] = {}


class Kernel(NamedTuple):
    forward: Callable[..., None]
    """(inputs, outputs, *options)"""
    backward: Callable[..., None]
    """(inputs, kept outputs, the first output's gradient, input gradients or None, *options)"""
    autocasts: bool = False
    """Whether autocast lowers the first input, whose precision the kernel then multiplies in."""


class Op:
    """Registers `tsfast::<name>` and `tsfast::<name>_backward`, and calls them.

    Only the first output is differentiable. `allocate(inputs, *options)` makes the empty outputs,
    whose shapes never depend on the data; a composite may leave out those that only serve a kernel.
    The backward pass gets the outputs that `keep` selects. An op that is `linear` in its first
    input has no need of that input's values there, so they are not kept. With `float64`, its
    kernels take that dtype as well.
    """

    def __init__(
        self,
        name: str,
        options: str,
        allocate: Callable[..., Tensors],
        kernels: Mapping[str, Kernel],
        composites: Mapping[str, Callable[..., Tensors]],
        keep: slice = slice(0),
        linear: bool = False,
        float64: bool = False,
    ) -> None:
        self.name, self.allocate, self.keep, self.linear = name, allocate, keep, linear
        self.kernels, self.composites, self.float64 = dict(kernels), dict(composites), float64
        settings = f"str backend, {options}" if options else "str backend"
        self.forward = _register(
            f"{name}(Tensor[] inputs, {settings}) -> Tensor[]",
            self._forward,
            lambda inputs, backend, *options: allocate(inputs, *options),
        )
        self.backward = _register(
            f"{name}_backward(Tensor[] inputs, Tensor[] kept, Tensor gradient, bool[] wanted, "
            f"{settings}) -> Tensor[]",
            self._backward,
            lambda inputs, kept, gradient, wanted, *rest: _empty_gradients(inputs, wanted),
        )
        _OPS[name] = self

    def __call__(self, inputs: Tensors, *options: Any, backend: str | None = None) -> Tensors:
        name = resolve(backend or requested_backend(), inputs[0], self.float64)
        if name in self.composites:
            # Composites may branch on data, so a tracer gets the registered op in their place.
            # ONNX knows no such op, and its exporter refuses a branch on data by itself.
            traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
            if not traced or (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
                return self.composites[name](inputs, *options)
        elif name != "triton":
            inputs = [t.float() if t.dtype in _HALVES else t for t in inputs]
        elif self.kernels[name].autocasts and torch.is_autocast_enabled(inputs[0].device.type):
            inputs = [inputs[0].to(torch.get_autocast_dtype(inputs[0].device.type)), *inputs[1:]]
        if torch.is_grad_enabled() and any(t.requires_grad for t in inputs):
            automatic = requested_backend() == "auto"
            return list(_Function.apply(self.name, name, automatic, options, *inputs))
        return self.forward(inputs, name, *options)

    def _forward(self, inputs: Tensors, backend: str, *options: Any) -> Tensors:
        outputs = self.allocate(inputs, *options)
        if backend in self.kernels:
            self.kernels[backend].forward(inputs, outputs, *options)
            return outputs
        results = self.composites[backend](inputs, *options)
        for index, out in enumerate(outputs):
            out.copy_(results[index] if index < len(results) else 0)  # type: ignore[arg-type]
        return outputs

    def _backward(
        self,
        inputs: Tensors,
        kept: Tensors,
        gradient: Tensor,
        wanted: list[bool],
        backend: str,
        *options: Any,
    ) -> Tensors:
        gradients = _empty_gradients(inputs, wanted)
        if backend in self.kernels:
            slots = _spread(gradients, wanted)
            self.kernels[backend].backward(inputs, kept, gradient, slots, *options)
            return gradients
        # torch switches autograd off inside a registered op.
        keys, exclude = torch.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
        with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False):
            leaves = [t.detach().requires_grad_(w) for t, w in zip(inputs, wanted, strict=True)]
            with torch.no_grad():
                found = _differentiate(self.composites[backend], leaves, options, gradient, wanted)
        return [out.copy_(value) for out, value in zip(gradients, found, strict=True)]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, name: str, backend: str, automatic: bool, options: tuple, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        op = _OPS[name]
        outputs = op.forward(list(inputs), backend, *options)
        first = inputs[0].new_zeros(()).expand_as(inputs[0]) if op.linear else inputs[0]
        ctx.save_for_backward(first, *inputs[1:], *outputs[op.keep])
        ctx.mark_non_differentiable(*outputs[1:])
        ctx.set_materialize_grads(False)
        ctx.call = name, backend, automatic, options, [t.requires_grad for t in inputs]
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        name, backend, automatic, options, wanted = ctx.call
        op, saved = _OPS[name], list(ctx.saved_tensors)
        inputs, kept = saved[: len(wanted)], saved[len(wanted) :]
        if gradient is None:
            return (None,) * (4 + len(wanted))
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            found = op.backward(inputs, kept, gradient, wanted, backend, *options)
        elif automatic:
            # Aliases, so that an input made from another does not pass its gradient on twice.
            aliases = [t.view_as(t).requires_grad_(w) for t, w in zip(inputs, wanted, strict=True)]
            composite = partial(_in_one_precision, op.composites["torch"])
            found = _differentiate(composite, aliases, options, gradient, wanted)
        else:
            raise RuntimeError(
                f"the {backend} back end has no double backward; use the torch one or the default"
            )
        return None, None, None, None, *_spread(found, wanted)


_REAL = (Tensor, torch.nn.Parameter)  # As opposed to the fake tensors of a compiler.
_HALVES = (torch.float16, torch.bfloat16)


def is_unwatched(tensors: Tensors) -> bool:
    """Whether these are ordinary tensors, and no compiler, tracer, transform or profiler is on."""
    if (
        torch.compiler.is_compiling()
        or torch._C._get_tracing_state()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd._profiler_enabled()
        or tensors[0].is_meta
    ):
        return False
    return all([type(t) in _REAL and not t.is_neg() for t in tensors])  # noqa: C419  It is faster.


def _register(schema: str, implementation: Callable, fake: Callable) -> Callable[..., Tensors]:
    name = _library.define(schema)
    _library.impl(name, implementation, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tsfast::{name}", fake, lib=_library)
    registered = getattr(torch.ops.tsfast, name).default

    def call(inputs: Tensors, *rest: Any) -> Tensors:
        """The dispatcher costs as much as a small kernel, so it is only for those who watch."""
        if is_unwatched([*inputs, *[t for t in rest if isinstance(t, Tensor)]]):
            return implementation(inputs, *rest)
        return registered(inputs, *rest)

    return call


def _empty_gradients(inputs: Tensors, wanted: list[bool]) -> Tensors:
    # Only the first input's is short-lived enough for the pool.
    return [t.new_empty(t.shape) if i else empty_like(t) for i, t in enumerate(inputs) if wanted[i]]


def _spread(gradients: Tensors, wanted: list[bool]) -> Gradients:
    remaining = iter(gradients)
    return [next(remaining) if w else None for w in wanted]


def _in_one_precision(composite: Callable[..., Tensors], inputs: Tensors, *options: Any) -> Tensors:
    """Autocast may have lowered the first input alone."""
    return composite([at_least_float32(t) for t in inputs], *options)


def _differentiate(
    composite: Callable[..., Tensors],
    inputs: Tensors,
    options: tuple,
    gradient: Tensor,
    wanted: list[bool],
) -> Tensors:
    twice = torch.is_grad_enabled()
    with torch.enable_grad():
        output = composite(inputs, *options)[0]
        leaves = [t for t, w in zip(inputs, wanted, strict=True) if w]
        return list(
            torch.autograd.grad(
                output, leaves, gradient, create_graph=twice, materialize_grads=True
            )
        )


def empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """An uninitialised contiguous tensor; a large float32 one on the CPU reuses pooled memory."""
    large = type(like) in _REAL and math.prod(shape) >= buffers.SMALLEST
    if large and like.is_cpu and like.dtype is torch.float32:
        return torch.from_numpy(buffers.pooled(shape))
    return like.new_empty(shape)


def empty_like(x: Tensor) -> Tensor:
    return empty(x.shape, x)


def stock_elsewhere(composite: Callable[..., Tensors]) -> dict[str, Callable[..., Tensors]]:
    """The composites of an op that has only a C++ kernel."""
    return dict.fromkeys(("triton", "numba", "torch", "reference"), composite)


def wanted_or_scratch(gradients: Gradients, inputs: Tensors) -> Tensors:
    """A buffer for each gradient, for a kernel that cannot leave single ones out."""
    return [empty_like(t) if g is None else g for g, t in zip(gradients, inputs, strict=True)]


def like_input(result: Tensor, x: Tensor) -> Tensor:
    """`result` in the input's precision; under autocast it keeps the one it was computed in."""
    if result.dtype is x.dtype or torch.is_autocast_enabled(x.device.type):
        return result
    return result.to(x.dtype)


def at_least_float32(x: Tensor) -> Tensor:
    return x.float() if x.dtype in _HALVES else x
