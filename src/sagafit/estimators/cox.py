"""Cox's proportional hazards model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sagafit.data import inputs, survival
from sagafit.estimators.base import LinearModel
from sagafit.estimators.glm import open_penalty
from sagafit.estimators.model import Model
from sagafit.estimators.net_cv import DevianceSearch
from sagafit.estimators.parameters import RATIOS_OR_NONE, Rule, one_of, open_rules
from sagafit.jit import Array
from sagafit.losses.cox import Cox
from sagafit.selection.concordance import concordance
from sagafit.theory.arguments import is_lazy

_RULES = open_rules() | {"ties": one_of("efron", "breslow")}


@dataclass(repr=False, eq=False, kw_only=True)
class _ProportionalHazards(LinearModel):
    ties: str = "efron"
    l1_ratio: Any = None
    penalty: Any = None

    # The baseline hazard takes an intercept's place, so it is no parameter.
    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The risk scores X·w + offset: the log hazard ratios against a row of zeros."""
        return self._apply(Model.decisions, X, offset)

    def predict_cumulative_hazard(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> Array:
        """For each row of X, the cumulative hazard at each time.

        Args:
            X: Covariates, which are taken to hold at all times.
            times: The default is `event_times_`. After a stratum's last event its curve is flat.
            strata: As in `fit`. A column that the fit named is read again.
            offset: Likewise.
        """
        z = np.asarray(self.predict(X, offset))
        strata, codes = self._strata(strata), np.zeros(len(z), int)
        levels: Any = None
        if strata is not None:
            levels, codes = survival.labelled(X, strata, len(z))
        logs = self._log_baselines(levels, times)[codes]
        with np.errstate(over="ignore"):
            return np.exp(logs + z.reshape(-1, *[1] * (logs.ndim - 1)))

    def predict_survival(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> Array:
        """For each row of X, the probability of no event up to each time.

        `times`, `strata` and `offset` are as in `predict_cumulative_hazard`.
        """
        return np.exp(-self.predict_cumulative_hazard(X, times, strata, offset))

    def baseline_survival(self, times: Any = None) -> Array:
        """The survival curve of a row of zeros at `times`. With strata, each has its own."""
        levels = self.strata_
        with np.errstate(over="ignore"):
            curves = np.exp(-np.exp(self._log_baselines(levels, times)))
        return curves[0] if levels is None else curves

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> float:
        """Harrell's concordance, within strata: 1 is a perfect ranking, and 0.5 is chance.

        `X`, `y`, `sample_weight`, `offset` and `strata` are as in `fit`.
        """
        _, given = survival.outcome(X, self._target(X, y), self._strata(strata))
        _, z, weights, _ = self._scored(X, given, sample_weight, offset)
        inputs.check_numbers(given.table[:, -1], "y", len(z))
        return concordance(given.table, np.ones(len(z)) if weights is None else weights)(z[:, 0])

    def inference(
        self, X: Any, y: Any = None, *arguments: Any, strata: Any = None, **named: Any
    ) -> Any:
        """As for every estimator, with `strata` as in `fit`. There is no HC3."""
        _, y = self._outcome(X, y, strata, fitted=True)
        return super().inference(X, y, *arguments, **named)

    @property
    def event_times_(self) -> Array:
        """The distinct times of the training events, in order."""
        return np.unique(self._baseline()["times"])

    @property
    def strata_(self) -> Array | None:
        """The labels of the strata, or None."""
        return self._baseline()["levels"]

    @property
    def log_likelihood_(self) -> float:
        """The log partial likelihood of the training data, without the penalty."""
        return self._baseline(of_fit=True)["log_likelihood"]

    def to_sklearn(self) -> Any:
        raise ValueError("scikit-learn has no Cox model. The risk scores are X @ coef_.")

    def finite_sum(self, *arguments: Any, **named: Any) -> Any:
        raise ValueError("Cox's loss is no finite sum: its risk sets couple the rows.")

    def _loss(self) -> Cox:
        return Cox(self.ties)

    def _baseline(self, of_fit: bool = False) -> dict[str, Any]:
        if of_fit and self.result_.objective is None:
            raise ValueError(
                "The coefficients were edited, and the baseline hazard is of the fit's."
            )
        return self._model().facts.baseline

    def _log_baselines(self, levels: Any, times: Any) -> Array:
        """The log cumulative hazard of each of these strata, at each time."""
        baseline, numbers = self._baseline(of_fit=True), [0]
        times = self.event_times_ if times is None else survival.as_days(np.asarray(times))
        if np.isnan(times := np.asarray(times, float)).any():
            raise ValueError("times has a missing value.")
        if baseline["levels"] is not None:
            known = {label: k for k, label in enumerate(survival.as_text(baseline["levels"]))}
            labels = survival.as_text(levels).tolist()
            if unknown := [label for label in labels if label not in known]:
                raise ValueError(
                    f"The stratum {unknown[0]!r} is new, so it has no baseline hazard."
                )
            numbers = [known[label] for label in labels]
        ranges = np.searchsorted(baseline["strata"], np.add.outer(numbers, [0, 1]))
        curves = []
        for first, last in ranges.tolist():
            steps = np.append(-np.inf, baseline["log_hazards"][first:last])
            curves.append(steps[np.searchsorted(baseline["times"][first:last], times, "right")])
        return np.array(curves)

    def _strata(self, given: Any) -> Any:
        """For new rows."""
        baseline = self._baseline()
        if baseline["levels"] is None and given is not None:
            raise ValueError("The model was fitted without strata, so leave strata= out.")
        if baseline["levels"] is not None and given is None and not baseline["columns"]:
            raise ValueError(
                "The model was fitted with strata, so pass strata=. For a search or a scorer, make "
                "them a column of a data frame, and fit with strata='its name'."
            )
        names = baseline["columns"]
        return given if given is not None or not names else names[0] if len(names) == 1 else names

    def _outcome(self, X: Any, y: Any, strata: Any, fitted: bool = False) -> tuple[Any, Any]:
        if is_lazy(X) or hasattr(self.backend, "client"):
            raise ValueError(survival.ON_DASK)
        return survival.outcome(X, self._target(X, y), self._strata(strata) if fitted else strata)

    def _shape(self, model: Model) -> None:
        self.coef_, self.intercept_ = model.coef[:, 0], 0.0
        self.n_iter_ = model.facts.iterations[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(repr=False, eq=False)
class CoxRegressor(_ProportionalHazards):
    """Cox's proportional hazards model, for times to an event.

    It minimises mean deviance/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²). The deviance is
    that of the partial likelihood, and the mean is over the rows.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        ties: "efron" or "breslow": how events at the same time are treated.
        l1_ratio: The l1 term's share of the penalty. The default is 0, or 1 with `feature_groups`
            or a `ScalarPenalty`.
        penalty: A `ScalarPenalty` replaces the absolute value in the l1 term. `Penalty(l1, l2)`
            replaces `alpha` and `l1_ratio`.
    """

    alpha: float = 0.0
    _: KW_ONLY

    _rules: ClassVar[dict[str, Rule]] = _RULES

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
        checkpoint: Any = None,
        callback: Any = None,
    ) -> Self:
        """Fit to a certified accuracy. If that fails, a `ConvergenceWarning` says why.

        Args:
            X: An array, a sparse matrix or a data frame.
            y: The columns (time, event) or (start, stop, event), as an array, a data frame or a
                tuple. An event is 1, and 0 marks a censored row.
            sample_weight: Each row's weight, or the name of that column of X.
            offset: What is added to each row's risk score, or the name of that column of X.
            strata: A label for each row, or the name of a column of X, or a list of such names.
                Each stratum has a baseline hazard of its own.
            checkpoint: A path or a `Checkpoint`, to save to and resume from.
            callback: `callback(x, record)` follows each iteration. True stops the fit.
        """
        return super().fit(
            *self._outcome(X, y, strata), sample_weight, offset, checkpoint, callback
        )

    def _terms(self) -> dict[str, Any]:
        return {"loss": self._loss()} | open_penalty(self, self.alpha, self.l1_ratio)


@dataclass(repr=False, eq=False, kw_only=True)
class CoxRegressorCV(DevianceSearch, _ProportionalHazards):
    """`CoxRegressor`, with `alpha` and `l1_ratio` chosen by cross-validation.

    `scoring` is "concordance", or by default "neg_deviance": what the held-out rows add to the
    deviance of the others, per unit of their weight. `deviance_path_` holds minus the scores.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`.

    Attributes:
        ties: "efron" or "breslow": how events at the same time are treated.
        l1_ratio: The l1 term's share of the penalty, or a list of shares to choose among. The
            default is 0, or 1 with `feature_groups` or a `ScalarPenalty`.
        penalty: As in `GLMRegressorCV`.
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. By default, the grid ends where the
            penalty is weak for every column, whatever their scales.
    """

    eps: Any = None
    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]  # the search would bring it back

    _rules: ClassVar[dict[str, Rule]] = _RULES | {
        "l1_ratio": RATIOS_OR_NONE,
        "scoring": one_of("neg_deviance", "concordance"),
    }

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
        groups: Any = None,
        checkpoint: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty by cross-validation, and fit all rows with it.

        `groups` and any routed `params` go to the splitter, so that a subject's rows can stay in
        one fold. `X`, `y`, `sample_weight`, `offset`, `strata` and `checkpoint` are as in
        `CoxRegressor.fit`.
        """
        X, y = self._outcome(X, y, strata)
        return super().fit(X, y, sample_weight, offset, groups, checkpoint, **params)
