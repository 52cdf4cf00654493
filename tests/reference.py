"""Random linear problems, with a slow objective and solver that share nothing with sagafit."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special

import sagafit

LOSSES = ["squared", "logistic", "multinomial", "poisson"]
PENALTIES = {"none": (0, 0), "l2": (0, 0.01), "l1": (0.01, 0), "both": (0.005, 0.005)}


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    y: np.ndarray
    loss: str
    l1: float = 0.0
    l2: float = 0.0
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    intercept: bool = True

    @property
    def shape(self):
        return self.X.shape[1] + 1, int(self.y.max()) + 1 if self.loss == "multinomial" else 1

    @property
    def data(self):
        return {"sample_weight": self.weights, "offset": self.offset}

    def but(self, **changes):
        return replace(self, **changes)

    def model(self, **options):
        alpha = self.l1 + self.l2
        options |= {"l1_ratio": self.l1 / (alpha or 1), "fit_intercept": self.intercept}
        if self.loss == "squared":
            return sagafit.ElasticNet(alpha=alpha, **options)
        if self.loss == "poisson":
            return sagafit.PoissonRegressor(alpha=alpha, **options)
        total = len(self.y) if self.weights is None else self.weights.sum()
        return sagafit.LogisticRegression(C=1 / (alpha * total) if alpha else np.inf, **options)

    def fit(self, form=lambda X: X, **options):
        return self.model(**options).fit(form(self.X), self.y, **self.data)

    def smooth_part(self, x):
        """The mean loss plus the l2 term, and their gradient."""
        x, y = x.reshape(self.shape), self.y[:, None]
        z = self.X @ x[:-1] + x[-1]
        z = z if self.offset is None else z + self.offset.reshape(len(z), -1)
        if self.loss == "squared":
            losses, slopes = (z - y) ** 2 / 2, z - y
        elif self.loss == "logistic":
            losses, slopes = np.logaddexp(0, z * (1 - 2 * y)), scipy.special.expit(z) - y
        elif self.loss == "poisson":
            losses = np.exp(z) - y - y * z + scipy.special.xlogy(y, y)
            slopes = np.exp(z) - y
        else:
            own = y == np.arange(z.shape[1])
            losses = -scipy.special.log_softmax(z, axis=1)[own]
            slopes = scipy.special.softmax(z, axis=1) - own
        share = np.ones(len(z)) if self.weights is None else self.weights
        share = share / share.sum()
        slopes = share[:, None] * slopes
        gradient = np.vstack([self.X.T @ slopes + self.l2 * x[:-1], slopes.sum(0) * self.intercept])
        return share @ losses.ravel() + self.l2 / 2 * (x[:-1] ** 2).sum(), gradient

    def objective(self, x):
        x = np.reshape(x, self.shape)
        return self.smooth_part(x)[0] + self.l1 * abs(x[:-1]).sum()

    def optimum(self):
        """L-BFGS-B on the positive and negative parts of scaled coefficients."""
        spread = np.sqrt(np.ravel(scipy.sparse.csr_array(self.X).power(2).mean(axis=0)) + self.l2)
        scale = np.append(1 / np.where(spread > 0, spread, 1), 1)[:, None]
        l1 = np.append(np.full(self.X.shape[1], self.l1), 0)[:, None]

        def split(parts):
            up, down = parts.reshape(2, *self.shape) * scale
            value, gradient = self.smooth_part(up - down)
            gradients = np.array([l1 + gradient, l1 - gradient]) * scale
            return value + (l1 * (up + down)).sum(), gradients.ravel()

        with np.errstate(all="ignore"):
            found = scipy.optimize.minimize(
                split,
                np.zeros(2 * np.prod(self.shape)),
                jac=True,
                bounds=scipy.optimize.Bounds(0, np.inf),
                method="L-BFGS-B",
                options={"ftol": 1e-15, "gtol": 1e-11, "maxiter": 3000, "maxcor": 30},
            )
        up, down = found.x.reshape(2, *self.shape) * scale
        return self.objective(up - down)


def make(loss, penalty="l2", *, seed=0, n=200, d=6, decades=0, weights=False, offset=False, **rest):
    """Correlated columns with zeros, whose scales differ by up to `decades` either way."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) + 1) * (rng.random((n, d)) < 0.7)
    K = 3 if loss == "multinomial" else 1
    z = X @ rng.normal(size=(d, K)) * 0.5 / np.sqrt(d)
    shift = rng.normal(size=z.shape).squeeze() * 0.3 if offset else None
    counts = rng.integers(0, 4, n).astype(float) if weights else None
    X = X * 10.0 ** rng.uniform(-decades, decades, d)
    return Case(X, _targets(loss, z, rng), loss, *PENALTIES[penalty], counts, shift, **rest)


def make_text(loss, l1, l2, *, seed=0, n=6000, d=5000):
    """Wide sparse rows with a few common and many rare columns, as words give."""
    rng = np.random.default_rng(seed)
    columns = (d * rng.random((n, 12)) ** 3).astype(np.int32)
    rows = np.repeat(np.arange(n, dtype=np.int32), 12)
    X = scipy.sparse.csr_array((rng.random(rows.size), (rows, columns.ravel())), shape=(n, d))
    z = X @ rng.normal(size=(d, 3 if loss == "multinomial" else 1)) * 0.4
    return Case(X, _targets(loss, z, rng), loss, l1, l2)


def _targets(loss, z, rng):
    if loss == "squared":
        return z[:, 0] + rng.normal(size=len(z))
    if loss == "poisson":
        return rng.poisson(np.exp(z[:, 0])).astype(float)
    if loss == "logistic":
        return (z[:, 0] + rng.logistic(size=len(z)) > 0).astype(float)
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1).astype(float)


def coefficients(model):
    w = np.atleast_2d(model.coef_).T
    return np.vstack([w, np.broadcast_to(model.intercept_, w.shape[1])])


def set_coefficients(model, x):
    model.coef_ = x[:-1].T.reshape(np.shape(model.coef_))
    model.intercept_ = x[-1].reshape(np.shape(model.intercept_))
    return model


def assert_solved(case, model):
    """Certified, truthful about its objective, and no worse than the slow solver."""
    result, objective = model.result_, case.objective(coefficients(model))
    assert result.status == "certified"
    assert np.isclose(result.objective, objective, rtol=1e-9)
    assert result.gap <= model.tol * result.objective
    assert objective - case.optimum() <= result.gap + 1e-12 * objective
