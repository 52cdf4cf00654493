"""Standard errors, ranks and singular values."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from policies import numbers, policies, targets
from sklearn.exceptions import ConvergenceWarning

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("squared", sm.families.Gaussian()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", sm.families.Tweedie(var_power=1.5)),
        ("binomial", sm.families.Binomial()),
    ],
)
def test_statsmodels_standard_errors_on_a_frame(loss, family):
    frame, z = policies(200)
    y, frame = targets(loss, z), frame.assign(urban=1.0 * frame.urban)
    formula = "y ~ " + " + ".join(frame.columns)
    theirs = sm.GLM.from_formula(
        formula, frame.assign(y=y), family=family, var_weights=WEIGHTS, offset=OFFSET
    ).fit(tol=1e-13, use_t=loss not in ("poisson", "binomial"))
    ours = sagafit.GLMRegressor(loss, alpha=0, tol=1e-13).fit(frame, y, WEIGHTS, OFFSET).summary()
    names = [n.replace("=", "[T.") + "]" * ("=" in n) for n in ours.table["name"][1:]]
    names = ["Intercept", *names]
    assert_allclose(ours.table["coefficient"], theirs.params[names], atol=1e-5)
    assert_allclose(ours.table["std_error"], theirs.bse[names], rtol=1e-5)
    assert_allclose(ours.table["p_value"], theirs.pvalues[names], atol=1e-5)
    assert ours.deviance == pytest.approx(theirs.deviance)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["labels", "classes"])
def test_statsmodels_standard_errors_of_classifiers(kind, intercept):
    y, shifted = targets(kind, Z), X + 30 * np.eye(6)[1]
    theirs = sm.MNLogit(y, sm.add_constant(shifted) if intercept else shifted).fit(disp=False)
    ours = sagafit.LogisticRegression(C=np.inf, fit_intercept=intercept, tol=1e-13).fit(shifted, y)
    assert_allclose(ours.summary().table["coefficient"], theirs.params.T.ravel(), atol=1e-4)
    assert_allclose(ours.summary().table["std_error"], theirs.bse.T.ravel(), rtol=1e-5)


def test_a_coefficient_that_the_data_do_not_determine_has_no_standard_error():
    y = targets("squared", Z)
    errors = sagafit.LinearRegression().fit(np.c_[X, 2 * X[:, -1]], y).summary().table["std_error"]
    assert_allclose(errors, [*sm.OLS(y, sm.add_constant(X)).fit().bse[:-1], np.nan, np.nan])
    assert "std_error" not in sagafit.Ridge().fit(X, y).summary().table


def errors(model):
    return model.summary().table["std_error"]


def test_class_weights_give_the_sandwich_estimator():
    y, counts = Z + OFFSET > 0.8, np.arange(200) % 3 + 1
    model = sagafit.LogisticRegression(C=np.inf, class_weight={True: 7}, tol=1e-13)
    rows = np.arange(200).repeat(counts)
    theirs = sm.GLM(
        1.0 * y[rows], sm.add_constant(X[rows]), sm.families.Binomial(), var_weights=1 + 6 * y[rows]
    )
    assert_allclose(errors(model.fit(X, y, counts)), theirs.fit(cov_type="HC0").bse, 1e-5)


def test_equal_class_weights_give_a_multinomial_model_s_robust_errors():
    y, weights = targets("classes", Z), dict.fromkeys("abc", 9)
    model = sagafit.GLMClassifier(alpha=0, class_weight=weights, tol=1e-13).fit(X, y)
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, cov_type="HC0")
    assert_allclose(errors(model), theirs.bse.T.ravel(), 1e-5)


@pytest.mark.parametrize("level", ["west", "isles"], ids=["the reference", "another"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "binomial"])
def test_a_level_without_events_leaves_the_errors_of_the_other_rows(loss, level):
    frame, z = policies()
    model, others = sagafit.GLMRegressor(loss, alpha=0), (frame.region != level).to_numpy()
    y = targets(loss, z) * others
    expected = model.fit(frame[others], y[others]).summary().table
    with pytest.warns(ConvergenceWarning, match="region=isles" if level == "isles" else "optimum"):
        found = model.fit(frame, y).summary().table
    expected = dict(zip(expected["name"], expected["std_error"], strict=True))
    for name, error in zip(found["name"], found["std_error"], strict=True):
        lost = level in name or (level == "west" and name.startswith(("region", "(inter")))
        assert_allclose(error, np.nan if lost else expected[name], 0.01)


def test_a_level_that_lacks_one_class_leaves_the_other_errors():
    y, flag = targets("classes", Z), np.arange(200) < 30
    y[flag & (y == "c")] = "a"
    with pytest.warns(ConvergenceWarning):
        found = errors(sagafit.LogisticRegression(C=np.inf).fit(np.c_[X, flag], y))
    theirs = sm.MNLogit(y, sm.add_constant(np.c_[X, flag]))
    with pytest.warns(Warning):
        expected = theirs.fit(disp=False, maxiter=20).bse.T.ravel()
    assert_allclose(found, [*expected[:-1], np.nan], 0.01)


YEAR = np.random.default_rng(0).integers(2015, 2025, 200).astype(float)


CUBIC, TIDY = (np.c_[t, t**2, t**3, X[:, 0]] for t in (YEAR, YEAR - 2020))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_errors_of_a_cubic_in_calendar_years(form):
    """The last two coefficients do not depend on where the years start."""
    y = targets("squared", Z)
    found = errors(sagafit.LinearRegression().fit(form(CUBIC), y, WEIGHTS))
    assert_allclose(found[-2:], sm.WLS(y, sm.add_constant(TIDY), WEIGHTS).fit().bse[-2:], 1e-5)


def test_the_errors_of_a_multinomial_model_with_nearly_dependent_columns():
    y, close = targets("classes", Z), np.c_[X[:, 0], X[:, 0] + 2.0**-17 * X[:, 1]]
    found = errors(sagafit.LogisticRegression(C=np.inf, tol=1e-9).fit(close, y))
    expected = sm.MNLogit(y, sm.add_constant(X[:, :2])).fit(disp=False).bse[-1]
    assert_allclose(found[2::3], 2**17 * expected, 1e-4)


@pytest.mark.parametrize("extra", [3 * CUBIC[:, 3], np.full(200, 0.1), np.zeros(200)])
def test_rank_and_singular_values_tell_nearly_dependent_columns_from_dependent(extra):
    model = sagafit.LinearRegression().fit(np.c_[CUBIC, extra], targets("squared", Z))
    with mpmath.workdps(40):
        exact = mpmath.matrix(np.c_[CUBIC, extra].tolist())
        exact -= mpmath.ones(200, 1) * (mpmath.ones(1, 200) * exact / 200)
        expected = np.array(mpmath.svd_r(exact, compute_uv=False).tolist(), float).ravel()
    assert model.rank_ == 4
    assert_allclose(model.singular_, expected, 1e-4, 1e-10)
    right = sm.OLS(targets("squared", Z), sm.add_constant(TIDY)).fit().bse[3]
    assert errors(model)[3] == pytest.approx(right, 1e-4)
    assert np.isnan(errors(model)[-1])


def test_the_rank_of_wide_data_with_a_huge_column():
    wide = numbers(12, 30)[0] * np.r_[1e10, np.ones(29)]
    model = sagafit.LinearRegression().fit(wide[[*range(12), 0]], np.arange(13))
    assert model.rank_ == 11


def test_a_pickle_holds_the_figures_but_no_gram_matrix():
    wide, z, *_ = numbers(300, 100)
    model = sagafit.LinearRegression().fit(wide, targets("squared", z))
    stored = pickle.dumps(model)
    assert len(stored) < 8 * 100**2 / 2
    expected = np.linalg.svd(wide - wide.mean(axis=0), compute_uv=False)
    assert_allclose(pickle.loads(stored).singular_, expected)
