"""Bounded delay in fractions: six worked examples, and the theorem on random legal histories."""

import tracemalloc
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quadratics import points, quadratics

from sagafit import DelayedGD, FiniteSum, Penalty, budget, minimize
from sagafit.theory import delay

D1 = FiniteSum(lambda i, x: x * [1, 4], L=4, mu=1, value=lambda i, x: x @ (x * [1, 4]) / 2)
PARABOLA = FiniteSum(lambda i, x: x, L=1, mu=1, value=lambda i, x: x * x / 2)


def path(tau, step, steps):
    return minimize(PARABOLA, F(1), DelayedGD(tau, step, trajectory=True), steps=steps)


def test_d1():
    method = DelayedGD(tau=2, step=F(1, 24), reads=[0, 0, 0, 3, 2, 4], trajectory=True)
    result = minimize(D1, [1, 1], method, steps=6, D0=F(5, 2))
    assert [" ".join(map(str, x)) for x in result.trajectory[1:]] == [
        *("23/24 5/6", "11/12 2/3", "7/8 1/2"),
        *("161/192 5/12", "461/576 11/36", "3527/4608 17/72"),
    ]
    assert (result.objective, result.history_energy) == (F(17174705, 42467328), F(91627, 2654208))
    assert result.objective + result.history_energy == F(2071193, 4718592)
    assert result.guarantee.bound == F(740179445, 382205952)
    assert (result.status, result.gap, result.bill) == ("budget_finished", None, {"steps": 6})
    assert result.version_log == [(0, 0), (1, 0), (2, 0), (3, 3), (4, 2), (5, 4)]
    assert result.declared == {"mu": 1, "L": 4, "tau": 2, "step": F(1, 24)}


def test_d2():
    result = path(1, F(3, 2), 7)
    assert result.trajectory == [1, F(-1, 2), -2, F(-5, 4), F(7, 4), F(29, 8), 1, F(-71, 16)]
    assert (result.status, result.guarantee.failed) == ("outside_theorem", "step")
    undelayed = minimize(PARABOLA, F(1), DelayedGD(0, F(3, 2)), tol=F(1, 10**6))
    assert undelayed.status == "certified" and not undelayed.guarantee


def test_d3():
    assert path(1, 1, 11).trajectory == [1, 0, -1, -1, 0, 1] * 2
    # Commit 2 reads the gradient of x1 = 0, and leaves x at −1.
    result = minimize(PARABOLA, F(1), DelayedGD(1, F(1)), steps=3, tol=F(1, 100))
    assert result.gap == result.x**2 / 2
    assert (result.status == "certified") == (result.x == 0)


def test_d4():
    assert delay.is_stable(F(3, 4), 1, tau=1) and not delay.is_stable(F(3, 4), 1, tau=2)
    assert abs(path(1, F(3, 4), 99).x) < 1e-3 and abs(path(2, F(3, 4), 99).x) > 10
    assert not delay.is_stable(1, 1, tau=1) and not delay.is_stable(2, 1, tau=0)


@given(st.integers(0, 12), st.floats(0.01, 2.5))
def test_stability_agrees_with_the_roots_of_the_recurrence(tau, step):
    polynomial = np.polyadd([1, -1] + [0] * tau, [step])
    radius = abs(np.roots(polynomial)).max(initial=0)
    assert delay.is_stable(step, 1, tau) == (radius < 1) or radius == pytest.approx(1)


def test_d5():
    before, after = path(2, F(1, 6), 13), path(2, F(1, 6), 14)
    assert (before.x, after.x) == (F(-7, 7776), F(-1, 432)) and after.objective > before.objective
    energies = [result.objective + result.history_energy for result in (before, after)]
    assert energies[1] <= F(5, 6) * energies[0]


@pytest.mark.parametrize(
    ("tau", "step", "commits"), [(1, F(1, 16), 86), (2, F(1, 24), 130), (5, F(1, 48), 263)]
)
def test_d6(tau, step, commits):
    assert delay.safe_step(4, tau) == step
    assert delay.budget(F(1, 100), step, 1, F(5, 2)) == commits
    assert budget(D1, [1.0, 1], DelayedGD(tau), tol=0.01, D0=2.5) == commits
    assert delay.budget(3, step, 1, F(5, 2)) == 0


