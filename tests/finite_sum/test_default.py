"""`minimize` with `tol` and no method."""

import itertools
import math
import shutil
import threading

import numba
import numpy as np
import pytest
from awkward_sums import Awkward
from numpy.testing import assert_allclose, assert_array_equal
from quadratics import S1, Ridge
from scipy.special import softmax

from sagafit import SAGA, Checkpoint, FiniteSum, Penalty, Threads, minimize
from sagafit.finite_sum.curvature import Request
from sagafit.finite_sum.minimize import bind
from sagafit.finite_sum.passes import Passes, Sample


@pytest.mark.parametrize("seed", range(500, 560))
def test_awkward_sums_get_a_true_gap_and_a_true_bill(seed):
    sum_ = Awkward(seed)
    if sum_.kind == "ball":  # on raw columns, a prox that is not separable takes long
        sum_.A = sum_.A / np.maximum(abs(sum_.A).max(axis=0), 1)
    x0 = sum_.x0.copy()
    result = minimize(sum_.problem(), x0, tol=1e-8)
    assert (result.status, result.queries) == ("certified", sum_.calls)
    assert sum_.gap(result.x) <= result.gap * (1 + 1e-6) and result.gap <= 1e-8
    assert_array_equal(x0, sum_.x0)


def test_raw_columns_take_few_passes():
    ridge = Ridge(n=50_000, d=10, mu=1e-4, scale=np.logspace(-2, 3, 10))
    result = minimize(ridge.problem(batched=True), ridge.x0, tol=1e-10)
    assert ridge.excess(result.x) <= result.gap <= 1e-10 and result.queries < 10 * ridge.n
    assert result.method == "sampled hessian+l-bfgs" and result.guarantee.failed == "method"


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("density", [1, 0.03])
def test_the_sampled_hessian_of_all_components_is_the_true_one(classes, density):
    rng = np.random.default_rng(0)
    A, x = (
        rng.normal(size=(200, 8)) * (rng.random((200, 8)) < density),
        rng.normal(size=classes * 8),
    )

    def gradients(i, x):
        shares = softmax(A[i] @ x.reshape(classes, 8).T, axis=1)
        return (shares[:, :, None] * A[i, None]).reshape(len(i), -1) + 0.01 * x

    shares = softmax(A @ x.reshape(classes, 8).T, axis=1)
    true = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(a, a)) for p, a in zip(shares, A, strict=True)
    )
    oracle, _ = bind(FiniteSum(gradients, 200, mu=0.01, batched=True), x, SAGA(), 0)
    request = Request(x, np.ones(len(x)), 1e-3, 1e9, True, 0)
    sums = Passes(oracle, 1, range(200)).curvature(Sample(1, 0), request, np.zeros(1, int))
    error = sums[:-4].reshape(true.shape) - np.triu(true + 2 * np.eye(len(x)))
    assert abs(error).max() < 0.1 * true.max() and sums[-3] <= 200 * classes


@numba.njit
def reading(i, x, A, y, scratch):
    return (A[i] @ x - y[i]) * A[i] + 0.1 * x


@numba.njit
def counting(i, x, A, y, scratch):
    scratch[0] += 1
    return reading(i, x, A, y, scratch)


@numba.njit
def writing_unseen(i, x, A, y, scratch):
    return np.dot(np.eye(5), reading(i, x, A, y, scratch), scratch)


@numba.njit
def value(i, x, A, y, scratch):
    return (A[i] @ x - y[i]) ** 2 / 2 + 0.05 * (x @ x)


@pytest.mark.parametrize("gradient", [counting, writing_unseen])
def test_a_compiled_function_may_write_to_its_args(gradient):
    ridge, scratch = Ridge(n=60_000), np.zeros(5)
    problem = ridge.problem(gradient, value=value, args=(ridge.A, ridge.y, scratch))
    result = minimize(problem, ridge.x0, tol=1e-14)
    assert ridge.excess(result.x) <= result.gap <= 1e-14
    assert_allclose(result.objective, np.mean((ridge.A @ result.x - ridge.y) ** 2) / 2, rtol=1e-4)
    assert gradient is writing_unseen or scratch[0] == result.queries


def test_threads_that_are_asked_for_share_a_python_function():
    ridge, callers = Ridge(n=6), []
    problem = ridge.problem(
        lambda *at: callers.append(threading.get_ident()) or ridge.gradient(*at)
    )
    result = minimize(problem, ridge.x0, backend=Threads(2))
    assert ridge.excess(result.x) <= result.gap <= 1e-8
    assert len(set(callers)) == 2 and len(callers) == result.queries


def test_mu_0_proves_nothing_but_an_l2_penalty_does():
    ridge = Ridge(mu=0)
    result = minimize(ridge.problem(), ridge.x0, tol=1e-9)
    assert (result.status, result.gap) == ("stationary", None) and result.stationarity <= 1e-9
    assert "does not bound the excess" in result.message
    result = minimize(ridge.problem(penalty=Penalty(l2=0.1)), ridge.x0, tol=1e-12)
    assert result.status == "certified" and Ridge().excess(result.x) <= result.gap <= 1e-12


