"""What delay costs in steps, and gains in time, when one of four workers is five times slower.

Run `python examples/slow_worker.py`. It prints a table, and writes the plot `slow_worker.png`.
"""

import threading
import time

import matplotlib.pyplot as plt
import numpy as np

import sagafit

CURVATURES = np.linspace(0.05, 1, 20)
DELAYS = [0, 1, 2, 3, 5, 8]


def run(tau, step, seconds):
    workers = {}

    def gradient(i, x):
        number = workers.setdefault(threading.get_ident(), len(workers))
        time.sleep(seconds * (5 if number == 1 else 1))
        return CURVATURES * (x - 1)

    problem = sagafit.FiniteSum(gradient, L=1, mu=0.05)
    method = sagafit.DelayedGD(tau, step)
    result = sagafit.minimize(problem, np.zeros(20), method, tol=1e-5, backend=sagafit.Threads(4))
    assert result.status == "certified"
    return result.steps, result.traffic.seconds


def main(seconds=0.002):
    # The theorem's step shrinks with tau. The fixed one is stable here, though no theorem says so.
    steps = {"the theorem's step": None, "a fixed step of 0.15": 0.15}
    figure, panels = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    for name, step in steps.items():
        found = np.array([run(tau, step, seconds) for tau in DELAYS])
        for tau, (commits, taken) in zip(DELAYS, found, strict=True):
            print(f"{name}, tau = {tau}: {commits:.0f} commits, {taken:.2f} s")
        for axes, column in zip(panels, found.T, strict=True):
            axes.plot(DELAYS, column, "o-", label=name)
    for axes, measure in zip(panels, ("commits", "seconds"), strict=True):
        axes.set(xlabel="tau", ylabel=f"{measure} to a certificate", ylim=0)
    panels[0].legend()
    figure.savefig("slow_worker.png", dpi=100)


if __name__ == "__main__":
    main()
