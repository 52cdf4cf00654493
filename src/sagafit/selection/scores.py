"""Scores of many models at once, from their linear predictions. Higher is better."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sagafit.data.targets import Rows, Targets, chosen_classes
from sagafit.jit import Array
from sagafit.losses import Gamma, Logistic, Loss, Poisson, Squared
from sagafit.losses.base import LogLinked
from sagafit.losses.cox import Cox
from sagafit.selection.concordance import concordance

_IN_MEMORY = 2**21  # predictions


class HeldOut(NamedTuple):
    """Rows on which some models are scored."""

    targets: Targets
    indices: Array
    rows: Rows
    models: int
    x: Callable[[int], Array]  # of a model
    z: Callable[[slice, slice], Array]  # of some rows and models: by those, and class or target
    at_once: int  # rows, for all models
    added_loss: Callable[[], Array] | None = None  # to that of the training rows, by these rows

    def each_model(self) -> Iterator[Array]:
        """Its predictions for all of the rows."""
        count = _IN_MEMORY // (len(self.indices) * self.targets.count * self.targets.loss.width) + 1
        for first in range(0, self.models, count):
            yield from self.z(slice(None), slice(first, first + count)).swapaxes(0, 1)

    def mean(self, term: Callable[[Rows, Array], Array]) -> Array:
        """Of term(rows, z) over the rows, by their weights."""
        total = 0
        for first in range(0, len(self.indices), self.at_once):
            some = slice(first, first + self.at_once)
            rows = self.rows.take(some)
            values = term(rows, self.z(some, slice(None)))
            total += rows.weights.dot(values.reshape(len(values), -1)).reshape(values.shape[1:])
        # Sums before shares, so that equal counts tie exactly.
        return total / self.rows.weights.sum()


Score = Callable[[HeldOut], Array]


def _mean_loss(held: HeldOut, loss: Loss) -> Array:
    """Added up over targets, or over the classes that are each fitted against the rest."""

    def losses(rows: Rows, z: Array) -> Array:
        y = np.column_stack(held.targets.values(rows.y)).repeat(held.models, axis=0)
        values = loss.terms(z.reshape(-1, loss.width), y.ravel()).value
        values = values.reshape(len(z), held.models, -1)
        values[rows.weights == 0] = 0  # even if they overflow
        return values

    return held.mean(losses).sum(axis=1)


def _accuracy(held: HeldOut) -> Array:
    return held.mean(lambda rows, z: chosen_classes(z, held.targets.loss) == rows.y[:, None])


def _mean_error(held: HeldOut, size: np.ufunc = np.square) -> Array:
    """By model and target."""

    def sizes(rows: Rows, z: Array) -> Array:
        errors = held.targets.loss.mean(z) - rows.y[:, None]
        return size(errors, out=errors)

    return held.mean(sizes)


def _r2(held: HeldOut) -> Array:
    if len(held.indices) < 2:
        raise ValueError("R² needs two held-out rows in a fold. Pass another scoring.")
    (y, weights, offset), left = held.rows, _mean_error(held)
    if len(offset) and held.targets.loss.quadratic:  # the null model keeps the offset
        y = y - offset
    weights = weights / weights.sum()
    variance = weights @ (y - weights @ y) ** 2
    shares = 1 - left / np.where(variance > 0, variance, 1)
    return np.where(variance > 0, shares, left == 0).mean(axis=1)


def _deviance_under(loss: Loss) -> Score:
    def score(held: HeldOut) -> Array:
        loss.check_targets(held.rows.y)
        return -2 * _mean_loss(held, loss)

    return score


def neg_deviance(held: HeldOut) -> Array:
    """Minus the mean deviance of the model's own loss."""
    loss = held.targets.loss
    if held.added_loss:
        return -2 * held.added_loss() / held.rows.weights.sum()
    return -2 * _mean_loss(held, Squared() if loss.quadratic else loss)  # task by task


def _concordance(held: HeldOut) -> Array:
    of_predictions = concordance(held.rows.y, held.rows.weights)
    return np.array([of_predictions(z[:, 0]) for z in held.each_model()])


def quick_score(name: str, objective_loss: Loss, classifies: bool) -> Score | None:
    """A score by scikit-learn's name, if it is one of the common ones and suits the model."""
    scores: dict[str, Score] = {"neg_deviance": neg_deviance}
    if isinstance(objective_loss, Cox):
        return (scores | {"concordance": _concordance}).get(name)
    if classifies:
        scores["accuracy"] = _accuracy
        if isinstance(objective_loss, Logistic):
            scores["neg_log_loss"] = lambda held: neg_deviance(held) / 2
        return scores.get(name)
    scores |= {
        "r2": _r2,
        "neg_mean_squared_error": lambda held: -_mean_error(held).mean(axis=1),
        "neg_root_mean_squared_error": lambda held: -np.sqrt(_mean_error(held)).mean(axis=1),
        "neg_mean_absolute_error": lambda held: -_mean_error(held, np.abs).mean(axis=1),
    }
    if isinstance(objective_loss, LogLinked):
        scores["neg_mean_poisson_deviance"] = _deviance_under(Poisson())
        scores["neg_mean_gamma_deviance"] = _deviance_under(Gamma())
    return scores.get(name)
