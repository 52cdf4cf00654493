"""Each solver of the plan is reached by a default call, and alone gets to the optimum."""

import math

import numpy as np
import pytest
import scipy.sparse
from reference import Case, assert_solved, make, make_text

from sagafit.glm import descent
from sagafit.glm.plan import Curvature
from sagafit.glm.solvers.hessian import COLUMNS, MATRIX, PRODUCTS
from sagafit.glm.solvers.row_saga import RowSAGA
from sagafit.glm.solvers.sdca import SDCA


@pytest.fixture
def used(monkeypatch):
    """The solvers that fits have taken up."""
    seen, take = [], descent.Descent._take

    def recording(self, place):
        seen.append(self.plan[place][0])
        take(self, place)

    monkeypatch.setattr(descent.Descent, "_take", recording)
    return seen


def uncorrelated():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((30_000, 3000), density=3e-3, rng=rng, data_sampler=rng.normal)
    y = 1.0 * (X @ rng.normal(size=3000) > rng.logistic(size=30_000))
    return Case(X.tocsr(), y, "logistic", l2=1e-5)


@pytest.mark.parametrize(
    ("case", "solver"),
    [
        (lambda: make("logistic"), Curvature(MATRIX, False)),
        (lambda: make("multinomial", n=1000, d=400), Curvature(MATRIX, True)),
        (uncorrelated, Curvature(PRODUCTS, False)),
        (lambda: make_text("logistic", 2e-5, 0), Curvature(COLUMNS, False)),
        (lambda: make_text("logistic", 0, 1e-3), SDCA),
        (lambda: make_text("logistic", 0, 1e-6), RowSAGA),
    ],
)
def test_a_default_call_reaches_each_solver(case, solver, used):
    case = case()
    assert_solved(case, case.fit())
    assert used[-1] == solver


@pytest.mark.parametrize("penalty", ["l2", "l1", "both"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "multinomial"])
@pytest.mark.parametrize("form", [MATRIX, COLUMNS, PRODUCTS])
def test_each_form_of_hessian(form, loss, penalty, monkeypatch):
    by_class = loss == "multinomial" and form != PRODUCTS
    monkeypatch.setattr(descent, "plan", lambda *_: [(Curvature(form, by_class), math.inf)])
    case = make(loss, penalty, decades=2, weights=True)
    assert_solved(case, case.fit(scipy.sparse.csr_array))


def test_a_solver_that_spends_its_budget_hands_over(used, monkeypatch):
    steps = [(Curvature(PRODUCTS, False), 1.0), (Curvature(MATRIX, False), math.inf)]
    monkeypatch.setattr(descent, "plan", lambda *_: steps)
    case = make("logistic")
    assert_solved(case, case.fit())
    assert used == [solver for solver, _ in steps]
