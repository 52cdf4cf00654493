"""Cross-validation agrees with scikit-learn, and with separate fits on copied rows."""

import threading

import matplotlib.figure
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from policies import numbers, policies, targets
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline

import sagafit
from sagafit.data.objective import Objective
from sagafit.estimators.fitting import cross_validate
from sagafit.losses import Logistic
from sagafit.selection import paths

X, Z, WEIGHTS, OFFSET = numbers()
Y = targets("squared", Z)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LassoCV", {"alphas": 15, "positive": True}),
        ("ElasticNetCV", {"alphas": 8, "l1_ratio": [0.2, 0.9], "cv": 3}),
        ("ElasticNetCV", {"alphas": [0.01, 1, 0.1], "l1_ratio": [0.2, 0.9]}),
    ],
)
def test_scikit_learn_s_choice_of_alpha(name, parameters):
    ours, theirs = (
        getattr(library, name)(tol=1e-12, **parameters).fit(X, Y, WEIGHTS)
        for library in (sagafit, linear_model)
    )
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(*(getattr(m, attribute) for m in (ours, theirs)), atol=1e-5, strict=True)
    assert ours.l1_ratio_ == getattr(theirs, "l1_ratio_", 1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("labels", {}),
        ("labels", {"scoring": "roc_auc", "class_weight": "balanced", "refit": False}),
        ("labels", {"scoring": "neg_brier_score"}),
        ("classes", {"scoring": "f1_macro", "fit_intercept": False}),
        ("classes", {"scoring": "neg_log_loss", "use_legacy_attributes": False}),
        ("labels", {"scoring": "neg_log_loss", "l1_ratios": [0.1, 0.9], "solver": "saga"}),
    ],
)
def test_scikit_learn_s_choice_of_c(kind, parameters):
    y, shared = targets(kind, Z), {"Cs": [1, 0.05, 0.2], "cv": 3, "solver": "newton-cholesky"}
    ours, theirs = (
        library.LogisticRegressionCV(tol=1e-11, max_iter=10**4, **shared | parameters)
        for library in (sagafit, linear_model)
    )
    ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS)
    for name in ("C_", "Cs_", "scores_", "coefs_paths_", "coef_"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        assert_allclose(found, expected, atol=1e-4, strict=True)
    assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    if ours.scoring != "neg_brier_score":  # which takes text labels only within the search
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    assert (sagafit.certify(ours, X, y, WEIGHTS).status == "certified") == ours.refit


@pytest.mark.parametrize("columns", [["age"], ["age", "region", "fuel"]], ids=["dense", "sparse"])
@pytest.mark.parametrize("cv", [KFold(2), None])
def test_a_fold_fills_missing_numbers_from_its_training_rows(cv, columns):
    frame, z = policies(30)
    order = frame.age.argsort()
    frame, y = frame[columns].iloc[order], z[order]
    frame.iloc[::4, 0] = np.nan
    search = sagafit.RidgeCV([1], cv=cv, missing="fill", tol=1e-12)
    search.set_params(scoring=cv and "neg_mean_squared_error").fit(frame, y)
    for fold, (train, test) in enumerate((cv or LeaveOneOut()).split(y)):
        model = sagafit.Ridge(missing="fill", tol=1e-12).fit(frame.iloc[train], y[train])
        expected = metrics.mean_squared_error(y[test], model.predict(frame.iloc[test]))
        assert -search.validation_.scores[0, 0, fold] == pytest.approx(expected, 1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("scoring", ["neg_brier_score", "d2_log_loss_score", "roc_auc_ovr"])
def test_held_out_rows_may_lack_a_class(scoring):
    y = targets("classes", Z)
    y[150:][y[150:] == "c"] = "a"
    model = sagafit.LogisticRegressionCV(Cs=[1e-4, 1], cv=KFold(4), scoring=scoring, tol=1e-12)
    scores = model.fit(X, y).validation_.scores[0, 1]
    assert model.C_[0] == 1 and model.validation_.means[0, 1] == pytest.approx(np.nanmean(scores))
    if scoring == "neg_brier_score":
        p = sagafit.LogisticRegression(tol=1e-12).fit(X[:150], y[:150]).predict_proba(X[150:])
        squares = (p - (y[150:, None] == model.classes_)) ** 2
        assert -scores[-1] == pytest.approx(squares.sum(axis=1).mean(), 1e-5)
        assert model.score(X[150:], y[150:]) < 0


@pytest.mark.parametrize("refit", [True, False])
def test_a_fold_with_no_rows_of_a_class_to_fit_does_not_count(refit):
    y, rows = targets("labels", Z), np.arange(200)
    sound = list(KFold(2).split(X))
    model = sagafit.LogisticRegressionCV(Cs=4, cv=sound, scoring="neg_log_loss", refit=refit)
    found = clone(model).set_params(cv=[(rows[y == "no"], rows), *sound]).fit(X, y)
    assert_allclose(found.validation_.means, model.fit(X, y).validation_.means)
    assert_allclose(found.coef_, model.coef_)


@pytest.mark.parametrize("name", ["groups", "clinic"])
def test_routed_metadata_reaches_the_splitter(name):
    groups = np.arange(200) % 7
    expected = sagafit.LassoCV(alphas=3, cv=list(GroupKFold(3).split(X, Y, groups))).fit(X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = sagafit.LassoCV(alphas=3, cv=GroupKFold(3).set_split_request(groups=name))
        make_pipeline(model).fit(X, Y, **{name: groups})
    assert_allclose(model.mse_path_, expected.mse_path_)
    with pytest.raises(ValueError, match="clinic"):
        model.fit(X, Y, clinic=groups)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sagafit.RidgeCV(cv=LeaveOneOut(), scoring="r2"), "two held-out rows"),
        (sagafit.LogisticRegressionCV(rule="1se", refit=False), "needs refit=True"),
    ],
)
def test_a_choice_that_would_mean_nothing_is_refused(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, np.arange(len(X)) % 2)


