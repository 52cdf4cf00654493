"""Finite sums for `benchmarks.sums`, each written for one component and for a batch of them."""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np


class Sum(NamedTuple):
    """Each pair is a gradient and a value. The last of `args` is the ridge, which is mu."""

    single: Any
    batched: Any
    args: tuple
    n: int
    shape: tuple


def jit(*functions):
    return tuple(map(numba.njit, functions))


def linear(slope, loss):
    """A loss of one prediction, from formulas that take numbers or arrays."""
    one_slope, one_loss = jit(slope, loss)

    def gradient(i, x, A, y, mu):
        return one_slope(A[i] @ x, y[i]) * A[i] + mu * x

    def value(i, x, A, y, mu):
        return one_loss(A[i] @ x, y[i]) + mu / 2 * (x @ x)

    def gradients(i, x, A, y, mu):
        rows = A[i]
        return slope(rows @ x, y[i])[:, None] * rows + mu * x

    def values(i, x, A, y, mu):
        return loss(A[i] @ x, y[i]) + mu / 2 * (x @ x)

    return jit(gradient, value), (gradients, values)


LOGISTIC = linear(lambda z, y: 1 / (1 + np.exp(-z)) - y, lambda z, y: np.logaddexp(0, z) - y * z)
ROBUST = linear(
    lambda z, y: (z - y) / np.sqrt(1 + (z - y) ** 2), lambda z, y: np.sqrt(1 + (z - y) ** 2)
)
POISSON = linear(lambda z, y: np.exp(z) - y, lambda z, y: np.exp(z) - y * z)
SQUARED_HINGE = linear(
    lambda z, y: (1 - 2 * y) * np.maximum(1 - (2 * y - 1) * z, 0),
    lambda z, y: np.maximum(1 - (2 * y - 1) * z, 0) ** 2 / 2,
)


@numba.njit
def surprise(z, chosen):
    """The slopes and the value of −log softmax(z)[chosen]."""
    shares = np.exp(z - z.max())
    total = shares.sum()
    shares /= total
    shares[chosen] -= 1
    return shares, np.log(total) + z.max() - z[chosen]


def surprises(z, chosen):
    z, rows = z - z.max(axis=1, keepdims=True), np.arange(len(z))
    shares = np.exp(z)
    totals = shares.sum(axis=1)
    shares /= totals[:, None]
    shares[rows, chosen] -= 1
    return shares, np.log(totals) - z[rows, chosen]


SOFTMAX = (
    jit(
        lambda i, x, A, y, mu: np.outer(surprise(x @ A[i], y[i])[0], A[i]) + mu * x,
        lambda i, x, A, y, mu: surprise(x @ A[i], y[i])[1] + mu / 2 * (x.ravel() @ x.ravel()),
    ),
    (
        lambda i, x, A, y, mu: surprises(A[i] @ x.T, y[i])[0][:, :, None] * A[i, None] + mu * x,
        lambda i, x, A, y, mu: surprises(A[i] @ x.T, y[i])[1] + mu / 2 * np.sum(x * x),
    ),
)
CHOICE = (
    jit(
        lambda i, x, A, y, mu: surprise(A[i] @ x, y[i])[0] @ A[i] + mu * x,
        lambda i, x, A, y, mu: surprise(A[i] @ x, y[i])[1] + mu / 2 * (x @ x),
    ),
    (
        lambda i, x, A, y, mu: np.einsum("ik,ikj->ij", surprises(A[i] @ x, y[i])[0], A[i]) + mu * x,
        lambda i, x, A, y, mu: surprises(A[i] @ x, y[i])[1] + mu / 2 * (x @ x),
    ),
)


def to_a_point(i, x, points, units, mu):
    offset = (x - points[i]) * units
    return offset * units / np.sqrt(1 + offset @ offset) + mu * x


def distances(i, x, points, units, mu):
    return np.sqrt(1 + (((x - points[i]) * units) ** 2).sum(axis=-1)) + mu / 2 * (x @ x)


