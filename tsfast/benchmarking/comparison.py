"""One case on several back ends: first checked, and then timed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tsfast import native
from tsfast.benchmarking.cases import Case, build, usual_sizes
from tsfast.benchmarking.timing import Run, copy_seconds, finished, in_turn, peak_arithmetic
from tsfast.native.backends import CPU_KERNELS, available_backends, backend
from tsfast.ops.dispatch import triton_obstacle
from tsfast.training import seeded
from tsfast.training.distributed import own_device

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN = "reference"


def runner(case: Case, name: str, backward: bool) -> Run:
    """A call on the back end `name`. It gives the output or, with `backward`, the gradients too."""
    module, (first, *rest) = case.module, case.inputs
    parameters: list[Tensor] = [each for each in module.parameters() if each.requires_grad]
    first = first.detach().requires_grad_(backward and not parameters)

    def run() -> Tensor | list[Tensor]:
        with backend(name), torch.set_grad_enabled(backward):
            output = module(first, *rest)
            if not backward:
                return output
            leaves = parameters or [first]
            gradients = torch.autograd.grad(output, leaves, output.detach(), materialize_grads=True)
            return [output.detach(), *gradients]

    return finished(run, first.device)


def disagreements(case: Case, names: Sequence[str], backward: bool) -> dict[str, float]:
    """Of the back ends whose output or gradients are not the oracle's: by how much, as a share of
    the largest value. It is in eval mode, so that there is no dropout."""
    device = case.inputs[0].device

    def results(name: str) -> list[Tensor]:
        with seeded(0, device):
            found = runner(case, name, backward)()
        if not backward:
            return [found]
        return [found[0], torch.cat([gradient.flatten() for gradient in found[1:]])]

    case.module.eval()
    expected, errors = results(case.oracle), {}
    tolerance = 1e-3 if device.type == "cpu" else 2e-2  # There, both sides round to TF32.
    for name in names:
        if name not in (case.oracle, PLAIN):
            pairs = zip(results(name), expected, strict=True)
            error = torch.stack(
                [(a - b).abs().max() / b.abs().max().clamp(min=1) for a, b in pairs]
            )
            if not error.max() <= tolerance:
                errors[name] = error.max().item()
    return errors


def plain_operations(case: Case) -> int:
    """In the products and convolutions of the plain layers' forward pass."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        runner(case, PLAIN, False)()
    return counter.get_total_flops()


@dataclass(frozen=True)
class Comparison:
    name: str
    sizes: dict[str, Any]
    backward: bool
    machine: dict[str, Any]
    least_ms: float
    """What the plain layers' arithmetic or else their inputs and outputs take at the peak."""
    bound: str
    results: list[dict[str, Any]]
    """For each back end: `ms`, `speed_up` and `share_of_peak`, or else the `error` by which it
    disagrees."""

    def plot(self) -> "Figure":
        from tsfast.benchmarking.charts import speed_up_bars

        timed = [each for each in self.results if "ms" in each]
        bars = {f"{each['backend']}, {each['ms']:.3g} ms": each["speed_up"] for each in timed}
        passes = "forward and backward" if self.backward else "inference"
        return speed_up_bars({"": bars}, f"{self.name}, {passes}: speed-up over the plain layers")


def compare(
    name: str,
    sizes: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    backends: Sequence[str] | None = None,
    device: str = "cpu",
    seconds: float = 0.5,
) -> Comparison:
    """Times an op or model at `sizes`, by default on every back end that can serve `device`."""
    where = own_device(device)
    case = build(name, sizes).to(where)
    if not backends:
        own = CPU_KERNELS if where.type == "cpu" else () if triton_obstacle(where) else ("triton",)
        backends = ["auto", *(n for n in available_backends() if n in (*own, "torch"))]
    names = list(dict.fromkeys([*backends, PLAIN]))
    errors = disagreements(case, names, backward)
    tensors = [*case.inputs, *case.module.parameters(), runner(case, "auto", False)()]
    passes, peak = 3 if backward else 1, peak_arithmetic(where)
    floors = {
        "arithmetic": 1e3 * passes * plain_operations(case) / peak,
        "memory": 1e3 * copy_seconds(passes * sum(each.nbytes for each in tensors), where),
    }
    bound = max(floors, key=floors.__getitem__)
    case.module.train(backward)
    runs = {each: runner(case, each, backward) for each in names if each not in errors}
    for run in runs.values():  # Training may compile kernels that eval mode did not need.
        run()
    times = in_turn(runs, seconds)
    figures = {
        each: {"ms": ms, "speed_up": times[PLAIN] / ms, "share_of_peak": floors[bound] / ms}
        for each, ms in times.items()
    }
    results = [{"backend": each} | (figures.get(each) or {"error": errors[each]}) for each in names]
    machine = {
        "device": torch.cuda.get_device_name(where) if where.type == "cuda" else where.type,
        "instruction_set": native.instruction_set() if native.instruction_sets() else None,
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "peak_gflops": peak / 1e9,
    }
    every = usual_sizes(name) | dict(sizes or {})
    return Comparison(name, every, backward, machine, floors[bound], bound, results)
