"""One contract for every loss, and the elementary functions under them."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sagafit.jit import elementary
from sagafit.losses import Logistic, Multinomial, Poisson, Squared

rng = np.random.default_rng(0)
TARGETS = {
    Squared(): rng.normal(size=300),
    Logistic(): rng.integers(0, 2, 300).astype(float),
    Poisson(): rng.poisson(2, 300).astype(float),
    Multinomial(4): rng.integers(0, 4, 300).astype(float),
}


@pytest.fixture(params=TARGETS, ids=lambda loss: type(loss).__name__)
def rows(request):
    loss = request.param
    z, change = np.random.default_rng(1).normal(size=(2, 300, loss.width))
    return loss, 3 * z, TARGETS[loss], change


def test_slope_and_hessian_are_derivatives(rows):
    loss, z, y, change = rows
    here, ahead, behind = (loss.terms(z + h * change, y) for h in (0, 1e-5, -1e-5))
    along = (here.slope * change).sum(axis=1)
    assert_allclose((ahead.value - behind.value) / 2e-5, along, rtol=1e-6, atol=1e-8)
    response = loss.hessian_times(here, y, change)
    assert_allclose((ahead.slope - behind.slope) / 2e-5, response, rtol=1e-6, atol=1e-8)


def test_conjugate_is_tight_at_the_slope_and_a_bound_elsewhere(rows):
    loss, z, y, change = rows
    terms = loss.terms(z, y)
    conjugates = loss.conjugates(terms.slope, y)
    assert_allclose(terms.value + conjugates, (terms.slope * z).sum(axis=1), atol=1e-9)
    elsewhere = loss.terms(z + change, y).value + conjugates
    assert (elsewhere >= (terms.slope * (z + change)).sum(axis=1) - 1e-9).all()


def test_null_intercept_has_no_slope(rows):
    loss, z, y, _ = rows
    weights = np.arange(300) / np.arange(300).sum()
    z = np.zeros_like(z) + loss.null_intercept(y, weights)
    assert_allclose(weights @ loss.terms(z, y).slope, 0, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "u", "y"), [(Logistic(), 0.1, 1.0), (Logistic(), 1.1, 0.0), (Poisson(), -2.1, 2.0)]
)
def test_conjugate_is_infinite_outside_its_domain(loss, u, y):
    assert loss.conjugates(np.array([[u]]), np.array([y]))[0] == math.inf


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