def to_points(i, x, points, units, mu):
    offsets = (x - points[i]) * units
    return offsets * units / np.sqrt(1 + (offsets**2).sum(axis=1, keepdims=True)) + mu * x


MEDIAN = jit(to_a_point, distances), (to_points, distances)


def game(i, x, winner, loser, mu):
    gradient, upset = mu * x, 1 / (1 + np.exp(x[winner[i]] - x[loser[i]]))
    gradient[winner[i]] -= upset
    gradient[loser[i]] += upset
    return gradient


def games(i, x, winner, loser, mu):
    gradients, upsets = np.tile(mu * x, (len(i), 1)), 1 / (1 + np.exp(x[winner[i]] - x[loser[i]]))
    gradients[np.arange(len(i)), winner[i]] -= upsets
    gradients[np.arange(len(i)), loser[i]] += upsets
    return gradients


def upsets(i, x, winner, loser, mu):
    return np.logaddexp(0, x[loser[i]] - x[winner[i]]) + mu / 2 * (x @ x)


RANKING = jit(game, upsets), (games, upsets)


@functools.cache
def _jax_functions():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    losses = {
        LOGISTIC: lambda i, x, A, y: jnp.logaddexp(0, A[i] @ x) - y[i] * (A[i] @ x),
        ROBUST: lambda i, x, A, y: jnp.sqrt(1 + (A[i] @ x - y[i]) ** 2),
        POISSON: lambda i, x, A, y: jnp.exp(A[i] @ x) - y[i] * (A[i] @ x),
        SQUARED_HINGE: lambda i, x, A, y: jax.nn.relu(1 - (2 * y[i] - 1) * (A[i] @ x)) ** 2 / 2,
        SOFTMAX: lambda i, x, A, y: -jax.nn.log_softmax(x @ A[i])[y[i]],
        CHOICE: lambda i, x, A, y: -jax.nn.log_softmax(A[i] @ x)[y[i]],
        MEDIAN: lambda i, x, points, units: jnp.sqrt(1 + jnp.sum(((x - points[i]) * units) ** 2)),
        RANKING: lambda i, x, winner, loser: jnp.logaddexp(0, x[loser[i]] - x[winner[i]]),
    }

    def batched(loss):
        def value(i, x, a, b, mu):
            return loss(i, x, a, b) + mu / 2 * jnp.sum(x * x)

        return [jax.jit(jax.vmap(f, (0, *[None] * 4))) for f in (jax.grad(value, 1), value)]

    return {kind: batched(loss) for kind, loss in losses.items()}, jnp.asarray


def in_jax(sum_):
    functions, array = _jax_functions()
    return sum_._replace(batched=functions[sum_[:2]], args=tuple(map(array, sum_.args)))


def columns(rng, n, d, raw):
    """Correlated columns after one of ones, and predictions. Raw ones have units and means."""
    A = rng.normal(size=(n, d))
    A += rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) / 2
    z = A @ rng.normal(size=d) * (1.5 / np.sqrt(d))
    if raw:
        A = (A + rng.normal(size=d) * 2) * 10 ** rng.uniform(-1, 2, d)
    A[:, 0] = 1
    return A, z


def regression(functions, n, d, mu, raw=False, seed=0):
    rng = np.random.default_rng(seed)
    A, z = columns(rng, n, d, raw)
    y = z + rng.standard_t(2, n) if functions is ROBUST else z + rng.logistic(size=n) > 0
    y = rng.poisson(np.exp(z / 2)) if functions is POISSON else y
    return Sum(*functions, (A, y.astype(float), mu), n, (d,))


def classes(n, d, K, mu, seed=0):
    """The last classes are rare."""
    rng = np.random.default_rng(seed)
    A = columns(rng, n, d, False)[0]
    z = A @ rng.normal(size=(d, K)) / np.sqrt(d) - np.linspace(0, 7, K) + rng.gumbel(size=(n, K))
    return Sum(*SOFTMAX, (A, z.argmax(axis=1), mu), n, (K, d))


