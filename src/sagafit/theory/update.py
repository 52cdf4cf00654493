"""The one update rule of SAGA, SAG, SVRG and SGD.

    v = mean + Σ weight·(fresh − old)       over the batch, from the table as it was
    x ← prox(x − rate·v)
    mean += (fresh − old)/n, old ← fresh    if the method has a table

The methods differ only in `old` and the weights. The rule is plain loops over sequences, so it
runs as it stands on lists of fractions, and numba compiles it for floats.
"""

import math
from typing import Any

# The rows of `vectors`. The prox takes PROPOSAL to LANDING, and TOTAL is the sum of all points.
X, MEAN, DIRECTION, PROPOSAL, LANDING, TOTAL = ROWS = range(6)


def add_change(data: Any, i: int, factor: Any, fresh: Any, old: Any, out: Any) -> None:
    """out += factor·(fresh − old), for table entries that are whole gradients."""
    for j in range(len(out)):
        out[j] += factor * (fresh[j] - old[j])


def update_rule(entries: Any) -> tuple[Any, Any]:
    """`propose` and `commit`, with the prox to come between them.

    `entries.add` is like `add_change`. If `tabled`, component i's old gradient is old[i].
    Otherwise `old` has a row for each draw.
    """

    def propose(
        data: Any,
        batch: Any,
        weights: Any,
        rate: Any,
        fresh: Any,
        old: Any,
        tabled: bool,
        vectors: Any,
    ) -> Any:
        """Changes nothing that lasts. Returns ‖v‖₁."""
        x, mean, v, proposal = vectors[X], vectors[MEAN], vectors[DIRECTION], vectors[PROPOSAL]
        for j in range(len(x)):
            v[j] = mean[j]
        for b in range(len(batch)):
            entries.add(data, batch[b], weights[b], fresh[b], old[batch[b] if tabled else b], v)
        length = 0
        for j in range(len(x)):
            proposal[j] = x[j] - rate * v[j]
            length += abs(v[j])
        return length

    def commit(
        data: Any,
        batch: Any,
        share: Any,
        fresh: Any,
        old: Any,
        tabled: bool,
        vectors: Any,
        row: int,
    ) -> Any:
        """Move to vectors[row] unless it is not finite. Returns the distance. `share` is 1/n."""
        x, landing, total = vectors[X], vectors[row], vectors[TOTAL]
        distance = 0
        for j in range(len(x)):
            distance += abs(landing[j] - x[j])
        if distance < math.inf:
            for j in range(len(x)):
                x[j] = landing[j]
                total[j] += landing[j]
            for b in range(len(batch) if tabled else 0):
                entry, new = old[batch[b]], fresh[b]
                entries.add(data, batch[b], share, new, entry, vectors[MEAN])
                for j in range(len(entry)):
                    entry[j] = new[j]
        return distance

    return propose, commit
