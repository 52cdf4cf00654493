"""Chains of coefficients that must not fall. The column −1 stands for one that is zero."""

from collections.abc import Sequence

import numpy as np

from sagafit.jit import Array


def tightened(chains: Sequence[Array], lower: Array, upper: Array) -> tuple[Array, ...]:
    """Tighten the bounds by the chains. Returns the pieces of them that are then still needed."""
    low, high = np.append(lower, 0.0), np.append(upper, 0.0)
    for chain in sorted(chains, key=lambda chain: (chain >= 0).sum()):  # signs first
        lows, highs = np.maximum.accumulate(low[chain]), np.minimum.accumulate(high[chain[::-1]])
        low[chain], high[chain[::-1]] = lows, highs
        if (low[chain] > high[chain]).any():
            raise ValueError("No coefficients satisfy both monotone and the bounds.")
    lower[:], upper[:] = low[:-1], high[:-1]
    cuts = (np.split(c, np.flatnonzero(high[c[:-1]] <= low[c[1:]]) + 1) for c in chains)
    pieces = tuple(piece for cut in cuts for piece in cut if len(piece) > 1)
    if pieces and np.bincount(np.concatenate(pieces)).max() > 1:
        raise ValueError("monotone puts a coefficient in two orders, but it can be in only one.")
    return pieces
