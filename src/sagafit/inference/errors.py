"""The covariance and the likelihood of one fitted problem. `summary` and `inference` share them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, Posed
from sagafit.data.objective import Objective
from sagafit.glm.fixed_effects.echelon import Echelon
from sagafit.glm.fixed_effects.newton import ECHELONS
from sagafit.glm.problem import Problem, add_up
from sagafit.inference import families, passes, sandwich, survival
from sagafit.inference.covariance import Covariance
from sagafit.inference.information import Information
from sagafit.inference.passes import Estimate, Sums
from sagafit.jit import Array
from sagafit.runs.result import Result
from sagafit.theory.status import Status

_MOST = 2000  # coefficients whose errors a fit keeps
_FEW = 10**4  # scores' entries, below which a Gram pass takes longer to set up
_NEAR = 0.01  # the squared distance from the optimum, in standard errors, that does no harm


@dataclass
class Analysis:
    """What is known of one problem's fit. A figure that means nothing for it is NaN."""

    sums: Sums
    covariance: Covariance | None = None
    dispersion: float = np.nan
    log_likelihood: float = np.nan
    parameters: float = np.nan  # how many were estimated, apart from a dispersion
    freedom: float | None = None  # of Student's t; None for the normal distribution
    clusters: tuple[int, ...] = ()
    settled: bool = True  # whether x is near enough to the optimum
    partial: bool = False  # whether the covariance holds only for the coefficients asked for

    def criterion(self, cost: float) -> float:
        """AIC or BIC, by the cost of a parameter."""
        return float(cost * self.parameters - 2 * self.log_likelihood)


def why_no_errors(objective: Objective) -> str:
    """Empty if the objective allows standard errors."""
    if objective.penalised:
        unpenalised = "C=numpy.inf" if objective.term == "C" else "alpha=0"
        return (
            "There are no standard errors or p-values, because a penalty shrinks the coefficients "
            f"or selects the columns. For them, fit columns chosen beforehand with {unpenalised}."
        )
    if objective.bounded:
        return (
            "There are no standard errors or p-values, because bounds, a monotone order or an "
            "infinite penalty factor hold coefficients back. For them, fit without these."
        )
    return ""


def class_weights(data: Data) -> Array | None:
    factors = data.targets.factors
    return None if factors is None or (factors == 1).all() else factors[0]


def information_at(kind: Any, posed: Posed, x: Array, status: Status, **how: Any) -> Information:
    """Where there is no optimum, that of the limit."""
    kind = survival.PartialInformation if posed.problem.coupled else kind
    found = kind(posed, x, **how)
    if status is Status.NO_OPTIMUM:
        found = kind(posed, x, step=found.newton(posed.problem)[0], **how)
    return found


def is_near(problem: Problem, found: Information, variance: float) -> bool:
    """Whether x is within a tenth of an error of the optimum. `variance` is that in the basis."""
    return bool(found.newton(problem)[1] < _NEAR * variance)


def analyse(
    problem: Problem,
    at: Estimate,
    found: Information | None,
    cov_type: str,
    labels: Array | None,
) -> Analysis:
    """It takes one pass. Without the information there is no covariance."""
    loss, dispersion, how = problem.loss, 1.0, None
    if found is not None:
        at = found.at
        if families.is_dispersed(loss) and not loss.quadratic:
            count = at.total_weight if at.frequency else found.rows
            dispersion = _dispersion(found.pearson * at.total_weight, count - found.rank)
        if cov_type != "nonrobust":
            vectors = (
                found.basis.vectors if found.resolved and problem.n * found.rank > _FEW else None
            )
            inverse = found.inverse if cov_type == "HC3" else None
            how = sandwich.Recipe(found.directions, vectors, found.coupling[1], inverse)
    task = survival.add_up if problem.coupled else _add_up
    if labels is None:
        parts = problem.each(task, None, at, dispersion, how)
    else:
        parts = problem.each_with(task, labels, at, dispersion, how)
    totals, *meats = add_up(parts)
    sums = Sums(*totals.tolist())
    analysis = Analysis(sums, dispersion=np.nan if families.is_dispersed(loss) else 1.0)
    if loss.quadratic:  # at the variance of greatest likelihood
        with np.errstate(divide="ignore"):
            spread = np.log(sums.deviance / sums.observations) + 1
        analysis.log_likelihood = float(sums.saturated - sums.observations / 2 * spread)
    elif found is not None or not families.is_dispersed(loss):
        analysis.log_likelihood = sums.saturated - sums.deviance / (2 * dispersion)
    if not families.is_likelihood(loss):
        analysis.dispersion = analysis.log_likelihood = np.nan
    if found is None:
        return analysis

    analysis.partial = found.partial
    analysis.parameters = rank = found.rank + loss.estimates
    analysis.clusters = tuple(meat.clusters for meat in meats[:2] if labels is not None)
    if min(analysis.clusters, default=2) < 2:
        raise ValueError("Clustered errors need two or more groups with weight.")
    if families.is_dispersed(loss):
        analysis.dispersion = _dispersion(sums.pearson, sums.observations - rank)
        analysis.freedom = (
            min(analysis.clusters) - 1 if analysis.clusters else sums.observations - rank
        )
    bread = found.coupling[0]
    if not meats:
        analysis.covariance = found.covariance(bread * analysis.dispersion / at.total_weight)
        return analysis
    plain = problem.coupled and cov_type == "cluster"  # as in R, lifelines and statsmodels
    meat = sandwich.corrected(meats, "HC0" if plain else cov_type, sums.observations, rank)
    analysis.covariance = found.covariance(np.dot(np.dot(bread, meat), bread))
    if meats[0].fitted.any():
        analysis.covariance = analysis.covariance.without(meats[0].fitted)
    return analysis


