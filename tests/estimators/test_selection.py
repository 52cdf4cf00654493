"""Paths and cross-validation agree with scikit-learn, and with separate fits on copied rows."""

import matplotlib.figure
import mpmath
import numpy as np
import pytest
import scipy.sparse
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

X, Z, WEIGHTS, OFFSET = numbers()
Y = targets("squared", Z)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_scikit_learn_s_path(l1_ratio):
    alphas, coefs, _ = linear_model.enet_path(X, Y, l1_ratio=l1_ratio, alphas=20, tol=1e-13)
    model = sagafit.ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, tol=1e-12)
    path = sagafit.path(model, X, Y, 20)
    assert_allclose(path.alphas, alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-6)
    assert set(path.statuses) == {"certified"} and (path.gaps <= 1e-12 * path.objectives).all()


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sagafit.PoissonRegressor(l1_ratio=0.5, standardize=True), "poisson"),
        (sagafit.LogisticRegression(l1_ratio=1, class_weight={"no": 2}), "labels"),
        (sagafit.GLMClassifier(feature_groups="columns"), "classes"),
        (sagafit.LinearSVC("l1", class_weight={"a": 3}), "classes"),
    ],
)
def test_a_path_starts_where_the_model_empties_and_each_point_is_a_fit(model, kind):
    y, offset = targets(kind, Z), None if kind == "classes" else OFFSET
    model = clone(model).set_params(penalty_factor={0: 0}, tol=1e-12)
    path = sagafit.path(model, X, y, 3, 0.98, WEIGHTS, offset)
    assert path.coefs[0, ..., 0].any() and not path.coefs[0, ..., 1:].any()
    assert path.coefs[1, ..., 1:].any()
    path = sagafit.path(model, X, y, [0.001, 0.02], sample_weight=WEIGHTS, offset=offset)
    assert_allclose(path.alphas, [0.02, 0.001])
    model.set_params(**{"alpha": 0.001} if path.Cs is None else {"C": path.Cs[1]})
    model.fit(X, y, WEIGHTS, offset)
    assert_allclose(path.coefs[1], model.coef_.squeeze(), atol=1e-5)
    assert path.objectives[1] == pytest.approx(model.result_.objective)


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


@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "scoring": "neg_median_absolute_error", "fit_intercept": False},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "explained_variance"},
        {"cv": 4},
        {"cv": 4, "scoring": "neg_root_mean_squared_error"},
    ],
)
@pytest.mark.parametrize("d", [6, 90])
def test_scikit_learn_s_ridge(d, parameters):
    X, z, weights, _ = numbers(60, d)
    y = np.c_[targets("squared", z), X[:, 0]]
    ours, theirs = (
        library.RidgeCV([10, 0.1, 100, 1], **parameters).fit(X, y, weights)
        for library in (sagafit, linear_model)
    )
    for name in {"alpha_", "best_score_", "coef_", "cv_results_"} & set(vars(theirs)):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)


