"""Arrays laid out for kernels."""

import math

import numpy as np

from sagafit.jit.factory import Array


def aligned_zeros(*shape: int) -> Array:
    """They start on a cache line, so that a record or a vector load does not straddle two."""
    room = np.zeros(math.prod(shape) + 8)
    skip = -room.ctypes.data // 8 % 8
    return room[skip : skip + math.prod(shape)].reshape(shape)
