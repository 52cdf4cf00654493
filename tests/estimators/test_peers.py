"""The same answers as glum and scikit-learn, and as the same problem put otherwise."""

import tracemalloc

import glum
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from policies import numbers, targets
from reference import make, make_text
from sklearn import linear_model, svm
from sklearn.base import clone

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
FACTORS = np.array([0, 1, 2, 0.5, 1, 3])
LOWER, UPPER = np.array([-np.inf, -0.2, 0, -1, 0.01, -1]), np.array([1, 1, 0.1, 1, 1, np.inf])


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "binomial"])
def test_glum_with_weights_offsets_factors_and_bounds(loss):
    y, shared = targets(loss, Z), {"lower_bounds": LOWER, "upper_bounds": UPPER, "alpha": 0.05}
    family = {"squared": "normal", "tweedie": glum.TweedieDistribution(1.5)}.get(loss, loss)
    theirs = glum.GeneralizedLinearRegressor(
        family=family, l1_ratio=0.5, P1=FACTORS, P2=FACTORS, gradient_tol=1e-9, **shared
    ).fit(X, y, sample_weight=WEIGHTS, offset=OFFSET)
    ours = sagafit.GLMRegressor(loss, l1_ratio=0.5, penalty_factor=FACTORS, tol=1e-12, **shared)
    ours.fit(X, y, WEIGHTS, OFFSET)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict(X, OFFSET), theirs.predict(X, offset=OFFSET), atol=1e-4)
    assert np.isin(ours.coef_, [*LOWER, *UPPER]).any()


