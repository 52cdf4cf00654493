"""A scikit-learn program gives the same answers after one import is changed."""

import io

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import coefficients, make, make_text
from sklearn import linear_model
from sklearn.callback import ScoringMonitor
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sagafit

NAMES = [
    "LogisticRegression",
    "LinearRegression",
    "Ridge",
    "Lasso",
    "ElasticNet",
    "PoissonRegressor",
    "GammaRegressor",
    "TweedieRegressor",
    "LinearSVC",
    "GLMRegressor",
    "GLMClassifier",
    "HuberRegressor",
    "RidgeClassifier",
    "MultiTaskLasso",
]
# Small grids keep the checks quick.
SEARCHES = [
    sagafit.LogisticRegressionCV(Cs=[0.1, 10], cv=3),
    sagafit.RidgeCV(),
    sagafit.LassoCV(alphas=3, cv=3),
    sagafit.ElasticNetCV(alphas=3, cv=3),
    sagafit.GLMRegressorCV("poisson", alphas=3, cv=3),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([getattr(sagafit, name)() for name in NAMES] + SEARCHES)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Inconsistent values:UserWarning")
@pytest.mark.parametrize(
    ("name", "loss", "parameters"),
    [
        ("LogisticRegression", "logistic", {"solver": "newton-cg"}),
        ("LogisticRegression", "logistic", {"C": np.inf, "solver": "newton-cholesky"}),
        ("LogisticRegression", "logistic", {"penalty": None, "solver": "newton-cg"}),
        ("LogisticRegression", "logistic", {"penalty": "l1", "C": 0.1, "solver": "saga"}),
        ("LogisticRegression", "logistic", {"class_weight": {0: 3}, "solver": "newton-cg"}),
        ("LogisticRegression", "multinomial", {"class_weight": "balanced", "solver": "newton-cg"}),
        ("LogisticRegression", "multinomial", {"l1_ratio": 0.5, "C": 0.1, "solver": "saga"}),
        ("Ridge", "squared", {"alpha": 20, "solver": "cholesky"}),
        ("Ridge", "squared", {"alpha": 20, "fit_intercept": False}),
        ("Lasso", "squared", {"alpha": 0.05}),
        ("ElasticNet", "squared", {"alpha": 0.05, "l1_ratio": 0.3, "positive": True}),
        ("PoissonRegressor", "poisson", {"alpha": 0.1, "solver": "newton-cholesky"}),
    ],
)
def test_same_model_as_scikit_learn(name, loss, parameters):
    case = make(loss, weights=True)
    y = np.array(["a", "b", "c"])[case.y.astype(int)] if name.startswith("Log") else case.y
    if isinstance(parameters.get("class_weight"), dict):
        y = case.y
    ours, theirs = (
        getattr(library, name)(tol=1e-12, max_iter=10**5, **parameters).fit(case.X, y, case.weights)
        for library in (sagafit, linear_model)
    )
    assert np.shape(ours.coef_) == np.shape(theirs.coef_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    method = "predict_proba" if name.startswith("Log") else "predict"
    assert_allclose(getattr(ours, method)(case.X), getattr(theirs, method)(case.X), atol=1e-5)
    assert ours.score(case.X, y) == pytest.approx(theirs.score(case.X, y), abs=1e-5)


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_several_targets(name, targets):
    X = make("squared").X
    Y = 3 * X[:, :targets] + np.random.default_rng(0).normal(size=(200, targets))
    ours, theirs = (
        getattr(library, name)(tol=1e-12).fit(X, Y) for library in (sagafit, linear_model)
    )
    for attribute in (lambda m: m.coef_, lambda m: m.intercept_, lambda m: m.predict(X)):
        assert_allclose(attribute(ours), attribute(theirs), atol=1e-8, strict=True)


def test_grid_search_over_a_pipeline_in_other_processes():
    case = make("logistic")
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), library.LogisticRegression(tol=1e-9)),
            {"logisticregression__C": [0.01, 1]},
            scoring="neg_log_loss",
            n_jobs=2,
        ).fit(case.X, case.y)
        for library in (sagafit, linear_model)
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)))


def test_joblib_round_trip_keeps_the_model_and_its_result():
    case, file = make("poisson", offset=True), io.BytesIO()
    joblib.dump(model := case.fit(), file)
    loaded = joblib.load(io.BytesIO(file.getvalue()))
    assert loaded.result_.gap == model.result_.gap
    assert_allclose(
        loaded.predict(case.X, case.offset), model.predict(case.X) * np.exp(case.offset)
    )


def test_a_warm_start_saves_work():
    case = make_text("logistic", 0, 1e-4)
    model = case.fit(warm_start=True)
    cold = model.result_
    warm = model.fit(case.X, case.y).result_
    assert warm.status == "certified" and warm.queries < cold.queries


@pytest.mark.parametrize("solver", ["auto", "saga"])
@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_the_same_call_gives_the_same_bits(n_jobs, solver):
    for case in (make_text("logistic", 1e-5, 1e-5, n=30_000), make("logistic", n=40_000, d=60)):
        first, second = (coefficients(case.fit(n_jobs=n_jobs, solver=solver)) for _ in range(2))
        assert_array_equal(first, second)


@pytest.mark.parametrize("name", ["Lasso", "LassoCV", "LogisticRegression", "PoissonRegressor"])
def test_float32_data_get_float32_results_that_are_certified_as_rounded(name, tmp_path):
    case = make("logistic")
    X, model = case.X.astype(np.float32), getattr(sagafit, name)()
    model.set_params(**{"alpha": 0.01} if hasattr(model, "alpha") else {}).fit(X, case.y)
    numbers = getattr(model, "predict_proba", model.predict)(X)
    assert model.coef_.dtype == model.intercept_.dtype == numbers.dtype == np.float32
    assert model.result_.status == "certified"
    model.save(tmp_path / "model")
    assert_array_equal(sagafit.load(tmp_path / "model").predict(X), model.predict(X), strict=True)
    bound = sagafit.certify(model, X, case.y, tol=1e-12)
    assert bound.gap <= model.result_.gap + 1e-12 * bound.objective


def test_coefficients_that_float32_would_spoil_stay_float64():
    X = 1e6 + np.arange(40, dtype=np.float32)[:, None]
    model = sagafit.Ridge(1e-3).fit(X, np.arange(40) / 3 + 1e-3 * np.sin(np.arange(40)))
    assert model.coef_.dtype == np.float64 and model.result_.status == "certified"


def test_scikit_learns_callbacks_see_each_iteration():
    case, monitor = make("logistic"), ScoringMonitor(scoring="accuracy")
    model = sagafit.LogisticRegression().set_callbacks(monitor).fit(case.X, case.y)
    scores = [row["accuracy"] for row in monitor.get_logs().data if "accuracy" in row]
    assert len(scores) > model.n_iter_[0] and model.score(case.X, case.y) in scores


def test_folds_of_one_row_are_scored_by_their_squared_error():
    case, alphas = make("squared", n=20), [0.1, 3, 100]
    by_folds = sagafit.RidgeCV(alphas, cv=LeaveOneOut()).fit(case.X, case.y)
    assert by_folds.best_score_ == pytest.approx(
        sagafit.RidgeCV(alphas).fit(case.X, case.y).best_score_
    )
