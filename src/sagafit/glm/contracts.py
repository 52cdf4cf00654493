"""What a loss or a penalty must satisfy. A wrong conjugate would make a certificate false."""

import functools
import itertools
from typing import Any

import numpy as np

from sagafit.glm.linear import LinearProblem
from sagafit.jit import Array
from sagafit.losses import LOSSES, Loss
from sagafit.penalties import Penalty, ScalarPenalty, build_penalty
from sagafit.penalties.shaped import CONJUGATE, CURVATURE, SLOPE, VALUE, Shaped

_POINTS = 300
_NUDGE = 1e-4
_TOO_LOW = "conjugate is too low somewhere; outside its domain it must be inf"


def check_contracts(problem: LinearProblem) -> None:
    """Test the problem's loss and penalty, if they are a user's."""
    if type(problem.loss) not in LOSSES.values():
        check_loss(problem.loss, np.concatenate(list(problem.each(_some_targets))))
    if isinstance(problem.penalty, Shaped):
        check_penalty(problem.penalty.shape)


def check_loss(loss: Loss, y: Any) -> None:
    """Test a loss's derivatives and conjugate against its values, on some targets.

    Raises:
        ValueError: It names the function that is wrong.
    """
    rng, require = np.random.default_rng(0), functools.partial(_require, loss)
    y = rng.choice(np.ravel(y).astype(float), _POINTS)
    loss.check_targets(y)
    sizes = 10 ** rng.uniform(-1, 0.5, (3, _POINTS, 1))
    z, change, far = rng.normal(size=(3, _POINTS, loss.width)) * sizes
    near = loss.terms(z + y[:, None], y).value < loss.terms(z, y).value
    z += (y * near)[:, None]  # where the loss is interesting, if its link is the identity
    here, ahead, behind = (loss.terms(z + h * change, y) for h in (0, _NUDGE, -_NUDGE))
    require(here.value >= 0, "value must never be negative or NaN")
    blur, size = 1e-6 + 1e-10 * abs(z).sum(axis=1), _generous(abs(here.slope).sum(axis=1))

    rate, slopes = (ahead.value - behind.value) / (2 * _NUDGE), (behind.slope, ahead.slope)
    slack = blur * size + 1e-10 * here.value
    agrees = _among(rate, [_dots(slope, change) for slope in slopes], slack)
    require(agrees, "slope is not the derivative of value")

    rate = _dots(ahead.slope - behind.slope, change) / (2 * _NUDGE)
    bends = [_dots(loss.hessian_times(end, y, change), change) for end in (behind, ahead)]
    slack = 10 * blur * _generous(here.curvature.sum(axis=1)) + 1e-9 * size
    require(_among(rate, bends, slack), "curvature is not the derivative of slope")
    require(here.curvature >= 0, "value is not convex")

    product = _dots(here.slope, z)
    slack = 1e-10 * _generous(abs(product) + here.value)
    tight = _among(loss.conjugates(here.slope, y), [product - here.value], slack)
    require(tight, "conjugate is not slope·z − value at the slope of z")
    for factor, distance in itertools.product((-1.0, 0.5, 1.01, 3.0), (1.0, 30.0, 1e6)):
        u, other = factor * here.slope, z + distance * far
        least = _dots(u, other) - 1e-9 * abs(_dots(u, other)) - loss.terms(other, y).value
        require(loss.conjugates(u, y) >= np.fmax(least, -np.inf) - 1e-13, _TOO_LOW)


def check_penalty(penalty: ScalarPenalty | Penalty, shape: tuple[int, int] = (_POINTS, 1)) -> None:
    """Test a penalty's prox, derivatives and conjugate against its values.

    Raises:
        ValueError: It names the function that is wrong.
    """
    rng, require = np.random.default_rng(0), functools.partial(_require, penalty)
    start, other = rng.normal(size=(2, *shape)) * 10 ** rng.uniform(-2, 2, (2, shape[0], 1))
    if isinstance(penalty, ScalarPenalty):
        _check_shape(penalty, start.ravel())
        penalty = build_penalty(1.0, 1.0, shape=penalty, columns=shape[0])
    steps, corner = 10 ** rng.uniform(-2, 1, (shape[0], 1)), penalty.corner()
    w, other = corner.prox(start, steps), penalty.project(other)
    gradient = (w - start) / steps - penalty.l2 * w  # it makes w the optimum
    blur = 1e-9 * (abs(start) / steps + abs(gradient))
    require(abs(penalty.residual(w, gradient)) <= 1e3 * blur, "prox does not agree with slope")
    inside = gradient * penalty.shrinkage(w, gradient * (1 + 1e-9)) * (1 + 1e-9)
    inside = gradient if penalty.strongly_convex else inside
    inside = np.where(penalty.recession(-inside) == 0, inside, 0)
    require(
        abs(penalty.fenchel_gap(w, inside)) <= 1e3 * np.vdot(blur, abs(w) + 1),
        "conjugate is not tight at a prox",
    )
    excess = penalty.value(other) - penalty.value(w) + np.vdot(inside, other - w)
    require(penalty.fenchel_gap(other, inside) >= excess * (1 - 1e-9), _TOO_LOW)
    require(
        np.isclose(penalty.change(w, other - w), penalty.value(other) - penalty.value(w)),
        "slope does not agree with value",
    )


def _check_shape(shape: ScalarPenalty, w: Array) -> None:
    require, nudge = functools.partial(_require, shape), _NUDGE * abs(w)
    here, ahead, behind = shape.at(w), shape.at(w + nudge), shape.at(w - nudge)
    require(
        shape.at(0.0)[VALUE] == 0 and (here[VALUE] >= 0).all(), "value must be least, and 0, at 0"
    )
    require(shape.at([-1e100, 1e100])[VALUE] > 0, "value must rise in both directions")
    for derivative, name in ((SLOPE, "slope"), (CURVATURE, "curvature")):
        rate = (ahead - behind)[derivative - 1] / (2 * nudge)
        slack = 1e-6 * abs(here[derivative - 1] / w) + 1e-7
        agrees = _among(rate, [behind[derivative], ahead[derivative]], slack)
        require(agrees, f"{name} is not the right derivative")
    best = here[SLOPE] * w - here[VALUE]
    tight = _among(shape.at(here[SLOPE])[CONJUGATE], [best], 1e-9 * (here[VALUE] + best) + 1e-13)
    require(tight, "conjugate is not slope·w − value at the slope of w")
    for u in (w, 1.01 * here[SLOPE]):
        least = (1e6 - 1e-3) * abs(u) - shape.at(1e6 * np.sign(u))[VALUE]
        require(shape.at(u)[CONJUGATE] >= least, _TOO_LOW)


def _some_targets(rows: LinearProblem) -> Array:
    return rows.y[:: rows.n // _POINTS + 1]


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ik,ik->i", a, b)


def _generous(sizes: Array) -> Array:
    """A formula that is near zero has the rounding of its usual size."""
    return sizes + np.median(sizes) + 1e-3


def _among(values: Array, ends: list[Array], slack: Array) -> Array:
    return (values >= np.min(ends, axis=0) - slack) & (values <= np.max(ends, axis=0) + slack)


def _require(subject: Any, holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{type(subject).__name__} breaks its contract: {fault}.")
