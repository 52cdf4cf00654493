"""Gradient descent whose gradients are up to tau commits old.

The mean f is mu-strongly convex, with an L-Lipschitz gradient. The bounds hold for every legal
history of reads, and say nothing of speed-up.
"""

import math
from collections.abc import Sequence

from sagafit.theory.guarantee import Guarantee, Number, decayed, ratio, same, shown, steps_to_reach


def safe_step(L: Number, tau: int) -> Number:
    """The longest step that the bound covers."""
    return ratio(1, 2 * L * (tau + 1))


def certificate(squared_gradient: Number, mu: Number) -> Number:
    """A bound on f(x) − f*, from ‖∇f(x)‖² at that very x."""
    return ratio(squared_gradient, 2 * mu)


def bound(commits: int, step: Number, mu: Number, D0: Number) -> Number:
    """On f(x) − f*, if D0 ≥ f(x0) − f*. Times 2/mu, it bounds ‖x − x*‖²."""
    return decayed(D0, step * mu, commits)


def budget(epsilon: Number, step: Number, mu: Number, D0: Number) -> int:
    """The fewest commits that put the bound at most at epsilon."""
    return steps_to_reach(epsilon, D0, step * mu)


def history_energy(squared_moves: Sequence[Number], step: Number, L: Number, tau: int) -> Number:
    """H, from the squared lengths of the moves so far. f − f* + H contracts at every commit."""
    recent = zip(range(tau, 0, -1), reversed(squared_moves), strict=False)
    return step * L * L * tau * sum(weight * move for weight, move in recent)


def is_stable(step: Number, curvature: Number, tau: int) -> bool:
    """Whether f = curvature·x²/2 converges when every gradient is exactly tau commits old."""
    # The first two limits are rational, so a step can lie exactly on them.
    return 0 < step * curvature < (2 - tau if tau < 2 else 2 * math.sin(math.pi / (4 * tau + 2)))


def guarantee(
    step: Number, L: Number, mu: Number, tau: int, D0: Number, commits: int, tol: Number
) -> Guarantee:
    if not (L and mu):
        return Guarantee.none("constant", f"{'mu' if L else 'L'} is not declared")
    safe = safe_step(L, tau)
    if step > safe and not same(step, safe):
        return Guarantee.none(
            "step", f"the step {shown(step)} exceeds 1/(2L(tau + 1)) = {shown(safe)}"
        )
    name = "the bounded-delay bound"
    if D0 is None:
        return Guarantee(name, None, "pass D0 to get its bound on f(x) − f*.")
    value = bound(commits, step, mu, D0)
    words = f"f(x) − f* ≤ {shown(value)} after {commits} commits, in exact arithmetic."
    return Guarantee(name, None, words, value, budget(tol, step, mu, D0) if tol else None)
