"""Room for SAGA's table, in memory or on disk, and the audit of its mean."""

import shutil
import tempfile
from typing import Any, NamedTuple

import numpy as np
import psutil

from sagafit.finite_sum.oracle import Oracle
from sagafit.jit import EPSILON, Array
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Halt, Status

_FRACTION_BYTES = 120


class Audit(NamedTuple):
    """How far the running mean was from the table's own, and how far rounding could have put it."""

    step: int
    error: Number
    rounding_bound: Number

    @property
    def passed(self) -> bool:
        return bool(self.error <= self.rounding_bound)


def allocate(oracle: Oracle, folder: Any, memory_limit: float | None) -> Array:
    """An empty table. On disk it is a file without a name, which goes when the table does."""
    shape, exact = (oracle.n, oracle.width), oracle.space.exact
    needed = oracle.n * oracle.width * (_FRACTION_BYTES if exact else 8)
    if folder is None:
        room, place = memory_limit or psutil.virtual_memory().available, "memory"
    elif exact:
        raise ValueError("A table of fractions cannot be kept on disk.")
    else:
        room, place = shutil.disk_usage(folder).free, "disk"
    words = f"The table needs {needed / 1e9:.3g} GB of {place}"
    if needed > room:
        raise Halt(Status.TABLE_TOO_LARGE, f"{words}, and there are {room / 1e9:.3g} GB.")
    if folder is not None:
        with tempfile.TemporaryFile(dir=folder) as file:
            return np.asarray(np.memmap(file, np.float64, "w+", shape=shape))
    try:
        return oracle.space.zeros(*shape)
    except MemoryError:  # a limit on this process
        raise Halt(Status.TABLE_TOO_LARGE, f"{words}, which this process may not use.") from None


def audit(
    oracle: Oracle, table: Array, mean: Array, step: int, handled: float
) -> tuple[Audit, Array]:
    """Also returns the table's own mean. `handled` adds up the sizes of all that was rounded."""
    true = oracle.mean_of(table)
    error = oracle.space.number(abs(true - mean).max())
    return Audit(step, error, 0 if oracle.space.exact else 16 * EPSILON * handled), true
