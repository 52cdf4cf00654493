"""One contract for every loss and penalty, and the elementary functions under them."""

import math

import convex
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples.own_loss_and_penalty import Berhu, Expectile
from sagafit.glm.contracts import check_loss, check_penalty
from sagafit.glm.solve.fit import solve
from sagafit.jit import elementary
from sagafit.losses import Binomial, Gamma, Logistic, Multinomial, Poisson, Tweedie
from sagafit.penalties import build_penalty

X = convex.correlated(300, 9)


def targets(loss):
    return convex.make(loss, {}, X).y


@pytest.mark.parametrize("loss", [*convex.LOSSES, Tweedie(1.01), Tweedie(1.99)], ids=str)
def test_every_loss_keeps_the_contract(loss):
    assert check_loss(loss, targets(loss)) is None


@pytest.mark.parametrize("kind", convex.penalties(9))
def test_every_penalty_keeps_the_contract(kind):
    assert check_penalty(build_penalty(0.1, **convex.penalties(60)[kind]), (60, 3)) is None


@pytest.mark.parametrize(
    ("base", "name", "wrong"),
    [
        (Expectile, "slope", lambda z, y, level: 2 * (z - y)),
        (Expectile, "curvature", lambda z, y, level: 2.0),
        (Expectile, "conjugate", lambda u, y, level: u * y),
        (Berhu, "prox", lambda v, step: v / (1 + step)),
        (Berhu, "conjugate", lambda u: 0.0),
    ],
)
def test_a_fit_refuses_a_broken_contract(base, name, wrong):
    broken = type("Broken", (base,), {name: staticmethod(wrong)})()
    loss, terms = (broken, {}) if base is Expectile else (Expectile(), {"shape": broken})
    case = convex.make(loss, {"l1_ratio": 1, "columns": 9} | terms, X)
    with pytest.raises(ValueError, match=f"Broken breaks its contract: {name}"):
        solve([case.problem()], [None], tol=1e-6, solver="auto", max_iter=9, seed=0)


@pytest.mark.parametrize("loss", convex.LOSSES[:7], ids=str)
def test_null_intercept_has_no_slope(loss):
    y, weights = targets(loss), np.arange(300) / np.arange(300).sum()
    z = np.zeros((300, loss.width)) + loss.null_intercept(y, weights)
    assert_allclose(weights @ loss.terms(z, y).slope, 0, atol=1e-12)


@pytest.mark.parametrize("loss", [Poisson(), Gamma(), Tweedie(1.3), Binomial()], ids=str)
def test_a_nearly_perfect_fit_keeps_its_precision(loss):
    y = np.array([0.25])
    best = np.array([[math.log(1 / 3 if loss == Binomial() else 0.25)]])
    terms = loss.terms(best + 1e-7, y)
    assert_allclose(terms.value, 1e-14 * terms.curvature[0] / 2, rtol=1e-6)


def test_confident_predictions_keep_their_precision():
    binary = Logistic().terms(np.array([[40.0], [-800.0]]), np.ones(2))
    assert_allclose(binary.value, [math.exp(-40), 800], rtol=1e-14)
    several = Multinomial(3).terms(np.array([[40.0, 0, 0]]), np.zeros(1))
    assert_allclose(several.value, 2 * math.exp(-40), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("exp", np.linspace(-700, 700, 2001)),
        ("log", np.geomspace(1e-300, 1e300, 2001)),
        ("log1p", np.r_[-np.geomspace(1e-20, 0.999, 1000), np.geomspace(1e-20, 1e20, 1000)]),
    ],
)
def test_elementary_functions_match_the_c_library(name, points):
    function = getattr(elementary, name)
    compiled = numba.njit(lambda x: function(x))
    assert_allclose(list(map(compiled, points)), list(map(getattr(math, name), points)), rtol=1e-15)
