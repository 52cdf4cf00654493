"""The list of jobs. New ones are sized so that the best peer takes at most about two seconds."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.signal
from sklearn.model_selection import KFold

from benchmarks import problems


class Job(NamedTuple):
    table: str
    name: str
    build: Callable  # folder -> Problem
    peers: tuple | None = None  # None: all that apply
    limit: float = 8  # seconds that the search gives a peer's fit


def made_up(n, d, correlation=0.5, group=1):
    """Each column is correlated with the last, and twenty of them count."""

    def build(folder, loss):
        rng = np.random.default_rng(0)
        noise = rng.normal(size=(n, d)) * (1 - correlation**2) ** 0.5
        X = np.ascontiguousarray(scipy.signal.lfilter([1], [1, -correlation], noise))
        counts = np.repeat(rng.permutation(d // group) < 20 / group, group)
        z = X @ (counts * rng.normal(size=d))
        z /= z.std()
        y = {
            "squared": 10 * z + 5 * rng.normal(size=n),
            "logistic": 3 * z > rng.logistic(size=n),
            "poisson": rng.poisson(np.exp(z)),
        }[loss]
        return problems.Problem("", X, y.astype(float), loss, 0, 0, group=group)

    return build


def real(file, every=1, classes=None, positive=None, in_rows=0):
    """Every so many rows of the first classes, and the columns that are in enough of them."""

    def build(folder, loss):
        labels = None if loss == "multinomial" else positive
        p = problems.read(folder, "", f"{file}.npz", loss, positive=labels)
        p = p.on_rows(np.flatnonzero(p.y < (classes or np.inf))[::every])
        return replace(p, X=p.X[:, p.X.getnnz(axis=0) >= in_rows]) if in_rows else p

    return build


def zeroing_strength(p):
    y = p.y[:, None] == np.arange(p.classes) if p.classes > 1 else p.y[:, None]
    gradient = p.X.T @ (y - y.mean(axis=0)) / len(y)
    return np.sqrt((gradient.T.reshape(-1, p.group) ** 2).mean(axis=1).max())


def fit(data, loss, l1, l2, folder):
    """`l1` is a share of the strength that zeroes the model."""
    p = data(folder, loss)
    return replace(p, l1=l1 * zeroing_strength(p), l2=l2)


def path(data, loss, least, folder):
    """100 strengths of l1, from the one that zeroes the model to `least` of it."""
    p = fit(data, loss, 1, 0, folder)
    return replace(p, path=p.l1 * np.geomspace(1, least, 100))


def cv(*arguments):
    p = path(*arguments)
    return replace(p, folds=list(KFold(5, shuffle=True, random_state=0).split(p.y)))


def default_call(model, n, kind, folder):
    """With the penalty that scikit-learn's class has by default."""
    import pandas

    loss, l1, l2 = {
        "logistic": ("logistic", 0, 1 / n),
        "ridge": ("squared", 0, 1 / n),
        "lasso": ("squared", 1, 0),
        "ols": ("squared", 0, 0),
        "poisson": ("poisson", 0, 1),
    }[model]
    p = made_up(n, 20)(folder, loss)
    frame = pandas.DataFrame(p.X).add_prefix("x") if kind == "frame" else None
    return replace(p, l1=l1, l2=l2, frame=frame)


