"""The theorems hold exactly, on random quadratics and over every possible draw."""

import itertools
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quadratics import S1, points, quadratics, s1_gradient

from sagafit import SAG, SAGA, SGD, SVRG, FiniteSum, Penalty, Stepper, budget, minimize
from sagafit.theory import saga

pasts = st.lists(st.integers(0, 5), max_size=5)
quick = settings(max_examples=40)


def stepper(sum_, x0, method, draws):
    run = Stepper(sum_.problem(), x0, method)
    for batch in draws:
        run.step(np.array(batch) % sum_.n)
    return run


@quick
@given(quadratics(), points, pasts, st.sampled_from([SAGA, SAG]), st.integers(1, 3))
def test_the_mean_is_the_tables(sum_, x0, past, kind, size):
    run = stepper(sum_, x0, kind(batch_size=size), [[i, i, i + 1][:size] for i in past])
    assert (run.mean == run.table.sum(axis=0) / sum_.n).all()
    assert run.audit().error == 0


@quick
@given(
    quadratics(),
    points,
    pasts,
    st.sampled_from([SAGA, SVRG, SGD]),
    st.booleans(),
    st.integers(1, 2),
)
def test_the_direction_is_unbiased_with_the_stated_variance(sum_, x0, past, kind, weighted, size):
    odds = [1 + i * weighted for i in range(sum_.n)]
    method = kind(F(1, 50), probabilities=odds if weighted else None, batch_size=size)
    past = [[i] * size for i in past]
    run, batches = (
        stepper(sum_, x0, method, past),
        list(itertools.product(range(sum_.n), repeat=size)),
    )
    chances = [np.prod([F(odds[i], sum(odds)) for i in batch]) for batch in batches]
    errors = [stepper(sum_, x0, method, [*past, b]).direction - sum_.whole(run.x) for b in batches]
    assert not sum(p * e for p, e in zip(chances, errors, strict=True)).any()
    mean, variance = run.next_direction()
    assert (mean == sum_.whole(run.x)).all()
    assert variance == sum(p * (e @ e) for p, e in zip(chances, errors, strict=True))


@quick
@given(quadratics(), points, pasts)
def test_the_variance_identity(sum_, x0, past):
    run = stepper(sum_, x0, SAGA(), past)
    e = np.array([sum_.gradient(i, run.x) for i in range(sum_.n)]) - run.table
    centred = e - e.sum(axis=0) / sum_.n
    assert run.next_direction().variance == (centred**2).sum() / sum_.n <= (e**2).sum() / sum_.n


@quick
@given(quadratics(), points, pasts)
def test_sag_is_pulled_towards_its_stale_mean(sum_, x0, past):
    run = stepper(sum_, x0, SAG(), past)
    mean = sum(stepper(sum_, x0, SAG(), [*past, i]).direction for i in range(sum_.n)) / sum_.n
    assert (mean - sum_.whole(run.x) == (1 - F(1, sum_.n)) * (run.mean - sum_.whole(run.x))).all()
    assert (run.next_direction().mean == mean).all()


@quick
@given(quadratics(), points, pasts)
def test_the_potential_contracts_in_expectation(sum_, x0, past):
    def potential(run):
        errors = run.table - [sum_.gradient(i, sum_.optimum) for i in range(sum_.n)]
        return ((run.x - sum_.optimum) ** 2).sum() + 4 * (errors**2).sum() / (6 * sum_.L) ** 2

    run = stepper(sum_, x0, SAGA(), past)
    assert run.potential(sum_.optimum) == potential(run)
    after = sum(potential(stepper(sum_, x0, SAGA(), [*past, i])) for i in range(sum_.n)) / sum_.n
    q = 1 - min(sum_.mu / (6 * sum_.L), F(1, 2 * sum_.n))
    assert after <= q * potential(run) and saga.contraction(sum_.n, sum_.L, sum_.mu) == q


