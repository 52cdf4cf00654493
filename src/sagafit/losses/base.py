"""What the solvers need from a loss."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sagafit.jit import Array, Formulas, exact, floats, inline, kernel
from sagafit.jit.factory import parameters_of, unpacker
from sagafit.jit.intrinsics import flat
from sagafit.jit.struct import Code, Table, Vector, address


class Terms(NamedTuple):
    """A loss on some rows. `slope` and `curvature` have a column for each class."""

    value: Array
    slope: Array
    curvature: Array  # the diagonal of each row's Hessian


class Loss(ABC):
    """A convex function of a row's `width` predictions. It is never negative."""

    quadratic: ClassVar[bool] = False
    largest_curvature: ClassVar[float] = math.inf  # of a row's Hessian, anywhere
    straightens: ClassVar[bool] = False  # its curvature can vanish where its slope does not
    # Generalised self-concordance: moving a prediction by t scales the curvature by at most eᵗ.
    concordant: ClassVar[bool] = False
    kinked: ClassVar[bool] = False  # its slope jumps somewhere
    estimates: ClassVar[bool] = False  # its last parameter is fitted too: see `Estimated`
    probabilistic: ClassVar[bool] = False  # it is minus the log of a label's probability
    boundary: ClassVar[float] = 0.0  # the prediction above which the second class is chosen
    # What it means if the objective falls for ever. Empty if that cannot happen.
    no_optimum: ClassVar[str] = "the loss falls for ever along some direction"

    @property
    def name(self) -> str:
        words = (f"_{c.lower()}" if c.isupper() else c for c in type(self).__name__)
        return "".join(words).lstrip("_")

    @property
    def width(self) -> int:
        return 1

    @property
    def reach(self) -> float:
        """How far a prediction can move before its curvature says little."""
        return math.inf if self.quadratic else 1.5

    @property
    def parameters(self) -> tuple[float, ...]:
        return ()

    @property
    def has_capped_tolerance(self) -> bool:
        """Whether outliers can make up most of it, so that the tolerance is of a capped loss."""
        return self.straightens and not self.concordant

    @property
    def convex(self) -> "Loss":
        """What a certificate is about: it holds fixed a parameter that would break convexity."""
        return self

    @property
    @abstractmethod
    def formulas(self) -> Formulas:
        """For kernels: evaluate(z, y, value, slope, curvature, parameters, damping), on some rows.

        If the loss `straightens`, the curvature is at least `damping` times that of the parabola
        that has the row's value and slope and bottoms out at zero.
        """

    @abstractmethod
    def null_intercept(self, y: Array, weights: Array) -> Array | float:
        """The best constant prediction, or one near it."""

    def mean(self, z: Array) -> Array:
        """What a model predicts when its linear prediction is z: the inverse of the link."""
        return z

    def check_targets(self, y: Array) -> None:  # noqa: B027
        """Raise a ValueError if the loss is not defined for some target."""

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """A few targets and weights with the same best constant. Pools can be joined end to end."""
        total = weights.sum(keepdims=True)
        return weights @ y / np.maximum(total, 1e-300), total

    def typical_offset(self, offset: Array, weights: Array) -> Array:
        """The constant that acts most like these offsets."""
        return weights @ offset

    @functools.cached_property
    def _numbers(self) -> Array:
        return np.array(self.parameters, np.float64)

    def __getstate__(self) -> dict[str, Any]:
        """joblib may load an array as read-only, which kernels refuse."""
        return {name: value for name, value in vars(self).items() if name != "_numbers"}

    def compiled(self) -> tuple[Code, Array]:
        """The kernel behind `terms`, and its parameters."""
        return address(_kernel(self.formulas, len(self._numbers))), self._numbers

    def terms(self, z: Array, y: Array, damping: float = 0.0) -> Terms:
        terms = Terms(np.empty(len(z)), np.empty(z.shape), np.empty(z.shape))
        z, y = (floats(array) for array in (z, y))
        _kernel(self.formulas, len(self._numbers))(z, y, *terms, self._numbers, float(damping))
        return terms


