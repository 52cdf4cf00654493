"""Cox's loss from its definition, one risk set at a time, and awkward data for it."""

import numpy as np
from scipy.special import logsumexp

AWKWARD = ["plain", "offset column", "far cell", "twins", "near twins", "rare level", "by stratum"]


def sample(seed, n=40, d=3, awkward="plain"):
    """X and a fit's arguments. Ties, late entry, strata, weights and offsets come at random."""
    rng = np.random.default_rng(seed)
    ties, late, stratified, weighted, shifted = rng.random(5) < 0.5
    X = rng.normal(size=(n, d))
    stop = rng.exponential(size=n) / np.exp(X[:, 0] * rng.choice([0.5, 2]))
    stop = np.ceil(4 * stop) if ties else stop
    start = np.where(rng.random(n) < 0.6, np.floor(8 * stop * rng.random(n)) / 8, 0)
    event, strata = rng.random(n) < 0.7, rng.integers(3, size=n)
    weights = rng.exponential(size=n) * (rng.random(n) < 0.9)
    event[0], weights[0] = True, 1.0
    match awkward:
        case "offset column":
            X[:, 1] += 10.0 ** rng.integers(3, 10)
        case "far cell":
            X[rng.integers(n), rng.integers(2)] = rng.choice([-1, 1]) * 10.0 ** rng.integers(3, 13)
        case "twins":
            X[:, -1] = X[:, 0]
        case "near twins":
            X[:, -1] = X[:, 0] + X[:, -1] * 10.0 ** -rng.integers(3, 10)
        case "rare level":
            X[:, -1] = np.isin(np.arange(n), rng.integers(n, size=2))
        case "by stratum":
            X[:, -1], stratified = 1e3 * strata, True
    return X, {
        "y": np.column_stack([start, stop, event] if late else [stop, event]),
        "sample_weight": weights if weighted else None,
        "offset": rng.normal(size=n) + 50 if shifted else None,
        "strata": strata if stratified else None,
    }


def terms(y, sample_weight=None, strata=None, ties="efron"):
    """For each term: its time, its weight, and each row's weight in its risk set and its events."""
    stop, event = y[:, -2], y[:, -1]
    start = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    strata, event = np.zeros(len(y)) if strata is None else strata, (event > 0) & (weights > 0)
    for stratum, time in sorted(set(zip(strata[event], stop[event], strict=True))):
        at_risk = weights * (strata == stratum) * (start < time) * (time <= stop)
        tied = at_risk * event * (stop == time)
        count = np.count_nonzero(tied) if ties == "efron" else 1
        for k in range(count):
            share = tied.sum() / count / weights.sum()
            yield (stratum, time), share, at_risk - k / count * tied, (1 - k / count) * tied


class Reference:
    """In extended precision, about the columns' medians."""

    def __init__(self, X, y, sample_weight=None, offset=None, strata=None, ties="efron"):
        self.X = X.astype(np.longdouble) - np.median(X, axis=0)
        self.offset = 0.0 if offset is None else offset
        _, *parts = zip(*terms(y, sample_weight, strata, ties), strict=True)
        self.weights, self.at_risk, tied = (np.array(part, np.longdouble) for part in parts)
        self.sizes = tied.sum(axis=1)
        self.observed = tied / self.sizes[:, None]

    def _relative(self, w):
        z = self.X @ w + self.offset
        z = z - z[self.observed.argmax(axis=1), None]
        return np.where(self.at_risk > 0, z, -np.inf), (self.observed * z).sum(axis=1)

    def loss(self, w):
        z, own = self._relative(w)
        return self.weights @ (logsumexp(z, 1, self.at_risk / self.sizes[:, None]) - own)

    def gradient(self, w):
        """Also each row's probability in each term, and its covariates less that term's mean."""
        z, _ = self._relative(w)
        p = self.at_risk * np.exp(z - z.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        centred = self.X - (p @ self.X)[:, None]
        return -np.einsum("k,ki,kij->j", self.weights, self.observed, centred), p, centred

    def newton(self, w, l2):
        """After a few plain steps, with an l2 term for each column."""
        for _ in range(3):
            gradient, p, centred = self.gradient(w)
            hessian = np.einsum("k,ki,kia,kib->ab", self.weights, p, centred, centred) + np.diag(l2)
            scales = 1 / np.sqrt(hessian.diagonal() + 1e-12)
            inverse = np.linalg.pinv((hessian * np.outer(scales, scales)).astype(float), 1e-12)
            w = w - scales * (inverse @ (scales * (gradient + l2 * w)))
        return w
