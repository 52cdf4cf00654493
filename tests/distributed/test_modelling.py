"""Frames, paths and cross-validation give on a cluster what they give locally."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from policies import numbers, policies, targets
from reference import make_text
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
SHARDED = da.from_array(X, chunks=((70, 0, 3, 127), -1))


def both(model, client):
    local = clone(model).set_params(tol=1e-12)
    return local, clone(local).set_params(backend=sagafit.Dask(client))


@pytest.mark.parametrize(
    "settings", [{"alpha": 0}, {"alpha": 0.02, "feature_groups": "columns", "standardize": True}]
)
def test_levels_and_means_are_merged_over_partitions(settings, client):
    frame, z = policies()
    frame = frame.assign(y=targets("poisson", z)).sort_values("fuel", ignore_index=True)
    frame.loc[:110, "age"], frame.loc[290:, "fuel"] = np.nan, None
    y, lazy = frame.pop("y").to_numpy(), dd.from_pandas(frame, npartitions=4)
    local, remote = both(sagafit.GLMRegressor("poisson", missing="fill", **settings), client)
    expected, found = local.fit(frame, y).summary().table, remote.fit(lazy, y).summary().table
    assert list(found.pop("name")) == list(expected.pop("name"))
    for name in expected:
        assert_allclose(found[name], expected[name], atol=1e-4)
    predicted = remote.predict(lazy[lazy.columns[::-1]]).compute(scheduler=client)
    assert_allclose(predicted, local.predict(frame), atol=1e-5)
    with pytest.raises(ValueError, match=r"'(age|fuel)' has .* missing"):
        remote.set_params(missing="error").fit(lazy, y)


def test_named_columns_and_folds_that_fill_their_own_numbers(client):
    frame, z = policies(200)
    frame = frame.assign(w=WEIGHTS, o=OFFSET).sort_values("age", ignore_index=True)
    frame.loc[:120:4, "age"], y = np.nan, targets("poisson", np.sort(z))
    lazy = dd.from_pandas(frame, npartitions=3)
    local, remote = both(sagafit.GLMRegressorCV("poisson", alphas=2, cv=2, missing="fill"), client)
    local.fit(frame.drop(columns=["w", "o"]), y, frame.w, frame.o)
    assert_allclose(remote.fit(lazy, y, "w", "o").deviance_path_, local.deviance_path_, 1e-5)
    predicted = remote.predict(lazy).compute(scheduler=client)
    assert_allclose(predicted, local.predict(frame, frame.o), 1e-5)
    with dask.config.set(scheduler=client):
        assert remote.score(lazy, y) == pytest.approx(local.score(frame, y, frame.w, frame.o), 1e-5)
    assert sagafit.certify(remote, lazy, y).status == "certified"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_figures_that_a_gram_matrix_cannot_resolve(client):
    coded, y = X.copy(), targets("squared", Z)
    coded[[5, 100], 1:3], coded[150, 0] = 999999999, 999999999
    lazy = da.from_array(coded, chunks=SHARDED.chunks)
    local, remote = both(sagafit.RidgeCV(store_cv_results=True, max_iter=0), client)
    assert_allclose(remote.fit(lazy, y).cv_results_, local.fit(coded, y).cv_results_, 1e-6)
    local, remote = both(sagafit.LinearRegression(), client)
    expected = local.fit(np.c_[X, X[:, 0]], y).summary().table["std_error"]
    found = remote.fit(SHARDED[:, [*range(6), 0]], y).summary().table["std_error"]
    assert_allclose(found, expected, 1e-6)


def test_a_path_of_each_class_against_the_rest(client):
    local, remote = both(sagafit.LinearSVC("l1", class_weight="balanced"), client)
    y = targets("classes", Z)
    expected, found = sagafit.path(local, X, y, 3, 0.1), sagafit.path(remote, SHARDED, y, 3, 0.1)
    assert_allclose(found.Cs, expected.Cs)
    assert_allclose(found.coefs, expected.coefs, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sagafit.LassoCV(alphas=3, standardize=True, cv=GroupKFold(2)), "squared"),
        (
            sagafit.LogisticRegressionCV(Cs=[0.01, 0.1], cv=GroupKFold(2), scoring="roc_auc"),
            "labels",
        ),
        (sagafit.RidgeCV(), "squared"),
    ],
)
def test_cross_validation(model, kind, client):
    (local, remote), y = both(model, client), targets(kind, Z)
    groups = model.cv and np.arange(200) % 5
    local.fit(X, y, WEIGHTS, OFFSET, groups)
    remote.fit(SHARDED, da.from_array(y, 50), da.from_array(WEIGHTS, 90), OFFSET, groups)
    assert_allclose(remote.validation_.scores, local.validation_.scores, atol=1e-5)
    assert_allclose(remote.coef_, local.coef_, atol=1e-5)


def test_folds_whose_rows_are_shuffled(client):
    case = make_text("logistic", 0, 1e-4, n=2000)
    order = np.argsort(case.y, kind="stable")
    X, y = case.X[order], case.y[order]
    local = sagafit.LogisticRegressionCV(Cs=[1.0], cv=2, scoring="neg_log_loss", solver="saga")
    remote = clone(local).set_params(backend=sagafit.Dask(client))
    remote.fit(da.from_array(X, chunks=(1000, -1), asarray=False), y)
    assert_allclose(remote.validation_.scores, local.fit(X, y).validation_.scores, 1e-3)


@pytest.mark.parametrize(
    "model",
    [
        sagafit.QuantileRegressor(alpha=0.01),
        sagafit.HuberRegressor(),
        sagafit.GLMRegressor("negative_binomial", alpha=0),
    ],
    ids=str,
)
def test_fits_in_stages(model, client):
    y = np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(Z)))
    local, remote = (own.set_params(tol=1e-4) for own in both(model, client))
    best = local.set_params(tol=1e-10).fit(X, y, WEIGHTS, OFFSET).result_.objective
    found = remote.fit(SHARDED, y, WEIGHTS, OFFSET).result_
    assert found.objective == pytest.approx(best, rel=1e-4)
    assert sagafit.certify(remote.set_params(backend=None), X, y, WEIGHTS, OFFSET).gap < 1e-4 * best
