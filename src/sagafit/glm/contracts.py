"""What a user's loss or penalty must satisfy. A wrong formula could make a certificate false."""

import functools
import itertools
from typing import Any

import numpy as np

from sagafit.glm.problem import Problem
from sagafit.jit import Array, Formulas, exact, kernel
from sagafit.losses import LOSSES, ScalarLoss
from sagafit.penalties import ScalarPenalty
from sagafit.penalties.terms import CONJUGATE, CURVATURE, PROX, SLOPE, VALUE

_POINTS = 300
_NUDGE = 1e-4
_TOO_LOW = "conjugate is too low somewhere; outside its domain it must be inf"


def check_contracts(problem: Problem) -> None:
    """Test the problem's loss and penalty, if they are a user's."""
    if isinstance(problem.loss, ScalarLoss) and type(problem.loss) not in LOSSES.values():
        check_loss(problem.loss, np.concatenate(list(problem.each(_some_targets))))
    if problem.penalty.shape is not None:
        check_penalty(problem.penalty.shape)


def check_loss(loss: ScalarLoss, y: Any) -> None:
    """Test a loss's derivatives, and its conjugate if it has one, on some targets.

    It sets the loss's `kinked` if it finds that the slope jumps.

    Args:
        loss: The `ScalarLoss` to test.
        y: Typical targets, from which the test points are drawn.

    Raises:
        ValueError: It names the function that is wrong.
    """
    rng, require = np.random.default_rng(0), functools.partial(_require, loss)
    y = rng.choice(np.ravel(y).astype(float), _POINTS)
    loss.check_targets(y)
    z, change, far = rng.normal(size=(3, _POINTS)) * 10 ** rng.uniform(-1, 0.5, (3, _POINTS))
    # Where the loss is interesting, if its link is the identity.
    z += y * (_terms(loss, z + y, y)[VALUE] < _terms(loss, z, y)[VALUE])
    nudge = _NUDGE * change
    here, ahead, behind = (_terms(loss, z + h, y) for h in (0, nudge, -nudge))
    (value, slope, curvature), rates = here, (ahead - behind) / (2 * nudge)
    require(value >= 0, "value must never be negative or NaN")
    rounding, size = (1e-6 + 1e-10 * abs(z)) / abs(change), _generous(abs(slope))
    slack = rounding * (size + 1e-4 * value)
    agrees = _among(rates[VALUE], [behind[SLOPE], ahead[SLOPE]], slack)
    require(agrees, "slope is not the derivative of value")
    with np.errstate(all="ignore"):
        vars(loss)["kinked"] = loss.kinked or _has_kink(loss, np.unique(y[:30]))
    slack = rounding * (10 * _generous(curvature) + 1e-3 * size)
    agrees = _among(rates[SLOPE], [behind[CURVATURE], curvature, ahead[CURVATURE]], slack)
    # A steep loss can bend between the nudges of a few points.
    require(agrees.mean() > 0.99, "curvature is not the derivative of slope")
    require(curvature >= 0, "value is not convex")
    if loss.conjugate is None:
        return
    loop, best = _conjugates(_conjugate_formula(loss.conjugate)), slope * z - value
    slack = 1e-10 * _generous(abs(slope * z) + value)
    tight = _among(loop(slope, y, loss.parameters), [best], slack)
    require(tight, "conjugate is not slope·z − value at the slope of z")
    for factor, distance in itertools.product((-1.0, 0.5, 1.01, 3.0), (1.0, 30.0, 1e6)):
        u, other = factor * slope, z + distance * far
        least = u * other - 1e-9 * abs(u * other) - _terms(loss, other, y)[VALUE]
        require(loop(u, y, loss.parameters) >= np.fmax(least, -np.inf) - 1e-13, _TOO_LOW)


