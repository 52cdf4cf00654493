"""Runs in floats: every method, speed, penalty and shape reaches a true certificate."""

import matplotlib
import numba
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from quadratics import Ridge
from reference import LOSSES, make

import sagafit
from sagafit import SAG, SAGA, SGD, SVRG, FiniteSum, Penalty, Stepper, minimize

matplotlib.use("Agg")
METHODS = [
    SAGA(),
    SAGA(order="permuted"),
    SAGA(probabilities=np.arange(10, 50)),
    SAGA(batch_size=8),
    SAG(),
    SVRG(),
    SVRG(batch_size=4, snapshot_every=7),
]


@pytest.mark.parametrize("declared", [{}, {"L": None}, {"batched": True}], ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_certified_with_a_true_gap_and_a_true_bill(method, declared):
    ridge = Ridge()
    result = minimize(ridge.problem(**declared), ridge.x0, method, tol=1e-10)
    assert result.status == "certified"
    assert ridge.excess(result.x) <= result.gap <= 1e-10
    assert result.queries == ridge.calls
    assert_allclose(
        result.gap, np.sum((ridge.hessian @ (result.x - ridge.optimum)) ** 2) / 0.2, rtol=1e-6
    )


def test_sgd_gets_close_but_is_not_certified():
    ridge = Ridge()
    result = minimize(ridge.problem(), ridge.x0, SGD(), tol=1e-10, steps=20_000)
    assert result.status == "budget_finished" and ridge.excess(result.x) <= result.gap < 0.05


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_without_mu_only_the_gradient_is_bounded(method):
    ridge = Ridge()
    result = minimize(ridge.problem(mu=None), ridge.x0, method, tol=1e-7)
    assert (result.status, result.gap) == ("stationary", None)
    assert np.linalg.norm(ridge.hessian @ (result.x - ridge.optimum)) <= 1e-7


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_a_tolerance_below_rounding_stalls(method):
    ridge = Ridge()
    assert minimize(ridge.problem(), ridge.x0, method, tol=1e-40).status == "stalled"


def heavy_row():
    ridge = Ridge(n=400)
    ridge.A[333] *= 12
    return ridge.problem(L=None), ridge.x0


SEARCHES = {
    "tiny": (Ridge(mu=1e-13, scale=1e-6).problem(L=None), np.zeros(5)),
    "huge": (Ridge(mu=1e11, scale=1e6).problem(L=None), np.ones(5)),
    "one heavy row": heavy_row(),
    "steep start": (FiniteSum(lambda i, x: np.exp(x) - i + 0.1 * x, 5, mu=0.1), 30.0),
    "flat start": (FiniteSum(lambda i, x: np.exp(x) - i + 1e-4 * x, 5, mu=1e-4), -30.0),
    "huber": (FiniteSum(lambda i, x: np.clip(x - i, -1, 1) + 1e-5 * x, 5, mu=1e-5), 1000.0),
    "barrier": (FiniteSum(lambda i, x: x + 5 + i - (1 / x if x > 0 else np.nan), 3, mu=1), 9.0),
}


@pytest.mark.parametrize("method", [None, SAGA(), SVRG()], ids=["default", "saga", "svrg"])
@pytest.mark.parametrize("name", SEARCHES)
def test_the_step_is_found_without_l(name, method):
    result = minimize(*SEARCHES[name], method, tol=1e-9)
    assert result.status == "certified" and not result.guarantee


@numba.njit
def compiled_gradient(i, x, A, y, mu):
    gradient = (np.sum(A[i] * x) - y[i]) * A[i] + mu * x
    x[:] = np.nan  # must do no harm
    return gradient


@numba.njit
def soft_threshold(x, step):
    return np.sign(x) * np.maximum(np.abs(x) - 0.05 * step, 0)


@pytest.mark.parametrize("method", [SAGA(), SAG(batch_size=3), SVRG(), SGD()])
def test_the_three_speeds_take_the_same_steps(method):
    ridge = Ridge(n=6, d=2)
    exact = np.vectorize(sagafit.theory.guarantee.Fraction)
    method = type(method)(step=1 / 64, batch_size=method.batch_size)

    def x(gradient, number):
        args = number(ridge.A), number(ridge.y), number(0.1)[()]
        problem = FiniteSum(gradient, 6, args=args, penalty=Penalty(l1=0.05))
        return minimize(problem, number(ridge.x0), method, steps=30).x.astype(float)

    expected = x(lambda i, x, A, y, mu: (A[i] @ x - y[i]) * A[i] + mu * x, exact)
    assert_allclose(x(compiled_gradient.py_func, np.asarray), expected, rtol=1e-12)
    assert_allclose(x(lambda *given: compiled_gradient(*given), np.asarray), expected, rtol=1e-12)
    assert_allclose(x(compiled_gradient, lambda value: np.asarray(value)), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("penalty", "compiled"),
    [(Penalty(l1=0.05), False), (soft_threshold.py_func, False), (soft_threshold, True)],
)
@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_a_lasso_by_our_prox_or_the_users(method, penalty, compiled):
    ridge = Ridge()
    given = {"gradient": compiled_gradient, "args": (ridge.A, ridge.y, 0.1)} if compiled else {}
    result = minimize(ridge.problem(penalty=penalty, **given), ridge.x0, method, tol=1e-14)
    other = sagafit.ElasticNet(0.15, l1_ratio=1 / 3, fit_intercept=False).fit(ridge.A, ridge.y)
    assert result.status == "certified" and 0 in other.coef_
    assert_allclose(result.x, other.coef_, atol=1e-6)
    assert_array_equal(result.x == 0, other.coef_ == 0)


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_an_infeasible_start_is_not_certified(method):
    problem = FiniteSum(lambda i, x: x + 1, L=1, mu=1, penalty=Penalty(positive=True))
    assert minimize(problem, -1.0, method, tol=1e-9).x == 0


@pytest.mark.parametrize("compile_", [lambda f: f, numba.njit], ids=["python", "compiled"])
@pytest.mark.parametrize("x0", [0.0, [0], np.zeros((2, 3), np.float32, order="F")], ids=str)
@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_x_keeps_its_shape(method, x0, compile_):
    result = minimize(FiniteSum(compile_(lambda i, x: x - i), 3, L=1, mu=1), x0, method, tol=1e-14)
    assert np.shape(result.x) == np.shape(x0)
    assert method is None or result.table.shape == (3, *np.shape(x0))
    assert_allclose(result.x, 1, atol=1e-6)


def test_sampling():
    def draws(method, seed=0):
        seen = []
        problem = FiniteSum(lambda i, x: seen.append(i) or x, 5)
        minimize(problem, 1.0, method, steps=10_000, random_state=seed)
        return np.array(seen)

    passes = draws(SGD(0.1, order="permuted")).reshape(-1, 5)
    assert (np.sort(passes) == np.arange(5)).all() and len(np.unique(passes, axis=0)) == 120
    shares = np.bincount(draws(SGD(0.1, probabilities=[1, 1, 1, 1, 6]))) / 10_000
    assert_allclose(shares, [0.1, 0.1, 0.1, 0.1, 0.6], atol=0.02)
    assert_array_equal(draws(SGD(0.1)), draws(SGD(0.1)))
    assert (draws(SGD(0.1)) != draws(SGD(0.1), seed=1)).mean() > 0.7


@pytest.mark.parametrize("method", [SAGA(), SVRG()], ids=["saga", "svrg"])
def test_a_stepper_follows_minimize(method):
    ridge = Ridge(n=7)
    run = Stepper(ridge.problem(L=None), ridge.x0, method)
    for _ in range(100):
        run.step()
    assert_array_equal(run.x, minimize(ridge.problem(L=None), ridge.x0, method, steps=100).x)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_linear_model_runs_on_the_scalar_table(loss):
    case = make(loss, "both", n=60, d=3, weights=True, offset=True)
    result = minimize(case.model().finite_sum(case.X, case.y, **case.data), None, tol=1e-8)
    assert result.status == "certified" and result.table.size == 60 * case.shape[1]
    assert result.objective == pytest.approx(case.objective(result.x))
    assert result.objective - case.optimum() <= result.gap + 1e-14


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_scalar_table_takes_the_full_tables_steps(form):
    case = make("logistic", "none", n=30, d=3)
    rows = np.column_stack([case.X, np.ones(30)])
    full = FiniteSum(
        lambda i, x: (1 / (1 + np.exp(-rows[i] @ x)) - case.y[i]) * rows[i],
        n=30,
        L=(rows**2).sum(axis=1).max() / 4,
    )
    scalar = minimize(case.model().finite_sum(form(case.X), case.y), None, steps=200)
    assert_allclose(scalar.x, minimize(full, np.zeros(4), steps=200).x, rtol=1e-11)
    assert scalar.guarantee.theorem == "SAGA's convex bound"


def test_a_callback_sees_each_iteration_and_can_stop_the_run():
    ridge, seen = Ridge(), []

    def callback(x, record):
        seen.append(record.steps)
        x[:] = np.nan
        return record.steps >= 80

    result = minimize(ridge.problem(), ridge.x0, SAGA(), callback=callback)
    assert (result.status, seen) == ("stopped", [0, 40, 80])
    assert ridge.excess(result.x) <= result.gap


def test_plots_and_a_comparison_by_queries():
    ridge = Ridge()
    (gaps, _) = minimize(ridge.problem(), ridge.x0).plot().lines
    assert gaps.get_ydata()[-1] <= 1e-8
    methods = {"$saga": SAGA(), "_sgd": SGD()}
    comparison = sagafit.compare(ridge.problem(), ridge.x0, methods, queries=4000)
    (spent, saga), (_, sgd) = (curve[-1] for curve in comparison.curves.values())
    assert 4000 <= spent == comparison.results["$saga"].queries and saga < sgd / 100
    assert [text.get_text() for text in comparison.plot().get_legend().texts] == list(methods)
