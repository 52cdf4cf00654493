"""One contract for every loss, and precision where plain formulas would cancel."""

import math

import convex
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from sagafit.glm.contracts import check_loss
from sagafit.losses import Binomial, CLogLog, Gamma, Logistic, Multinomial, Poisson, Probit, Tweedie

SCALAR = [loss for loss in convex.LOSSES if loss.width == 1]


def targets(loss):
    return convex.make(loss, {}, convex.correlated(300, 9)).y


@pytest.mark.parametrize(
    "loss",
    [*SCALAR, Tweedie(1.01), Tweedie(1.99), *convex.KINKED, *convex.FURTHER, Probit(), CLogLog()],
    ids=str,
)
def test_every_scalar_loss_keeps_the_contract(loss):
    assert check_loss(loss, targets(loss)) is None


def test_the_multinomial_loss_against_scipy():
    z, y = convex.correlated(300, 3), targets(Multinomial(3))
    terms, own, p = Multinomial(3).terms(z, y), y[:, None] == np.arange(3), softmax(z, axis=1)
    assert_allclose(terms.value, -np.log(p[own]))
    assert_allclose(terms.slope, p - own)
    assert_allclose(terms.curvature, p * (1 - p))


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
