"""Workers die, pause, join and repeat themselves. The fit ends at the same optimum, or promptly."""

import contextlib
import itertools
import os
import signal
import threading
import time

import dask.array as da
import numpy as np
import pytest
from reference import assert_solved, make, make_text
from test_own_sum import in_blocks, problem
from waiting import wait_for_restarts

import sagafit
from sagafit.distributed.commits import Epoch
from sagafit.distributed.dask import DaskWorkers
from sagafit.distributed.sharded import ShardedProblem
from sagafit.distributed.shards import Shards

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals worker processes")
CASES = {
    "sparse": (make_text("logistic", 0, 1e-4), "saga"),
    "dense": (make("poisson", n=6000), "auto"),
}


@pytest.fixture
def at_wait(monkeypatch):
    """Run a function when the client waits for the workers for the so-manieth time."""

    def install(number, function):
        waits, wait = itertools.count(1), DaskWorkers.wait

        def interrupted(*arguments):
            if next(waits) == number:
                function()
            return wait(*arguments)

        monkeypatch.setattr(DaskWorkers, "wait", interrupted)

    return install


def fit(client, name="sparse", X=None, **options):
    case, solver = CASES[name]
    X = da.from_array(case.X, chunks=(1500, -1), asarray=False) if X is None else X
    return case.fit(lambda _: X, solver=solver, backend=sagafit.Dask(client, **options))


def pids(client):
    """Of the worker processes that these tests started, those with most tasks first."""
    held = client.has_what()
    return [
        pid
        for address, pid in sorted(client.run(os.getpid).items(), key=lambda w: -len(held[w[0]]))
    ]


@pytest.fixture
def copies_stay(client):
    """Dask drops spare copies of data, which may leave the only one on a paused worker."""
    client.amm.stop()
    yield
    client.amm.start()


@pytest.mark.usefixtures("copies_stay")
def test_a_paused_worker_does_not_stall_the_other_and_its_late_reply_counts(client, monkeypatch):
    run, epochs, paused = Epoch.run, itertools.count(), []

    def run_with_a_pause(epoch, x):
        if next(epochs) >= 2 and not paused and len(set(epoch.shards.homes)) > 1:
            paused.append(pid := client.run(os.getpid)[epoch.shards.homes[0]])
            os.kill(pid, signal.SIGSTOP)
            threading.Timer(3, os.kill, (pid, signal.SIGCONT)).start()
        return run(epoch, x)

    monkeypatch.setattr(Epoch, "run", run_with_a_pause)
    case = make_text("logistic", 0, 1e-4, n=60_000, d=3000)
    model = case.fit(solver="saga", backend=sagafit.Dask(client, tau=6))
    assert_solved(case, model)
    if not paused:
        pytest.skip("On a busy machine, Dask has moved every shard to one worker.")
    assert max(model.result_.traffic.delays) == 6 and model.result_.traffic.refused == 0


@pytest.mark.parametrize("name", CASES)
def test_a_killed_worker(name, client, monkeypatch):
    of_rows, rounds = Shards.of_rows, itertools.count()

    def kill_once_there_are_slopes(shards, place, *task):
        if place.evaluation and next(rounds) == 0:
            os.kill(client.run(os.getpid)[shards.homes[0]], signal.SIGKILL)
        return of_rows(shards, place, *task)

    monkeypatch.setattr(Shards, "of_rows", kill_once_there_are_slopes)
    model = fit(client, name)
    assert_solved(CASES[name][0], model)
    assert model.result_.bill["refills"] >= 1500 and model.result_.traffic.rebuilt >= 1


def test_dual_points_that_are_lost_with_a_worker_prove_nothing(client, monkeypatch):
    dual_products, lost = ShardedProblem.dual_products, []

    def kill_before_the_first(problem, *arguments):
        if not lost:
            os.kill(client.run(os.getpid)[problem.design.shards.homes[0]], signal.SIGKILL)
        lost.append((products := dual_products(problem, *arguments)) is None)
        return products

    monkeypatch.setattr(ShardedProblem, "dual_products", kill_before_the_first)
    case = make("logistic", "l1", n=120, d=900).but(l1=0.05)
    assert_solved(case, case.fit(backend=sagafit.Dask(client)))
    assert lost[0] and not lost[-1]


