"""On a cluster of processes, a fit ends at the optimum that a local one finds."""

import io

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from quadratics import Ridge
from reference import LOSSES, assert_solved, coefficients, make, make_text
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import sagafit

UNEVEN = (70, 0, 3, 127)


def sharded(X, lengths):
    return da.from_array(X, chunks=(lengths, -1), asarray=False)


def by_label(case):
    rows = np.argsort(case.y, kind="stable")
    return case.but(
        **{
            k: v[rows]
            for k, v in vars(case).items()
            if k in ("X", "y", "weights", "offset") and v is not None
        }
    )


@pytest.mark.parametrize(
    ("penalty", "solver"), [("none", "auto"), ("both", "auto"), ("l1", "saga"), ("l2", "saga")]
)
@pytest.mark.parametrize("loss", LOSSES)
def test_uneven_empty_and_sorted_shards(loss, penalty, solver, client):
    case = by_label(make(loss, penalty, decades=2, weights=True, offset=True))
    model = case.fit(lambda X: sharded(X, UNEVEN), solver=solver, backend=sagafit.Dask(client))
    assert_solved(case, model)
    assert model.result_.guarantee.failed == "shards" and model.result_.traffic.rounds > 0


@pytest.mark.parametrize(
    ("loss", "l1", "l2"), [("logistic", 0, 1e-4), ("squared", 2e-4, 0), ("multinomial", 1e-4, 1e-4)]
)
def test_wide_sparse_shards_commit_within_the_delay_bound(loss, l1, l2, client):
    case = by_label(make_text(loss, l1, l2))
    backend = sagafit.Dask(client, tau=2)
    model = case.fit(lambda X: sharded(X, (2500, 500, 3000)), solver="saga", backend=backend)
    assert_solved(case, model)
    ages = [commit - read for commit, read in model.result_.version_log]
    assert min(ages) == 0 and 1 <= max(ages) <= 2
    assert abs(np.mean(model.coef_ == 0) - np.mean(case.fit().coef_ == 0)) < 0.01


@pytest.mark.parametrize("penalty", ["none", "l1"])
def test_a_column_whose_mean_hides_its_variance(penalty, client):
    case = make("logistic", penalty, weights=True)
    case.X[:, 0] = np.round(8 * case.X[:, 0])
    shifted = case.but(X=case.X + 2.0**33 * np.eye(6)[0])
    model = shifted.fit(lambda X: sharded(X, UNEVEN), backend=sagafit.Dask(client))
    assert model.result_.status == "certified"
    assert_allclose(model.coef_, case.fit().coef_, atol=1e-4)


def test_a_frame_with_text_labels_and_class_weights(client):
    case = by_label(make("multinomial"))
    table = (
        pd.DataFrame(case.X)
        .add_prefix("x")
        .assign(kind=np.array(["c", "a", "b"])[case.y.astype(int)])
    )
    frame = dd.from_pandas(table, npartitions=5)
    X, kept = frame[frame.x0 != 0].drop(columns="kind"), table[table.x0 != 0]
    local = sagafit.LogisticRegression(class_weight="balanced", tol=1e-12).fit(
        kept[X.columns], kept.kind
    )
    with client.as_current():
        model = clone(local).fit(X, frame[frame.x0 != 0].kind)
    assert_allclose(coefficients(model), coefficients(local), atol=1e-5)
    assert_array_equal(model.feature_names_in_, X.columns)
    assert_array_equal(model.predict(X).compute(scheduler=client), local.predict(kept[X.columns]))
    with pytest.raises(ValueError, match=r"lacks 1 column.*'x0'"):
        model.predict(X[X.columns[:0:-1]])


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_several_targets_in_other_chunks(name, client):
    X = make("squared").X
    Y, model = X[:, :2] ** 2, getattr(sagafit, name)(backend=sagafit.Dask(client), tol=1e-12)
    model.fit(da.from_array(X, chunks=(64, 4)), da.from_array(Y, chunks=(37, 1)))
    assert_allclose(
        coefficients(model), coefficients(getattr(sagafit, name)().fit(X, Y)), atol=1e-6
    )


def test_data_in_memory_are_sent_to_the_workers(client):
    case = make("poisson", offset=True)
    assert_solved(case, case.fit(scipy.sparse.coo_matrix, backend=sagafit.Dask(client)))