@settings(max_examples=25)
@given(
    quadratics(),
    points,
    st.integers(1, 4),
    st.sampled_from(["strongly convex", "convex", "adaptive"]),
)
def test_each_reported_bound_holds_over_all_draws(sum_, x0, steps, theorem):
    declared = {
        "strongly convex": {},
        "convex": {"mu": None},
        "adaptive": {"mu_each": sum_.mu_each},
    }
    problem, step = (
        sum_.problem(**declared[theorem]),
        1 / ((3 + 3 * ("strongly" in theorem)) * sum_.L),
    )
    R2, D0, n, L = ((x0 - sum_.optimum) ** 2).sum(), sum_.excess(x0), sum_.n, sum_.L
    measure, formula = {
        "strongly convex": (
            lambda run: sum_.excess(run.x),
            L
            / 2
            * (1 - min(sum_.mu / (6 * L), F(1, 2 * n))) ** steps
            * (R2 + 2 * n * D0 / (9 * L)),
        ),
        "convex": (lambda run: sum_.excess(run.average), F(4 * n, steps) * (2 * L / n * R2 + D0)),
        "adaptive": (
            lambda run: ((run.x - sum_.optimum) ** 2).sum(),
            (1 - min(F(1, 4 * n), sum_.mu_each / (3 * L))) ** steps * (R2 + 2 * n * D0 / (3 * L)),
        ),
    }[theorem]
    guarantee = minimize(problem, x0, SAGA(step), steps=steps, R2=R2, D0=D0).guarantee
    assert (guarantee.theorem, guarantee.bound) == (f"SAGA's {theorem} bound", formula)
    orders = itertools.product(range(n), repeat=steps)
    outcomes = [measure(minimize(problem, x0, SAGA(step, order=order))) for order in orders]
    assert sum(outcomes) / len(outcomes) <= guarantee.bound


@quick
@given(quadratics(), points, st.fractions(F(1, 1000), 100))
def test_the_budget_is_the_least_that_meets_the_bound(sum_, x0, epsilon):
    squared = (sum_.whole(x0) ** 2).sum()
    start = squared / sum_.mu**2 + sum_.n * squared / (9 * sum_.L * sum_.mu)
    q, steps = saga.contraction(sum_.n, sum_.L, sum_.mu), budget(sum_.problem(), x0, tol=epsilon)
    assert sum_.L * q**steps * start / 2 <= epsilon
    assert steps == 0 or sum_.L * q ** (steps - 1) * start / 2 > epsilon


@pytest.mark.parametrize(
    ("declared", "method", "failed"),
    [
        ({}, SAGA(F(1, 20)), "step"),
        ({}, SAGA(lambda k: F(1, 18)), "step"),
        ({}, SAGA(order="permuted"), "sampling"),
        ({}, SAGA(probabilities=[1, 3]), "sampling"),
        ({}, SAGA(batch_size=2), "sampling"),
        ({}, SAGA(initial_table=[0, 0]), "table"),
        ({"penalty": Penalty(l1=1)}, SAGA(), "penalty"),
        ({"convex": False}, SAGA(), "convexity"),
        ({"L": None}, SAGA(), "constant"),
        ({"mu": None}, SAGA(F(1, 18)), "constant"),
        ({}, SAG(), "method"),
        ({}, SVRG(), "method"),
    ],
)
def test_the_hypothesis_that_failed_is_named(declared, method, failed):
    problem = FiniteSum(s1_gradient, **{"n": 2, "L": 3, "mu": 2} | declared)
    guarantee = minimize(problem, F(0), method, steps=3).guarantee
    assert (bool(guarantee), guarantee.failed, guarantee.bound) == (False, failed, None)


def test_a_component_that_turns_out_concave_voids_the_theorem_but_not_the_certificate():
    result = minimize(
        FiniteSum(lambda i, x: (5, -1)[i] * x - 1, 2, L=5, mu=2), 0.0, SAGA(), tol=1e-9
    )
    assert (result.status, result.guarantee.failed) == ("certified", "convexity")


def test_a_bound_in_expectation_is_never_a_certificate():
    result = minimize(S1, 0.0, steps=500)
    assert result.guarantee.bound < 1e-20
    assert (result.status, result.gap, result.queries) == ("budget_finished", None, 502)
    stopped_early = minimize(S1, 0.0, SAGA(), tol=1e-6).guarantee
    assert stopped_early and stopped_early.bound is None
