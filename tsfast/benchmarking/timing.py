"""Timing calls in turns, and the limits of the machine."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import torch
from torch.nn import functional as F

from tsfast.ops.linear import linear

Run = Callable[[], Any]


def times_in_turn[Name](
    runs: Mapping[Name, Run], seconds: float, rest: float = 0
) -> dict[Name, list[float]]:
    """Each one's single calls, over about `seconds` each, and in two turns at least.

    They take turns, since a machine's speed drifts. The first call of a turn finds the caches cold,
    and counts only if it is the only one. A `rest` comes before each turn.
    """
    times: dict[Name, list[float]] = {name: [] for name in runs}
    turn, end, turns = min(seconds / 4, 0.1), time.perf_counter() + seconds * len(runs), 0
    while turns < 2 or time.perf_counter() < end:
        for name, run in runs.items():
            time.sleep(rest)
            own: list[float] = []
            until = time.perf_counter() + turn
            while not own or time.perf_counter() < until:
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
            times[name] += own[1:] or own
        turns += 1
    return times


def in_turn[Name](
    runs: Mapping[Name, Run], seconds: float = 0.5, rest: float = 0
) -> dict[Name, float]:
    """The medians of `times_in_turn`, in milliseconds."""
    return {name: 1e3 * median(own) for name, own in times_in_turn(runs, seconds, rest).items()}


def finished(run: Run, device: torch.device) -> Run:
    """`run`, and then the wait for a device that works on its own."""
    if device.type == "cpu":
        return run

    def call() -> Any:
        result = run()
        torch.accelerator.synchronize(device)
        return result

    return call


def _best_seconds(run: Run, device: torch.device) -> float:
    return min(times_in_turn({0: finished(run, device)}, 0.1)[0])


@torch.no_grad()
def peak_arithmetic(device: torch.device) -> float:
    """Float32 operations a second, in the fastest of three large products."""
    side = 1024 if device.type == "cpu" else 8192
    x, kernel = torch.randn(side, side, device=device), torch.randn(64, 64, 3, 3, device=device)
    image = x.view(-1, 32, 32, 64).permute(0, 3, 1, 2)
    return max(
        2 * side**3 / _best_seconds(lambda: x @ x, device),
        2 * side**3 / _best_seconds(lambda: linear(x, x), device),
        2 * side**2 * 64 * 9 / _best_seconds(lambda: F.conv2d(image, kernel, padding=1), device),
    )


def copy_seconds(size: int, device: torch.device) -> float:
    """To read and write `size` bytes in all, from whichever cache holds that many."""
    source, target = torch.ones(2, max(1, size // 8), device=device)
    return _best_seconds(lambda: target.copy_(source), device)
