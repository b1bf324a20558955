"""Counter-based dropout, with the hash of csrc/layers/dropout.h."""

import numpy as np
from numpy.typing import NDArray

from tsfast.kernels.numba_support import kernel


@kernel
def drop_out(x: NDArray, seed: int, threshold: int, scale: float, out: NDArray) -> None:
    # Numba widens every intermediate, so each is cut back to 32 bits.
    u32 = np.uint32
    offset, key, least = u32(seed), u32(seed >> 32), np.int32(threshold)
    for i in range(len(x)):
        h = u32(u32(i) * u32(0x9E3779B1) + offset)
        h = u32(u32(h ^ (h >> u32(14))) * u32(0x7FEB352D))
        h = u32(u32(h ^ (h >> u32(13)) ^ key) * u32(0x846CA68B))
        out[i] = x[i] * (np.float32(scale) if np.int32(h) >= least else np.float32(0))
