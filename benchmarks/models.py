"""Races the losses with kinks, Huber's scale and the further links against their peers.

    python -m benchmarks.models DATA [NAME ...]

A peer gets the loosest of its tolerances that comes within 1e-6 of the optimum, or else a lower
bound: the time that it had spent when it was given up.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats
from sklearn import datasets, linear_model, svm

import sagafit
from benchmarks import problems
from benchmarks.timing import TARGET

GIVE_UP = 10  # times our own time
LADDER = [10.0**-k for k in range(1, 10)]


class Race(NamedTuple):
    ours: Callable  # of further parameters
    peers: dict[str, Callable]  # of X, y, a tolerance and a budget
    objective: Callable  # of X, y and a fitted model


def data(folder, name):
    """A name may end in a count of rows, after a colon."""
    name, _, rows = name.partition(":")
    if name in ("breast_cancer", "digits", "diabetes"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        X = (X - X.mean(0)) / (X.std(0) + 1e-12)
    else:
        listed = problems.listed(folder).get(name, {"file": f"{name}.npz", "loss": "squared"})
        problem = problems.read(folder, name, **listed)
        X, y = problem.X, problem.y
    X, y = (X[: int(rows)].copy(), y[: int(rows)]) if rows else (X, y)
    return X, y % 2 if name in ("digits", "letter") else y


def independent(X):
    """Without columns that the others and the intercept imply, which glum refuses."""
    centred = X - X.mean(axis=0)
    R, order = scipy.linalg.qr(centred / (X.std(axis=0) + 1e-12), mode="r", pivoting=True)
    rank = np.count_nonzero(abs(R.diagonal()) > 1e-6 * abs(R[0, 0]))
    return np.ascontiguousarray(X[:, np.sort(order[:rank])])


def z_of(X, model):
    return X @ np.ravel(model.coef_) + np.ravel(model.intercept_)[0]


def support_vectors(kind, **settings):
    """LIBLINEAR penalises the intercept, so neither side has one."""
    settings |= {"fit_intercept": False}

    def objective(X, y, model):
        z = z_of(X, model)
        losses = 1 - (2 * y - 1) * z if kind == "LinearSVC" else abs(z - y) - model.epsilon
        return np.maximum(losses, 0).sum() * model.C + (model.coef_**2).sum() / 2

    def liblinear(X, y, tol, budget):
        epochs = int(max(1000, 2e9 * budget / X.size))
        return getattr(svm, kind)(tol=tol, max_iter=epochs, random_state=0, **settings).fit(X, y)

    ours = getattr(sagafit, kind)
    return Race(lambda **more: ours(**settings, **more), {"LIBLINEAR": liblinear}, objective)


def quantile(**settings):
    def objective(X, y, model):
        r, q = y - z_of(X, model), model.quantile
        return np.maximum(q * r, (q - 1) * r).mean() + model.alpha * abs(model.coef_).sum()

    def highs(solver):
        return lambda X, y, tol, budget: linear_model.QuantileRegressor(
            solver=solver, solver_options={"time_limit": budget + 0.1}, **settings
        ).fit(X, y)

    peers = {"HiGHS": highs("highs"), "HiGHS interior point": highs("highs-ipm")}
    return Race(lambda **more: sagafit.QuantileRegressor(**settings, **more), peers, objective)


def huber():
    def objective(X, y, model):
        r, scale = abs(y - z_of(X, model)) / model.scale_, model.scale_
        within = np.minimum(r, model.epsilon)
        return scale * (1 + within * (2 * r - within)).sum() + model.alpha * (model.coef_**2).sum()

    def scikit_learn(X, y, tol, budget):
        return linear_model.HuberRegressor(tol=tol * len(y), max_iter=2000).fit(X, y)

    return Race(sagafit.HuberRegressor, {"scikit-learn": scikit_learn}, objective)


class Fitted(NamedTuple):
    coef_: np.ndarray
    intercept_: float
    theta_: float = 1.0


def likelihood(name, theta=None):
    import glum
    import statsmodels.api as sm

    def objective(X, y, model):
        z = z_of(X, model)
        if name == "probit":
            return -scipy.special.log_ndtr((2 * y - 1) * z).mean()
        if name == "cloglog":
            return np.where(y > 0, -np.log(-np.expm1(-np.exp(z))), np.exp(z)).mean()
        size = theta or model.theta_
        return -scipy.stats.nbinom.logpmf(y, size, size / (size + np.exp(z))).mean()

    def statsmodels(X, y, tol, budget):
        X, links = sm.add_constant(X), sm.families.links
        if name == "probit":
            x = sm.Probit(y, X).fit(disp=0, tol=tol).params
        elif name == "cloglog":
            x = sm.GLM(y, X, sm.families.Binomial(links.CLogLog())).fit(rtol=tol).params
        elif theta:
            x = sm.GLM(y, X, sm.families.NegativeBinomial(alpha=1 / theta)).fit(rtol=tol).params
        else:
            x = sm.NegativeBinomial(y, X).fit(disp=0, gtol=tol, maxiter=1000).params
            return Fitted(x[1:-1], x[0], 1 / x[-1])
        return Fitted(x[1:], x[0])

    def in_glum(X, y, tol, budget):
        family = glum.NegativeBinomialDistribution(1 / theta) if theta else "binomial"
        link = "log" if theta else "cloglog"
        model = glum.GeneralizedLinearRegressor(alpha=0, family=family, link=link, gradient_tol=tol)
        return model.fit(X, y)

    peers = {"statsmodels": statsmodels} | ({"glum": in_glum} if theta or name == "cloglog" else {})
    if name == "negative_binomial":
        return Race(
            lambda **k: sagafit.GLMRegressor(name, alpha=0, theta=theta, **k), peers, objective
        )
    return Race(lambda **k: sagafit.GLMClassifier(name, alpha=0, **k), peers, objective)


def races():
    hinge = support_vectors("LinearSVC", loss="hinge")
    tube = support_vectors("LinearSVR", epsilon=0.1)
    tables = "breast_cancer digits letter a9a-l2 tall-l2"
    return {
        "hinge": (hinge, f"{tables} image-l2:5000 text-enet text-l2"),
        "svr": (tube, "diabetes bike_hour text-enet"),
        "median": (quantile(alpha=0), "diabetes raw-enet bike_hour"),
        "quantile-l1": (quantile(alpha=0.01, quantile=0.9), "diabetes raw-enet text-enet:1000"),
        "huber": (huber(), "diabetes raw-enet bike_hour"),
        "probit": (likelihood("probit"), "letter:500 letter tall-l2"),
        "cloglog": (likelihood("cloglog"), "letter:500 letter tall-l2"),
        "theta-given": (
            likelihood("negative_binomial", 2.0),
            "diabetes bike_hour raw-poisson:200000",
        ),
        "theta": (likelihood("negative_binomial"), "diabetes bike_hour raw-poisson:200000"),
    }


def timed(fit):
    """The least time of a few calls, and the last result."""
    times = []
    while sum(times) < 0.3 and len(times) < 20:
        began = time.perf_counter()
        try:
            model = fit()
        except (TypeError, np.linalg.LinAlgError):  # out of time, or a singular matrix
            return time.perf_counter() - began, None
        times.append(time.perf_counter() - began)
    return min(times), model


def to_the_target(race, peer, X, y, optimum, budget):
    spent, before = 0.0, None
    for tol in LADDER:
        seconds, model = timed(lambda tol=tol: peer(X, y, tol, budget))
        value = np.inf if model is None else race.objective(X, y, model)
        if value <= optimum * (1 + TARGET):
            return seconds, ""
        spent = max(spent, seconds)
        if seconds > budget or model is None or (value == before and tol < 1e-5):
            break
        before = value
    return spent, f"over, {value / optimum - 1:.0e} above"


def main(folder, *wanted):
    warnings.simplefilter("ignore")
    for name, (race, sets) in races().items():
        for own in sets.split():
            if wanted and not {name, f"{name}/{own}"} & set(wanted):
                continue
            X, y = data(folder, own)
            X = independent(X) if "statsmodels" in race.peers else X
            optimum = race.objective(X, y, race.ours(tol=1e-7).fit(X, y))
            seconds, model = timed(lambda race=race, X=X, y=y: race.ours().fit(X, y))
            line = f"{name} {own} {X.shape}: {model.result_.status} {1e3 * seconds:.1f} ms"
            for peer, fit in race.peers.items():
                theirs, note = to_the_target(race, fit, X, y, optimum, GIVE_UP * seconds)
                line += f"; {peer} {theirs / seconds:.1f}x {note}"
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
