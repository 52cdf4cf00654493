"""The benchmark of finite sums and the example of delay still run."""

import matplotlib
import numpy as np
import pytest
import scipy.optimize

from benchmarks import sum_problems as sums
from benchmarks.sums import Race
from examples import slow_worker

SUMS = {
    "robust": sums.made(sums.regression, sums.ROBUST, 200, 4, 1e-2),
    "softmax": sums.made(sums.classes, 200, 3, 4, 1e-2),
    "choice": sums.made(sums.choices, 200, 3, 4, 1e-2, False),
    "median": sums.made(sums.median, 200, 4, 1e-2),
    "ranking": sums.made(sums.ranking, 200, 20, 1e-2),
}


@pytest.mark.parametrize("name", SUMS)
def test_both_entrants_solve_a_sum_whose_gradient_fits_its_value(name):
    race = Race(SUMS[name](), "batched", patience=60)
    x = np.linspace(-1, 1, race.x0.size)
    slopes = scipy.optimize.approx_fprime(x, lambda x: race.whole(x)[0])
    np.testing.assert_allclose(race.whole(x)[1], slopes, atol=1e-5)
    assert race.ours()[0] and race.peer(race.scipy)[0]


def test_the_example_of_a_slow_worker(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(slow_worker, "DELAYS", [0, 2])
    slow_worker.main(seconds=0)
    assert (tmp_path / "slow_worker.png").exists()
