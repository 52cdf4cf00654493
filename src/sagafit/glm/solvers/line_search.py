"""Shortens a step that went too far."""

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger


def decrease(problem: LinearProblem, x: Array, gradient: Array, step: Array) -> float:
    """What a step would gain if the loss were linear."""
    return -float(np.vdot(gradient, step)) - problem.penalty.change(x[:-1], step[:-1])


def descend(problem: LinearProblem, start: Point, step: Array, ledger: Ledger) -> Point:
    """Take the step, or as much of it as lowers the objective."""
    end = problem.evaluate(problem.moved(start.x, step))
    ledger.bill["steps"] += problem.n
    enough = 1e-4 * decrease(problem, start.x, start.gradient, step) - start.rounding
    if start.objective - end.objective >= enough:
        return end
    end = shorten(problem, start, end)
    ledger.bill["steps"] += problem.n * (end is not start)
    return end


def shorten(problem: LinearProblem, start: Point, end: Point) -> Point:
    """The best of the points at 1/2, 1/4, ... of the way, or the start if none is better.

    Predictions are linear in x, so the trials need no pass over the matrix.
    """
    step = end.x - start.x
    if not np.isfinite(step).all():
        return start
    slope, noise = decrease(problem, start.x, start.gradient, step), start.rounding
    least, best, length = start.objective - noise, 0.0, 0.5
    while length * slope > noise and length > 1e-40:
        value = problem.total(_loss_between, start, end, length)
        value += problem.penalty.value(problem.moved(start.x, length * step)[:-1])
        if value < least:
            least, best = value, length
        elif best:
            break
        length /= 2
    return problem.evaluate(problem.moved(start.x, best * step)) if best else start


def _loss_between(rows: LinearProblem, start: Point, end: Point, length: float) -> float:
    z = rows.here(start).z
    return float(rows.design.weights @ rows.terms_at(z + length * (rows.here(end).z - z)).value)
