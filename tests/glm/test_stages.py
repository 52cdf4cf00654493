"""Losses with kinks, and losses with a parameter to estimate, against independent solvers."""

import convex
import cvxpy as cp
import joblib
import mpmath
import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model

import sagafit
from sagafit import losses
from sagafit.glm.solve import solve


def awkward(seed):
    """Ties, copied rows and columns, far cells, rows without weight, and more columns than rows."""
    rng, kinds = np.random.default_rng(seed), convex.KINKED + convex.FURTHER
    n, d = [(60, 9), (200, 9), (30, 110), (10, 9)][rng.integers(4)]
    X, kind = convex.correlated(n, d, seed), rng.integers(4)
    X = np.round(X) if kind == 1 else X
    if kind == 2:
        X[:, 3], X[: n // 2] = X[:, 1], X[n // 2 :]
    X[0, 2] = 1e6 if kind == 3 else X[0, 2]
    X = scipy.sparse.csr_array(X) if rng.random() < 0.3 else X
    penalties = [*convex.penalties(d).values(), {"l1_ratio": 0}, {"l1_ratio": 1}]
    terms, strength = penalties[rng.integers(len(penalties))], 10 ** rng.uniform(-3, 0)
    case = convex.make(kinds[seed % len(kinds)], terms, X, strength, seed)
    if kind == 1:
        case.y, case.offset = np.round(case.y), 0 * case.offset
    return case


@pytest.mark.parametrize("seed", range(56))
def test_the_gap_is_above_the_true_excess(seed):
    case, tol = awkward(seed), [1e-6, 1e-2][seed // 7 % 2]
    (fits,) = solve(case.problem(), [1.0], tol)
    result = fits.result()
    objective, optimum = case.judge(result.x)
    assert result.status == "certified"
    assert result.objective == pytest.approx(objective, rel=1e-9)
    assert objective - optimum - 2e-8 * optimum <= result.gap <= tol * objective


def regression(n, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) / 2 + rng.standard_t(3, n)


@pytest.mark.parametrize(("n", "alpha"), [(151, 0), (151, 0.02), (6001, 0)])
def test_quantile_regression_ends_on_the_vertex_of_the_linear_program(n, alpha):
    X, y = regression(n)
    ours = sagafit.QuantileRegressor(quantile=0.8, alpha=alpha).fit(X, y)
    theirs = linear_model.QuantileRegressor(quantile=0.8, alpha=alpha, solver="highs-ipm").fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert (ours.coef_ == 0).tolist() == (theirs.coef_ == 0).tolist()


@pytest.mark.parametrize("level", [0, 1e9])
def test_medians_of_even_groups_are_not_unique_but_are_certified(level):
    X, y = np.eye(4)[np.arange(24) % 4, 1:], level + np.arange(24.0)
    model = sagafit.QuantileRegressor(alpha=0).fit(X, y)
    assert model.result_.status == "certified"
    assert model.result_.objective == pytest.approx(3)


@pytest.mark.parametrize("kind", [sagafit.QuantileRegressor, sagafit.HuberRegressor])
def test_an_outlier_of_any_size_has_the_same_effect(kind):
    X, y = regression(201)
    fits = [kind(alpha=0).fit(X, np.append(far, y[1:])) for far in (1e2, 1e13)]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-5)


@pytest.mark.parametrize("kind", [sagafit.QuantileRegressor, sagafit.HuberRegressor])
@pytest.mark.parametrize("w", [[0, 0, 0, 0, 0], [1, 0.1, -3, 0, 7]])
def test_a_perfect_fit(kind, w):
    X, _ = regression(50)
    assert_allclose(kind(alpha=0).fit(X, X @ w + 2).coef_, w, atol=1e-12)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_dual_ascent_on_sparse_wide_rows(l1_ratio):
    X = scipy.sparse.random_array((150, 1500), density=0.01, format="csr", rng=0)
    case = convex.make(losses.Hinge(), {"l1_ratio": l1_ratio}, X, 1e-3)
    result = next(solve(case.problem(), [1.0], 1e-6)).result()
    objective, optimum = case.judge(result.x)
    assert result.status == "certified" and result.method == "sdca"
    assert objective - optimum <= result.gap + 1e-9 * optimum


@pytest.mark.parametrize("seed", range(8))
def test_hubers_gap_covers_the_scale(seed):
    """Odd seeds fit most rows exactly, so that the best scale is zero."""
    (X, y), rng, tol = regression(80, seed=seed), np.random.default_rng(seed), 0.1 ** (2 + seed)
    y, weights = np.where(rng.random(80) < 0.8 * (seed % 2), X[:, 0], y), rng.integers(0, 3, 80)
    model = sagafit.HuberRegressor(alpha=0.5, tol=max(tol, 1e-7)).fit(X, y, weights)
    w, b, scale, outlying = cp.Variable(5), cp.Variable(), cp.Variable(), cp.Variable(80)
    inlying = cp.multiply(weights**0.5, y - X @ w - b - outlying)
    total = weights.sum() * scale + cp.quad_over_lin(inlying, scale)
    total += 2 * 1.35 * weights @ cp.abs(outlying) + 0.5 * cp.sum_squares(w)
    optimum = cp.Problem(cp.Minimize(total)).solve("CLARABEL") / (2 * weights.sum())
    assert (
        -1e-7 * optimum <= model.result_.objective - optimum <= model.result_.gap + 1e-7 * optimum
    )


def test_huber_against_scikit_learn():
    X, y = regression(300)
    ours, theirs = (k.HuberRegressor(tol=1e-9).fit(X, y) for k in (sagafit, linear_model))
    assert_allclose([*ours.coef_, ours.scale_], [*theirs.coef_, theirs.scale_], atol=2e-5)
    assert (ours.outliers_ == theirs.outliers_).all()


def counts(n=400):
    (X, _), rng = regression(n), np.random.default_rng(1)
    offset = rng.normal(size=n) / 3
    return X, rng.poisson(rng.gamma(2, np.exp(X[:, 0] / 2 + offset))), offset


def test_theta_against_statsmodels():
    X, y, offset = counts()
    ours = sagafit.GLMRegressor("negative_binomial", alpha=0).fit(X, y, offset=offset)
    theirs = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset).fit(method="newton", disp=0)
    assert_allclose([ours.intercept_, *ours.coef_, 1 / ours.theta_], theirs.params, atol=1e-6)
    assert sagafit.certify(ours, X, y, offset=offset).objective == pytest.approx(
        ours.result_.objective
    )


