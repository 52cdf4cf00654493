"""Two quadratics in one variable, worked by hand in fractions."""

from fractions import Fraction as F

import pytest
from quadratics import S1, s1_gradient

from sagafit import SAG, SAGA, SGD, SVRG, FiniteSum, Penalty, Stepper, minimize
from sagafit.finite_sum.methods import steps
from sagafit.theory import update

STEP = F(1, 18)


def after_two_steps(first=0):
    return Stepper(S1, F(0), SAGA(STEP)).step(first).step(1)


@pytest.mark.parametrize("first", [0, 1])
def test_s1(first):
    run = Stepper(S1, F(0), SAGA(STEP))
    assert (list(run.table), run.mean) == ([-1, 3], 1)
    assert run.step(first).x == F(-1, 18)
    assert (run.step(1).direction, run.x) == (F(5, 6), F(-11, 108))
    assert (list(run.table), run.mean) == ([-1, F(17, 6)], F(11, 12))


@pytest.mark.parametrize("x0", [0, F(0)])
def test_s1_through_minimize(x0):
    result = minimize(S1, x0, SAGA(step=STEP, order=[0, 1]), steps=2)
    assert type(result.x) is F and result.x == F(-11, 108)
    assert (list(result.table), result.table_mean) == ([-1, F(17, 6)], F(11, 12))
    assert result.average == (F(-1, 18) + F(-11, 108)) / 2
    assert (result.status, result.gap, result.guarantee.failed) == (
        "budget_finished",
        None,
        "sampling",
    )


def test_s2():
    assert after_two_steps().next_direction() == (F(43, 54), F(1, 2916))
    assert [after_two_steps().step(i).direction for i in (0, 1)] == [F(22, 27), F(7, 9)]


def test_s3():
    saga, svrg = (minimize(S1, 0, method(STEP, order=[0, 1])) for method in (SAGA, SVRG))
    assert (saga.queries, saga.bill) == (4, {"table": 2, "steps": 2})
    assert (svrg.queries, svrg.bill) == (6, {"snapshots": 2, "steps": 4})


def expected_second_direction():
    return sum(Stepper(S1, F(0), SAGA(STEP)).step(0).step(i).direction for i in (0, 1)) / 2


@pytest.mark.parametrize(
    ("replace_entry", "update_mean", "biased"),
    [(False, False, None), (True, False, 1), (False, True, F(5, 6)), (True, True, F(17, 18))],
)
def test_s4_each_wrong_order_of_updates_shows_as_bias(
    replace_entry, update_mean, biased, monkeypatch
):
    def too_early(entries):
        propose, commit = update.update_rule(entries)

        def wrong(data, batch, weights, rate, fresh, old, tabled, vectors, keep):
            table, mean = old.copy(), vectors[update.MEAN].copy()
            vectors[update.MEAN] += update_mean * (fresh[0] - old[batch[0]]) / 2
            table[batch[0]] = fresh[0] if replace_entry else old[batch[0]]
            length = propose(data, batch, weights, rate, fresh, table, tabled, vectors, keep)
            vectors[update.MEAN] = mean
            return length

        return wrong, commit

    monkeypatch.setattr(steps, "update_rule", too_early)
    assert sum(s1_gradient(i, F(-1, 18)) for i in (0, 1)) / 2 == F(8, 9)
    assert expected_second_direction() == (biased or F(8, 9))


def test_s5():
    problem = FiniteSum(lambda i, x: x - 1 if i == 0 else x + 1, n=2)

    def run():
        return Stepper(problem, F(2), SAGA(F(1, 10), initial_table=[-1, 2]))

    assert run().next_direction() == (2, F(1, 4))
    assert Stepper(problem, F(2), SGD(F(1, 10))).next_direction() == (2, 1)
    outcomes = [(each.direction, each.x) for each in (run().step(0), run().step(1))]
    assert outcomes == [(F(5, 2), F(7, 4)), (F(3, 2), F(37, 20))]


@pytest.mark.parametrize(
    ("method", "x"),
    [
        (SGD(STEP, order=[0, 1]), F(1, 18) - F(19, 6) / 18),
        (SAG(STEP, order=[0, 1]), F(-1, 18) - F(11, 12) / 18),
        (SVRG(STEP, order=[1, 0]), F(-1, 18) - F(17, 18) / 18),
        (SAGA(lambda k: F(1, 18 * (k + 1)), order=[0, 1]), F(-1, 18) - F(5, 6) / 36),
        (SAGA(STEP, order=[0, 1], probabilities=[1, 3]), F(-1, 18) - F(8, 9) / 18),
        (SAGA(STEP, order=[0, 0, 1, 1], batch_size=2), F(-11, 108)),
        (SAG(STEP, order=[0, 0, 1, 1], batch_size=2), F(-1, 18) - F(11, 12) / 18),
    ],
)
def test_two_steps_of_each_variant(method, x):
    assert minimize(S1, F(0), method).x == x


def test_an_exact_prox_and_an_exact_certificate():
    problem = FiniteSum(s1_gradient, 2, L=3, mu=2, penalty=Penalty(l1=F(1, 2), l2=1))
    result = minimize(problem, F(0), SAGA(STEP), steps=1, tol=F(1, 10**6))
    assert result.x == F(-1, 36) / F(19, 18)
    assert result.gap == (3 * result.x + F(1, 2)) ** 2 / 4


def test_an_exact_run_to_a_tolerance():
    result = minimize(S1, F(0), tol=F(1, 10**8))
    assert result.status == "certified"
    assert result.gap == (result.x + F(1, 2)) ** 2 <= F(1, 10**8)
