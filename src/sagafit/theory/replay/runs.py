"""Runs a description by the same commit rule and update rule as `minimize`."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

from sagafit.theory import delay, saga, update
from sagafit.theory.guarantee import Guarantee
from sagafit.theory.replay.algebra import Quadratic, Vector, bounded, mean
from sagafit.theory.replay.description import Description
from sagafit.theory.status import Halt, Status
from sagafit.theory.versions import Versions


@dataclass
class Replay:
    """`steps` has the start, then a record for each step. `bill` counts component gradients."""

    step: Fraction
    guarantee: Guarantee
    steps: list[dict[str, Any]] = field(default_factory=list)
    bill: Counter[str] = field(default_factory=Counter)
    status: Status = Status.BUDGET_FINISHED
    cause: str = ""
    gap: Fraction | None = None

    def add(self, **record: Any) -> None:
        known = {name: value for name, value in record.items() if value is not None}
        self.steps.append(bounded(known, f"at step {len(self.steps)}"))


class Objective:
    """The mean of the components. Looking at it is free: only a method's own queries are billed."""

    def __init__(self, run: Description) -> None:
        self.f = Quadratic.mean_of(run.components)
        self.optimum = self.f.minimiser()
        self.least = None if self.optimum is None else self.f.value(self.optimum)
        smooth = [self.f] if run.method == "delayed" else run.components
        self.contradiction = ""
        if run.mu and not self.f.curvature_within(run.mu, None):
            self.contradiction = f"mu = {run.mu} is above the mean's least curvature."
        elif run.L and not all(part.curvature_within(-run.L, run.L) for part in smooth):
            self.contradiction = f"L = {run.L} is below the largest curvature."

    def excess(self, x: Vector) -> Fraction | None:
        return None if self.least is None else self.f.value(x) - self.least


def replay(run: Description, overwrite: bool = False) -> Replay:
    """With `overwrite`, a commit writes back over the current point, which loses updates."""
    objective = Objective(run)
    done = (
        _delayed(run, objective, overwrite)
        if run.method == "delayed"
        else _stochastic(run, objective)
    )
    if done.status is Status.INVALID_VERSION:
        done.guarantee = Guarantee.none("run", done.cause)
    elif objective.contradiction:
        done.status, done.cause = Status.CONTRADICTED, objective.contradiction
    elif run.tol:
        done.bill["certificates"] += len(run.components)
        squared = objective.f.gradient(done.steps[-1]["x"]).squared
        done.gap = bounded(delay.certificate(squared, run.mu), "in the gap") if run.mu else None
        if squared <= run.tol**2 if done.gap is None else done.gap <= run.tol:
            done.status = Status.STATIONARY if done.gap is None else Status.CERTIFIED
    return done


def stale_stop(run: Description, done: Replay) -> dict[str, Any] | None:
    """Where a run would have ended, had it trusted the gradient that it read to be fresh."""
    for record, before in zip(done.steps[1:], done.steps, strict=False):
        claim = delay.certificate(record["gradient"].squared, run.mu)
        if claim <= (run.tol or 0):
            found = {"commit": before["k"], "read": record["read"], "x": before["x"]}
            return found | {"claim": claim, "excess": before.get("excess")}
    return None


def _delayed(run: Description, objective: Objective, overwrite: bool) -> Replay:
    step, D0 = run.step or delay.safe_step(run.L, run.tau), objective.excess(run.x0)
    guarantee = delay.guarantee(step, run.L, run.mu, run.tau, None, 0, None)
    if overwrite:
        guarantee = Guarantee.none("commit", "overwriting is another algorithm")
    elif objective.contradiction:
        guarantee = Guarantee.none("constant", objective.contradiction)
    done, versions = Replay(step, guarantee), Versions(run.tau, [run.x0])
    moves: list[Fraction] = []

    def record(**read: Any) -> None:
        k, x = versions.commits, versions.current
        excess, H = objective.excess(x), run.L and delay.history_energy(moves, step, run.L, run.tau)
        E = None if excess is None or H is None else excess + H
        bound = delay.bound(k, step, run.mu, D0) if guarantee else None
        done.add(k=k, **read, x=x, excess=excess, H=H, E=E, bound=bound)

    record()
    try:
        for version in run.indices:
            read, before = versions.read(version), versions.current
            gradient = objective.f.gradient(read)
            done.bill["steps"] += len(run.components)
            versions.commit(version, (read if overwrite else before) - before - gradient * step)
            moves.append((versions.current - before).squared)
            record(read=version, gradient=gradient)
    except Halt as halt:
        done.status, done.cause = halt.status, halt.cause
        return done
    if guarantee:
        done.guarantee = delay.guarantee(
            step, run.L, run.mu, run.tau, D0, versions.commits, run.tol
        )
    else:
        done.status = Status.OUTSIDE_THEOREM
    return done


def _stochastic(run: Description, objective: Objective) -> Replay:
    step = run.step or saga.step(run.L, run.mu)
    n, tabled = len(run.components), run.method in ("saga", "sag")
    guarantee = Guarantee.none("sampling", "the draws are given, not independent and uniform")
    done, zero = Replay(step, guarantee), run.x0 * 0
    propose, commit = update.update_rule(SimpleNamespace(add=update.add_change, whole=1))
    vectors = [list(run.x0 if row == update.X else zero) for row in update.ROWS]

    def query(i: int, x: Any, purpose: str) -> Vector:
        done.bill[purpose] += 1
        return run.components[i].gradient(Vector(x))

    def record(**drawn: Any) -> None:
        x, entries = Vector(vectors[update.X]), [Vector(entry) for entry in table] or None
        centre = (
            None if run.method == "sgd" or not (tabled or drawn) else Vector(vectors[update.MEAN])
        )
        done.add(
            k=len(done.steps), **drawn, x=x, excess=objective.excess(x), table=entries, mean=centre
        )

    table = [list(query(i, run.x0, "table")) for i in range(n * tabled)]
    if tabled:
        vectors[update.MEAN] = list(mean([Vector(entry) for entry in table]))
    record()
    for k, i in enumerate(run.indices):
        old: Any = table or [zero]
        if run.method == "svrg":
            if k % (2 * n) == 0:
                snapshot = Vector(vectors[update.X])
                vectors[update.MEAN] = list(
                    mean([query(j, snapshot, "snapshots") for j in range(n)])
                )
            old = [query(i, snapshot, "steps")]
        fresh, share = [query(i, vectors[update.X], "steps")], Fraction(1, n)
        weight = share if run.method == "sag" else 1
        propose(None, [i], [weight], step, fresh, old, tabled, vectors, True)
        commit(None, [i], share, fresh, old, tabled, vectors, update.PROPOSAL)
        record(draw=i, direction=Vector(vectors[update.DIRECTION]))
    return done
