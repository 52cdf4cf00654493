"""The one update rule of SAGA, SAG, SVRG and SGD.

    v = mean + Σ weight·(fresh − old)       over the batch, from the table as it was
    x ← prox(x − rate·v)
    mean += (fresh − old)/n, old ← fresh    if the method has a table

The methods differ only in `old` and the weights. The rule is plain loops over sequences, so it
runs as it stands on lists of fractions, and numba compiles it for floats.
"""

from typing import Any

# The rows of `vectors`. The prox takes PROPOSAL to LANDING, and TOTAL is the sum of all points.
X, MEAN, DIRECTION, PROPOSAL, LANDING, TOTAL = ROWS = range(6)


def add_change(data: Any, i: int, factor: Any, fresh: Any, old: Any, out: Any) -> None:
    """out += factor·(fresh − old), for table entries that are whole gradients."""
    for j in range(len(out)):
        out[j] += factor * (fresh[j] - old[j])


def update_rule(entries: Any) -> tuple[Any, Any]:
    """`propose` and `commit`, with the prox to come between them.

    `entries.add` is like `add_change`. `entries.whole` is 1 if entries are whole gradients: the
    last draw then shares the one pass over x, which is what a long x costs. If `tabled`, component
    i's old gradient is old[i]. Otherwise `old` has a row for each draw.
    """

    def propose(
        data: Any, batch: Any, weights: Any, rate: Any, fresh: Any, old: Any, tabled: bool, vectors: Any
    ) -> tuple[Any, Any]:
        """Changes nothing that lasts. Returns ‖v‖₁, and the distance to the proposal."""
        x, mean, v, proposal = vectors[X], vectors[MEAN], vectors[DIRECTION], vectors[PROPOSAL]
        apart, last = len(batch) - entries.whole, len(batch) - 1
        for j in range(len(x) if apart else 0):
            v[j] = mean[j]
        for b in range(apart):
            entries.add(data, batch[b], weights[b], fresh[b], old[batch[b] if tabled else b], v)
        weight, new, entry = weights[last], fresh[last], old[batch[last] if tabled else last]
        length = reach = rate * 0
        for j in range(len(x)):
            direction = v[j] if apart else mean[j]
            if entries.whole:
                v[j] = direction = direction + weight * (new[j] - entry[j])
            proposal[j] = proposed = x[j] - rate * direction
            length, reach = length + abs(direction), reach + abs(proposed - x[j])
        return length, reach

    def commit(
        data: Any, batch: Any, share: Any, fresh: Any, old: Any, tabled: bool, vectors: Any, row: int
    ) -> None:
        """Move to vectors[row], and update the table. `share` is 1/n."""
        x, mean, landing, total = vectors[X], vectors[MEAN], vectors[row], vectors[TOTAL]
        for b in range(len(batch) - entries.whole if tabled else 0):
            new, entry = fresh[b], old[batch[b]]
            entries.add(data, batch[b], share, new, entry, mean)
            for j in range(len(entry)):
                entry[j] = new[j]
        new, entry = fresh[len(batch) - 1], old[batch[len(batch) - 1] if tabled else 0]
        for j in range(len(x)):
            x[j] = moved = landing[j]
            total[j] += moved
            if entries.whole and tabled:
                gradient = new[j]
                mean[j] += share * (gradient - entry[j])
                entry[j] = gradient

    return propose, commit


def distance(vectors: Any) -> Any:
    """From x to the prox's result."""
    x, landing = vectors[X], vectors[LANDING]
    total = x[0] * 0
    for j in range(len(x)):
        total += abs(landing[j] - x[j])
    return total