def _dispersion(pearson: Any, freedom: float) -> Any:
    return pearson / (freedom if freedom > 0 else np.nan)


def _add_up(
    rows: Problem, labels: Array | None, at: Estimate, dispersion: float, how: Any
) -> tuple[Any, ...]:
    own, loss, total = passes.terms(rows, at), rows.loss, at.total_weight
    counts, saturated = passes.counts(rows, at, own.weights), 0.0
    if families.is_likelihood(loss):
        some: Any = slice(None) if own.weights.all() else own.weights > 0
        precisions = own.weights[some] / counts[some]
        precisions *= total / dispersion
        saturated = counts[some] @ families.saturated(loss, rows.y[some], precisions)
    whole = own if at.step is None else passes.terms(rows, at._replace(step=None))
    deviance = 2 * total * (whole.weights @ whole.values)
    pearson = deviance if loss.quadratic else total * passes.pearson(rows, own)
    count, squares = counts.sum(), total * np.vdot(whole.z, whole.z) / rows.design.n
    sums = np.array(Sums(deviance, pearson, count, count, saturated, squares))
    return sums, *(sandwich.meats(rows, labels, own, counts, how) if how else ())


@dataclass
class DefaultErrors:
    """What a fit keeps for its summary. It has no rows, and leaves the algebra for later."""

    information: Information
    pearson: list[float] | None  # of each target, over the total weight, if it has a dispersion
    covariance: Covariance | None = None  # unless it is a multiple of the inverse information

    @property
    def freedom(self) -> int | None:
        return None if self.pearson is None else self.information.rows - self.information.rank

    @property
    def variances(self) -> Array:
        """In the basis, for each target."""
        if self.pearson is None:
            return np.array([1 / self.information.at.total_weight])
        return _dispersion(np.array(self.pearson), self.freedom or 0)

    def errors(self) -> Array:
        """In the shape of the model's x."""
        found = self.information
        if self.covariance is not None:
            return in_shape([self.covariance.errors()], found.at.x)
        errors = found.covariance(found.coupling[0]).errors()
        return in_shape([errors * variance**0.5 for variance in self.variances], found.at.x)

    def spectrum(self) -> tuple[int, Array]:
        return self.information.spectrum()


@dataclass
class KeptEchelon:
    """What a fit with many fixed effects keeps. Only `inference` gets errors from it."""

    echelon: Echelon
    freedom = None

    def errors(self) -> None:
        return None


def in_shape(errors: list[Array], x: Array) -> Array:
    """From each problem's, whose point is like x. A multinomial model's first class has none."""
    return (
        np.concatenate([np.full(len(x) * (x.shape[1] > 1), np.nan), *errors]).reshape(-1, len(x)).T
    )


def information_of(data: Data, objective: Objective, results: list[Result]) -> Any:
    """What a fit keeps for its standard errors, or None."""
    if objective.penalised or objective.bounded:
        return None
    (problem, _), x, factors = data.whole[0], results[0].x, class_weights(data)
    loss, status = problem.loss, results[0].status
    if x.size > _MOST and (echelon := ECHELONS.get(problem.design)) and not echelon.refined:
        return KeptEchelon(echelon) if len(results) == 1 or factors is None else None
    if not (
        {result.status for result in results} <= {Status.CERTIFIED, Status.NO_OPTIMUM}
        and families.is_likelihood(loss)
        and (len(results) == 1 or (loss.quadratic and factors is None))
        and x.size <= _MOST
        and len(x) <= problem.n
    ):
        return None
    posed = data.whole[0]
    if loss.estimates:
        posed = posed._replace(problem=problem.with_loss(objective.loss))
    found = information_at(Information, posed, x, status, frequency=True, factors=factors)
    pearson = [2 * result.objective for result in results] if loss.quadratic else [found.pearson]
    kept = DefaultErrors(found, pearson if families.is_dispersed(loss) else None)
    if status is Status.NO_OPTIMUM and not is_near(posed.problem, found, kept.variances[0]):
        return None
    if factors is not None:
        kept.covariance = analyse(posed.problem, found.at, found, "HC0", None).covariance
    return kept