def choices(n, options, d, mu, raw, seed=0):
    rng = np.random.default_rng(seed)
    A, z = columns(rng, n * options, d + 1, raw)
    chosen = (z + rng.gumbel(size=len(z))).reshape(n, options).argmax(axis=1)
    return Sum(*CHOICE, (A[:, 1:].reshape(n, options, d).copy(), chosen, mu), n, (d,))


def median(n, d, mu, raw=False, seed=0):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-1, 1, d) if raw else np.ones(d)
    points = rng.standard_t(2, (n, d)) * rng.uniform(0.2, 5, d) + 3 * rng.normal(size=d)
    return Sum(*MEDIAN, (points / units, units, mu), n, (d,))


def ranking(n, players, mu, seed=0):
    """Some play far more than others."""
    rng = np.random.default_rng(seed)
    skill, often = rng.normal(size=players), rng.lognormal(0, 1.5, players)
    a = rng.choice(players, n, p=often / often.sum())
    b = (a + rng.geometric(10 / players, n) % (players - 1) + 1) % players
    wins = skill[a] - skill[b] > rng.logistic(size=n)
    return Sum(*RANKING, (np.where(wins, a, b), np.where(wins, b, a), mu), n, (players,))


def stored(folder, name, functions, target, mu, unit=1):
    """A data set as it is published, with a column of ones."""
    with np.load(folder / f"{name}.npz") as data:
        A, y = data["X"][:, :: 1 + (unit > 1)] / unit, target(data["y"])
    A = np.column_stack([np.ones(len(A)), A])
    if functions is SOFTMAX:
        return Sum(*functions, (A, y.astype(int), mu), len(A), (y.max() + 1, A.shape[1]))
    return Sum(*functions, (A, y.astype(float), mu), len(A), A.shape[1:])


def made(function, *arguments, **options):
    return functools.partial(function, *arguments, **options)


TUNED_ON = {
    "poisson-small": made(regression, POISSON, 1000, 5, 1e-3),
    "logistic": made(regression, LOGISTIC, 100_000, 50, 1e-4),
    "logistic-raw": made(regression, LOGISTIC, 20_000, 20, 1e-4, raw=True),
    "robust-long": made(regression, ROBUST, 10**6, 10, 1e-3),
    "softmax-rare": made(classes, 20_000, 20, 10, 1e-4),
    "median": made(median, 100_000, 20, 1e-3),
    "choice-raw": made(choices, 10_000, 5, 12, 1e-3, True),
    "ranking": made(ranking, 50_000, 500, 1e-5),
    "ranking-5000": made(ranking, 20_000, 5000, 1e-5, seed=1),
    "logistic-1000": made(regression, LOGISTIC, 20_000, 1000, 1e-3),
    "logistic-wide": made(regression, LOGISTIC, 2000, 5000, 1e-2),
}


def held_out(folder):
    return {
        "median-raw": made(median, 5000, 100, 1e-4, raw=True, seed=1),
        "hinge-small": made(regression, SQUARED_HINGE, 2000, 30, 1e-3, seed=1),
        "choice": made(choices, 50_000, 20, 8, 1e-4, False, seed=1),
        "california": made(stored, folder, "california", ROBUST, lambda y: y / 1e5, 1e-3),
        "bikes": made(stored, folder, "bike_hour", POISSON, lambda y: y, 1e-3),
        "letters": made(stored, folder, "letter", SOFTMAX, lambda y: y, 1e-2),
        "ijcnn1": made(stored, folder, "ijcnn1", SQUARED_HINGE, lambda y: y > 0, 1e-5),
        "covtype": made(stored, folder, "covtype20k", LOGISTIC, lambda y: y == 2, 1e-4),
        "fashion": made(stored, folder, "fashion_mnist", LOGISTIC, lambda y: y < 5, 1e-2, 255),
    }
