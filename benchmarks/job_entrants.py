"""How each library is asked to do a job. Any conversion of X is on the clock."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse

from benchmarks.entrants import (
    AUTO,
    DEFAULT_CALL,
    ENDLESS,
    Entrant,
    adelie_path,
    always,
    by_column,
    fitted,
    glum_model,
    linear_model,
    narrow,
    sagafit_fit,
)


def sagafit_path(p, tol, threads):
    import sagafit

    model = linear_model(sagafit, p, tol=tol, n_jobs=threads)
    path = sagafit.path(model, p.X, p.y, alphas=p.alphas)
    return path.coefs.reshape(len(p.alphas), -1), path.intercepts.ravel()


def _centred_path(function, p, **options):
    """These functions fit no intercept, so X is centred as their own estimators do it."""
    means, mean = np.ravel(p.X.mean(axis=0)), p.y.mean()
    if scipy.sparse.issparse(p.X):
        X, options = p.X.tocsc(), options | {"X_offset": means, "X_scale": np.ones_like(means)}
    else:
        X = np.subtract(p.X, means, order="F")
    coefs = function(X, p.y - mean, alphas=p.alphas, **options)[1].T
    return coefs, mean - coefs @ means


def _scikit_learn_path(p, tol, threads):
    from sklearn.linear_model import lasso_path

    return _centred_path(lasso_path, p, tol=tol, max_iter=ENDLESS, copy_X=False)


def _celer_path(p, tol, threads):
    from celer import celer_path

    return _centred_path(celer_path, p, pb="lasso", tol=tol, max_iter=1000, prune=True)


def _scikit_learn_refits(p, tol, threads, solver):
    """It has no logistic path. saga starts from its last fit; liblinear cannot."""
    import sklearn.linear_model

    options = {"solver": solver, "warm_start": True, "random_state": 0, "max_iter": ENDLESS}
    model, points = linear_model(sklearn.linear_model, p, tol=tol, **options), []
    for alpha in p.alphas:
        # liblinear penalises the intercept by alpha over this scale.
        model.set_params(C=replace(p, l1=alpha).C, intercept_scaling=max(30, 5000 * alpha))
        points.append(np.append(*fitted(model, p)))
    return _split(np.array(points))


def _glum_path(p, tol, threads):
    model = glum_model(p, tol, alpha_search=True, alpha=list(p.alphas)).fit(p.X, p.y)
    return model.coef_path_, model.intercept_path_


def _skglm_path(p, tol, threads):
    from skglm import datafits, penalties, solvers

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": True}
    if p.loss == "squared":
        y, datafit, solver = p.y, datafits.Quadratic(), solvers.AndersonCD(**options)
    else:
        y, datafit, solver = 2 * p.y - 1, datafits.Logistic(), solvers.ProxNewton(**options)
    # The solver updates x and z in place, so each point starts from the last.
    X, x, z = by_column(p.X), np.zeros(p.X.shape[1] + 1), np.zeros(len(y))
    points = [solver.solve(X, y, datafit, penalties.L1(a), x, z)[0].copy() for a in p.alphas]
    return _split(np.array(points))


def _split(points):
    return points[:, :-1], points[:, -1]


def _adelie_covariance(p, tol, threads):
    import adelie

    means, n = p.X.mean(axis=0), len(p.y)
    state = adelie.gaussian_cov(
        (p.X.T @ p.X / n - np.outer(means, means)).T,
        p.X.T @ (p.y - p.y.mean()) / n,
        groups=np.arange(0, len(means), p.group),
        lmda_path=p.alphas,
        tol=tol,
        early_exit=False,
        progress_bar=False,
    )
    return state.betas, p.y.mean() - state.betas @ means


def _own_cv(library, p, **options):
    model = library.LassoCV(alphas=p.alphas, cv=p.folds, **options).fit(p.X, p.y)
    return model.mse_path_.mean(axis=1), model.coef_, model.intercept_


def _sagafit_cv(p, tol, threads):
    import sagafit

    return _own_cv(sagafit, p, tol=tol, n_jobs=threads)


def _scikit_learn_cv(p, tol, threads):
    import sklearn.linear_model

    options = {"precompute": _dense(p), "max_iter": ENDLESS}  # "auto" refits without the Gram
    return _own_cv(sklearn.linear_model, p, tol=tol, n_jobs=threads, **options)


def _path_on_each_fold(path, p, tol, threads):
    fit = partial(path, tol=tol, threads=threads)
    curve = p.errors(fit)
    return curve, *fit(replace(p, alphas=p.alphas[[curve.argmin()]]))


def _sagafit_groups(p, tol, threads):
    return sagafit_fit(p, tol, threads, feature_groups=np.arange(p.X.shape[1]) // p.group)


def _celer_groups(p, tol, threads):
    from celer import GroupLasso

    return fitted(GroupLasso(p.group, p.l1 * p.group**0.5, tol=tol, max_iter=1000), p)


def _skglm_groups(p, tol, threads):
    from skglm import GroupLasso

    return fitted(GroupLasso(p.group, p.l1 * p.group**0.5, tol=tol, max_iter=1000), p)


def _from_frame(model, p):
    model.fit(p.frame, p.y, offset=p.offset)
    return model.coef_, model.intercept_


def _sagafit_tariff(p, tol, threads):
    import sagafit

    return _from_frame(linear_model(sagafit, p, tol=tol, n_jobs=threads), p)


def _glum_tariff(p, tol, threads):
    return _from_frame(glum_model(p, tol, alpha=p.alpha), p)


def _encoded(p):
    from sklearn.preprocessing import OneHotEncoder

    return OneHotEncoder().fit_transform(p.frame)


def _scikit_learn_tariff(p, tol, threads, solver):
    """It has no offset. Rates, weighted by exposure, have the same optimum."""
    from sklearn.linear_model import PoissonRegressor

    alpha = p.alpha / p.exposure.mean()
    model = PoissonRegressor(alpha=alpha, solver=solver, tol=tol, max_iter=ENDLESS)
    model.fit(_encoded(p), p.y / p.exposure, sample_weight=p.exposure)
    return model.coef_, model.intercept_


def _adelie_tariff(p, tol, threads):
    return adelie_path(replace(p, X=_encoded(p)), tol, threads)


def _dense(p):
    return not scipy.sparse.issparse(p.X)


def _squared(p):
    return p.loss == "squared"


def _logistic(p):
    return p.loss == "logistic"


def _ours(fit):
    return [replace(DEFAULT_CALL, fit=fit), replace(AUTO, fit=fit, first=1e-3)]


def _peer(name, fit, applies=always, threaded=True, first=1e-3):
    module = name.split()[0].replace("scikit-learn", "sklearn")
    return Entrant(name, module, fit, applies, threaded, first=first)


def _by_solver(solver, fit, *more, **options):
    return _peer(f"scikit-learn {solver}", partial(fit, solver=solver), *more, **options)


def _on_each_fold(entrant):
    return replace(entrant, fit=partial(_path_on_each_fold, entrant.fit))


# Likely winners go first: they shorten the time limit of the rest.
_COVARIANCE = _peer(
    "adelie covariance", _adelie_covariance, lambda p: _dense(p) and _squared(p), first=1e-9
)
_ADELIE = _peer("adelie", adelie_path, first=1e-7)
_CELER = _peer("celer", _celer_path, _squared, threaded=False)
_GLUM = _peer("glum", _glum_path, lambda p: _dense(p) and narrow(p))
_SKGLM = _peer("skglm", _skglm_path, threaded=False, first=1e-5)
PATH = [
    *_ours(sagafit_path),
    _COVARIANCE,
    _ADELIE,
    _peer("scikit-learn", _scikit_learn_path, _squared),
    _CELER,
    _GLUM,
    _SKGLM,
    _by_solver("liblinear", _scikit_learn_refits, _logistic, threaded=False),
    _by_solver("saga", _scikit_learn_refits, _logistic, threaded=False, first=1e-2),
]
CROSS_VALIDATION = [
    *_ours(_sagafit_cv),
    *map(_on_each_fold, (_COVARIANCE, _ADELIE)),
    _peer("scikit-learn", _scikit_learn_cv),
    *map(_on_each_fold, (_CELER, _GLUM, _SKGLM)),  # celer's LassoCV needs an older scikit-learn
]
GROUP_LASSO = [
    *_ours(_sagafit_groups),
    _COVARIANCE,
    _ADELIE,
    _peer("celer", _celer_groups, threaded=False),
    _peer("skglm", _skglm_groups, threaded=False),
]
TARIFF = [
    *_ours(_sagafit_tariff),
    _peer("glum", _glum_tariff, first=1e-2),
    _by_solver("newton-cholesky", _scikit_learn_tariff),
    _by_solver("lbfgs", _scikit_learn_tariff, first=1e-5),
    replace(_ADELIE, fit=_adelie_tariff),
]
