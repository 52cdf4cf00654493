"""No optimum is claimed only along a direction in which no row's loss rises."""

import convex
import numpy as np
import pytest
import scipy.sparse

from sagafit import ScalarLoss
from sagafit.glm.separation import no_optimum
from sagafit.losses import Logistic, Multinomial, Poisson, Tweedie

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
COIN, LEVEL = RNG.integers(0, 2, 120), np.arange(120) % 4


def cause(X, y, direction=None, loss=None, strength=0.0, weights=None, **terms):
    loss, weights = loss or Logistic(), np.ones(len(y)) if weights is None else weights
    offset, terms = np.empty((0, loss.width)), {"l1_ratio": 0} | terms
    case = convex.Convex(X, 1.0 * y, weights / weights.sum(), offset, loss, strength, terms)
    directions = [] if direction is None else [np.reshape(direction, (-1, loss.width)) * 1.0]
    return no_optimum(case.problem(), directions)


def noisy(direction):
    return direction + 1e-8 * np.random.default_rng(1).normal(size=np.shape(direction))


@pytest.mark.parametrize("loss", [Logistic(), Poisson(), Tweedie(1.5), Multinomial(3)], ids=str)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_category_with_one_outcome_is_named(loss, form):
    y, columns = np.where(LEVEL == 2, 0, COIN + (loss.width > 1) * (X[:, 0] > 0)), np.eye(4)[LEVEL]
    found = cause(form(np.c_[X, columns]), y, loss=loss)
    assert found == f"There is no optimum: {loss.no_optimum} (see column 5, counting from 0)."
    y[2] = 1
    assert not cause(form(np.c_[X, columns]), y, loss=loss) or loss.width > 1


def test_a_penalty_or_a_bound_on_that_side_leaves_an_optimum():
    y, direction = X[:, 0] > X[:, 1], [1, -1, 0, 0]
    assert cause(X, y, direction) and not cause(X, y, direction, strength=1e-9)
    assert cause(X, y, direction, strength=1, factors=[0, 0, 1])
    assert cause(X, y, direction, lower=[0, -np.inf, 0], upper=[np.inf, 0, 0])
    assert not cause(X, y, direction, upper=[9, np.inf, np.inf])


def test_only_rows_with_weight_count():
    y = (X[:, 0] > 0) != (np.arange(120) == 7)
    assert not cause(X, y, [1, 0, 0, 0])
    assert cause(X, y, [1, 0, 0, 0], weights=1.0 * (np.arange(120) != 7))


def test_the_intercept_alone_can_recede():
    assert cause(X, 0 * COIN, [0.1, 0, 0, -1], Poisson(), strength=1)


def test_noise_in_the_direction_is_removed():
    """The reference level has one outcome. Then there are ties on a boundary that is not round."""
    assert cause(np.c_[X, np.eye(4)[LEVEL, 1:]], COIN * (LEVEL > 0), noisy([0, 0, 0, 1, 1, 1, -1]))
    steps = np.c_[LEVEL * np.pi, X]
    y = np.where(LEVEL == 1, COIN, LEVEL > 1)
    assert cause(steps, y, noisy([1, 0, 0, 0, -np.pi]))
    direction = np.outer([1, 0, 0, 0, -np.pi], [2, -1, -1])
    assert cause(steps, np.where(y, 0, 1 + (X[:, 0] > 0)), noisy(direction), Multinomial(3))


def test_one_huge_cell_neither_fakes_nor_hides_separation():
    huge, y = X.copy(), COIN.copy()
    huge[0, 0], y[0] = 1e25, 1
    assert not cause(huge, y, [1, 0, 0, 0])
    assert cause(huge, huge[:, 0] > huge[:, 1], [1, -1, 0, 0])


def test_small_differences_of_huge_columns_are_not_taken_for_ties():
    start = 1.7e15 + 1e9 * np.arange(120)
    duration = np.where(LEVEL == 0, 1e11, 1e6 * (1 + np.arange(120) % 7))
    y = np.where(LEVEL == 0, 1, COIN)
    assert not cause(np.c_[start, start + duration], y, [-1, 1, 0])


def test_changes_that_are_hardly_above_rounding_prove_nothing():
    twins = np.c_[X[:, 0], X[:, 0]]
    twins[COIN.argmax(), 0] += 3e-15 * abs(X[COIN.argmax(), 0])
    assert not cause(twins, COIN, [1, -1, 0])


class FlatBeyondTheMargin(ScalarLoss):
    value = staticmethod(lambda z, y: max(1 - z * (2 * y - 1), 0.0) ** 2 / 2)
    slope = staticmethod(lambda z, y: (1 - 2 * y) * max(1 - z * (2 * y - 1), 0.0))
    curvature = staticmethod(lambda z, y: 1.0 * (z * (2 * y - 1) < 1))


def test_a_loss_that_reaches_zero_has_an_optimum():
    assert not cause(X, X[:, 0] > 0, [1, 0, 0, 0], FlatBeyondTheMargin())
