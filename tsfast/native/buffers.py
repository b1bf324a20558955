"""Large outputs from a bounded pool: page faults on a fresh buffer cost more than filling it."""

import math
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

SMALLEST = 1 << 18
"""In floats. The allocator reuses smaller blocks by itself."""

_MOST_IDLE = 1 << 26
_ALIGNMENT = 16

# A deque's operations are atomic, and finalisers can run on any thread at any time.
_idle: deque[NDArray[np.float32]] = deque(maxlen=16)


def pooled(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """An uninitialised array that returns to the pool when it and all its views are gone."""
    count = math.prod(shape)
    block = _take(count + _ALIGNMENT)
    start = -block.ctypes.data // block.itemsize % _ALIGNMENT
    # Through a memoryview, so that views of the array keep the array alive and not just the block.
    array = np.frombuffer(block.data, np.float32, count, start * block.itemsize)
    weakref.finalize(array, _give_back, block).atexit = False
    return array.reshape(shape)


def _take(count: int) -> NDArray[np.float32]:
    for _ in range(len(_idle)):
        try:
            block = _idle.pop()
        except IndexError:
            break
        if len(block) == count:
            return block
        _idle.appendleft(block)
    return np.empty(count, np.float32)


def _give_back(block: NDArray[np.float32]) -> None:
    _idle.append(block)
    try:
        while sum(map(len, _idle.copy())) > _MOST_IDLE:
            _idle.popleft()
    except IndexError:
        pass  # Another thread has emptied it.
