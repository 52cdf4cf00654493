"""An estimator's coefficients at each of many strengths of its penalty."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sagafit.estimators.base import LinearModel
from sagafit.estimators.fitting import prepared
from sagafit.estimators.least_squares import LinearRegression
from sagafit.estimators.parameters import RULES, check_value
from sagafit.runs.progress import count_progress
from sagafit.selection.paths import Path, path_of, penalised
from sagafit.theory.status import Status


def path(
    model: LinearModel,
    X: Any,
    y: Any,
    alphas: Any = 100,
    eps: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    Cs: Any = None,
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
        checkpoint: A path or a `Checkpoint`, to save the finished fits to and resume from.
    """
    if not isinstance(model, LinearModel) or isinstance(model, LinearRegression):
        raise TypeError(f"path needs a sagafit estimator with a penalty, not {model!r}.")
    name, given = ("alphas", alphas) if Cs is None else ("Cs", Cs)
    check_value("path", name, given, RULES[name])
    check_value("path", "eps", eps, RULES["eps"])
    objective, options = model._checked()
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
        found = path_of(data, strengths, eps, options, progress, checkpoint)
    if found.statuses.count(Status.CERTIFIED) < len(found.statuses):
        failed = [status for status in found.statuses if status is not Status.CERTIFIED]
        warnings.warn(
            f"{len(failed)} of the path's {len(found.statuses)} fits are not certified. The first "
            f"has the status {failed[0]}: {failed[0].advice}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return found
