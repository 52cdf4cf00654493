"""Every figure of `inference`, against statsmodels."""

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from policies import numbers, policies, targets

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
DESIGN = sm.add_constant(X)
GROUPS = np.random.default_rng(2).integers([40, 35], size=(200, 2))
COVARIANCES = {
    "nonrobust": ("nonrobust", None),
    "HC0": ("HC0", None),
    "HC1": ("HC1", None),
    "HC3": ("HC3", None),
    "one-way": ("cluster", GROUPS[:, 0]),
    "two-way": ("cluster", GROUPS),
}
links = sm.families.links
FAMILIES = {
    "squared": ("squared", sm.families.Gaussian()),
    "poisson": ("poisson", sm.families.Poisson()),
    "gamma": ("gamma", sm.families.Gamma(links.Log())),
    "tweedie": ("tweedie", sm.families.Tweedie(var_power=1.5)),
    "negative_binomial": ("poisson", sm.families.NegativeBinomial(alpha=0.25)),
    "logistic": ("labels", sm.families.Binomial()),
    "probit": ("labels", sm.families.Binomial(links.Probit())),
    "cloglog": ("labels", sm.families.Binomial(links.CLogLog())),
}


def close(found, expected):
    assert_allclose(found, expected, 1e-6, 1e-9 * np.nanmax(np.abs(expected)))


def fitted(loss, *columns):
    kind, family = FAMILIES[loss]
    if kind == "labels":
        y, model = 1.0 * (targets(kind, Z) == "yes"), sagafit.GLMClassifier(loss)
    else:
        y, model = targets(kind, Z), sagafit.GLMRegressor(loss)
    model.set_params(alpha=0, tol=1e-14, **({"theta": 4.0} if "negative" in loss else {}))
    return model.fit(X, y, *columns), y, family


def their_fit(model, cov_type, groups, **options):
    if groups is not None:
        options["cov_kwds"] = {"groups": groups}
    return model.fit(cov_type=cov_type, **options)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("loss", FAMILIES)
def test_every_covariance_of_every_family(loss):
    model, y, family = fitted(loss, WEIGHTS, OFFSET)
    peer = sm.GLM(y, DESIGN, family, var_weights=WEIGHTS, offset=OFFSET)
    use_t = loss in ("squared", "gamma", "tweedie")
    for cov_type, groups in COVARIANCES.values():
        found = model.inference(X, y, WEIGHTS, OFFSET, cov_type, groups, level=0.9)
        theirs = their_fit(peer, cov_type, groups, tol=1e-12, tol_criterion="params", use_t=use_t)
        # statsmodels' GLM gives HC0 under all three names.
        if cov_type == "HC1":
            close(found.covariance, theirs.cov_params() * 200 / 193)
        elif cov_type == "HC3":
            scores = peer.score_obs(theirs.params) / (1 - theirs.get_hat_matrix_diag())[:, None]
            changes = np.linalg.solve(peer.hessian(theirs.params), scores.T)
            close(found.covariance, changes @ changes.T)
        else:
            close(found.covariance, theirs.cov_params())
            close(found.table["p_value"], theirs.pvalues)
            close(np.c_[found.table["lower"], found.table["upper"]], theirs.conf_int(0.1))
            test = theirs.wald_test(np.eye(7)[4:], scalar=True)
            close(found.wald(["x3", "x4", 5]), (test.statistic, 3, test.pvalue))


