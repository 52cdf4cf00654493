"""`minimize` and `budget`: the way in for a finite sum."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

from sagafit.finite_sum.methods.base import SumMethod, SumState
from sagafit.finite_sum.methods.lbfgs import QuasiNewton
from sagafit.finite_sum.methods.saga import SAGA
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.problem import FiniteSum
from sagafit.finite_sum.resume import SumCheckpoint, was_saved_by
from sagafit.finite_sum.space import Space, finite
from sagafit.finite_sum.stopping import Check, StoppingRule
from sagafit.jit import Array
from sagafit.runs.result import Record, Result
from sagafit.runs.traffic import is_backend
from sagafit.theory import saga
from sagafit.theory.arguments import check_count, check_positive, is_lazy
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Status

DEFAULT_TOL = 1e-8


def minimize(
    problem: Any,
    x0: Any,
    method: SumMethod | None = None,
    *,
    tol: Number = None,
    steps: int | None = None,
    backend: Any = None,
    R2: Number = None,
    D0: Number = None,
    random_state: int = 0,
    callback: Callable[[Any, Record], Any] | None = None,
    checkpoint: Any = None,
) -> Result:
    """Minimise a `FiniteSum`, or an estimator's `finite_sum`, from x0.

    Args:
        problem: The sum.
        x0: A number or an array of any shape. With fractions the run is exact.
        method: A textbook method. Without one, the run takes the quickest way to `tol`; but with
            `steps`, fractions or an estimator's sum it is `SAGA()`.
        tol: Stop once f(x) − f* ≤ tol is proved or, without mu, once the gradient is that short.
        steps: Stop after so many updates. Alone, it computes no certificate. With neither `tol`
            nor `steps`, a given order is run once; otherwise `tol` is 1e-8.
        backend: `Threads` or `Dask`: where the default method or `DelayedGD` computes gradients.
        R2: A bound on ‖x0 − x*‖², for the guarantee. By default it follows from mu.
        D0: A bound on f(x0) − f*, likewise.
        random_state: The seed of the draws.
        callback: Gets a copy of x and a `Record` after each outer iteration. True stops the run.
        checkpoint: A path or a `Checkpoint`, to save to and resume from.
    """
    named, method = method is not None, SAGA() if method is None else method
    oracle, x = bind(problem, x0, method, random_state)
    for name, value in {"tol": tol, "R2": R2, "D0": D0}.items():
        check_positive(name, value, or_zero=True)
    if steps is None and tol is None:
        steps = method.given_steps
        tol = DEFAULT_TOL if steps is None else None
    if steps is not None:
        check_count("steps", steps)
    rule = StoppingRule(oracle, tol)
    free = not named and steps is None and isinstance(problem, FiniteSum) and not oracle.space.exact
    if free and not was_saved_by(checkpoint, method):  # SAGA was the default of earlier releases
        method = QuasiNewton.meeting(rule, watched=callback is not None or checkpoint is not None)

    most = method.limit(oracle, steps, parallel=backend is not None)
    if backend is not None and not is_backend(backend):
        raise TypeError(
            f"backend must be sagafit.Threads(n) or sagafit.Dask(client), not {backend!r}."
        )
    spread = isinstance(method, QuasiNewton) and hasattr(backend, "spread")
    if not spread and any(map(is_lazy, getattr(problem, "args", ()))):
        raise ValueError(
            "Dask collections in args need backend=sagafit.Dask(client), and no method or steps."
        )

    state, file = method.start(oracle, x, random_state), None
    state.limit = most
    with state.employing(oracle, backend):
        if checkpoint is not None:
            file = SumCheckpoint(checkpoint, x, method, rule, random_state)
            file.resume(state, steps)
        check = _run(method, state, rule, callback, file)
    result = _conclude(oracle, method, state, check, (R2, D0), tol)
    # A status alone could hide a bug in the user's function, or a broken cluster.
    if result.error is not None or result.status is Status.WORKERS_LOST:
        warnings.warn(f"minimize ended early; its status is {result}", RuntimeWarning, stacklevel=2)
    return result


def budget(
    problem: Any,
    x0: Any,
    method: SumMethod | None = None,
    *,
    tol: Number,
    R2: Number = None,
    D0: Number = None,
) -> int:
    """The number of steps after which the method's theorem bounds the suboptimality by `tol`.

    For a stochastic method, the bound is on the expected value. Without R2 or D0, it needs mu and
    computes one full gradient.

    Args:
        problem: A `FiniteSum`, or an estimator's `finite_sum`.
        x0: The starting point.
        method: The method whose theorem applies. The default is `SAGA()`.
        tol: The bound to reach on f(x) − f*.
        R2: An upper bound on ‖x0 − x*‖².
        D0: An upper bound on f(x0) − f*.
    """
    method = SAGA() if method is None else method
    oracle, x = bind(problem, x0, method, 0)
    check_positive("tol", tol or 0)
    state = method.start(oracle, x, 0)
    if oracle.mu and R2 is None and D0 is None:
        state.fresh(oracle, "bounds")
    found = _guarantee(oracle, method, state, (R2, D0), False, tol)
    if found.budget is None:
        raise ValueError(f"There is no budget. {found}")
    return found.budget


def bind(problem: Any, x0: Any, method: Any, seed: int) -> tuple[Oracle, Array]:
    """Check the arguments, and return the problem and x0 as methods see them."""
    if not isinstance(method, SumMethod):
        raise TypeError(f"method must be a method such as sagafit.SAGA(), not {method!r}.")
    check_count("random_state", seed)
    if isinstance(problem, FiniteSum):
        oracle = Oracle(problem, Space.of(x0, method.step, problem.L, problem.mu))
    elif isinstance(problem, Oracle):
        oracle = problem
        x0 = oracle.space.zeros(*oracle.space.shape) if x0 is None else x0
    else:
        raise TypeError(
            "problem must be a FiniteSum or an estimator's finite_sum(X, y), "
            f"not {type(problem).__name__}."
        )
    x = oracle.space.numbers(oracle.space.read(x0, "x0"))
    if not finite(x):
        raise ValueError("x0 contains NaN or infinity.")
    return oracle, x


def _run(
    method: SumMethod, state: SumState, rule: StoppingRule, report: Any, file: SumCheckpoint | None
) -> Check:
    """The outer loop owns stopping, history and callbacks; a method only advances its state."""
    oracle, ledger, history = rule.oracle, state.ledger, state.history
    started = time.perf_counter() - (history[-1].seconds if history else 0.0)
    resumed = ledger.steps > 0  # a checkpoint is saved after an advance, and before its check
    while True:
        if not resumed:
            method.advance(oracle, state)
            if file and not state.ending:
                file.offer(state)
        resumed, limit = False, Status.BUDGET_FINISHED if ledger.steps >= state.limit else None
        check = rule(state, state.ending or (Status.STALLED if state.stalled else limit))
        spent = ledger.steps, ledger.bill.total(), time.perf_counter() - started
        history.append(Record(len(history) + 1, *spent, check.objective, check.gap, state.estimate))
        if report and report(oracle.space.show(state.x), history[-1]) and not check.status:
            check = rule(state, Status.STOPPED)
        if check.status:
            return check


def _conclude(
    oracle: Oracle, method: SumMethod, state: SumState, check: Check, start: Any, tol: Number
) -> Result:
    """Add what the method knows. Its last checks can still take a certificate away."""
    known, ledger = method.finish(oracle, state), state.ledger
    if state.ending not in (None, check.status):
        check = check._replace(status=state.ending, cause=state.cause, objective=None, gap=None)
    fixed = ledger.steps == state.limit and not state.ending
    guarantee = _guarantee(oracle, method, state, start, fixed, tol)
    if check.status is Status.BUDGET_FINISHED and not guarantee:
        check = check._replace(status=method.without_theorem)
    return Result(
        x=oracle.space.show(state.x),
        method=known.pop("method", method.name),
        steps=ledger.steps,
        bill=dict(+ledger.bill),
        history=state.history,
        version_log=list(enumerate(ledger.reads)),
        guarantee=guarantee,
        error=state.error,
        **check._asdict(),
        **known,
    )


def _guarantee(
    oracle: Oracle, method: SumMethod, state: SumState, start: Any, fixed: bool, tol: Number
) -> Guarantee:
    if contradiction := state.evidence.contradicts(oracle):
        return Guarantee.none("constant", contradiction)
    if state.ending:
        return Guarantee.none("run", f"it ended as {state.ending}")
    (R2, D0), known = map(oracle.space.number, start), [(math.inf, math.inf)]
    if oracle.mu and state.first:
        squared = oracle.space.number(state.first.gradient @ state.first.gradient)
        known.append(saga.start_bounds(squared, oracle.mu))
    if R2 is not None and oracle.L_mean:
        known.append((R2, oracle.L_mean * R2 / 2))
    if D0 is not None and oracle.mu:
        known.append((2 * D0 / oracle.mu, D0))
    R2 = min(bound for bound, _ in known) if R2 is None else R2
    D0 = min(bound for _, bound in known) if D0 is None else D0
    bounds: Any = tuple(bound if bound < math.inf else None for bound in (R2, D0))
    return method.guarantee(oracle, state, bounds, fixed, oracle.space.number(tol))