@pytest.mark.parametrize("d", [6, 40])
def test_leave_one_out_is_leaving_each_row_out(d):
    X, z, weights, offset = numbers(25, d)
    data = scipy.sparse.csr_array(X), targets("squared", z), weights, offset
    model = sagafit.RidgeCV([0.5, 20], penalty_factor={0: 0, 1: 3}, tol=1e-13)
    slow = clone(model).set_params(cv=LeaveOneOut(), scoring="neg_mean_squared_error").fit(*data)
    assert_allclose(model.fit(*data).validation_.scores, slow.validation_.scores * weights, 1e-5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("factor", [0, 1])
def test_leave_one_out_on_wide_data_with_huge_columns(form, factor):
    X, z, weights, _ = numbers(25, 40)
    X[:, 0] *= 1e14
    X[:, 1] *= 1e8
    X[:, 2] += 1e7
    data = form(X), targets("squared", z), weights
    model = sagafit.RidgeCV([0.5, 20], penalty_factor={0: factor, 3: 0}, tol=1e-12)
    slow = clone(model).set_params(cv=LeaveOneOut(), scoring="neg_mean_squared_error")
    expected = slow.fit(X, *data[1:]).validation_.scores * weights
    assert_allclose(model.fit(*data).validation_.scores, expected, 1e-3)


def exact_errors(X, y, weights, penalties):
    """Leave-one-out's, in 200 digits. The last penalty is the intercept's, if there is one."""
    with mpmath.workdps(200):
        A, w = mpmath.matrix(np.c_[X, np.ones(len(X))][:, : len(penalties)]), mpmath.diag(weights)
        hat = A * (A.T * w * A + mpmath.diag(penalties)) ** -1 * A.T * w
        residuals = mpmath.matrix(y) - hat * mpmath.matrix(y)
        return np.array([residuals[i] / (1 - hat[i, i]) for i in range(len(y))], float)


CODED = {
    "a cell": ([0], [2]),
    "a column of several rows": ([0, 1, 2], [2, 2, 2]),
    "cells apart": ([0, 1, 2], [0, 1, 2]),
    "two cells of a row": ([0, 0], [1, 2]),
    "whole rows": ([0, 1, 2], slice(None)),
    "overlapping rows": ([0, 1, 1, 2, 2, 2], [0, 1, 2, 0, 1, 2]),
    "most rows": (slice(12), slice(2)),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # of the last fit
@pytest.mark.parametrize("cells", CODED)
@pytest.mark.parametrize("code", [99999, 999999999, -1e12, 3.4e38])
@pytest.mark.parametrize("d", [4, 20])
def test_leave_one_out_with_missing_value_codes(d, code, cells):
    X, z, weights, _ = numbers(16, d)
    X[CODED[cells]], y, intercept = code, targets("squared", z), code != 99999 or d == 4
    model = sagafit.RidgeCV([0.1, 30], fit_intercept=intercept, store_cv_results=True, max_iter=0)
    errors = [exact_errors(X, y, weights, [a] * d + [0] * intercept) for a in model.alphas]
    for form in (np.asarray, scipy.sparse.csr_array):
        found = model.fit(form(X), y, weights).cv_results_
        assert_allclose(np.sqrt(found.T / weights), np.abs(errors), 1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_leave_one_out_with_scattered_codes_in_columns_of_any_scale(seed):
    rng, d = np.random.default_rng(seed), [5, 18][seed % 2]
    X, y = rng.normal(size=(12, d)) * 10 ** rng.uniform(-2, 3, d), rng.normal(size=12)
    X[:6][rng.random((6, d)) < 0.2] = [9999999, 1e20, 3.4e38][seed % 3]
    found = sagafit.RidgeCV([1], store_cv_results=True, max_iter=0).fit(X, y).cv_results_
    assert_allclose(found.ravel(), exact_errors(X, y, np.ones(12), [1] * d + [0]) ** 2, 1e-4)


@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_on_wide_data_with_a_tiny_alpha(intercept):
    X, z, weights, _ = numbers(12, 30)
    model = sagafit.RidgeCV([1e-12], fit_intercept=intercept, store_cv_results=True, tol=1)
    expected = weights * exact_errors(X, z, weights, [1e-12] * 30 + [0] * intercept) ** 2
    assert_allclose(model.fit(X, z, weights).cv_results_.ravel(), expected, 1e-6)


@pytest.mark.parametrize("d", [4, 20])
def test_leave_one_out_of_the_only_row_of_an_unpenalised_column(d):
    X, z, _, _ = numbers(16, d)
    X[:, 0], y = np.arange(16) == 3, targets("squared", z)
    model = sagafit.RidgeCV([1], penalty_factor={0: 0}, store_cv_results=True).fit(X, y)
    expected = exact_errors(X, y, np.ones(16), [1e-50] + [1] * (d - 1) + [0])
    assert_allclose(model.cv_results_.ravel(), expected**2, 1e-6)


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
    with pytest.raises(TypeError, match="clinic"):
        model.fit(X, Y, clinic=groups)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sagafit.RidgeCV(cv=LeaveOneOut()), "two held-out rows"),
        (sagafit.LogisticRegressionCV(rule="1se", refit=False), "needs refit=True"),
    ],
)
def test_a_choice_that_would_mean_nothing_is_refused(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, np.arange(len(X)) % 2)


def test_a_second_fit_drops_the_stored_results_of_the_first():
    model = sagafit.RidgeCV(store_cv_results=True).fit(X, Y)
    assert not hasattr(model.set_params(store_cv_results=False).fit(X, Y), "cv_results_")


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
