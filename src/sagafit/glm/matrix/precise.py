"""Products with compensated sums, for columns whose terms cancel. x ends in the intercept."""

from typing import Any

import numpy as np

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array, floats, inline, kernel
from sagafit.jit.elementary import add_product
from sagafit.jit.intrinsics import flat
from sagafit.jit.struct import Table, invoke


@inline
def room_for_a_row(matrix: Matrix) -> tuple[Array, Array]:
    """For `read_row`, with a spare entry."""
    columns = np.empty(matrix.d + 1, np.uint32)
    for j in range(matrix.d if matrix.dense else 0):
        columns[j] = j
    return columns, np.empty(matrix.d + 1)


@kernel
def product() -> Any:
    def loop(
        matrix: Matrix, start: int, forward: bool, rows: Table, x: Table, more: Table
    ) -> float:
        """Forward: rows += X·x, and `more` gets the sums of the terms' sizes.

        Backward: x += Xᵀ·rows, and `more` collects what that addition loses.
        """
        columns, values = room_for_a_row(matrix)
        for i in range(len(rows)):
            count = int(
                invoke(matrix.read_row, matrix, start + i, start + i, columns, flat(values))
            )
            columns[count], values[count] = matrix.d, 1.0
            for k in range(x.shape[1]):
                head, tail, size = rows[i, k], 0.0, abs(rows[i, k])
                for m in range(count + 1):
                    j = columns[m]
                    if forward:
                        head, tail = add_product(head, tail, values[m], x[j, k])
                        size += abs(values[m] * x[j, k])
                    else:
                        x[j, k], more[j, k] = add_product(x[j, k], more[j, k], values[m], head)
                if forward:
                    rows[i, k], more[i, k] = head + tail, size
        return 0.0

    return loop


def precise_times(matrix: Matrix, x: Array) -> tuple[Array, Array]:
    """The predictions, and the size of what each adds up."""
    z, sizes = np.zeros((2, matrix.n, x.shape[1]))
    x = floats(x)

    def part(start: int, stop: int) -> None:
        product()(matrix, start, True, z[start:stop], x, sizes[start:stop])

    matrix.pool.run(part, matrix.n, 3.0 * matrix.stored * x.shape[1])
    return z, sizes
