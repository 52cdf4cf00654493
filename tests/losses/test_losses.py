"""One contract for every loss, and precision where plain formulas would cancel."""

import math

import convex
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sagafit.glm.contracts import check_loss
from sagafit.losses import Binomial, Gamma, Logistic, Multinomial, Poisson, Tweedie


def targets(loss):
    return convex.make(loss, {}, convex.correlated(300, 9)).y


@pytest.mark.parametrize("loss", [*convex.LOSSES, Tweedie(1.01), Tweedie(1.99)], ids=str)
def test_every_loss_keeps_the_contract(loss):
    assert check_loss(loss, targets(loss)) is None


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
