"""How each library is asked to do a job. Any conversion of X is on the clock."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
import sklearn.linear_model

import sagafit
from benchmarks import glmnet
from benchmarks.problems import Answer

ENDLESS = 1_000_000  # iterations: only the tolerance or the clock ends a fit


@dataclass(frozen=True)
class Entrant:
    module: str
    fit: Callable  # (problem, tol, threads) -> Answer
    applies: Callable = lambda p: True
    first: float | None = 1e-3  # the tolerance to try first; None for a default call
    threaded: bool = True
    groups: bool = False  # whether it has a group lasso
    validates: bool = False  # whether `fit` does a cross-validation itself

    def can_run(self, p):
        installed = glmnet.installed() if self.module == "glmnet" else find_spec(self.module)
        return installed and (self.groups or p.group == 1) and self.applies(p)

    def answer(self, p, tol, threads):
        if not p.folds or self.validates:
            return self.fit(p, tol, threads)
        curve = p.held_out_losses(lambda fold: self.fit(fold, tol, threads))
        return self.fit(p.refit(curve), tol, threads)._replace(curve=curve)


def linear_model(library, p, **options):
    """sagafit and scikit-learn have the same classes."""
    if p.classifies:
        return library.LogisticRegression(C=p.C, l1_ratio=p.l1_ratio, **options)
    if p.loss == "poisson":
        mix = {"l1_ratio": p.l1_ratio} if p.l1 else {}
        return library.PoissonRegressor(alpha=p.alpha, **mix, **options)
    if p.l1 and p.l2:
        return library.ElasticNet(alpha=p.alpha, l1_ratio=p.l1_ratio, **options)
    if p.l2:
        return library.Ridge(alpha=len(p.y) * p.l2, **options)
    return library.Lasso(alpha=p.l1, **options) if p.l1 else library.LinearRegression(**options)


def _fitted(model, p):
    model.fit(p.given, p.y)
    return Answer(model.coef_, model.intercept_)


def _sagafit(p, tol=None, threads=None):
    """Without `tol` and `threads`, it is the default call."""
    options = {name: value for name, value in (("tol", tol), ("n_jobs", threads)) if value}
    if p.group > 1:
        options["feature_groups"] = np.arange(p.X.shape[1]) // p.group
    if p.folds:
        return _sagafit_cv(p, cv=p.folds, **options)
    model = linear_model(sagafit, p, **options)
    if p.path is None:
        model.fit(p.given, p.y)
        return Answer(model.coef_, model.intercept_, None, [model.result_.status])
    path = sagafit.path(model, p.X, p.y, alphas=p.path)
    return Answer(path.coefs, path.intercepts, None, path.statuses)


def _sagafit_cv(p, **options):
    if p.classifies:
        options |= {"Cs": 1 / (len(p.y) * p.path), "l1_ratios": [1], "scoring": "neg_log_loss"}
    model = (
        sagafit.LogisticRegressionCV if p.classifies else partial(sagafit.LassoCV, alphas=p.path)
    )
    model = model(**options).fit(p.X, p.y)
    curve = -model.validation_.scores[0].mean(axis=1) / (1 if p.classifies else 2)
    folds = [] if np.all(model.validation_.certified) else ["uncertified folds"]
    return Answer(model.coef_, model.intercept_, curve, [model.result_.status, *folds])


def _scikit_learn_default(p, tol, threads):
    return _fitted(linear_model(sklearn.linear_model, p), p)


def _scikit_learn(p, tol, threads, **options):
    """A path is a loop of warm starts, which liblinear ignores."""
    options |= {"tol": tol, "max_iter": ENDLESS, "warm_start": True}
    model = linear_model(sklearn.linear_model, p, **options)
    if not p.classifies:
        return _fitted(model, p)
    points = []
    for alpha in p.alphas:
        # liblinear penalises the intercept by alpha over this scale.
        model.set_params(C=1 / (len(p.y) * alpha), intercept_scaling=max(30, 5000 * alpha))
        points.append(_fitted(model.set_params(random_state=0), p)[:2])
    return Answer(*zip(*points, strict=True))


def _scikit_learn_cv(p, tol, threads):
    options = {"precompute": _tall(p), "max_iter": ENDLESS}  # "auto" refits without the Gram
    model = sklearn.linear_model.LassoCV(
        alphas=p.path, cv=p.folds, tol=tol, n_jobs=threads, **options
    )
    return _fitted(model, p)._replace(curve=model.mse_path_.mean(axis=1) / 2)


def _centred_path(function, p, **options):
    """These functions fit no intercept, so X is centred as their own estimators do it."""
    means, mean = np.ravel(p.X.mean(axis=0)), p.y.mean()
    if p.sparse:
        X, options = p.X.tocsc(), options | {"X_offset": means, "X_scale": np.ones_like(means)}
    else:
        X = np.subtract(p.X, means, order="F")
    alphas = p.alphas * p.group**0.5
    coefs = function(X, p.y - mean, alphas=alphas, l1_ratio=p.l1_ratio, **options)[1].T
    return Answer(coefs, mean - coefs @ means)


def _scikit_learn_path(p, tol, threads):
    return _centred_path(sklearn.linear_model.enet_path, p, tol=tol, max_iter=ENDLESS, copy_X=False)


def _celer(p, tol, threads):
    from celer import celer_path

    kind = {"pb": "grouplasso", "groups": p.group} if p.group > 1 else {"pb": "lasso"}
    return _centred_path(celer_path, p, tol=tol, max_iter=1000, prune=True, **kind)


def _liblinear(p, tol, threads):
    from liblinear.liblinearutil import train

    model = train(p.y, p.X, f"-s {6 if p.l1 else 0} -c {p.C} -e {tol} -B 1 -R -q")
    x = (2 * model.get_labels()[0] - 1) * np.ctypeslib.as_array(model.w, (p.X.shape[1] + 1,))
    return Answer(x[:-1], x[-1])


def _cyanure(p, tol, threads):
    from cyanure.estimators import Classifier, Regression

    loss = "multiclass-logistic" if p.classes > 1 else "logistic"
    model = (partial(Classifier, loss=loss) if p.classifies else Regression)(
        penalty="elasticnet" if p.l1 and p.l2 else "l1" if p.l1 else "l2",
        lambda_1=p.l1 or p.l2,
        lambda_2=p.l2 if p.l1 else 0,
        fit_intercept=True,
        tol=tol,
        max_iter=10_000,
        duality_gap_interval=5,
        n_threads=threads,
        verbose=False,
    ).fit(p.X, p.y)
    return Answer(model.coef_.T, model.intercept_)


def _glum(p, tol, threads):
    from glum import GeneralizedLinearRegressor

    family = {"logistic": "binomial", "poisson": "poisson", "squared": "normal"}[p.loss]
    options = {"family": family, "l1_ratio": p.l1_ratio, "gradient_tol": tol, "max_iter": 1000}
    if len(p.alphas) == 1:
        return _fitted(GeneralizedLinearRegressor(alpha=p.alphas[0], **options), p)
    model = GeneralizedLinearRegressor(alpha_search=True, alpha=list(p.path), **options)
    model.fit(p.X, p.y)
    return Answer(model.coef_path_, model.intercept_path_)


def _by_column(p):
    return p.X.tocsc() if p.sparse else np.asfortranarray(p.X)


def _skglm(p, tol, threads):
    from skglm import datafits, penalties, solvers

    d = p.X.shape[1]
    if p.group > 1:
        groups = np.arange(0, d + 1, p.group, dtype="i4"), np.arange(d, dtype="i4")
        weights = np.full(d // p.group, p.group**0.5)
        datafit = (datafits.LogisticGroup if p.classifies else datafits.QuadraticGroup)(*groups)
        solver = solvers.GroupProxNewton if p.classifies else solvers.GroupBCD
        terms = [penalties.WeightedGroupL2(alpha, weights, *groups) for alpha in p.alphas]
    else:
        kinds = {"logistic": datafits.Logistic, "poisson": datafits.Poisson}
        datafit = kinds.get(p.loss, datafits.Quadratic)()
        solver = solvers.ProxNewton if p.loss in kinds else solvers.AndersonCD
        terms = [penalties.L1_plus_L2(alpha, p.l1_ratio) for alpha in p.alphas]
    solver = solver(tol=tol, max_iter=1000, fit_intercept=True)
    X, y = _by_column(p), 2 * p.y - 1 if p.classifies else p.y
    x, z = np.zeros(d + 1), np.zeros(len(y))  # updated in place, so each point starts from the last
    points = np.array([solver.solve(X, y, datafit, term, x, z)[0].copy() for term in terms])
    return Answer(points[:, :-1], points[:, -1])


def _adelie_options(p, tol):
    path = {"alpha": p.l1_ratio, "groups": np.arange(0, p.X.shape[1], p.group)}
    return path | {"lmda_path": p.alphas, "tol": tol, "early_exit": False, "progress_bar": False}


def _adelie(p, tol, threads):
    import adelie

    family = {"logistic": "binomial", "poisson": "poisson", "squared": "gaussian"}[p.loss]
    X = adelie.matrix.sparse(_by_column(p), n_threads=threads) if p.sparse else _by_column(p)
    glm = getattr(adelie.glm, family)(p.y)
    state = adelie.grpnet(X, glm, irls_tol=tol, n_threads=threads, **_adelie_options(p, tol))
    return Answer(state.betas, state.intercepts)


def _adelie_covariance(p, tol, threads):
    import adelie

    means, n = p.X.mean(axis=0), len(p.y)
    covariance = p.X.T @ p.X / n - np.outer(means, means)
    correlations = p.X.T @ (p.y - p.y.mean()) / n
    state = adelie.gaussian_cov(covariance.T, correlations, **_adelie_options(p, tol))
    return Answer(state.betas, p.y.mean() - state.betas @ means)


def _single(p):
    return p.path is None


def _lasso(p):
    return p.loss == "squared" and p.l1 > 0


def _scalar_l1(p):
    return p.l1 > 0 and p.classes == 1


def _smooth(p):
    return p.l1 == 0 and p.loss != "squared"


def _tall(p):
    return not p.sparse and len(p.y) > p.X.shape[1]


def _narrow(p):
    """A Hessian is affordable."""
    return p.X.shape[1] * p.classes <= 2000


def _one_penalty(p):
    return p.loss == "logistic" and (p.l1 == 0) != (p.l2 == 0)


def _solver(applies, first, threaded=True, **options):
    return Entrant("sklearn", partial(_scikit_learn, **options), applies, first, threaded)


OURS = Entrant("sagafit", _sagafit, first=None, groups=True, validates=True)
# Likely winners go first: they shorten the time limit of the rest.
PEERS = {
    "scikit-learn newton-cholesky": _solver(
        lambda p: _smooth(p) and _narrow(p), 1e-4, solver="newton-cholesky"
    ),
    "adelie covariance": Entrant(
        "adelie", _adelie_covariance, lambda p: _lasso(p) and _tall(p), 1e-7, groups=True
    ),
    "adelie": Entrant("adelie", _adelie, _scalar_l1, 1e-7, groups=True),
    "glmnet": Entrant("glmnet", glmnet.fit, first=1e-7, threaded=False),
    "scikit-learn path": Entrant("sklearn", _scikit_learn_path, _lasso),
    "scikit-learn LassoCV": Entrant(
        "sklearn", _scikit_learn_cv, lambda p: _lasso(p) and p.folds, validates=True
    ),
    "scikit-learn cd gram": _solver(
        lambda p: _single(p) and _lasso(p) and _tall(p), 1e-3, precompute=True
    ),
    "scikit-learn newton-cg": _solver(_smooth, 1e-6, solver="newton-cg"),
    "scikit-learn lbfgs": _solver(_smooth, 1e-5, solver="lbfgs"),
    "scikit-learn liblinear": _solver(_one_penalty, 1e-4, False, solver="liblinear"),
    "LIBLINEAR": Entrant(
        "liblinear", _liblinear, lambda p: _single(p) and p.sparse and _one_penalty(p), 1e-4, False
    ),
    "cyanure": Entrant("cyanure", _cyanure, lambda p: _single(p) and p.loss != "poisson"),
    "glum": Entrant("glum", _glum, lambda p: p.classes == 1 and _narrow(p)),
    "celer": Entrant("celer", _celer, _lasso, threaded=False, groups=True),
    "skglm": Entrant("skglm", _skglm, _scalar_l1, 1e-4, threaded=False, groups=True),
    "scikit-learn saga": _solver(lambda p: p.classifies, 1e-3, False, solver="saga"),
    "scikit-learn default": Entrant("sklearn", _scikit_learn_default, first=None),
}