@pytest.mark.parametrize("weights", ["var_weights", "freq_weights"])
@pytest.mark.parametrize("loss", FAMILIES)
def test_likelihoods_residuals_and_predictions(loss, weights):
    counts = np.ceil(WEIGHTS * 2)
    model, y, family = fitted(loss, counts, OFFSET)
    peer = sm.GLM(y, DESIGN, family, offset=OFFSET, **{weights: counts})
    theirs = peer.fit(tol=1e-12, tol_criterion="params")
    kind = "variance" if weights == "var_weights" else "frequency"
    found = model.inference(X, y, counts, OFFSET, weight_type=kind)
    close(found.table["std_error"], theirs.bse)
    close(
        [found.log_likelihood, found.aic, found.bic, found.deviance, found.pearson],
        [theirs.llf, theirs.aic, theirs.bic_llf, theirs.deviance, theirs.pearson_chi2],
    )
    close(found.dispersion, theirs.scale)
    for kind in ("deviance", "pearson", "response"):
        close(found.residuals(kind), getattr(theirs, f"resid_{kind}"))
    close(found.leverage, theirs.get_hat_matrix_diag())
    if found.freedom is None:
        expected = theirs.get_prediction(DESIGN[:9], offset=OFFSET[:9]).summary_frame()
        close(
            np.transpose([*found.interval(X[:9], OFFSET[:9]).values()]),
            expected.values[:, [0, 2, 3]],
        )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares(form, intercept):
    y, design = targets("squared", Z), DESIGN if intercept else X
    model = sagafit.LinearRegression(fit_intercept=intercept).fit(form(X), y, WEIGHTS)
    for cov_type, groups in COVARIANCES.values():
        theirs = their_fit(sm.WLS(y, design, WEIGHTS), cov_type, groups, use_t=True)
        found = model.inference(form(X), y, WEIGHTS, None, cov_type, groups)
        close(found.covariance, theirs.cov_params())
        close(found.table["p_value"], theirs.pvalues)
        close([found.aic, found.bic], [theirs.aic, theirs.bic])
    theirs = sm.WLS(y, design, WEIGHTS).fit().get_prediction(design[:9], weights=np.ones(9))
    for kind in ("mean", "observation"):
        found = model.inference(X, y, WEIGHTS).interval(form(X[:9]), kind=kind)
        close(np.c_[found["lower"], found["upper"]], theirs.conf_int(obs=kind == "observation"))


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("kind", ["squared", "classes"])
def test_frequency_weights_are_repeated_rows(kind, covariance):
    counts, y, (cov_type, groups) = np.arange(200) % 3, targets(kind, Z), COVARIANCES[covariance]
    rows, model = np.arange(200).repeat(counts), sagafit.LinearRegression()
    if kind == "classes":
        model = sagafit.LogisticRegression(C=np.inf, class_weight={"a": 3}, tol=1e-13)
    found = model.fit(X, y, counts).inference(
        X, y, counts, None, cov_type, groups, weight_type="frequency"
    )
    groups = None if groups is None else groups[rows]
    expected = model.fit(X[rows], y[rows]).inference(X[rows], y[rows], None, None, cov_type, groups)
    close(found.covariance, expected.covariance)
    close(found.table["p_value"], expected.table["p_value"])


@pytest.mark.parametrize("covariance", ["nonrobust", "HC0", "one-way"])
def test_a_multinomial_model(covariance):
    y, (cov_type, groups) = targets("classes", Z), COVARIANCES[covariance]
    model = sagafit.LogisticRegression(C=np.inf, tol=1e-14).fit(X, y)
    found = model.inference(X, y, cov_type=cov_type, groups=groups)
    theirs = their_fit(sm.MNLogit(y, DESIGN), cov_type, groups, disp=False, tol=1e-13)
    close(found.covariance, theirs.cov_params())
    close([found.log_likelihood, found.aic, found.bic], [theirs.llf, theirs.aic, theirs.bic])
    values, block = theirs.params[2], theirs.cov_params()[np.ix_([2, 9], [2, 9])]
    close(found.wald("x1")[:2], [values @ np.linalg.solve(block, values), 2])
    close(found.leverage.sum(), 14)

    def log_odds(params):
        p = theirs.model.predict(params.reshape(2, 7).T, DESIGN[:5])
        return np.log(p / (1 - p)).ravel()

    params = theirs.params.T.ravel()
    slopes = sm.tools.numdiff.approx_fprime(params, log_odds, centered=True)
    errors = np.sqrt(np.diag(slopes @ theirs.cov_params() @ slopes.T))
    upper = scipy.special.expit(log_odds(params) + 1.959963984540054 * errors)
    close(found.interval(X[:5])["upper"].ravel(), upper)


