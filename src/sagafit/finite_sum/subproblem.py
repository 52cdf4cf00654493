"""The default method's next point: the minimiser of g·s + s·Bs/(2·length) + penalty(x + s)."""

from typing import NamedTuple

import numpy as np

from sagafit.finite_sum.model import Model
from sagafit.finite_sum.prox import Prox, Separable
from sagafit.finite_sum.space import norm
from sagafit.jit import Array

_NEWTON_STEPS, _PROX_STEPS = 30, 2000
_ACCURACY = 1e-3  # of the model's subgradient, against that at x


class Proposal(NamedTuple):
    x: Array
    curvature: float  # s·Bs/length
    free: Array | None = None  # the coordinates that are not at a kink, if there are kinks
    shown: tuple[Array, float] | None = None  # by a prox: the subgradient, and what was rounded


def propose(model: Model, prox: Prox, x: Array, gradient: Array, length: float) -> Proposal:
    if prox.smooth:
        move = model.solve(gradient, -length)
        return Proposal(x + move, -gradient.dot(move))
    try:
        if prox.separable:
            return _by_newton(model, prox.separable, x, gradient, length)
        return _by_prox(model, prox, x, gradient, length)
    except np.linalg.LinAlgError:  # no step, so the pairs will be dropped
        return Proposal(x, 0.0)


def _by_newton(model: Model, h: Separable, x: Array, gradient: Array, length: float) -> Proposal:
    """Projected Newton steps, each within one orthant and the bounds."""
    (times, solve), metric = model.compact(), 1 / model.diagonal
    z, slope, free, goal = x, gradient, None, None
    for _ in range(_NEWTON_STEPS):
        residual, low, high = h.orthant(z, slope)
        size = residual * residual @ metric
        goal = _ACCURACY**2 * size if goal is None else goal
        if not size > goal:
            break
        free = np.flatnonzero(low < high)
        for _ in range(_NEWTON_STEPS):
            step = np.zeros(len(x))
            step[free] = -length * solve(residual[free], free)
            # A coordinate that is to leave its kink the wrong way stays there.
            stays = np.where(step > 0, z >= high, z <= low)[free]
            if stays.all() or not stays.any():
                break
            free = free[~stays]
        room = np.where(step > 0, high, low)[step != 0] - z[step != 0]
        first, share = (room / step[step != 0]).min(initial=1.0) * (1 + 1e-9), 1.0
        while True:
            trial = np.minimum(np.maximum(z + share * step, low), high)
            turn = times(trial - z) / length
            if not share > first or (trial - z) @ (residual + turn / 2) < 0:
                break
            share = max(share / 4, first) if share > 1e-6 else first
        z, slope = trial, slope + turn
    # With a nearly singular model, rounding can lead uphill.
    fall = (gradient * (x - z) + h.l1 * (abs(x) - abs(z))).sum()
    return Proposal(z, min((z - x) @ (slope - gradient), 2 * fall), free)


def _by_prox(model: Model, prox: Prox, x: Array, gradient: Array, length: float) -> Proposal:
    """FISTA with restarts and backtracking, as nothing is known of the penalty but its prox."""
    times, rate = model.compact()[0], length * model.scale / model.diagonal.min()
    z, slope, ahead, slope_ahead, age, goal = x, gradient, x, gradient, 0, None
    for _ in range(_PROX_STEPS):
        before = ahead - rate * slope_ahead
        new = prox.at(before, rate)
        move, new_slope = new - ahead, gradient + times(new - x) / length
        if rate * (move @ (new_slope - slope_ahead)) > move @ move > (1e-15 * norm(x)) ** 2:
            rate /= 2
            continue
        shown = (before - new) / rate, norm(new) / rate
        size = norm(new_slope + shown[0])
        goal = _ACCURACY * size if goal is None else goal
        age = 0 if move @ (new - z) < 0 else age + 1
        momentum = age / (age + 3)
        ahead, slope_ahead = new + momentum * (new - z), new_slope + momentum * (new_slope - slope)
        z, slope = new, new_slope
        if not size > max(goal, 1e-15 * shown[1]):
            break
    return Proposal(z, (z - x) @ (slope - gradient), None, shown if goal is not None else None)
