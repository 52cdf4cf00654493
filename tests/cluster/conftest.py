import logging
import os
import time

import pytest
from distributed import Client, LocalCluster, Status


def _cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=None, **options)


@pytest.fixture(scope="package")
def cluster():
    with _cluster() as running, Client(running, set_as_default=False) as client:
        yield client


def wait_for_restarts(client):
    """The scheduler may still list a killed worker, and lists a new one before its nanny is done.

    A nanny that is closed in the middle of a restart can leave its worker running.
    """

    def settled():
        nannies = list(client.cluster.workers.values())
        started = {n.pid for n in nannies if n.process and n.process.status == Status.running}
        listed = {worker.address for worker in list(client.cluster.scheduler.workers.values())}
        if len(started) != 2 or listed != {nanny.worker_address for nanny in nannies}:
            return False
        return started == set(client.run(os.getpid, on_error="ignore").values())

    _wait_until(settled, 60, lambda: client.cluster.workers)


def _wait_until(condition, seconds, describe):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)


@pytest.fixture
def client(cluster):
    """Two worker processes. Every test must leave the scheduler without a task of ours."""

    def left():
        return [key for key in cluster.cluster.scheduler.tasks.copy() if "sagafit" in str(key)]

    wait_for_restarts(cluster)
    yield cluster
    _wait_until(lambda: not left(), 15, left)