def own_scorer(model, X, y, sample_weight):
    return -metrics.mean_tweedie_deviance(
        y, model.predict(X), sample_weight=sample_weight, power=1.5
    )


@pytest.mark.parametrize("scoring", [None, own_scorer])
def test_a_fold_is_a_fit_on_its_training_rows_alone(scoring):
    frame, z = policies(200)
    y, groups, alphas = targets("tweedie", z), np.arange(200) % 7, [0.1, 0.01]
    shared = {"standardize": True, "feature_groups": "columns", "tol": 1e-12}
    search = sagafit.GLMRegressorCV("tweedie", alphas=alphas, cv=GroupKFold(3), **shared)
    search.set_params(scoring=scoring).fit(frame, y, WEIGHTS, OFFSET, groups=groups)
    for fold, (train, test) in enumerate(GroupKFold(3).split(y, y, groups)):
        for k, alpha in enumerate(alphas):
            model = sagafit.GLMRegressor("tweedie", alpha=alpha, **shared)
            model.fit(frame.iloc[train], y[train], WEIGHTS[train], OFFSET[train])
            means = model.predict(frame.iloc[test], OFFSET[test])
            expected = metrics.mean_tweedie_deviance(
                y[test], means, sample_weight=WEIGHTS[test], power=1.5
            )
            assert search.deviance_path_[k, fold] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "name",
    ["r2", "neg_mean_absolute_error", "neg_mean_poisson_deviance", "neg_mean_gamma_deviance"],
)
def test_a_quick_score_is_scikit_learn_s(name):
    quick, slow = (
        sagafit.GLMRegressorCV("gamma", alphas=3, cv=2, scoring=scoring)
        .fit(X, targets("gamma", Z), WEIGHTS, OFFSET)
        .validation_.scores
        for scoring in (name, metrics.get_scorer(name))
    )
    assert_allclose(quick, slow)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("kind", [sagafit.GLMRegressorCV, sagafit.ElasticNetCV])
def test_the_default_grid_reaches_small_columns_beside_large_ones(kind, l1_ratio):
    raw, y = X * [1, 1, 1e4, 1, 1e4, 1], 1e5 * Y
    model = kind(l1_ratio=l1_ratio, alphas=20).fit(raw, y)
    assert model.score(raw, y) > 0.95 * sagafit.LinearRegression().fit(raw, y).score(raw, y)


