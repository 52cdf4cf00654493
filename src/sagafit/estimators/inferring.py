"""From a model and its data to an `Inference`: which covariance is used, and what to say of it."""

import functools
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from sagafit.data.objective import Objective, Options
from sagafit.estimators.fitting import prepared
from sagafit.estimators.model import Model
from sagafit.inference.errors import Analysis, class_weights, why_no_errors
from sagafit.inference.families import is_likelihood
from sagafit.inference.groups import cluster_labels
from sagafit.inference.results import Inference
from sagafit.inference.source import Source
from sagafit.inference.terms import reported, rows_of
from sagafit.losses import Binomial, Poisson
from sagafit.theory.status import Status

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC3", "cluster")
_FEW_CLUSTERS = 30
_OVERDISPERSED = 1.2  # Pearson's statistic over its degrees of freedom, beyond chance
_WEIGHTS = {
    "variance": "Each row is one observation, whose variance is divided by its weight.",
    "frequency": "Each row stands for as many observations as its weight.",
}


@dataclass(frozen=True)
class Request:
    """The parameters of `inference`."""

    cov_type: str = "nonrobust"
    groups: Any = None
    level: float = 0.95
    terms: Any = None
    weight_type: str = "variance"

    def __post_init__(self) -> None:
        for name, known in {"cov_type": COV_TYPES, "weight_type": tuple(_WEIGHTS)}.items():
            if getattr(self, name) not in known:
                raise ValueError(f"{name} must be one of {known}, not {getattr(self, name)!r}.")
        if (self.cov_type == "cluster") != (self.groups is not None):
            raise ValueError("cov_type='cluster' and groups go together: give both, or neither.")
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {self.level!r}.")


def infer(model: Model, X: Any, columns: Any, request: Request, options: Options) -> Inference:
    """`columns` are y, the weights and the offset."""
    objective, cov_type, (y, sample_weight, offset) = model.objective, request.cov_type, columns
    _check_model(model)
    rows = reported(model) if request.terms is None else rows_of(model, request.terms)
    labels = None
    if request.groups is not None:
        labels = cluster_labels(request.groups, X, model.facts.rows)
    features, sample_weight, offset = model.split(X, sample_weight, offset, scored=True)
    apart = replace(objective, multi_task=False)
    opened = functools.partial(
        prepared, apart, features, (y, sample_weight, offset), options, model.encoding
    )
    source = Source(model, X, opened, request.weight_type == "frequency")
    notes = [refusal] if (refusal := why_no_errors(objective)) else []
    with opened() as data:
        reweighted, asked = class_weights(data) is not None, source
        if cov_type == "nonrobust" and not refusal and (why := _why_robust(objective, reweighted)):
            cov_type, notes = "HC0", [f"The errors are robust (HC0), because {why}."]
            if reweighted and len(data.whole) == 1:  # "nonrobust" takes weights as so many trials
                asked = replace(source, frequency=True)
        wanted = None if request.terms is None else rows
        parts = asked.analyses(data, None if refusal else cov_type, labels, wanted)
    if not all(part.settled for part in parts):
        parts = [replace(part, covariance=None) for part in parts]
        notes = [
            "There are no standard errors or p-values, because the fit stopped short of its "
            f"optimum. Its status is {model.result.status}."
        ]
    elif not refusal:
        if sample_weight is not None:
            notes.append(_WEIGHTS["frequency" if asked.frequency else "variance"])
        notes += _cautions(parts[0], cov_type, objective)
    if reweighted:  # such a likelihood compares no models
        parts = [replace(part, parameters=math.nan) for part in parts]
    model.information = None
    return Inference(model, parts, rows, cov_type, float(request.level), notes, source)


def _cautions(part: Analysis, cov_type: str, objective: Objective) -> list[str]:
    if min(part.clusters, default=_FEW_CLUSTERS) < _FEW_CLUSTERS:
        return [f"With under {_FEW_CLUSTERS} clusters, intervals tend to be too narrow."]
    freedom = part.sums.observations - part.parameters
    if cov_type == "nonrobust" and type(objective.loss) in (Poisson, Binomial) and freedom > 0:
        ratio = part.sums.pearson / freedom
        if ratio > _OVERDISPERSED + 3 * math.sqrt(2 / freedom):
            return [
                f"The targets vary {ratio:.3g} times as much as the {objective.loss.name} loss "
                "assumes, so these errors are too small. Use robust ones, such as HC1."
            ]
    return []


def _why_robust(objective: Objective, reweighted: bool) -> str:
    if not is_likelihood(objective.loss):
        return f"the {objective.loss.name} loss is no likelihood"
    return "class weights add no rows" if reweighted else ""


def _check_model(model: Model) -> None:
    if (loss := model.objective.loss).kinked:
        raise ValueError(
            f"The {loss.name} loss has a kink, so it has no curvature from which to get standard "
            "errors. Use a smooth loss, or refit on bootstrap samples."
        )
    if model.result.status is Status.NOT_CERTIFIED and model.result.objective is None:
        raise ValueError("The coefficients were edited after the fit, so they estimate nothing.")
