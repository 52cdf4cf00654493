"""A user's own sum on a cluster."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from quadratics import Ridge

from sagafit import SAGA, Checkpoint, Dask, DelayedGD, FiniteSum, minimize

RIDGE = Ridge(n=30_000)


def problem(A, y, n=RIDGE.n):
    def gradients(i, x, A, mu, y):
        rows = np.asarray(A)[i]
        return (rows @ x - np.asarray(y)[i])[:, None] * rows + mu * x

    def values(i, x, A, mu, y):
        return (np.asarray(A)[i] @ x - np.asarray(y)[i]) ** 2 / 2 + mu * (x @ x) / 2

    return FiniteSum(gradients, n, mu=0.1, value=values, args=(A, 0.1, y), batched=True)


def in_blocks():
    return da.from_array(RIDGE.A, chunks=((9000, 0, 20_999, 1), 2)), da.from_array(RIDGE.y, 7000)


def in_partitions():
    frame = dd.from_pandas(pd.DataFrame(np.column_stack([RIDGE.A, RIDGE.y])), npartitions=3)
    return frame[list(range(5))], frame[5]


FORMS = {
    "arrays": in_blocks,
    "frames": in_partitions,
    "mixed": lambda: (in_blocks()[0], RIDGE.y),
    "memory": lambda: (RIDGE.A, RIDGE.y),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_is_certified_and_the_rows_stay_on_the_workers(form, client):
    result = minimize(problem(*FORMS[form]()), RIDGE.x0, tol=1e-12, backend=Dask(client))
    assert RIDGE.excess(result.x) <= result.gap <= 1e-12
    residuals = RIDGE.A @ result.x - RIDGE.y
    assert result.objective == pytest.approx(np.mean(residuals**2) / 2 + result.x @ result.x / 20)
    assert result.traffic.bytes_received < RIDGE.y.nbytes / 4 and result.queries > RIDGE.n


def test_a_run_on_blocks_resumes_and_knows_its_data(client, tmp_path):
    def run(A, y, **options):
        options |= {"backend": Dask(client), "checkpoint": Checkpoint(tmp_path / "run", 0)}
        return minimize(problem(A, y), np.ones(5), tol=1e-12, **options)

    A, y = in_blocks()
    assert run(A, y, callback=lambda x, record: record.steps > 1).status == "stopped"
    with pytest.raises(ValueError, match="gradients differ"):
        run(A, y + 1)
    resumed = run(A, y)
    assert RIDGE.excess(resumed.x) <= resumed.gap <= 1e-12


def test_delayed_descent_resumes_on_a_cluster(client, tmp_path):
    plain = FiniteSum(lambda i, x: x - 1, L=1, mu=1)
    options = {"backend": Dask(client), "checkpoint": tmp_path / "run"}
    first = minimize(plain, 0.0, DelayedGD(1), steps=5, **options)
    resumed = minimize(plain, 0.0, DelayedGD(1), steps=12, **options)
    assert resumed.version_log[:5] == first.version_log and resumed.traffic.accepted == 12
    assert minimize(plain, 0.0, DelayedGD(1, reads=resumed.version_log)).x == resumed.x


def test_mistakes_are_named(client):
    (A, y), backend = in_blocks(), Dask(client)
    with pytest.raises(ValueError, match="have 30000 rows, but n is 9"):
        minimize(problem(A, y, n=9), RIDGE.x0, backend=backend)
    with pytest.raises(ValueError, match="same rows in each block"):
        minimize(problem(A, y[:-1]), RIDGE.x0, backend=backend)
    with pytest.raises(ValueError, match=r"has the shape \(\d+, 5\), but must have \(\d+, 4\)"):
        wrong = FiniteSum(lambda i, x, A: A[i], RIDGE.n, args=(A,), batched=True)
        minimize(wrong, np.zeros(4), backend=backend)
    for options in ({}, {"method": SAGA()}, {"method": DelayedGD(1, 0.1), "backend": backend}):
        with pytest.raises(ValueError, match="Dask collections in args need backend"):
            minimize(problem(A, y), RIDGE.x0, **options)