class ScalarLoss(Loss):
    """The base class of a loss of one prediction z and a target y.

    A subclass gives three static functions of floats, which numba compiles. If it is a dataclass,
    its fields are passed to them as further arguments.

    Attributes:
        value: `value(z, y)`, convex in z and never negative.
        slope: `slope(z, y)`, its derivative in z. At a kink, either side's will do.
        curvature: `curvature(z, y)`, its second derivative, away from kinks.
        conjugate: Optional, and checked if it is given: `conjugate(u, y)`, the largest
            u·z − value(z, y) over all z. It may be infinite.
    """

    straightens = True

    value: ClassVar[Callable[..., float]]
    slope: ClassVar[Callable[..., float]]
    curvature: ClassVar[Callable[..., float]]
    conjugate: ClassVar[Callable[..., float] | None] = None

    @functools.cached_property
    def parameters(self) -> tuple[float, ...]:
        return parameters_of(self)

    @property
    def formulas(self) -> Formulas:
        return _over_rows(self.straightens, self.value, self.slope, self.curvature)

    def null_intercept(self, y: Array, weights: Array) -> float:
        """The best of a coarse grid about zero and the mean of y, then of finer ones."""
        centre, best = float(weights @ y), 0.0
        candidates = np.append(np.linspace(-32, 32, 17), centre)
        for spacing in (1.0, 0.25, 0.0):
            z = np.repeat(candidates, len(y))[:, None]
            values = self.terms(z, np.tile(y, len(candidates))).value.reshape(-1, len(y)) @ weights
            best = float(candidates[np.argmin(np.nan_to_num(values, nan=math.inf))])
            candidates = best + spacing * np.arange(-3.0, 4.0)
        return best


class LogLinked(ScalarLoss):
    """A loss whose best prediction for a target is its logarithm."""

    straightens, concordant = False, True

    def mean(self, z: Array) -> Array:
        return np.exp(z)

    def check_targets(self, y: Array) -> None:
        require(y, y >= 0, f"A target of the {self.name} loss cannot be negative")

    def null_intercept(self, y: Array, weights: Array) -> float:
        mean = weights @ y
        return math.log(mean) if mean > 0 else 0.0

    def typical_offset(self, offset: Array, weights: Array) -> Array:
        top = offset[weights > 0].max(axis=0)
        return top + np.log(weights @ np.exp(np.minimum(offset - top, 0)))


class Binary(ScalarLoss):
    """A loss for two classes, whose targets are 0 and 1."""

    def check_targets(self, y: Array) -> None:
        require(y, (y == 0) | (y == 1), f"The {self.name} loss needs targets of 0 or 1")

    def null_intercept(self, y: Array, weights: Array) -> float:
        return float(2 * weights @ y - 1)


class Robust(ScalarLoss):
    """A loss of z − y that is straight far out. Its best constant is about a quantile of y."""

    no_optimum = ""

    @property
    def level(self) -> float:
        return 0.5

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        total = weights.sum(keepdims=True)
        y = y[weights > 0] if total else y
        place = int(self.level * len(y))
        return np.partition(y, place)[place : place + 1], total

    def null_intercept(self, y: Array, weights: Array) -> float:
        order = np.argsort(y)
        totals = weights[order].cumsum()
        return float(y[order[totals.searchsorted(self.level * totals[-1])]])


class Estimated(ScalarLoss):
    """A loss with a positive parameter, its last field, that is fitted with the coefficients."""

    estimates = True

    @abstractmethod
    def derivatives(self, z: Array, y: Array, weights: Array) -> Array:
        """The first two, of the weighted sum that the parameter minimises, in its logarithm."""

    @abstractmethod
    def limits(self, size: float) -> tuple[float, float]:
        """Of the parameter, for targets of this mean size."""

    def at(self, parameter: float) -> Self:
        return type(self)(*self.parameters[:-1], parameter)  # type: ignore[call-arg]


def require(y: Array, legal: Array, rule: str) -> None:
    if not legal.all():
        row = int(legal.argmin())
        raise ValueError(f"{rule}, but y is {y.flat[row]:g} in row {row}.")


@inline
def damped(curvature: float, value: float, slope: float, damping: float) -> float:
    least = damping * slope * slope / (2 * value) if value > 0 else 0.0
    return least if least > curvature else curvature


@functools.cache
def _over_rows(straightens: bool, *scalar_formulas: Any) -> Formulas:
    value_at, slope_at, curvature_at = map(exact, scalar_formulas)

    @inline
    def evaluate(
        z: Array, y: Array, value: Array, slope: Array, curvature: Array, more: Any, damping: float
    ) -> None:
        zs, slopes, curvatures = flat(z), flat(slope), flat(curvature)
        for i in range(len(y)):
            prediction, target = zs[i], y[i]
            value[i] = cost = value_at(prediction, target, *more)
            slopes[i] = gradient = slope_at(prediction, target, *more)
            second = curvature_at(prediction, target, *more)
            curvatures[i] = damped(second, cost, gradient, damping) if straightens else second

    return Formulas(evaluate=evaluate)


@functools.cache
def _kernel(loss: Formulas, count: int) -> Any:
    return _evaluate(loss, Formulas(unpack=unpacker(count)))


@kernel
def _evaluate(loss: Formulas, parameters: Formulas) -> Any:
    def loop(
        z: Table,
        y: Vector,
        value: Vector,
        slope: Table,
        curvature: Table,
        numbers: Vector,
        damping: float,
    ) -> float:
        loss.evaluate(z, y, value, slope, curvature, parameters.unpack(numbers), damping)
        return 0.0

    return loop
