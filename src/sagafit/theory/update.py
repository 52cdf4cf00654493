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


def nudged(base: Any, factor: Any, fresh: Any, old: Any) -> Any:
    """All of the rule's arithmetic. It is compiled as written, so its bits never vary."""
    return base + factor * (fresh - old)


def add_change(data: Any, i: int, factor: Any, fresh: Any, old: Any, out: Any) -> None:
    """out += factor·(fresh − old), for table entries that are whole gradients."""
    for j in range(len(out)):
        out[j] = nudged(out[j], factor, fresh[j], old[j])


def update_rule(entries: Any) -> tuple[Any, Any]:
    """`propose` and `commit`, with the prox to come between them.

    `entries.add` is like `add_change`. `entries.whole` is 1 if entries are whole gradients: their
    additions then share a pass with other work, as passes are what a long x costs. If `tabled`,
    component i's old gradient is old[i]. Otherwise `old` has a row for each draw.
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
        keep: bool,
    ) -> tuple[Any, Any]:
        """Changes nothing that lasts. Returns ‖v‖₁, and the distance to the proposal.

        v itself is stored only if `keep`.
        """
        x, mean, v, proposal = vectors[X], vectors[MEAN], vectors[DIRECTION], vectors[PROPOSAL]
        apart, last = len(batch) - entries.whole, len(batch) - 1
        for j in range(len(x) if apart or keep else 0):
            v[j] = mean[j]
        for b in range(apart):
            entries.add(data, batch[b], weights[b], fresh[b], old[batch[b] if tabled else b], v)
        weight, new, entry = weights[last], fresh[last], old[batch[last] if tabled else last]
        base, length, reach = vectors[DIRECTION if apart else MEAN], rate * 0, rate * 0
        for j in range(len(x)):
            direction = nudged(base[j], weight, new[j], entry[j]) if entries.whole else base[j]
            proposal[j] = proposed = nudged(x[j], rate, 0, direction)
            length, reach = length + abs(direction), reach + abs(proposed - x[j])
        if keep and entries.whole:
            entries.add(data, batch[last], weight, new, entry, v)
        return length, reach

    def commit(
        data: Any,
        batch: Any,
        share: Any,
        fresh: Any,
        old: Any,
        tabled: bool,
        vectors: Any,
        row: int,
    ) -> None:
        """Move to vectors[row], and update the table. `share` is 1/n."""
        x, mean, landing, total = vectors[X], vectors[MEAN], vectors[row], vectors[TOTAL]
        for j in range(len(x)):
            x[j] = moved = landing[j]
            total[j] += moved
        for b in range(len(batch) if tabled else 0):
            new, entry = fresh[b], old[batch[b]]
            if not entries.whole:
                entries.add(data, batch[b], share, new, entry, mean)
            for j in range(len(entry)):
                gradient = new[j]
                if entries.whole:
                    mean[j] = nudged(mean[j], share, gradient, entry[j])
                entry[j] = gradient

    return propose, commit


def distance(vectors: Any) -> Any:
    """From x to the prox's result."""
    x, landing = vectors[X], vectors[LANDING]
    total = x[0] * 0
    for j in range(len(x)):
        total += abs(landing[j] - x[j])
    return total
