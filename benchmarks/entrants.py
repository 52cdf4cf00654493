"""How each library is asked to solve a problem. A peer is imported only in its own process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import scipy.sparse

ENDLESS = 1_000_000  # iterations: only the tolerance or the clock ends a fit
CLASSIFIERS = ("logistic", "multinomial")


@dataclass(frozen=True)
class Entrant:
    name: str
    module: str
    fit: Callable  # (problem, tol, threads) -> coefficients, intercept
    applies: Callable
    threaded: bool = True
    tolerances: tuple = tuple(float(f"1e-{k}") for k in range(1, 14))
    first: float = 0.1  # the tolerance to try first

    @property
    def ours(self):
        return self.module == "sagafit"

    def can_run(self, problem):
        return find_spec(self.module) is not None and self.applies(problem)


def fitted(model, problem):
    model.fit(problem.X, problem.y)
    return model.coef_, model.intercept_


def linear_model(library, p, **options):
    """sagafit and scikit-learn have the same classes."""
    options["fit_intercept"] = p.intercept
    if p.loss in CLASSIFIERS:
        return library.LogisticRegression(C=p.C, l1_ratio=p.l1_ratio, **options)
    if p.loss == "poisson":
        mix = {"l1_ratio": p.l1_ratio} if p.l1 else {}
        return library.PoissonRegressor(alpha=p.alpha, **mix, **options)
    if p.l1 == 0:
        return library.Ridge(alpha=len(p.y) * p.l2, **options)
    return library.ElasticNet(alpha=p.alpha, l1_ratio=p.l1_ratio, **options)


def sagafit_fit(p, tol, threads, **options):
    import sagafit

    return fitted(linear_model(sagafit, p, tol=tol, n_jobs=threads, **options), p)


def _scikit_learn(p, tol, threads, **options):
    import sklearn.linear_model

    return fitted(linear_model(sklearn.linear_model, p, tol=tol, max_iter=ENDLESS, **options), p)


def _liblinear(p, tol, threads, dual=False):
    from liblinear.liblinearutil import train

    options = f"-s {7 if dual else 6 if p.l1 else 0} -c {p.C} -e {tol} {'-B 1 -R' * p.intercept} -q"
    model = train(p.y, scipy.sparse.csr_matrix(p.X), options)
    d, sign = p.X.shape[1], 2 * model.get_labels()[0] - 1
    x = sign * np.ctypeslib.as_array(model.w, (d + p.intercept,))
    return x[:d], x[d:].sum()


def _cyanure(p, tol, threads):
    from cyanure.estimators import Classifier, Regression

    loss = "multiclass-logistic" if p.classes > 1 else "logistic"
    model = (Regression if p.loss == "squared" else partial(Classifier, loss=loss))(
        penalty="elasticnet" if p.l1 and p.l2 else "l1" if p.l1 else "l2",
        lambda_1=p.l1 or p.l2,
        lambda_2=p.l2 if p.l1 else 0,
        fit_intercept=True,
        tol=tol,
        max_iter=10_000,
        duality_gap_interval=5,
        n_threads=threads,
        verbose=False,
    )
    coef, intercept = fitted(model, p)
    return coef.T, intercept


def glum_model(p, tol, **options):
    from glum import GeneralizedLinearRegressor

    family = {"logistic": "binomial", "poisson": "poisson", "squared": "normal"}[p.loss]
    options |= {"l1_ratio": p.l1_ratio, "gradient_tol": tol, "max_iter": 1000}
    return GeneralizedLinearRegressor(family=family, **options)


def _glum(p, tol, threads):
    return fitted(glum_model(p, tol, alpha=p.alpha), p)


def by_column(X):
    return X.tocsc() if scipy.sparse.issparse(X) else np.asfortranarray(X)


def _skglm(p, tol, threads):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    datafit, solver = {
        "logistic": (datafits.Logistic, solvers.ProxNewton),
        "poisson": (datafits.Poisson, solvers.ProxNewton),
        "squared": (datafits.Quadratic, solvers.AndersonCD),
    }[p.loss]
    penalty = penalties.L1_plus_L2(p.alpha, p.l1_ratio)
    solver = solver(tol=tol, max_iter=1000, fit_intercept=True)
    model = GeneralizedLinearEstimator(datafit(), penalty, solver)
    return fitted(model, replace(p, X=by_column(p.X)))


def _celer(p, tol, threads):
    from celer import ElasticNet

    return fitted(ElasticNet(alpha=p.alpha, l1_ratio=p.l1_ratio, tol=tol, max_iter=1000), p)


def adelie_path(p, tol, threads):
    import adelie

    family = {"logistic": "binomial", "poisson": "poisson", "squared": "gaussian"}[p.loss]
    X = by_column(p.X)
    if scipy.sparse.issparse(X):
        X = adelie.matrix.sparse(X, n_threads=threads)
    state = adelie.grpnet(
        X,
        getattr(adelie.glm, family)(p.y),
        alpha=p.l1_ratio,
        groups=np.arange(0, p.X.shape[1], p.group),
        offsets=p.offset,
        lmda_path=p.alphas,
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    return state.betas, state.intercepts


def _snapml(p, tol, threads):
    from snapml import LogisticRegression

    penalty = {"penalty": "l1" if p.l1 else "l2", "dual": not p.l1, "regularizer": 1 / p.C}
    options = {"fit_intercept": p.intercept, "intercept_scaling": 10, "max_iter": 10_000}
    model = LogisticRegression(tol=tol, n_jobs=threads, **penalty, **options)
    model.fit(p.X, p.y)
    return model.coef_, model.intercept_ if p.intercept else 0


def always(p):
    return True


def narrow(p):
    """A Hessian fits in memory."""
    return p.X.shape[1] * p.classes <= 10_000


def _smooth(p):
    return p.l1 == 0 and p.loss != "squared"


def _one_penalty_logistic(p):
    return p.loss == "logistic" and (p.l1 == 0) != (p.l2 == 0)


def _sparse_squared(p):
    return p.loss == "squared" and p.l1 > 0


def _of_scikit_learn(name, applies, threaded=True, **options):
    fit = partial(_scikit_learn, **options)
    return Entrant(f"scikit-learn {name}", "sklearn", fit, applies, threaded)


DEFAULT_CALL = Entrant("sagafit default call", "sagafit", sagafit_fit, always, tolerances=(1e-6,))
AUTO = Entrant("sagafit", "sagafit", sagafit_fit, always)
SAGA = Entrant("sagafit saga", "sagafit", partial(sagafit_fit, solver="saga"), always)
OURS = [DEFAULT_CALL, AUTO, SAGA]
THEIR_SAGA = _of_scikit_learn(
    "saga",
    lambda p: p.loss in CLASSIFIERS or (p.loss == "squared" and p.l1 == 0),
    threaded=False,
    solver="saga",
    random_state=0,
)
# Likely winners go first: they shorten the time limit of the rest.
PEERS = [
    _of_scikit_learn(
        "newton-cholesky",
        lambda p: _smooth(p) and p.X.shape[1] * p.classes <= 2000,
        solver="newton-cholesky",
    ),
    Entrant("cyanure", "cyanure", _cyanure, lambda p: p.loss != "poisson" and p.alpha > 0),
    Entrant("LIBLINEAR", "liblinear", _liblinear, _one_penalty_logistic, threaded=False),
    Entrant("glum", "glum", _glum, lambda p: p.loss != "multinomial" and narrow(p)),
    _of_scikit_learn(
        "newton-cg", lambda p: p.l1 == 0 and p.loss in CLASSIFIERS, solver="newton-cg"
    ),
    _of_scikit_learn("lbfgs", _smooth, solver="lbfgs"),
    _of_scikit_learn(
        "liblinear",
        _one_penalty_logistic,
        threaded=False,
        solver="liblinear",
        intercept_scaling=30,
        random_state=0,
    ),
    _of_scikit_learn("ridge", lambda p: p.loss == "squared" and p.l1 == 0),
    _of_scikit_learn("cd", _sparse_squared),
    _of_scikit_learn("cd gram", lambda p: _sparse_squared(p) and narrow(p), precompute=True),
    Entrant("celer", "celer", _celer, _sparse_squared, threaded=False),
    Entrant("skglm", "skglm", _skglm, lambda p: p.l1 > 0 and p.classes == 1, threaded=False),
    Entrant("adelie", "adelie", adelie_path, lambda p: p.l1 > 0 and p.classes == 1),
    Entrant("snapml", "snapml", _snapml, _one_penalty_logistic, threaded=False),
    THEIR_SAGA,
]
# These cannot leave an intercept unpenalised.
DUAL_PEERS = [
    Entrant("LIBLINEAR dual", "liblinear", partial(_liblinear, dual=True), always, threaded=False),
    _of_scikit_learn(
        "liblinear dual", always, threaded=False, solver="liblinear", dual=True, random_state=0
    ),
    Entrant("snapml dual", "snapml", _snapml, always),
]