def test_the_rule_of_one_standard_error():
    model = sagafit.LassoCV(alphas=30, rule="1se").fit(X, Y)
    means, errors = model.mse_path_.mean(1), model.mse_path_.std(1, ddof=1) / np.sqrt(5)
    best = means.argmin()
    assert model.alpha_ == model.alphas_[means <= means[best] + errors[best]].max()
    assert model.alpha_ > model.alphas_[best]
    Cs = [
        sagafit.LogisticRegressionCV(Cs=20, scoring="neg_log_loss", rule=rule).fit(X, Y > 0).C_
        for rule in ("1se", "min")
    ]
    assert Cs[0] < Cs[1]


def test_folds_on_threads_give_the_same_scores_and_pass_errors_on():
    X, z, _, _ = numbers(4000, 30)
    model, y = sagafit.GLMRegressorCV("poisson", alphas=5, tol=1e-12), targets("poisson", z)
    alone, together = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_allclose(alone.deviance_path_, together.deviance_path_, 1e-6)
    with pytest.raises(ZeroDivisionError):
        together.set_params(scoring=lambda *_: 1 / 0).fit(X, y)


def test_a_fold_that_fails_ends_an_endless_fit_beside_it(monkeypatch):
    X, z, _, _ = numbers(4000, 30)
    started = threading.Event()

    def solve(problem, *arguments, **options):
        if threading.current_thread() is threading.main_thread():
            started.wait()
            raise KeyboardInterrupt
        started.set()
        for _ in range(10**5):
            problem.predictions(problem.null_model)
        finished.append(problem)

    finished = []
    monkeypatch.setattr(paths, "solve", solve)
    with pytest.raises(KeyboardInterrupt):
        sagafit.LassoCV(alphas=[1] * 10, cv=2, n_jobs=2).fit(X, z)
    assert not finished


def test_the_command_s_folds_are_stratified():
    objective = Objective(loss=Logistic(), classifies=True, l1_ratio=1.0, strength=0.01)
    y = np.arange(200) < 5  # a fold without one of these could not be fitted
    model, validation = cross_validate(objective, X, y, folds=2, strengths=4)
    assert validation.strengths.min() <= 1e-4
    assert validation.certified.all() and model.result.status == "certified"
    assert model.objective.strength == validation.strengths[0, validation.means.argmax()]


def test_fits_that_are_not_certified_are_warned_of():
    y = targets("poisson", Z)
    with pytest.warns(ConvergenceWarning, match="of the path's 3 fits.*max_iter"):
        sagafit.path(sagafit.PoissonRegressor(max_iter=0), X, y, 3)
    with pytest.warns(ConvergenceWarning) as caught:
        sagafit.GLMRegressorCV("poisson", alphas=2, max_iter=0).fit(X, y)
    assert "fits in the folds" in str(caught[0].message)


@pytest.mark.parametrize(
    ("model", "weights", "cause"),
    [
        (sagafit.RidgeCV(positive=True), None, "Pass cv=5"),
        (sagafit.RidgeCV(standardize=True), None, "Pass cv=5"),
        (sagafit.RidgeCV(cv=3, alpha_per_target=True), None, "need cv=None"),
        (sagafit.LassoCV(alphas=[-1]), None, "'alphas' parameter"),
        (sagafit.LassoCV(rule="2se"), None, "'rule' parameter"),
        (sagafit.LassoCV(cv=KFold(2)), np.arange(200) < 100, "no weight"),
    ],
)
def test_what_cannot_be_validated_is_refused(model, weights, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, Y, weights)


def test_plots_show_the_names_and_the_choice():
    (frame, z), (left, right) = policies(), matplotlib.figure.Figure().subplots(2)
    sagafit.path(sagafit.Lasso(), frame.rename(columns={"age": "_$\\x$"}), z, 5).plot(left)
    assert {"_$\\x$", "region=north"} <= {text.get_text() for text in left.get_legend().texts}
    model = sagafit.LassoCV(alphas=5).fit(X, Y)
    curve, chosen = model.validation_.plot(right).lines
    assert_allclose(curve.get_ydata(), -model.mse_path_.mean(1)[::-1])
    assert chosen.get_xdata()[0] == model.alpha_
    left.figure.draw_without_rendering()
