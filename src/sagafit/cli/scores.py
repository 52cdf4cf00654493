"""How well a model predicts, added up over batches."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.cli.targets import survival_of
from sagafit.estimators.model import Model, chosen_classes
from sagafit.io.batch import Batch, class_codes, is_missing, stacked
from sagafit.io.schema import SURVIVAL
from sagafit.jit import Array
from sagafit.losses import Squared
from sagafit.selection.concordance import concordance


def tally(batch: Batch, model: Model, z: Array) -> dict[str, Any]:
    """Weighted means over the rows that have a target. `z` is the linear prediction."""
    known = np.zeros(0, bool) if batch.y is None else ~is_missing(batch.y)
    weights = (known * 1.0 if batch.weights is None or batch.y is None else batch.weights)[known]
    counts = {"rows": len(weights), "weight": weights.sum()}
    if not weights.any():
        return counts
    z = z[known]
    if model.facts.baseline:  # pairs of rows reach across batches
        roles = {*model.extras.get("schema", {}).get("roles", ()), "event"} & set(SURVIVAL)
        ranked = replace(batch[known], X=z[:, 0], weights=weights, ids=None)
        return counts | ({"ranked": ranked} if roles <= set(batch.survival or ()) else {})
    terms: dict[str, Array] = {}
    if model.classes is not None:
        codes = class_codes(model.classes, batch.y)[known]
        terms["accuracy"] = chosen_classes(z, model.objective.loss) == codes
        if codes.min() >= 0 and model.has_probabilities:
            terms["log_loss"] = -model.log_probabilities(z)[np.arange(len(z)), codes]
    elif z.shape[1] == 1:
        y, loss = batch.y[known], model.objective.loss
        errors, spread = model.predictions(z) - y, y - np.average(y, weights=weights)
        terms = {"target": y, "variance": spread**2, "mse": errors**2, "mae": abs(errors)}
        if not isinstance(loss, Squared):
            with contextlib.suppress(ValueError):  # new targets may lie outside the loss's range
                loss.check_targets(y)
                terms["mean_deviance"] = 2 * loss.terms(z, y).value
    return counts | {name: np.average(values, weights=weights) for name, values in terms.items()}


def scores(tallies: list[dict[str, Any]]) -> dict[str, Any] | None:
    """A score that some row does not allow is left out."""
    rows, tallies = sum(one["rows"] for one in tallies), [one for one in tallies if one["weight"]]
    if not tallies:
        return None
    if all("ranked" in one for one in tallies):
        whole: Any = stacked([one["ranked"] for one in tallies])
        agreement = concordance(survival_of(whole).table, whole.weights)(whole.X)
        return {"rows": rows, "concordance": agreement}
    shared = [name for name in tallies[0] if name != "rows" and all(name in t for t in tallies)]
    by_batch = {name: np.array([one[name] for one in tallies]) for name in shared}
    weights = by_batch.pop("weight")
    means = {name: float(np.average(row, weights=weights)) for name, row in by_batch.items()}
    if "target" in means:
        between = np.average((by_batch["target"] - means.pop("target")) ** 2, weights=weights)
        error, variance = means.pop("mse"), means.pop("variance") + between
        explained = {"r2": float(1 - error / variance)} if variance > 0 else {}
        means = explained | {"rmse": error**0.5} | means
    return {"rows": rows} | means