@pytest.mark.parametrize("seed", [1122, 1199])
def test_a_far_start_where_the_hessian_vanishes(seed):
    sum_ = Awkward(seed)
    sum_.mu = 0
    assert minimize(sum_.problem(), sum_.x0, tol=1e-6).status == "stationary"


def test_a_sum_without_a_minimum_ends():
    result = minimize(FiniteSum(lambda i, x: np.ones(2), 3), np.zeros(2))
    assert result.status == "non_finite" and np.isfinite(result.x).all()


@pytest.mark.parametrize("name", ["mu", "L"])
@pytest.mark.parametrize("n", [40, 8000])
def test_a_contradicted_constant(name, n):
    ridge = Ridge(n=n, scale=np.array([3, 1, 1, 1, 0.1]))
    result = minimize(ridge.problem(**{name: 0.5}, batched=True), np.ones(5))
    assert (result.status, result.gap) == ("contradicted", None)
    assert result.cause.startswith(f"{name} = 0.5")


@pytest.mark.parametrize("backend", [None, Threads(2)])
@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        (lambda g: g[:2], "function_failed", "has the shape (2,), but must have (5,)"),
        (lambda g: 1 / 0, "function_failed", "ZeroDivisionError"),
        (lambda g: g * np.nan, "non_finite", "The gradient of component 7 is not finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:minimize ended early")
def test_a_gradient_that_goes_wrong_leaves_the_last_good_point(answer, status, cause, backend):
    ridge, calls, points = Ridge(), itertools.count(), []

    def gradient(i, x):
        wrong = next(calls) >= 120 and i == 7
        return answer(ridge.gradient(i, x)) if wrong else ridge.gradient(i, x)

    result = minimize(
        ridge.problem(gradient), ridge.x0, backend=backend, callback=lambda x, _: points.append(x)
    )
    assert (result.status, result.gap, result.queries) == (status, None, next(calls))
    assert cause in result.cause and ridge.excess(result.x) < ridge.excess(ridge.x0)
    assert_array_equal(result.x, points[-2])


def test_a_gradient_that_is_not_finite_at_the_start_is_named():
    problem = FiniteSum(lambda i, x: np.where(i == 5003, np.nan, x - i), 9000, batched=True)
    result = minimize(problem, 0.0)
    assert (result.status, result.x) == ("non_finite", 0) and "component 5003" in result.cause


def test_a_step_that_overflows_in_python_is_shortened():
    result = minimize(FiniteSum(lambda i, x: math.exp(x) - 2 + 1e-6 * x, mu=1e-6), -500.0)
    assert result.status == "certified" and result.x == pytest.approx(math.log(2), abs=1e-5)


def test_no_query_leaves_the_bounds():
    ridge = Ridge(n=300)
    ridge.A[:, 0] *= -1

    def gradient(i, x):
        assert x.min() >= 0
        return ridge.gradient(i, x)

    result = minimize(ridge.problem(gradient, penalty=Penalty(positive=True)), -np.ones(5))
    assert result.status == "certified" and result.bill["curvature"] and 0 in result.x


def test_a_prox_that_only_looks_like_bounds_gets_no_false_certificate():
    def prox(x, step):
        """Of 1e-14·max(x − 1000, 0). With a step of 1, rounding hides it."""
        return x - np.clip(x - 1e3, 0, step * 1e-14)

    problem = FiniteSum(lambda i, x: 1e-17 * (x - 1e4), mu=1e-17, penalty=prox)
    result = minimize(problem, 0.0, tol=1e-20)
    assert result.status == "certified" and result.x == pytest.approx(9000, abs=0.05)


@pytest.mark.parametrize("penalty", [None, Penalty(l1=0.01), lambda x, step: x / (1 + step)])
def test_it_resumes_to_the_same_bits(penalty, tmp_path):
    ridge, saves = Ridge(n=9000), []
    problem = ridge.problem(penalty=penalty, batched=True)

    def keep(x, record):
        if record.steps:
            saves.append(shutil.copy(tmp_path / "run", tmp_path / str(record.iteration)))

    unbroken = minimize(problem, np.ones(5), tol=1e-16)
    checkpoint = Checkpoint(tmp_path / "run", every=0)
    minimize(problem, np.ones(5), tol=1e-16, checkpoint=checkpoint, callback=keep)
    assert len(saves) > 3 and unbroken.status == "certified"
    for save in saves:
        resumed = minimize(problem, np.ones(5), tol=1e-16, checkpoint=save)
        assert_array_equal(resumed.x, unbroken.x)
        assert resumed.bill == unbroken.bill | {"checkpoints": 2 * ridge.n}


def test_a_checkpoint_of_the_old_default_goes_on_as_saga(tmp_path):
    minimize(S1, 0.0, SAGA(), tol=1e-9, steps=10, checkpoint=tmp_path / "run")
    resumed = minimize(S1, 0.0, tol=1e-9, checkpoint=tmp_path / "run")
    assert resumed.method == "saga" and resumed.x == minimize(S1, 0.0, SAGA(), tol=1e-9).x