def check_penalty(penalty: ScalarPenalty) -> None:
    """Test a penalty's prox, derivatives and conjugate against its values.

    Args:
        penalty: The `ScalarPenalty` to test.

    Raises:
        ValueError: It names the function that is wrong.
    """
    rng, require, at = np.random.default_rng(0), functools.partial(_require, penalty), penalty.at
    w = rng.normal(size=_POINTS) * 10 ** rng.uniform(-2, 2, _POINTS)
    value, slope, nudge = at(VALUE, w), at(SLOPE, w), _NUDGE * abs(w)
    require(at(VALUE, 0.0) == 0 and (value >= 0).all(), "value must be least, and 0, at 0")
    require(at(VALUE, [-1e100, 1e100]) > 0, "value must rise in both directions")
    for function, derivative, name in ((VALUE, SLOPE, "slope"), (SLOPE, CURVATURE, "curvature")):
        rate = (at(function, w + nudge) - at(function, w - nudge)) / (2 * nudge)
        ends = [at(derivative, w - nudge), at(derivative, w + nudge)]
        slack = 1e-6 * abs(at(function, w) / w) + 1e-7
        require(_among(rate, ends, slack), f"{name} is not the right derivative")

    best = slope * w - value
    tight = _among(at(CONJUGATE, slope), [best], 1e-9 * (value + best) + 1e-13)
    require(tight, "conjugate is not slope·w − value at the slope of w")
    for u in (w, 1.01 * slope):
        require(at(CONJUGATE, u) >= (1e6 - 1e-3) * abs(u) - at(VALUE, 1e6 * np.sign(u)), _TOO_LOW)

    steps = 10 ** rng.uniform(-2, 1, _POINTS)
    moved = at(PROX, w, steps)
    ends = [at(SLOPE, moved + side * 1e-9 * abs(w)) for side in (-1, 1)]
    agrees = _among((w - moved) / steps, ends, 1e-6 * abs(w) / steps)
    require(agrees, "prox does not agree with slope")


def _has_kink(loss: ScalarLoss, targets: Array) -> bool:
    """Bisect a wide grid, always into the half whose rise of slope the curvature explains less."""

    def at(z: Array, y: Array) -> Array:
        return np.array([z, *_terms(loss, z, y)[SLOPE:]])

    def unexplained(left: Array, right: Array) -> Array:
        width, rise, _ = right - left
        return abs(rise - width * (left[2] + right[2]) / 2)

    offsets = np.outer([-1, 1], np.geomspace(1e-6, 1e12, 40)).ravel()
    grid = np.sort([np.concatenate([offsets, target + offsets]) for target in targets])
    y = np.repeat(targets, grid.shape[1] - 1)
    left, right = at(grid[:, :-1].ravel(), y), at(grid[:, 1:].ravel(), y)
    typical = np.nanmedian(abs(left[1]))
    for _ in range(60):
        noise = 1e-6 * (typical + abs(left[1]) + abs(right[1]))
        if not (suspect := unexplained(left, right) > noise).any():
            return False
        left, right, y = left[:, suspect], right[:, suspect], y[suspect]
        middle = at((left[0] + right[0]) / 2, y)
        lower = unexplained(left, middle) > unexplained(middle, right)
        left, right = np.where(lower, left, middle), np.where(lower, middle, right)
    width, rise, _ = right - left
    return bool((abs(rise) > 100 * width * np.maximum(left[2], right[2])).any())


@functools.cache
def _conjugate_formula(conjugate: Any) -> Formulas:
    return Formulas(conjugate=exact(conjugate))


@kernel
def _conjugates(loss: Formulas) -> Any:
    def loop(u: Array, y: Array, more: Any) -> Array:
        out = np.empty(len(y))
        for i in range(len(y)):
            out[i] = loss.conjugate(u[i], y[i], *more)
        return out

    return loop


def _some_targets(rows: Problem) -> Array:
    return rows.y[:: rows.n // _POINTS + 1]


def _terms(loss: ScalarLoss, z: Array, y: Array) -> Array:
    return np.array([term.ravel() for term in loss.terms(z[:, None], y)])


def _generous(sizes: Array) -> Array:
    """A formula that is near zero has the rounding of its usual size."""
    return sizes + np.median(sizes) + 1e-3


def _among(values: Array, ends: list[Array], slack: Array) -> Array:
    return (values >= np.min(ends, axis=0) - slack) & (values <= np.max(ends, axis=0) + slack)


def _require(subject: Any, holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{type(subject).__name__} breaks its contract: {fault}.")
