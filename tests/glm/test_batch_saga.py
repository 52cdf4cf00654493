"""Preconditioned minibatch SAGA reaches the optimum of an independent solver."""

import convex
import numpy as np
import pytest
from reference import make
from solving import assert_optimal, run

from sagafit.glm.solvers import batch_saga, quadratic
from sagafit.glm.solvers.batch_saga import BatchSAGA
from sagafit.losses import Logistic, Multinomial

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cvxpy")
X, KINDS = convex.correlated(100, 9), convex.penalties(9)


@pytest.mark.parametrize("loss", convex.LOSSES, ids=lambda loss: loss.name)
def test_each_loss_on_columns_of_any_scale(loss):
    case = convex.make(loss, {"l1_ratio": 0.5}, X)
    case.X = X * np.geomspace(1e-2, 1e2, 9)
    assert_optimal(case, run(BatchSAGA, case.problem(), epochs=100).x)


@pytest.mark.parametrize("kind", KINDS)
def test_each_penalty(kind):
    case = convex.make(Logistic(), KINDS[kind], X)
    assert_optimal(case, run(BatchSAGA, case.problem(), epochs=100).x)


def test_classes_whose_joint_hessian_is_too_large(monkeypatch):
    monkeypatch.setattr(batch_saga, "LARGEST_MATRIX", 20)
    monkeypatch.setattr(quadratic, "LARGEST_MATRIX", 20)
    case = convex.make(Multinomial(3), {"l1_ratio": 0.5}, X)
    solver = run(BatchSAGA, case.problem(), epochs=100)
    assert len(solver.model.blocks) == 3
    assert_optimal(case, solver.x)


def test_the_batches_cover_each_row_once_and_leave_the_evaluation_alone():
    problem = convex.make(Logistic(), {"l1_ratio": 0}, convex.correlated(5000, 9)).problem()
    point, moved, estimates = problem.evaluate(problem.null_model), np.full((10, 1), 0.1), []
    slopes = problem.rows.slopes.copy()

    class Still:
        def step(self, rows, x, gradient, length):
            estimates.append(gradient)
            return x

    batch_saga.take_batches(problem, point, moved, Still(), 1.0, np.random.default_rng(0))
    np.testing.assert_array_equal(problem.rows.slopes, slopes)
    mean = point.gradient
    for estimate in estimates:
        mean = mean + (estimate - mean) / len(estimates)
    assert len(estimates) == 4 and not np.allclose(estimates[0], point.gradient)
    np.testing.assert_allclose(mean, problem.evaluate(moved).gradient)


def test_a_perfect_fit_is_followed_down_to_rounding():
    result = make("squared", "none", n=100, d=120, decades=2).fit(solver="saga").result_
    assert (result.status, result.method) == ("certified", "saga") and result.objective < 1e-24
