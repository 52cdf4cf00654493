"""Nothing that the user's function does can corrupt a run or earn a false certificate."""

from fractions import Fraction

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from quadratics import S1, Ridge, s1_gradient

from sagafit import SAGA, SGD, SVRG, DelayedGD, FiniteSum, Halt, Penalty, Stepper, minimize


def failing_at(call, answer):
    ridge = Ridge()
    return ridge, ridge.problem(
        lambda i, x: (g := ridge.gradient(i, x), answer(g) if ridge.calls == call else g)[1]
    )


def clean(steps):
    return minimize(Ridge().problem(), np.zeros(5), steps=steps)


@pytest.mark.parametrize(
    "answer", [lambda g: 1 / 0, lambda g: g[:2], lambda g: 1.0, lambda g: None]
)
def test_a_failing_call_keeps_the_last_good_point(answer):
    ridge, problem = failing_at(100, answer)
    with pytest.warns(RuntimeWarning, match="function_failed"):
        result = minimize(problem, ridge.x0, steps=500)
    assert (result.steps, result.queries, result.gap) == (59, 100, None)
    assert isinstance(result.error, ZeroDivisionError | ValueError)
    assert_array_equal(result.x, clean(59).x)
    assert_array_equal(result.table, clean(59).table)


@pytest.mark.parametrize("penalty", [None, Penalty(l1=1e-30)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite(bad, penalty):
    ridge, problem = failing_at(100, lambda g: g + bad)
    result = minimize(ridge.problem(problem.gradient, penalty=penalty), ridge.x0, steps=500)
    assert (result.status, result.steps) == ("non_finite", 59)
    assert_array_equal(result.x, clean(59).x)
    assert np.isfinite(result.table).all()


def test_divergence_ends_at_a_finite_point():
    result = minimize(S1, 0.0, SAGA(step=10), tol=1e-6)
    assert result.status == "non_finite" and np.isfinite(result.x)


def test_an_incomplete_first_fill_takes_no_step():
    ridge, problem = failing_at(30, lambda g: 1 / 0)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        result = minimize(problem, ridge.x0, SAGA())
    assert (result.status, result.steps, result.bill) == ("incomplete_table", 0, {"table": 30})
    assert result.table is None and not result.x.any()
    assert minimize(S1, 0.0, SAGA(initial_table=[1.0])).status == "incomplete_table"


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_a_mistake_in_the_first_call_is_raised(method):
    with pytest.raises(ValueError, match=r"component 0 has the shape \(2,\), but must have \(5,\)"):
        minimize(failing_at(1, lambda g: g[:2])[1], np.zeros(5), method)


def test_a_compiled_function_that_fails():
    @numba.njit
    def gradient(i, x):
        return (x - 1)[: 1 if x[0] > 0.5 else 2]

    with pytest.warns(RuntimeWarning, match="shape of x"):
        result = minimize(FiniteSum(gradient, L=1), np.zeros(2), steps=9)
    assert (result.steps, result.queries) == (2, 4) and result.x == pytest.approx(5 / 9)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("method", [SAGA(batch_size=3), SVRG(batch_size=3)], ids=["saga", "svrg"])
def test_a_reused_buffer_and_writes_to_the_arguments_do_no_harm(method, batched):
    ridge, buffers = Ridge(), {}

    def careless(i, x):
        gradient = ridge.gradient(i, x)
        buffer = buffers.setdefault(gradient.shape, gradient)
        buffer[:], x[:] = gradient, np.nan
        i *= 0
        return buffer

    x0 = np.zeros(5)
    results = [
        minimize(ridge.problem(function, batched=batched), x0, method, steps=50)
        for function in (careless, None)
    ]
    assert_array_equal(results[0].x, results[1].x)
    assert not x0.any()


def test_a_mean_that_no_longer_matches_is_found_by_the_next_audit():
    ridge = Ridge()
    run = Stepper(ridge.problem(), ridge.x0)
    for _ in range(900):
        run.step()
    state_step = run.state.audits[-1].step
    assert run.audit().passed
    run.state.old[3, 0] += 1e-6
    with pytest.raises(Halt, match="table_mismatch"):
        for _ in range(5000):
            run.step()
    assert_array_equal(run.x, clean(state_step).x)


def test_the_last_audit_takes_a_certificate_away(monkeypatch):
    tables, new_table = [], SAGA.new_table
    monkeypatch.setattr(
        SAGA, "new_table", lambda *given: tables.append(new_table(*given)) or tables[0]
    )
    result = minimize(S1, -0.5, SAGA(), tol=1e-6, callback=lambda x, record: tables[0].fill(7))
    assert (result.status, result.gap) == ("table_mismatch", None)


def test_rounding_alone_passes_the_audits_of_a_long_run_from_far_away():
    ridge = Ridge()
    result = minimize(ridge.problem(), np.full(5, 1e12), steps=60_000)
    assert result.status == "budget_finished" and len(result.audits) > 2
    assert ridge.excess(result.x) < 1e-25 and result.guarantee


def test_a_table_that_will_not_fit_is_refused_before_any_query():
    result = minimize(FiniteSum(lambda i, x: x, n=10**12, L=1), np.ones(10**4), SAGA())
    assert (result.status, result.queries) == ("table_too_large", 0)
    assert "SVRG" in result.message and "table_folder" in result.message


def test_a_table_on_disk_gives_the_same_bits(tmp_path):
    problem, x0 = Ridge().problem(), np.zeros(5)
    assert minimize(problem, x0, SAGA(memory_limit=100)).status == "table_too_large"
    result = minimize(problem, x0, SAGA(memory_limit=100, table_folder=tmp_path), steps=400)
    assert_array_equal(result.x, clean(400).x)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", [SAGA(), SVRG()], ids=["saga", "svrg"])
@pytest.mark.parametrize(
    ("declared", "name"),
    [({"L": 2.99}, "L"), ({"mu": 2.01}, "mu"), ({"L_mean": 1.9, "mu": 1}, "L_mean")],
)
def test_wrong_constants_certify_nothing(declared, name, method):
    result = minimize(
        FiniteSum(s1_gradient, **{"n": 2, "L": 3, "mu": 2} | declared), 0.0, method, tol=1e-6
    )
    assert (result.status, result.gap, bool(result.guarantee)) == ("contradicted", None, False)
    assert result.cause.startswith(f"{name} = ")


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_a_wrong_mu_is_found_in_a_direction_that_the_start_hides(method):
    problem = FiniteSum(lambda i, x: np.array([10, 0.01]) * x, n=3, L=10, mu=1)
    assert minimize(problem, [100.0, 1], method, tol=1e-6).status == "contradicted"


def test_one_steep_component_among_many_is_found_without_a_tolerance():
    problem = FiniteSum(lambda i, x: (5 if i == 700 else 1) * (x - 1), n=1000, L=1)
    result = minimize(problem, 0.0, SAGA(order="permuted"), steps=1000)
    assert result.status == "contradicted" and "component 700" in result.cause


@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_float32_gradients_do_not_contradict_tight_constants(method):
    centres = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
    problem = FiniteSum(lambda i, x: 3 * (x.astype(np.float32) - centres[i]), 9, L=3, mu=3)
    assert minimize(problem, np.zeros(4), method, tol=1e-30).status == "stalled"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: FiniteSum(s1_gradient, n=0), "n must be"),
        (lambda: FiniteSum(s1_gradient, L=np.nan), "L must be"),
        (lambda: FiniteSum(s1_gradient, L=1, mu=2), "mu cannot exceed L"),
        (lambda: FiniteSum(s1_gradient, penalty="l1"), "penalty must be a function"),
        (lambda: Penalty(l1=-1), "at least 0"),
        (lambda: SAGA(step=-1), "step must be"),
        (lambda: SGD(order="random"), "order must be"),
        (lambda: minimize(S1, 0.0, SAGA(order=[0, 2])), "indices from 0 to 1"),
        (lambda: minimize(S1, 0.0, SAGA(probabilities=[1, 0])), "2 numbers above 0"),
        (lambda: minimize(S1, np.nan), "x0 contains NaN"),
        (lambda: minimize(S1, 0.0, SAGA), "such as sagafit.SAGA()"),
        (lambda: minimize(S1, 0.0, steps=1.5), "steps must be"),
        (lambda: minimize(s1_gradient, 0.0), "must be a FiniteSum"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


@pytest.mark.parametrize("gradient", [lambda i, x: x, lambda i, x: x[::-1][::-1]])
def test_a_long_compiled_gradient_that_is_a_view_of_x(gradient):
    compiled, plain = (
        minimize(FiniteSum(function, n=3, L=1), np.arange(300.0), steps=40).x
        for function in (numba.njit(gradient), gradient)
    )
    assert_array_equal(compiled, plain)


@pytest.mark.parametrize(
    "problem",
    [
        FiniteSum(
            lambda i, x: 1 / (1 + np.exp(-x.astype("f4"))) - 0.5 + 0.1 * x, 3, L=0.35, mu=0.1
        ),
        FiniteSum(
            lambda i, x: np.float32(100) + np.float32(x) - np.float32(100 + i / 7), 9, L=1, mu=1
        ),
    ],
)
@pytest.mark.parametrize("method", [None, SAGA()], ids=["default", "saga"])
def test_cancellation_in_float32_is_not_a_contradiction(method, problem):
    assert minimize(problem, np.full(2, 0.1), method, tol=1e-9).status == "certified"


def test_a_flat_component_contradicts_mu_each():
    problem = FiniteSum(lambda i, x: 2 * i * (x - 1), 2, L=2, mu_each=1)
    assert minimize(problem, 0.0, steps=20).cause.startswith("mu_each = 1")


def test_an_exact_run_has_no_rounding_bound_for_float32():
    problem = FiniteSum(lambda i, x: x, L=2, mu=1 + Fraction(1, 10**7))
    assert minimize(problem, Fraction(1), tol=0.01).status == "contradicted"


@pytest.mark.parametrize("method", [SAGA(100), DelayedGD(1, 100)])
def test_fractions_may_outgrow_floats(method):
    result = minimize(S1, Fraction(0), method, steps=600, tol=0.01)
    assert result.steps == 600 and result.gap == (result.x + Fraction(1, 2)) ** 2 > 10**400


def test_the_gap_of_a_diverged_run_is_still_a_bound():
    result = minimize(
        FiniteSum(lambda i, x: x - i, 10, L=1, mu=1), 0.0, SAGA(10), steps=200, tol=1e-8
    )
    assert abs(result.x) > 1e160 and result.gap == np.inf
