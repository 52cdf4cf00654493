"""Harrell's concordance: how often the row with an event ranks above another that is at risk."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sagafit.jit import Array, inline, kernel
from sagafit.losses.cox import EVENT, START, STOP, STRATUM

_LEAVES, _ENTERS, _COMPARES = range(3)


def concordance(y: Array, weights: Array) -> Callable[[Array], float]:
    """As a function of the linear predictions. It is NaN if no two rows can be compared.

    A pair counts by the product of its weights, and half if its predictions tie. Two events at one
    time are no pair.
    """
    n, events = len(y), np.flatnonzero(y[:, EVENT])
    rows = np.concatenate([np.arange(n), np.arange(n), events])
    actions = np.repeat([_LEAVES, _ENTERS, _COMPARES], [n, n, len(events)])
    times = np.concatenate([y[:, START], y[:, STOP], y[events, STOP]])
    turns = actions + 2 * (actions == _ENTERS) * y[rows, EVENT]  # an event enters after its turn
    order = np.lexsort((turns, -times, y[rows, STRATUM]))
    rows, actions = rows[order], actions[order]
    return lambda z: _count()(rows, actions, weights, np.unique(z, return_inverse=True)[1] + 1)


@kernel
def _count() -> Any:
    def loop(rows: Array, actions: Array, weights: Array, ranks: Array) -> float:
        """Goes back in time, with the weight at risk by rank in a Fenwick tree."""
        tree, present, agreeing, pairs = np.zeros(ranks.max() + 1), 0, 0.0, 0.0
        for m in range(len(rows)):
            rank, weight = ranks[rows[m]], weights[rows[m]]
            if actions[m] == _COMPARES:
                weight *= present > 0  # or the tree holds only rounding
                agreeing += weight * (_up_to(tree, rank - 1) + _up_to(tree, rank)) / 2
                pairs += weight * _up_to(tree, len(tree) - 1)
                continue
            sign = 1 if actions[m] == _ENTERS else -1
            present += sign * (weight > 0)
            while rank < len(tree):
                tree[rank] += sign * weight
                rank += rank & -rank
        return agreeing / pairs

    return loop


@inline
def _up_to(tree: Array, rank: int) -> float:
    total = 0.0
    while rank:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total