@settings(max_examples=80)
@given(
    quadratics(), points, st.integers(0, 4), st.fractions(F(1, 4), 1, max_denominator=4), st.data()
)
def test_the_energy_contracts_for_every_legal_history(sum_, x0, tau, share, data):
    reads = [data.draw(st.integers(max(0, k - tau), k)) for k in range(8)]
    L, step = sum_.L, share / (2 * sum_.L * (tau + 1))
    result = minimize(sum_.problem(), x0, DelayedGD(tau, step, reads=reads, trajectory=True))
    xs, q = result.trajectory, 1 - step * sum_.mu

    def energy(k):
        moves = [
            (tau + 1 - i) * ((xs[k - i + 1] - xs[k - i]) ** 2).sum()
            for i in range(1, min(tau, k) + 1)
        ]
        return sum_.excess(xs[k]) + step * L**2 * tau * sum(moves)

    for k, read in enumerate(reads):
        assert (xs[k + 1] == xs[k] - step * sum_.whole(xs[read])).all()
        assert energy(k + 1) <= q * energy(k)
    assert energy(8) == sum_.excess(xs[8]) + result.history_energy
    assert result.guarantee.bound == q**8 * (sum_.whole(x0) ** 2).sum() / (2 * sum_.mu)
    assert ((xs[8] - sum_.optimum) ** 2).sum() <= 2 * result.guarantee.bound / sum_.mu


@pytest.mark.parametrize(
    ("method", "commit"),
    [
        (DelayedGD(1, reads=[0, 0, 0]), 2),
        (DelayedGD(1, reads=[0, 2, 1]), 1),
        (DelayedGD(1, reads=[-1, 0, 1]), 0),
        (DelayedGD(1, delay=2), 2),
        (DelayedGD(1, delay=lambda k: -k), 1),
    ],
)
def test_an_illegal_version_is_named_and_costs_nothing(method, commit):
    result = minimize(PARABOLA, F(1), method, steps=3)
    assert (result.status, result.steps, result.queries) == ("invalid_version", commit, commit)
    assert result.cause.startswith(f"Commit {commit} reads") and not result.guarantee


def test_divergence_to_infinity_keeps_a_finite_point():
    result = minimize(FiniteSum(lambda i, x: x), 1.0, DelayedGD(1, 1.5), steps=10**4)
    assert result.status == "non_finite" and np.isfinite(result.x)


@pytest.mark.parametrize("schedule", [None, 1, "random", lambda k: k % 4])
def test_a_run_to_a_tolerance_chooses_its_own_step(schedule):
    result = minimize(D1, [1.0, 1], DelayedGD(3, delay=schedule), tol=1e-12)
    assert result.status == "certified" and result.objective <= result.gap <= 1e-12
    assert result.step == 1 / 32 and result.objective <= result.guarantee.bound
    assert max(result.traffic.delays) == (1 if schedule == 1 else 3)


def test_working_memory_is_tau_plus_one_versions():
    problem, x0 = FiniteSum(lambda i, x: x, L=1, mu=1), np.ones(10**5)
    tracemalloc.start()
    minimize(problem, x0, DelayedGD(3), steps=300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * x0.nbytes


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DelayedGD(-1), "tau must be"),
        (lambda: DelayedGD(1, reads=[0.5]), "reads must be integers"),
        (lambda: minimize(D1, [1, 1], DelayedGD(1, reads=[0]), steps=2), "only 1 reads"),
        (lambda: minimize(FiniteSum(D1.gradient), [1, 1], DelayedGD(1)), "needs a step"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("penalty", [Penalty(l1=2), lambda x, t: x - np.clip(x, -2 * t, 2 * t)])
def test_a_penalty_is_certified_but_has_no_bound(penalty):
    """The optimum is (0, 1/2). Two commits read x0 = (1, 1), whose gradient is (0, 0)."""
    problem = FiniteSum(lambda i, x: (x - 1) * [1, 4], L=4, mu=1, penalty=penalty)
    result = minimize(problem, [1, 1], DelayedGD(1, F(1, 16)), steps=2)
    assert (list(result.x), result.status) == ([F(3, 4), F(3, 4)], "outside_theorem")
    result = minimize(problem, [1.0, 1], DelayedGD(2, delay="random"), tol=1e-12)
    assert (result.status, result.guarantee.failed, result.x[0]) == ("certified", "penalty", 0)
    assert 2 * (result.x[1] - 0.5) ** 2 <= result.gap <= 1e-12
