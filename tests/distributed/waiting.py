import os
import time

from distributed import Status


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

    wait_until(settled, 60, lambda: client.cluster.workers)


def wait_until(condition, seconds, describe):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)
