"""Scores of many models at once, from their linear predictions. Higher is better."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sagafit.data.targets import Rows, Targets, chosen_classes
from sagafit.jit import Array
from sagafit.losses import Gamma, Logistic, Loss, Poisson
from sagafit.losses.base import LogLinked


class HeldOut(NamedTuple):
    """Rows on which models are scored, and what the models predict there."""

    targets: Targets
    indices: Array
    rows: Rows
    z: Array  # by row, model, and class or target

    def mean(self, values: Array) -> Array:
        """Over the rows, by their weights."""
        shares = self.rows.weights / self.rows.weights.sum()
        return shares.dot(values.reshape(len(values), -1)).reshape(values.shape[1:])

    @property
    def errors(self) -> Array:
        return self.targets.loss.mean(self.z) - self.rows.y[:, None]


Score = Callable[[HeldOut], Array]


def mean_loss(held: HeldOut, loss: Loss) -> Array:
    """Added up over targets, or over the classes that are each fitted against the rest."""
    (n, models, _), K = held.z.shape, loss.width
    values = held.targets.values(held.rows.y)
    z, y = np.ascontiguousarray(held.z).reshape(-1, K), np.column_stack(values)
    losses = loss.terms(z, np.repeat(y, models, axis=0).ravel()).value.reshape(n, models, -1)
    losses[held.rows.weights == 0] = 0  # even if they overflow
    return held.mean(losses).sum(axis=1)


def _accuracy(held: HeldOut) -> Array:
    # Sums before shares, so that equal counts tie exactly.
    weights = held.rows.weights
    return weights @ (chosen_classes(held.z) == held.rows.y[:, None]) / weights.sum()


def _squared_errors(held: HeldOut) -> Array:
    errors = held.errors
    return held.mean(np.square(errors, out=errors))


def _r2(held: HeldOut) -> Array:
    if len(held.indices) < 2:
        raise ValueError("R² needs two held-out rows in a fold. Pass another scoring.")
    y, left = held.rows.y, _squared_errors(held)
    if len(held.rows.offset) and held.targets.loss.quadratic:  # the null model keeps the offset
        y = y - held.rows.offset
    variance = held.mean((y - held.mean(y)) ** 2)
    shares = 1 - left / np.where(variance > 0, variance, 1)
    return np.where(variance > 0, shares, left == 0).mean(axis=1)


def _deviance_under(loss: Loss) -> Score:
    def score(held: HeldOut) -> Array:
        loss.check_targets(held.rows.y)
        return -2 * mean_loss(held, loss)

    return score


def quick_score(name: str, objective_loss: Loss, classifies: bool) -> Score | None:
    """A score by scikit-learn's name, if it is one of the common ones and suits the model.

    "neg_deviance" is minus the mean deviance of the model's own loss.
    """
    scores: dict[str, Score] = {
        "neg_deviance": lambda held: -2 * mean_loss(held, held.targets.loss)
    }
    if classifies:
        scores["accuracy"] = _accuracy
        if isinstance(objective_loss, Logistic):
            scores["neg_log_loss"] = lambda held: -mean_loss(held, held.targets.loss)
        return scores.get(name)
    scores |= {
        "r2": _r2,
        "neg_mean_squared_error": lambda held: -_squared_errors(held).mean(axis=1),
        "neg_root_mean_squared_error": lambda held: -np.sqrt(_squared_errors(held)).mean(axis=1),
        "neg_mean_absolute_error": lambda held: -held.mean(abs(held.errors)).mean(axis=1),
    }
    if isinstance(objective_loss, LogLinked):
        scores["neg_mean_poisson_deviance"] = _deviance_under(Poisson())
        scores["neg_mean_gamma_deviance"] = _deviance_under(Gamma())
    return scores.get(name)
