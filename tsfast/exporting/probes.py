"""Windows on which a graph that had frozen anything of its example would go wrong."""

import numpy as np
from numpy.typing import NDArray


def random_windows(count: int, length: int, channels: int, gaps: bool) -> NDArray[np.float64]:
    """Waves of many periods, noise and walks, which differ for every `count`."""
    random, shape = np.random.default_rng(count), (count, length, channels)
    periods = np.exp(random.uniform(np.log(2), np.log(length + 2), (count, 1, 1)))
    phases = np.arange(length)[:, None] / periods + random.random((count, 1, channels))
    x = np.sin(2 * np.pi * phases) + random.normal(0, 0.2, shape)
    x[1::4] = random.normal(size=shape)[1::4]
    x[2::4] = random.normal(0, 0.3, shape).cumsum(1)[2::4]
    x[5::6, :, 0] = 1
    if gaps:
        x[::3][random.random(shape)[::3] < 0.2] = np.nan
        x[4::7, :, -1] = np.nan
    return x
