"""SAGA's theorems. Each assumes convex, L-smooth components and single, independent, uniform draws.

R2 bounds ‖x0 − x*‖² and D0 bounds f(x0) − f*. A bound holds in expectation, for a number of steps
that was fixed in advance: it certifies no single run.
"""

import math
from collections.abc import Sequence

from sagafit.theory.delay import certificate
from sagafit.theory.guarantee import Guarantee, Number, decayed, ratio, same, shown, steps_to_reach


def step(L: Number, mu: Number = None) -> Number:
    """The step of the strongly convex theorem, or without mu of the other two."""
    return ratio(1, (6 if mu else 3) * L)


def contraction(n: int, L: Number, mu: Number) -> Number:
    """The q of E Φ' ≤ qΦ."""
    return 1 - _decay(n, L, mu)


def potential(distance: Number, table_errors: Sequence[Number], step: Number) -> Number:
    """Φ, from ‖x − x*‖² and each ‖aᵢ − ∇fᵢ(x*)‖²."""
    return distance + 4 * step**2 * sum(table_errors)


def start_bounds(squared_gradient: Number, mu: Number) -> tuple[Number, Number]:
    """R2 and D0, from ‖∇f(x0)‖²."""
    return ratio(squared_gradient, mu**2), certificate(squared_gradient, mu)


def strongly_convex_bound(
    steps: int, n: int, L: Number, mu: Number, R2: Number, D0: Number
) -> Number:
    """On E f(x) − f*, with the step 1/(6L), if the mean is mu-strongly convex."""
    return decayed(ratio(L, 2) * (R2 + ratio(2 * n * D0, 9 * L)), _decay(n, L, mu), steps)


def strongly_convex_budget(
    epsilon: Number, n: int, L: Number, mu: Number, R2: Number, D0: Number
) -> int:
    return steps_to_reach(epsilon, strongly_convex_bound(0, n, L, mu, R2, D0), _decay(n, L, mu))


def convex_bound(steps: int, n: int, L: Number, R2: Number, D0: Number) -> Number:
    """On E f(x̄) − f* for the average of x₁ … x_steps, with the step 1/(3L)."""
    return ratio(8 * L * R2 + 4 * n * D0, steps)


def convex_budget(epsilon: Number, n: int, L: Number, R2: Number, D0: Number) -> int:
    return max(math.ceil(ratio(convex_bound(1, n, L, R2, D0), epsilon)), 1)


def adaptive_bound(steps: int, n: int, L: Number, mu: Number, R2: Number, D0: Number) -> Number:
    """On E‖x − x*‖², with the step 1/(3L), if each component is mu-strongly convex."""
    return decayed(R2 + ratio(2 * n * D0, 3 * L), _adaptive_decay(n, L, mu), steps)


def adaptive_budget(epsilon: Number, n: int, L: Number, mu: Number, R2: Number, D0: Number) -> int:
    """The steps for E f(x) − f* ≤ epsilon, which is at most L/2 times the bound."""
    start = ratio(L, 2) * adaptive_bound(0, n, L, mu, R2, D0)
    return steps_to_reach(epsilon, start, _adaptive_decay(n, L, mu))


def guarantee(
    used: Number,
    constants: tuple[int, Number, Number, Number],
    start: tuple[Number, Number] | None,
    steps: int | None,
    tol: Number,
) -> Guarantee:
    """The theorem for the step `used`, given (n, L, mu, each component's mu) and (R2, D0).

    `steps` is None unless the run took a number of steps that was fixed in advance.
    """
    n, L, mu, mu_each = constants
    terms: tuple[Number, ...]
    if mu and same(used, step(L, mu)):
        name, claim, terms = "strongly convex", "E[f(x)] − f*", (n, L, mu)
    elif same(used, step(L)) and mu_each:
        name, claim, terms = "adaptive", "E‖x − x*‖²", (n, L, mu_each)
    elif same(used, step(L)):
        name, claim, terms, steps = "convex", "E[f(average)] − f*", (n, L), steps or None
    elif same(used, step(L) / 2):
        return Guarantee.none("constant", "the step 1/(6L) has a theorem only if mu is declared")
    else:
        return Guarantee.none("step", f"the step {shown(used)} is neither 1/(6L) nor 1/(3L)")
    bound_of, budget_of = _THEOREMS[name]
    bound = bound_of(steps, *terms, *start) if start and steps is not None else None
    budget = budget_of(tol, *terms, *start) if start and tol else None
    if bound is not None:
        words = f"{claim} ≤ {shown(bound)} after {steps} steps"
    elif start:
        words = f"it bounds {claim} only after a number of steps that is fixed in advance"
    else:
        words = f"pass R2 and D0 to get its bound on {claim}"
    words += ". That is a mean over the draws, and certifies no single run."
    return Guarantee(f"SAGA's {name} bound", None, words, bound, budget)


def _decay(n: int, L: Number, mu: Number) -> Number:
    return min(ratio(mu, 6 * L), ratio(1, 2 * n))


def _adaptive_decay(n: int, L: Number, mu: Number) -> Number:
    return min(ratio(mu, 3 * L), ratio(1, 4 * n))


_THEOREMS: dict[str, tuple[Number, Number]] = {
    "strongly convex": (strongly_convex_bound, strongly_convex_budget),
    "adaptive": (adaptive_bound, adaptive_budget),
    "convex": (convex_bound, convex_budget),
}
