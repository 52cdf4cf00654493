"""Each kind of penalty's prox, slopes and conjugate agree with its values."""

import pickle

import convex
import cvxpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sagafit.losses import Multinomial
from sagafit.penalties import build_penalty

D = 60
KINDS = convex.penalties(D) | {"lasso": {"l1_ratio": 1}, "net": {"l1_ratio": 0.5, "positive": True}}
pytestmark = pytest.mark.parametrize("kind", KINDS)


def at_an_optimum(kind):
    """A penalty, a point, a gradient that makes it the optimum, and another feasible point."""
    rng, penalty = np.random.default_rng(0), build_penalty(D, **KINDS[kind]).at(0.1)
    start, other = rng.normal(size=(2, D + 1, 3)) * 10 ** rng.uniform(-2, 1, (2, D + 1, 1))
    steps = 10 ** rng.uniform(-2, 1, (D + 1, 1))
    x = penalty.prox(start, steps)
    return penalty, x, (x - start) / steps, penalty.project(other)


def test_the_value_is_the_documented_formula(kind):
    penalty, x, _, _ = at_an_optimum(kind)
    case = convex.make(Multinomial(3), KINDS[kind], np.eye(D))
    expected = 0.1 * case.penalty(cvxpy.Constant(x[:-1])).value
    assert penalty.value(x) == pytest.approx(expected, rel=1e-12)


def test_the_prox_leaves_no_residual(kind):
    penalty, x, gradient, _ = at_an_optimum(kind)
    assert_allclose(penalty.residual(x, gradient), 0, atol=1e-9)
    assert abs(penalty.residual(x, 2 * gradient)).max() > 0.01


def test_the_gap_is_tight_at_the_optimum_and_a_bound_elsewhere(kind):
    penalty, x, gradient, other = at_an_optimum(kind)
    gradient *= 1 - 1e-10  # rounding must not leave it outside the conjugate's domain
    assert 0 <= penalty.fenchel_gap(x, gradient) + 1e-12 < 1e-6
    excess = penalty.value(other) - penalty.value(x) + np.vdot(gradient, other - x)
    assert penalty.fenchel_gap(other, gradient) >= excess * (1 - 1e-9) > 0


def test_a_copy_and_a_subset_of_columns_cost_the_same(kind):
    penalty, x, _, _ = at_an_optimum(kind)
    assert pickle.loads(pickle.dumps(penalty)).value(x) == penalty.value(x)
    x[30:-1], kept = 0, np.arange(30)
    assert penalty.columns(kept).value(x[[*kept, -1]]) == pytest.approx(penalty.value(x))
