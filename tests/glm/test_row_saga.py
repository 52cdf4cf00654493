"""SAGA on single rows reaches the optimum of an independent solver."""

import convex
import numpy as np
import pytest
import scipy.sparse
from reference import make_text
from solving import assert_optimal, run

from sagafit.glm.solvers.row_saga import RowSAGA
from sagafit.losses import Huber, Logistic, Multinomial, Poisson, Squared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cvxpy")
X = make_text("squared", 0, 0, n=400, d=150).X
KINDS = convex.penalties(150) | {"l2": {"l1_ratio": 0}, "l1": {"l1_ratio": 1}}


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        (Logistic(), "l1"),
        (Logistic(), "ridge factors"),
        (Poisson(), "l2"),
        (Huber(0.2), "lasso box"),
        (Squared(), "own"),
        (Multinomial(3), "classes"),
    ],
)
def test_weights_offsets_and_each_kind_of_prox(loss, kind):
    case = convex.make(loss, KINDS[kind], X, 2e-3)
    assert_optimal(case, run(RowSAGA, case.problem()).x)


def test_a_full_column_with_a_large_mean():
    clock = 1e6 + np.random.default_rng(0).normal(size=(400, 1))
    case = convex.make(Logistic(), KINDS["l2"], scipy.sparse.hstack([X, clock], "csr"), 2e-3)
    x, centred = run(RowSAGA, case.problem()).x, scipy.sparse.hstack([X, clock - 1e6], "csr")
    x[-1] += 1e6 * x[-2]
    case.X = centred
    assert_optimal(case, x)


def test_a_warm_start_with_a_coefficient_on_an_empty_column():
    padded = scipy.sparse.hstack([X, scipy.sparse.csr_array((400, 1))], "csr")
    case = convex.make(Logistic(), KINDS["l2"], padded, 2e-3)
    assert_optimal(case, run(RowSAGA, case.problem(), np.full((152, 1), 0.1)).x)


def test_steps_that_are_too_long_are_undone(monkeypatch):
    monkeypatch.setattr("sagafit.glm.solvers.row_saga._FIRST_RATE", 300.0)
    case = convex.make(Squared(), KINDS["l2"], X, 2e-3)
    with np.errstate(all="ignore"):
        solver = run(RowSAGA, case.problem())
    assert solver.ledger.bill["table"] > 0
    assert_optimal(case, solver.x)