@pytest.mark.parametrize(
    ("name", "loss", "parameters"),
    [
        ("GammaRegressor", "gamma", {}),
        ("TweedieRegressor", "squared", {}),
        ("TweedieRegressor", "poisson", {"power": 1}),
        ("TweedieRegressor", "tweedie", {"power": 1.3, "link": "log"}),
        ("TweedieRegressor", "gamma", {"power": 2}),
    ],
)
def test_scikit_learn_s_regressors(name, loss, parameters):
    y, parameters = targets(loss, Z), parameters | {"alpha": 0.1, "solver": "newton-cholesky"}
    ours, theirs = (
        getattr(library, name)(tol=1e-12, **parameters).fit(X, y, WEIGHTS)
        for library in (sagafit, linear_model)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
    assert ours.score(X, y, WEIGHTS) == pytest.approx(theirs.score(X, y, WEIGHTS))
    assert sagafit.certify(theirs, X, y, WEIGHTS).status == "certified"
    assert sagafit.certify(theirs, X, y).status == "not_certified"


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("kind", ["labels", "classes"])
def test_scikit_learn_s_support_vector_machine(kind, penalty):
    """Without an intercept, since LIBLINEAR penalises its own."""
    y, shared = targets(kind, Z), {"C": 0.1, "fit_intercept": False, "class_weight": "balanced"}
    ours, theirs = (
        library.LinearSVC(penalty, tol=1e-9, max_iter=10**6, random_state=0, **shared).fit(
            X, y, WEIGHTS
        )
        for library in (sagafit, svm)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert sagafit.certify(theirs, X, y, WEIGHTS).status == "certified"
    assert not hasattr(ours, "predict_proba")


SETTINGS = {"standardize": True, "penalty_factor": FACTORS, "tol": 1e-12}
MODELS = {
    "huber": sagafit.GLMRegressor("huber", alpha=0.05, l1_ratio=0.5, positive=True, **SETTINGS),
    "tweedie": sagafit.GLMRegressor(
        "tweedie", alpha=0.05, feature_groups=[[1, 2], [3, 4, 5]], group_ratio=0.5, **SETTINGS
    ),
    "classes": sagafit.GLMClassifier(alpha=0.02, feature_groups="columns", **SETTINGS),
    "labels": sagafit.LinearSVC(C=0.05, upper_bounds={1: -0.5}, **SETTINGS),
}


@pytest.mark.parametrize("kind", MODELS)
def test_weights_on_dense_rows_are_repeats_of_sparse_ones(kind):
    y, counts = targets(kind, Z), np.arange(200) % 4
    weighted = clone(MODELS[kind]).fit(X, y, counts)
    repeated = clone(MODELS[kind]).fit(
        scipy.sparse.csr_array(X.repeat(counts, 0)), y.repeat(counts)
    )
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-5)
    assert_array_equal(weighted.coef_ == 0, repeated.coef_ == 0)
    assert sagafit.certify(repeated, X, y, counts).status == "certified"


def test_standardising_is_fitting_standardised_columns():
    y, scales = targets("labels", Z), np.sqrt(np.cov(X.T, aweights=WEIGHTS, ddof=0).diagonal())
    model = sagafit.LogisticRegression(C=0.1, l1_ratio=0.5, tol=1e-12)
    expected = clone(model).fit(X / scales, y, WEIGHTS).coef_ / scales
    assert_allclose(
        model.set_params(standardize=True).fit(X, y, WEIGHTS).coef_, expected, atol=1e-6
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_standardising_leaves_a_constant_column_unpenalised(l1_ratio):
    rows, y = np.c_[X, np.full(len(X), 4.0), np.zeros(len(X))], targets("squared", Z) + 9
    model = sagafit.ElasticNet(0.1, l1_ratio=l1_ratio, standardize=True, tol=1e-12)
    *expected, constant, zero = model.fit(rows, y).coef_
    assert (constant, zero) == pytest.approx((0, 0), abs=1e-6)
    expected += [model.intercept_ / 4, 0]
    assert_allclose(model.set_params(fit_intercept=False).fit(rows, y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "solver"),
    [
        (make("multinomial", "both"), "auto"),
        (make("poisson", "none"), "auto"),
        (make("logistic", "l1"), "saga"),
        (make("logistic", "l1", n=60, d=4300), "auto"),
        (make("logistic", "l2", n=60, d=4300), "auto"),
        (make_text("logistic", 0, 1e-4), "auto"),
        (make_text("squared", 2e-4, 0), "auto"),
    ],
)
def test_a_warm_start_at_the_optimum_has_little_left_to_do(case, solver):
    model = case.fit(solver=solver, warm_start=True, tol=1e-12)
    cold = case.fit(solver=solver).result_
    warm = model.set_params(tol=1e-6).fit(case.X, case.y).result_
    assert warm.status == "certified" and warm.history[-1].iteration <= 1
    assert warm.queries < cold.queries


@pytest.mark.parametrize(
    "model", [sagafit.Ridge(), sagafit.PoissonRegressor(l1_ratio=1, alpha=0.1, standardize=True)]
)
def test_plain_arrays_give_the_fit_of_any_other_form(model):
    y = targets("poisson", Z)
    plain, other = clone(model).fit(X, y), clone(model).fit(X, y.tolist())
    assert vars(plain).keys() == vars(other).keys()
    for name in ("coef_", "intercept_", "n_iter_"):
        np.testing.assert_array_equal(getattr(plain, name), getattr(other, name), strict=True)
    assert plain.summary().deviance == other.summary().deviance
    with pytest.raises(ValueError, match="X contains NaN"):
        plain.fit(X * [1, 1, np.nan, 1, 1, 1], y)


def test_an_offset_is_an_exposure():
    y, exposure = targets("poisson", Z), np.exp(OFFSET)
    counts = sagafit.PoissonRegressor(alpha=0.1, tol=1e-12).fit(X, y, offset=OFFSET)
    rates = sagafit.PoissonRegressor(alpha=0.1 / exposure.mean(), tol=1e-12)
    assert_allclose(counts.coef_, rates.fit(X, y / exposure, exposure).coef_, atol=1e-6)


@pytest.mark.parametrize(
    "groups", [list("xaabbb"), [{2, 1}, range(3, 6)], {1: "a", 2: "a", 3: 0, 4: 0, 5: 0}]
)
def test_each_way_to_name_groups(groups):
    y = targets("squared", Z)
    expected = sagafit.Lasso(0.15, feature_groups=np.array([0, 1, 1, 2, 2, 2])).fit(X, y).coef_
    assert_allclose(sagafit.Lasso(0.15, feature_groups=groups).fit(X, y).coef_, expected, atol=1e-5)
    assert not np.allclose(sagafit.Lasso(0.15).fit(X, y).coef_, expected, atol=1e-3)


def test_a_penalty_object_gives_the_objective_s_own_terms():
    y = targets("squared", Z)
    ours = sagafit.GLMRegressor(penalty=sagafit.Penalty(0.03, 0.01), tol=1e-12).fit(X, y)
    theirs = linear_model.ElasticNet(0.04, l1_ratio=0.75, tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (sagafit.TweedieRegressor(power=3), "not convex"),
        (sagafit.TweedieRegressor(power=0.5), "no such distribution"),
        (sagafit.TweedieRegressor(power=1, link="identity"), "needs the log link"),
        (sagafit.GammaRegressor(), "y is 0 in row"),
        (sagafit.GLMRegressor("binomial"), "proportions"),
        (sagafit.GLMRegressor("squared_hinge"), "'loss' parameter"),
        (sagafit.GLMClassifier("poisson"), "'loss' parameter"),
        (sagafit.GLMClassifier(sagafit.losses.Gamma()), "does not separate"),
        (sagafit.LinearSVC(multi_class="crammer_singer"), "multi_class='ovr'"),
        (sagafit.Ridge(feature_groups="columns"), "l1_ratio above 0"),
        (sagafit.Lasso(feature_groups=[[0, 1], [1]]), "column 1 in two groups"),
        (sagafit.Lasso(feature_groups=[[0, 6]]), "refers to 6"),
        (sagafit.Lasso(penalty_factor=[1, 2]), r"penalty_factor has shape \(2,\)"),
        (sagafit.Lasso(penalty_factor={"age": 0}), "refers to 'age'"),
        (sagafit.Lasso(penalty_factor=-1), "factor"),
        (sagafit.Lasso(lower_bounds=1, upper_bounds=0), "lower bound"),
    ],
)
def test_what_cannot_work_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, targets("poisson", Z))


def test_new_parameters_do_not_change_a_fitted_model():
    model = sagafit.TweedieRegressor().fit(X, Z)
    before = model.predict(X)
    assert_array_equal(model.set_params(power=1.5).predict(X), before)


def test_a_callback_can_stop_a_fit_and_progress_goes_to_stderr(capsys):
    seen, model = [], sagafit.LogisticRegression(solver="saga", verbose=1)
    model.fit(X, targets("labels", Z), callback=lambda x, r: seen.append(r) or len(seen) == 2)
    assert model.result_.status == "stopped" and model.n_iter_ == [2]
    out, err = capsys.readouterr()
    assert not out and "iteration 2" in err


@pytest.mark.parametrize("model", [sagafit.Lasso(0.1, standardize=True), sagafit.LassoCV(alphas=5)])
def test_a_read_only_memory_map_is_fitted_in_place(model, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(20_000, 200)))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = targets("squared", np.array(mapped[:, 0]))
    expected = model.fit(np.array(mapped), y).coef_
    tracemalloc.start()
    model.fit(mapped, y).predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert_array_equal(model.coef_, expected)
