"""Refusing work that cannot fit, before any memory is spent on it."""

import os
from functools import cache
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def total_memory() -> int:
    """In bytes: the machine's, or the container's if that is less."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(machine, int(limit)) if limit.isdigit() else machine


def check_memory(size: float, what: str, remedy: str) -> None:
    if size > total_memory():
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, but this machine has "
            f"{total_memory() / 1e9:,.1f} GB; {remedy}"
        )
