"""A user's loss or penalty is refused if it is wrong or has a kink, and not otherwise."""

import math
from dataclasses import dataclass

import convex
import numpy as np
import pytest

import sagafit
from examples.own_loss_and_penalty import Berhu, Expectile

X = convex.correlated(300, 9)
Y = X[:, 0] + np.random.default_rng(0).normal(size=300)


def changed(base, name, function):
    return type("Broken", (base,), {name: function and staticmethod(function)})()


@pytest.mark.parametrize(
    ("base", "name", "wrong"),
    [
        (Expectile, "slope", lambda z, y, level: 2 * (z - y)),
        (Expectile, "curvature", lambda z, y, level: 2.0),
        (Expectile, "conjugate", lambda u, y, level: u * y),
        (Berhu, "slope", lambda w: math.copysign(1.0, w)),
        (Berhu, "prox", lambda v, step: v / (1 + step)),
        (Berhu, "conjugate", lambda u: 0.0),
    ],
)
def test_a_fit_refuses_a_broken_contract(base, name, wrong):
    own = {"loss" if base is Expectile else "penalty": changed(base, name, wrong)}
    with pytest.raises(ValueError, match=f"Broken breaks its contract: {name}"):
        sagafit.GLMRegressor(alpha=0.1, l1_ratio=1, **own).fit(X, Y)


def test_a_loss_needs_no_conjugate():
    with_it, without = (
        sagafit.GLMRegressor(loss, alpha=0.1, l1_ratio=1).fit(X, Y)
        for loss in (Expectile(), changed(Expectile, "conjugate", None))
    )
    assert without.result_.status == "certified"
    np.testing.assert_array_equal(without.coef_, with_it.coef_)


@dataclass(frozen=True)
class Kinked(sagafit.ScalarLoss):
    """A parabola, plus a slope that jumps at some distance from a multiple of the target."""

    square: float
    jump: float
    multiple: float
    distance: float

    @staticmethod
    def value(z, y, square, jump, multiple, distance):
        return square * (z - y) ** 2 / 2 + jump * max(z - multiple * y - distance, 0.0)

    @staticmethod
    def slope(z, y, square, jump, multiple, distance):
        return square * (z - y) + (jump if z - multiple * y > distance else 0.0)

    @staticmethod
    def curvature(z, y, square, jump, multiple, distance):
        return square


@pytest.mark.parametrize(
    "numbers", [(0, 1, 1, 0), (0, 1, 0, 1), (1, 0.01, 1, 0.3), (0, 1, 1, 5e4), (1, 9, -3, -700)]
)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_a_kink_is_found_wherever_it_is(numbers, scale):
    sagafit.check_loss(loss := Kinked(*numbers), scale * Y)
    assert loss.kinked


@dataclass(frozen=True)
class LogCosh(sagafit.ScalarLoss):
    rate: float

    @staticmethod
    def value(z, y, rate):
        t = rate * abs(z - y)
        return max(t + math.log1p(math.exp(-2 * t)) - math.log(2), 0.0) / rate

    @staticmethod
    def slope(z, y, rate):
        return math.tanh(rate * (z - y))

    @staticmethod
    def curvature(z, y, rate):
        return rate * (1 - math.tanh(rate * (z - y)) ** 2)


@dataclass(frozen=True)
class Power(sagafit.ScalarLoss):
    p: float

    @staticmethod
    def value(z, y, p):
        return abs(z - y) ** p / p

    @staticmethod
    def slope(z, y, p):
        return math.copysign(abs(z - y) ** (p - 1), z - y)

    @staticmethod
    def curvature(z, y, p):
        return (p - 1) * abs(z - y) ** (p - 2) if z != y else 0.0


@pytest.mark.parametrize(
    "loss",
    [*map(LogCosh, [1, 1e3, 1e9]), *map(Power, [1.2, 1.5, 4]), sagafit.losses.Huber(1e-9)],
    ids=str,
)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_a_steep_smooth_loss_is_accepted(loss, scale):
    sagafit.check_loss(loss, scale * Y)
    assert not loss.kinked