def test_prediction_is_lazy_and_the_model_can_be_stored(client):
    case, file = make("logistic", offset=True), io.BytesIO()
    X = sharded(case.X, UNEVEN)
    joblib.dump(case.fit(lambda _: X, backend=sagafit.Dask(client)), file)
    model = joblib.load(io.BytesIO(file.getvalue()))
    with dask.config.set(scheduler=lambda *graph, **options: pytest.fail("computed")):
        lazy = model.predict_proba(X, offset=case.offset)
    assert_allclose(lazy.compute(scheduler=client), model.predict_proba(case.X, case.offset))
    score = model.score(X, da.from_array(case.y), offset=case.offset)
    assert score == model.score(case.X, case.y, offset=case.offset)
    with client.as_current():
        assert sagafit.certify(case.fit(), X, case.y, offset=case.offset).status == "certified"
        assert sagafit.certify(case.fit(), X, case.y, offset=0).status == "not_certified"


def test_what_reaches_the_client_does_not_grow_with_the_rows(client):
    def received(n):
        X = da.random.default_rng(0).normal(size=(n, 20), chunks=(n // 2, -1))
        model = sagafit.Ridge(backend=sagafit.Dask(client)).fit(X, X[:, 0] ** 2)
        return model.result_.traffic.bytes_received

    assert received(100_000) < 2 * received(1000) < 1000 * 20 * 8


def test_separable_shards_are_not_mistaken_for_separable_data(client):
    case = make("logistic", "none")
    separable = by_label(case.but(y=1.0 * (case.X[:, 0] > 1)))
    with pytest.warns(ConvergenceWarning, match="separable"):
        separable.fit(lambda X: sharded(X, UNEVEN), backend=sagafit.Dask(client))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c.but(X=np.where(c.X.max() == c.X, np.nan, c.X)), "X contains NaN"),
        (lambda c: c.but(y=c.y[:150]), "y has length 150"),
        (lambda c: c.but(y=0 * c.y), "only one class"),
        (lambda c: c.but(weights=0 * c.y + np.eye(200)[0] - np.eye(200)[9] / 2), "negative"),
    ],
)
def test_bad_input(change, cause, client):
    with pytest.raises(ValueError, match=cause):
        change(make("logistic")).fit(lambda X: sharded(X, UNEVEN), backend=sagafit.Dask(client))


def test_delayed_descent_on_any_function_replays_to_the_same_bits(client):
    ridge = Ridge(n=10, d=2, mu=1)
    problem = ridge.problem(
        lambda i, x, A, y: (A[i] @ x - y[i]) * A[i] + x, args=(ridge.A, ridge.y), L_mean=3
    )
    result = sagafit.minimize(
        problem, ridge.x0, sagafit.DelayedGD(1), tol=1e-6, backend=sagafit.Dask(client)
    )
    assert result.status == "certified" and ridge.excess(result.x) <= result.gap
    assert result.traffic.delays[1] > 0 and result.traffic.bytes_sent > ridge.A.nbytes
    replayed = sagafit.minimize(problem, ridge.x0, sagafit.DelayedGD(1, reads=result.version_log))
    assert_array_equal(replayed.x, result.x)


def test_shards_that_differ_are_shuffled(client):
    """Each of 40 days has its own column and its own shard."""
    case = make_text("logistic", 0, 1e-5)
    days = scipy.sparse.csr_array(np.eye(40).repeat(150, axis=0))
    case = by_label(case).but(X=scipy.sparse.hstack([by_label(case).X, days], "csr"))
    model = case.fit(lambda X: sharded(X, 150), solver="saga", backend=sagafit.Dask(client))
    assert_solved(case, model)
    assert model.n_iter_[0] < 40


def test_parquet_files_and_a_mix_of_series_and_arrays(client, tmp_path):
    case = make("squared", weights=True, offset=True)
    table = pd.DataFrame(case.X).add_prefix("x").assign(y=case.y, w=case.weights, o=case.offset)
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), list(table.columns[:6])
    local = sagafit.Ridge().fit(table[names], case.y, **case.data)
    with client.as_current():
        model = sagafit.Ridge().fit(frame[names], frame.y, frame.w, frame.o)
    assert_allclose(coefficients(model), coefficients(local))
    expected = local.score(table[names], case.y, **case.data)
    assert model.score(frame[names], frame.y, frame.w, frame.o) == pytest.approx(expected)
    mixed = sagafit.Ridge().fit(case.X, frame.y, da.from_array(case.weights), frame.o)
    assert_allclose(coefficients(mixed), coefficients(local))
    with client.as_current(), pytest.raises(ValueError, match="paired in order"):
        model.fit(frame[frame.x0 > 1][names], frame.y)