_LIBLINEAR = "LIBLINEAR", "scikit-learn liblinear"
_CHOLESKY = "scikit-learn newton-cholesky"
# The peers that lead a search of all, which takes hours on these problems.
_LEADERS = {
    "text-l2": ("LIBLINEAR", "scikit-learn newton-cg"),
    "text-l2-weak": ("LIBLINEAR", "scikit-learn newton-cg"),
    "text-l1": ("scikit-learn liblinear", "glmnet"),
    "text-enet": ("cyanure", "glmnet"),
    "text-multi-l2": ("scikit-learn newton-cg",),
    "text-multi-enet": ("glmnet",),
    "text-lasso": ("cyanure", "glmnet"),
    "onehot-l2": ("cyanure", "glmnet"),
    "onehot-l1": ("cyanure", "glmnet"),
    "onehot-poisson": ("glum",),
    "a9a-l2": ("glum", _CHOLESKY),
    "image-l2": ("cyanure",),
    "image-l1": ("cyanure",),
    "image-multi-l2": ("cyanure",),
    "tall-l2": (_CHOLESKY, "glmnet"),
    "raw-multi-l2": (_CHOLESKY,),
    "raw-poisson": (_CHOLESKY, "glum"),
    "raw-enet": ("scikit-learn cd gram", "glmnet"),
}
_VOWELS, _TECHNICAL = [0, 4, 8, 14, 20], [1, 2, 3, 4, 5, 11, 12, 13, 14]
_LETTERS, _BIKES = real("letter", positive=_VOWELS), real("bike_hour")
_NEWS = real("news20", every=3, positive=_TECHNICAL, in_rows=10)
_FLIGHTS = real("flights_onehot", every=10, in_rows=1)
_WIDE = made_up(200, 20_000, correlation=0.9)
_RAW = {
    "letter-multi-l2": (real("letter", every=2), "multinomial", 0, 1e-4),
    "letter-multi-enet": (real("letter", classes=6), "multinomial", 1e-2, 1e-3),
    "letter-l1": (_LETTERS, "logistic", 1e-3, 0),
    "bike-lasso": (_BIKES, "squared", 1e-3, 0),
    "bike-enet": (_BIKES, "squared", 1e-2, 0.05),
    "bike-poisson-enet": (_BIKES, "poisson", 1e-3, 0.01),
}
_WEAK = {
    "weak-l1-news": (real("news20", every=2, positive=_TECHNICAL, in_rows=2), 1e-3),
    "weak-l1-wordnet": (real("wordnet", every=5, positive=list(range(3, 29)), in_rows=1), 1e-3),
    "weak-l1-flights": (_FLIGHTS, 1e-3),
}
_PATHS = {
    "small-lasso-path": (path, made_up(458, 9), "squared", 1e-3),
    "small-logistic-path": (path, made_up(524, 216), "logistic", 1e-2),
    "small-poisson-path": (path, real("bike_hour", every=23), "poisson", 1e-3),
    "small-multi-path": (path, real("letter", every=5, classes=4), "multinomial", 1e-2),
    "small-lasso-cv": (cv, made_up(458, 9), "squared", 1e-3),
    "small-logistic-cv": (cv, made_up(1000, 30), "logistic", 1e-3),
    "tall-lasso-path": (path, made_up(50_000, 100), "squared", 1e-3),
    "tall-logistic-path": (path, _LETTERS, "logistic", 1e-3),
    "tall-poisson-path": (path, _BIKES, "poisson", 1e-3),
    "tall-multi-path": (path, real("letter", classes=6), "multinomial", 1e-2),
    "tall-lasso-cv": (cv, _BIKES, "squared", 1e-3),
    "wide-lasso-path": (path, _WIDE, "squared", 1e-2),
    "wide-logistic-path": (path, _WIDE, "logistic", 1e-2),
    "text-lasso-path": (path, _NEWS, "squared", 1e-2),
    "text-logistic-path": (path, _NEWS, "logistic", 1e-2),
    "text-lasso-cv": (cv, _NEWS, "squared", 3e-2),
    "onehot-logistic-path": (path, _FLIGHTS, "logistic", 1e-2),
    "onehot-poisson-path": (path, real("fremtpl2_onehot", every=20, in_rows=1), "poisson", 2e-2),
    "groups-lasso-path": (path, made_up(2000, 500, group=5), "squared", 1e-2),
    "groups-logistic-path": (path, made_up(1000, 200, group=4), "logistic", 1e-2),
}
_SMALL = ("logistic", "ridge", "lasso", "ols", "poisson"), (100, 1000, 5000), ("array", "frame")


def every_job(folder):
    for name in problems.listed(folder):
        yield Job("problems", name, partial(problems.load, name=name), _LEADERS.get(name), 45)
    for name, arguments in _RAW.items():
        yield Job("raw", name, partial(fit, *arguments))
    for name, (data, l1) in _WEAK.items():
        yield Job("weak", name, partial(fit, data, "logistic", l1, 0), _LIBLINEAR)
    for name, (kind, *arguments) in _PATHS.items():
        yield Job("paths", name, partial(kind, *arguments))
    for case in itertools.product(*_SMALL):
        name = "fit-{}-{}-{}".format(*case)
        yield Job("fits", name, partial(default_call, *case), ("scikit-learn default",))


def matching(folder, patterns):
    """The jobs whose name, or whose table's name, fits a shell pattern."""
    return [
        job
        for job in every_job(folder)
        if any(fnmatch(name, pattern) for name in (job.name, job.table) for pattern in patterns)
    ]