def test_counts_that_vary_too_little_get_the_poisson_fit():
    X, _, _ = counts()
    y = np.round(np.exp(1 + X[:, 0] / 2))
    ours = sagafit.GLMRegressor("negative_binomial", alpha=0).fit(X, y)
    assert ours.theta_ >= 1e6
    assert_allclose(ours.coef_, sagafit.PoissonRegressor(alpha=0).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize(("loss", "link"), [("probit", "Probit"), ("cloglog", "CLogLog")])
def test_links_against_statsmodels(loss, link, tmp_path):
    X, y = regression(300)
    ours = sagafit.GLMClassifier(loss, alpha=0).fit(X, y > 0)
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    theirs = sm.GLM(1 * (y > 0), sm.add_constant(X), family).fit(tol=1e-13).predict()
    assert_allclose(ours.predict_proba(X), np.column_stack([1 - theirs, theirs]), atol=1e-7)
    assert (ours.predict(X) == (theirs > 0.5)).all()
    assert ((ours.decision_function(X) > 0) == (theirs > 0.5)).all()
    joblib.dump(ours, tmp_path / "model")
    assert_allclose(joblib.load(tmp_path / "model", "r").predict_proba(X), ours.predict_proba(X))


@pytest.mark.parametrize("z", [-400, -30, -3.6, -0.2, 0, 1.5, 5])
def test_the_links_keep_their_precision_in_the_tails(z):
    exact = {
        losses.Probit(): lambda t: -mpmath.log(mpmath.ncdf(t)),
        losses.CLogLog(): lambda t: -mpmath.log(-mpmath.expm1(-mpmath.exp(t))),
    }
    with mpmath.workdps(250):
        for loss, value in exact.items():
            found = [term.item() for term in loss.terms(np.array([[z]], float), np.ones(1))]
            assert_allclose(found, np.array(list(mpmath.diffs(value, z, 2)), float), rtol=1e-9)


MODELS = [
    sagafit.QuantileRegressor(alpha=0.01),
    sagafit.LinearSVR(epsilon=0.2),
    sagafit.HuberRegressor(),
    sagafit.GLMRegressor("negative_binomial", alpha=0.01, l1_ratio=1),
    sagafit.LinearSVC(loss="hinge"),
    sagafit.GLMClassifier("probit"),
]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_files_certify_and_paths(model, tmp_path):
    X, y, _ = counts(150)
    model.fit(X, y := np.minimum(y, 2) if hasattr(model, "class_weight") else y)
    model.save(tmp_path / "model")
    loaded, best = sagafit.load(tmp_path / "model"), model.result_.objective
    assert (loaded.predict(X) == model.predict(X)).all()
    assert sagafit.certify(loaded, X, y).status == "certified"
    loaded.coef_ = loaded.coef_ + 0.01
    edited = sagafit.certify(loaded, X, y)
    assert 1e-6 < edited.objective - best <= edited.gap <= 1.1 * (edited.objective - best)
    path = sagafit.path(model, X, y, alphas=4)
    assert set(path.statuses) == {"certified"} and abs(path.coefs[0]).max() < 0.01


def test_a_fit_that_is_cut_short_claims_nothing():
    X, y = regression(100)
    seen, model = [], sagafit.GLMRegressor(convex.Kinked(), alpha=0)
    model.fit(X, y, callback=lambda x, record: seen.append(record) or len(seen) == 2)
    assert model.result_.status == "stopped" and model.result_.gap >= model.result_.objective


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sagafit.QuantileRegressor(quantile=1), "'quantile' .* between 0 and 1"),
        (sagafit.GLMRegressor("negative_binomial", theta=0), "'theta' .* > 0"),
        (sagafit.HuberRegressor(epsilon=0.5), "'epsilon' .* ≥ 1"),
        (sagafit.LinearSVR(epsilon=-1), "'epsilon' .* ≥ 0"),
    ],
)
def test_bad_parameters(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(*regression(20))


@pytest.mark.parametrize("epsilon", [1.0, 1.35])
@pytest.mark.parametrize("unit", [1.0, 1e8])
def test_huber_on_targets_that_are_mostly_zero(epsilon, unit):
    X, y = regression(300)
    y = unit * np.round(y) * (np.arange(300) % 2)
    model = sagafit.HuberRegressor(epsilon=epsilon, alpha=0).fit(X, y)
    median = linear_model.QuantileRegressor(alpha=0).fit(X, y / unit)
    assert model.result_.status == "certified" and model.scale_ < 1e-5 * unit
    best = epsilon * abs(y - unit * median.predict(X)).mean()
    assert model.result_.objective == pytest.approx(best, rel=1e-6)