@pytest.mark.parametrize("covariance", ["nonrobust", "HC0", "two-way"])
def test_the_errors_allow_for_an_estimated_theta(covariance):
    cov_type, groups = COVARIANCES[covariance]
    y = np.random.default_rng(0).negative_binomial(1.5, 1.5 / (1.5 + np.exp(Z + 1)))
    model = sagafit.GLMRegressor("negative_binomial", alpha=0, tol=1e-12).fit(X, y)
    start = np.r_[model.intercept_, model.coef_, 1 / model.theta_] + 0.01
    options = {"start_params": start, "method": "newton", "tol": 1e-12, "disp": False}
    theirs = their_fit(sm.NegativeBinomial(y, DESIGN), cov_type, groups, **options)
    found = model.inference(X, y, cov_type=cov_type, groups=groups)
    close(found.covariance, theirs.cov_params()[:-1, :-1])
    close([found.log_likelihood, found.aic, found.bic], [theirs.llf, theirs.aic, theirs.bic])
    if cov_type == "nonrobust":
        close(model.summary().table["std_error"], theirs.bse[:-1])


def test_the_weights_of_proportions_are_trials():
    y = targets("binomial", Z)
    found = sagafit.GLMRegressor("binomial", alpha=0, tol=1e-14).fit(X, y, 5).inference(X, y, 5)
    theirs = sm.GLM(np.c_[5 * y, 5 - 5 * y], DESIGN, sm.families.Binomial()).fit(tol=1e-13)
    close([found.log_likelihood, found.aic], [theirs.llf, theirs.aic])
    close(found.ratios["lower"], np.exp(theirs.conf_int()[:, 0]))


def test_whole_terms_of_a_frame():
    frame, z = policies()
    y, frame = targets("poisson", z), frame.assign(urban=1.0 * frame.urban)
    found = sagafit.PoissonRegressor(alpha=0, tol=1e-14).fit(frame, y).inference(frame, y)
    theirs = sm.GLM.from_formula(
        "y ~ " + " + ".join(frame), frame.assign(y=y), family=sm.families.Poisson()
    ).fit(tol=1e-13)
    expected = theirs.wald_test_terms(scalar=True).table.loc[list(frame)]
    assert list(found.term_table["name"]) == list(frame)
    close(np.transpose([found.term_table[k] for k in ("statistic", "p_value", "df")]), expected)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_s_model(ties):
    rng, strata = np.random.default_rng(0), np.arange(200) % 2
    time, event = np.ceil(rng.exponential(np.exp(-Z)) * 20), rng.random(200) < 0.7
    model = sagafit.CoxRegressor(ties=ties, tol=1e-14).fit(X, (time, event), strata=strata)
    found = model.inference(X, (time, event), strata=strata)
    theirs = sm.PHReg(time, X, event, strata=strata, ties=ties).fit()
    close(found.covariance, theirs.cov_params())
    close(model.summary().table["p_value"], theirs.pvalues)
    close(found.ratios["upper"], np.exp(theirs.conf_int()[:, 1]))
    close(
        [found.log_likelihood, found.bic],
        np.array([1, -2]) * theirs.llf + [0, 6 * np.log(event.sum())],
    )

    # A cluster's score is how the coefficients answer its weight.
    groups, changes = GROUPS[:, 0] % 9, []
    found = model.inference(X, (time, event), cov_type="cluster", groups=groups, strata=strata)
    for group in range(9):
        ends = [1 + step * (groups == group) for step in (1e-4, -1e-4)]
        up, down = (model.fit(X, (time, event), end, strata=strata).coef_ for end in ends)
        changes.append((up - down) / 2e-4)
    assert_allclose(found.covariance, np.transpose(changes) @ changes, 1e-4)