def test_every_task_may_run_twice(client, monkeypatch):
    start, start_each = DaskWorkers.start, DaskWorkers.start_each
    monkeypatch.setattr(DaskWorkers, "start", lambda *given: (start(*given), start(*given))[1])
    monkeypatch.setattr(
        DaskWorkers, "start_each", lambda *given: (start_each(*given), start_each(*given))[1]
    )
    assert_solved(CASES["sparse"][0], fit(client))


def test_a_worker_joins_and_another_retires(client, at_wait):
    def swap():
        old = next(iter(client.cluster.workers))
        client.cluster.scale(3)
        client.wait_for_workers(3, timeout=60)
        client.sync(client.cluster.scale_down, [old])

    at_wait(8, swap)
    assert_solved(CASES["sparse"][0], fit(client))


def test_data_that_cannot_be_rebuilt(client, at_wait):
    case = CASES["dense"][0]
    blocks = client.scatter(np.split(case.X, 2), hash=False)
    X = da.concatenate([da.from_delayed(block, (3000, 6), float) for block in blocks])
    at_wait(8, lambda: [os.kill(pid, signal.SIGKILL) for pid in pids(client)])
    with pytest.raises(sagafit.Halt, match="cannot be rebuilt") as raised:
        fit(client, "dense", X)
    assert case.optimum() < case.objective(raised.value.x) < case.objective(np.zeros(7))


@contextlib.contextmanager
def losing_every_worker(client, at_wait):
    at_wait(8, lambda: client.sync(client.cluster.scale_down, list(client.cluster.workers)))
    started = time.monotonic()
    try:
        yield
    finally:
        client.cluster.scale(2)
    assert time.monotonic() - started < 60


def test_a_fit_that_loses_every_worker(client, at_wait):
    with (
        losing_every_worker(client, at_wait),
        pytest.raises(sagafit.Halt, match="no worker") as raised,
    ):
        fit(client, "dense", timeout=1)
    assert raised.value.status == "workers_lost" and np.isfinite(raised.value.x).all()


def descend(client, **options):
    plain = sagafit.FiniteSum(lambda i, x: x - 1, L=1, mu=1)
    return sagafit.minimize(
        plain, 0.0, sagafit.DelayedGD(1), tol=1e-9, backend=sagafit.Dask(client, **options)
    )


def test_delayed_descent_that_loses_one_worker_or_all(client, at_wait):
    at_wait(5, lambda: os.kill(pids(client)[0], signal.SIGKILL))
    assert descend(client).status == "certified"
    wait_for_restarts(client)
    with losing_every_worker(client, at_wait), pytest.warns(RuntimeWarning, match="no worker"):
        result = descend(client, timeout=1)
    assert result.status == "workers_lost" and result.steps > 0 and 0 < result.x < 1.1


def own_sum(client, **options):
    backend = sagafit.Dask(client, **options)
    return sagafit.minimize(problem(*in_blocks()), np.ones(5), tol=1e-16, backend=backend)


def test_a_sum_in_blocks_whose_workers_pause_or_die(client, at_wait):
    unbroken, paused = own_sum(client), pids(client)[0]

    def pause():
        os.kill(paused, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, (paused, signal.SIGCONT)).start()

    at_wait(5, pause)
    assert own_sum(client).bill == unbroken.bill
    at_wait(5, lambda: os.kill(pids(client)[0], signal.SIGKILL))
    result = own_sum(client)
    assert result.status == "certified" and abs(result.x - unbroken.x).max() < 1e-7
    wait_for_restarts(client)
    with losing_every_worker(client, at_wait), pytest.warns(RuntimeWarning, match="no worker"):
        result = own_sum(client, timeout=1)
    assert result.status == "workers_lost" and abs(result.x - unbroken.x).max() < 0.5


@pytest.mark.parametrize("run", [fit, descend, own_sum])
def test_ctrl_c_leaves_no_task_behind(run, client, at_wait):
    """The `client` fixture looks for leftovers, while the traceback still holds the run."""
    at_wait(9, lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt) as raised:
        run(client)
    client.last_traceback = raised
