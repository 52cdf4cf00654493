"""Real threads under the commit rule."""

import itertools
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from quadratics import Ridge

from sagafit import SAGA, DelayedGD, FiniteSum, Penalty, Threads, minimize


def test_a_parallel_run_is_certified_and_replays_to_the_same_bits():
    ridge, calls = Ridge(n=8), []
    problem = ridge.problem(lambda i, x: calls.append(i) or ridge.gradient(i, x))
    result = minimize(problem, ridge.x0, DelayedGD(2), tol=1e-10, backend=Threads(3))
    assert result.status == "certified" and ridge.excess(result.x) <= result.gap
    assert result.queries == len(calls) and result.guarantee
    assert all(0 <= commit - read <= 2 for commit, read in result.version_log)
    assert_array_equal(
        minimize(problem, ridge.x0, DelayedGD(2, reads=result.version_log)).x, result.x
    )


def test_a_parallel_run_with_a_penalty_resumes(tmp_path):
    problem, x0 = Ridge(n=8).problem(penalty=Penalty(l1=0.1)), np.ones(5)
    options = {"tol": 1e-10, "backend": Threads(3), "checkpoint": tmp_path / "run"}
    first = minimize(problem, x0, DelayedGD(2), steps=30, **options)
    resumed = minimize(problem, x0, DelayedGD(2), **options)
    assert resumed.status == "certified" and resumed.version_log[:30] == first.version_log
    assert resumed.bill["steps"] == 8 * resumed.traffic.accepted == 8 * resumed.steps
    assert_array_equal(minimize(problem, x0, DelayedGD(2, reads=resumed.version_log)).x, resumed.x)


def test_workers_overlap():
    meeting = threading.Barrier(2, timeout=10)
    calls = itertools.count()

    def gradient(i, x):
        if next(calls) < 2:
            meeting.wait()
        return x

    result = minimize(FiniteSum(gradient, L=1), 1.0, DelayedGD(1), steps=10, backend=Threads(2))
    assert result.steps == 10 and result.traffic.delays[1] > 0


def test_a_late_result_is_refused_and_billed():
    calls, overtaken = itertools.count(), threading.Event()

    def gradient(i, x):
        call = next(calls)
        if call == 0:
            assert overtaken.wait(10)
        elif call >= 8:
            overtaken.set()
            time.sleep(0.005)
        return x

    result = minimize(FiniteSum(gradient, L=1), 1.0, DelayedGD(2), steps=30, backend=Threads(2))
    traffic = result.traffic
    assert traffic.refused >= 1 and result.bill["refused"] == traffic.refused
    assert traffic.accepted == result.bill["steps"] == sum(traffic.delays.values()) == 30
    assert result.queries == next(calls)
    assert 0 <= traffic.snapshot_copies - result.queries <= traffic.in_flight  # it may not start
    assert max(traffic.delays) <= 2 and traffic.seconds > 0


def test_each_worker_reads_one_whole_version_however_it_treats_it():
    def gradient(i, x):
        first = x[0]
        time.sleep(0.001)
        assert (x == first).all()
        x[::2] = np.nan
        return np.full(len(x), first)

    result = minimize(
        FiniteSum(gradient, L=1), np.ones(1000), DelayedGD(3), steps=50, backend=Threads(4)
    )
    assert result.status == "outside_theorem" and len(set(result.x)) == 1


def test_a_workers_exception_ends_the_run_and_its_threads():
    problem = FiniteSum(lambda i, x: x if x > 0.5 else 1 / 0, L=1)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        result = minimize(problem, 1.0, DelayedGD(1), steps=99, backend=Threads(2))
    assert result.status == "function_failed" and 0 < result.x <= 0.5
    for thread in threading.enumerate():
        if thread.name.startswith("sagafit"):
            thread.join(5)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": SAGA()}, "SAGA is serial"),
        ({"method": DelayedGD(1, delay=1)}, "timing sets the delays"),
    ],
)
def test_what_cannot_run_on_a_backend(options, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(Ridge().problem(), np.zeros(5), backend=Threads(2), **options)


def test_a_buffer_that_threads_share_is_refused():
    buffer, meeting, calls = np.empty(3), threading.Barrier(2, timeout=10), itertools.count()

    def gradient(i, x):
        if next(calls) < 2:
            meeting.wait()
        return np.multiply(x, 1, out=buffer)

    with pytest.warns(RuntimeWarning, match="one buffer from several threads"):
        result = minimize(
            FiniteSum(gradient, L=1, mu=1), np.ones(3), DelayedGD(2), backend=Threads(2)
        )
    assert result.gap is None


def test_after_a_failure_the_workers_stop_and_the_bill_is_exact():
    calls = itertools.count()

    def gradient(i, x):
        time.sleep(0.001)
        return x if next(calls) != 45 else 1 / 0

    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        result = minimize(FiniteSum(gradient, 2000, L=1), 1.0, DelayedGD(2), backend=Threads(3))
    assert result.queries == next(calls) < 2000
