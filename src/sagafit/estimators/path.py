"""An estimator's coefficients at each of many strengths of its penalty."""

import functools
import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sagafit.data.dataset import checked_matrix
from sagafit.estimators.base import LinearModel
from sagafit.estimators.fitting import prepared
from sagafit.estimators.least_squares import LinearRegression
from sagafit.estimators.model import Facts, Model
from sagafit.estimators.parameters import RULES, check_value
from sagafit.jit import Array
from sagafit.runs.progress import count_progress
from sagafit.selection.paths import Path, path_of, penalised
from sagafit.selection.relaxed import gammas_of
from sagafit.theory.arguments import is_lazy
from sagafit.theory.status import Status


def path(
    model: LinearModel,
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    eps: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    Cs: Any = None,
    strata: Any = None,
    relax: Any = False,
    checkpoint: Any = None,
) -> Path:
    """Fit a model at falling strengths of its penalty, and certify each fit.

    Args:
        model: An estimator, which is not changed. All of it counts but its `alpha` or `C`.
        X: As for `fit`.
        y: As for `fit`.
        alphas: The strengths, or how many. They then fall geometrically from the least one that
            zeroes every penalised coefficient.
        eps: The last strength as a share of the first. The default is 1e-3. An l2 path starts
            far higher, and by default ends where its penalty is weak for every column.
        sample_weight: As for `fit`.
        offset: As for `fit`.
        Cs: The strengths as values of `C`, for a model that has it.
        strata: As for `CoxRegressor.fit`.
        relax: Whether to refit the columns of each fit under gamma times its penalty, for the
            gammas 1, 0.75, 0.5, 0.25 and 0. Or the gammas to use. See `Path.relaxed`.
        checkpoint: A path or a `Checkpoint`, to save the finished fits to and resume from.
    """
    if not isinstance(model, LinearModel) or isinstance(model, LinearRegression):
        raise TypeError(f"path needs a sagafit estimator with a penalty, not {model!r}.")
    name, given = ("alphas", alphas) if Cs is None else ("Cs", Cs)
    check_value("path", name, given, RULES[name])
    check_value("path", "eps", eps, RULES["eps"])
    check_value("path", "relax", relax, RULES["relax"])
    objective, options = model._checked()
    X, y = model._outcome(X, y, strata)
    gammas = gammas_of(relax, [objective.l1_ratio])
    if Cs is not None and objective.term != "C":
        raise ValueError(f"{type(model).__name__} has no C, so pass alphas.")
    if hasattr(model, "coef_"):  # the columns that a fit named are still no features
        X, sample_weight, offset = model._model().split(X, sample_weight, offset, scored=False)
    with (
        prepared(penalised(objective), X, (y, sample_weight, offset), options) as data,
        count_progress(model.verbose) as progress,
    ):
        strengths: Any = given if isinstance(given, Integral) else np.array(given, float)
        if objective.term == "C" and Cs is None and np.ndim(strengths):
            with np.errstate(divide="ignore"):
                strengths = objective.strength_for(strengths, data.whole[0].total_weight)
        eps = eps or (1e-3 if objective.l1_ratio else None)
        found = path_of(data, strengths, eps, options, progress, checkpoint, gammas)
        facts = Facts(0, 0.0, 0.0, 0.0, not data.targets.shape, [], [], named=data.named)
        blank = Model(objective, np.empty(0), np.empty(0), data.targets.classes, data.encoding)
    apply = functools.partial(_applied, replace(blank, facts=facts))
    relaxed = {gamma: replace(own, _apply=apply) for gamma, own in found.relaxed.items()}
    found = replace(found, relaxed=relaxed, _apply=apply)
    statuses = [s for own in ({1.0: found} | relaxed).values() for s in own.statuses]
    if statuses.count(Status.CERTIFIED) < len(statuses):
        failed = [status for status in statuses if status is not Status.CERTIFIED]
        warnings.warn(
            f"{len(failed)} of the path's {len(statuses)} fits are not certified. The first "
            f"has the status {failed[0]}: {failed[0].advice}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return found


def _applied(blank: Model, method: str, points: Iterable[Array], X: Any, offset: Any) -> list[Any]:
    """A method of the model at each point. X is checked and encoded once, if it is in memory."""
    if method == "probabilities" and not blank.has_probabilities:
        raise ValueError("This path's model gives no probabilities.")
    if not is_lazy(X):
        X, _, offset = blank.split(X, 1, offset, scored=False)
        X, blank = (
            checked_matrix(X, blank.encoding, None),
            replace(blank, encoding=None, facts=None),
        )
    models = (replace(blank, coef=x[:-1], intercept=x[-1]) for x in points)
    return [model.apply(getattr(Model, method), X, offset) for model in models]
