"""Replaying a function of CUDA tensors as a graph, which saves launching its kernels one by one."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOST_GRAPHS = 4


class Replayed:
    """Calls `function(*tensors)`, through a CUDA graph from the third call with the same shapes.

    The function must read nothing that changes between calls, other than the contents of tensors.
    One that waits for the device cannot be captured, and goes on being called, as it does on the
    CPU.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.graphs: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._calls: Counter[Any] = Counter()
        self._waits = False
        self._stream: torch.cuda.Stream | None = None

    def __call__(self, *tensors: Tensor) -> Tensor:
        if self._waits or not tensors[0].is_cuda:
            return self.function(*tensors)
        key = tuple((t.shape, t.dtype) for t in tensors)
        with torch.cuda.device_of(tensors[0]):
            if key not in self.graphs:
                if len(self.graphs) == _MOST_GRAPHS:
                    return self.function(*tensors)
                self._calls[key] += 1
                if self._calls[key] <= 2:
                    return self._rehearse(tensors, watch=self._calls[key] == 2)
                self._capture(key, [t.clone() for t in tensors])
            graph, inputs, output = self.graphs[key]
            for own, given in zip(inputs, tensors, strict=True):
                own.copy_(given)
            graph.replay()
            return output.clone()

    def _rehearse(self, tensors: tuple[Tensor, ...], watch: bool) -> Tensor:
        """A real call, on the capture's stream. The first may wait, to compile and allocate."""
        caller, mode = torch.cuda.current_stream(), torch.cuda.get_sync_debug_mode()
        stream = self._stream = self._stream or torch.cuda.Stream()
        stream.wait_stream(caller)
        with warnings.catch_warnings(record=True) as raised, torch.cuda.stream(stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn" if watch else mode)
            try:
                output = self.function(*tensors)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        caller.wait_stream(stream)
        output.record_stream(caller)
        for each in raised:
            text = str(each.message)
            self._waits |= watch and "called a synchronizing" in text
            if not any(word in text for word in ("ynchroniz", "capturable=True")):
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        return output

    def _capture(self, key: Any, inputs: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            output = self.function(*inputs)
        self.graphs[key] = graph, inputs, output
