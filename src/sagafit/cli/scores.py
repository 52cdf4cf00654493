"""How well a model predicts, added up over batches."""

import contextlib
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sagafit.estimators.model import Model, chosen_classes
from sagafit.io.batch import Batch, class_codes, is_missing
from sagafit.jit import Array
from sagafit.losses import Squared


class Tally(NamedTuple):
    """Weighted means over the rows of a batch that have a target."""

    rows: int
    weight: float
    means: dict[str, float]


def tally(batch: Batch, model: Model, z: Array | None = None) -> Tally:
    """`z` is the batch's linear prediction, if that is at hand."""
    known = np.zeros(0, bool) if batch.y is None else ~is_missing(batch.y)
    if not known.any():
        return Tally(0, 0.0, {})
    weights = np.ones(known.sum()) if batch.weights is None else batch.weights[known]
    if not weights.any():
        return Tally(len(weights), 0.0, {})
    z = (model.linear_prediction(batch.X, batch.offset, Counter()) if z is None else z)[known]
    if model.classes is None:
        terms = _regression_terms(model, batch.y[known], z, weights)
    else:
        terms = _class_terms(model, class_codes(model.classes, batch.y)[known], z)
    means = {name: float(np.average(values, weights=weights)) for name, values in terms.items()}
    return Tally(len(weights), float(weights.sum()), means)


def scores(tallies: list[Tally]) -> dict[str, Any] | None:
    """A score that some row does not allow is left out."""
    rows, tallies = sum(one.rows for one in tallies), [one for one in tallies if one.weight]
    if not tallies:
        return None
    weights = [one.weight for one in tallies]
    by_batch = {
        name: np.array([one.means[name] for one in tallies])
        for name in tallies[0].means
        if all(name in one.means for one in tallies)
    }
    means = {name: float(np.average(row, weights=weights)) for name, row in by_batch.items()}
    if "target" in means:
        between = np.average((by_batch["target"] - means.pop("target")) ** 2, weights=weights)
        error, variance = means.pop("squared_error"), means.pop("variance") + between
        explained = {"r2": float(1 - error / variance)} if variance > 0 else {}
        means = explained | {"rmse": error**0.5} | means
    return {"rows": rows} | means


def _class_terms(model: Model, codes: Array, z: Array) -> dict[str, Array]:
    terms = {"accuracy": chosen_classes(z) == codes}
    if codes.min() >= 0 and model.has_probabilities:
        terms["log_loss"] = -model.log_probabilities(z)[np.arange(len(z)), codes]
    return terms


def _regression_terms(model: Model, y: Array, z: Array, weights: Array) -> dict[str, Array]:
    if z.shape[1] > 1:
        return {}
    loss, errors = model.objective.loss, model.predictions(z) - y
    terms = {"target": y, "variance": (y - np.average(y, weights=weights)) ** 2}
    terms |= {"squared_error": errors**2, "mae": abs(errors)}
    if not isinstance(loss, Squared):
        with contextlib.suppress(ValueError):  # new targets may lie outside the loss's range
            loss.check_targets(y)
            terms["mean_deviance"] = 2 * loss.terms(z, y).value
    return terms
