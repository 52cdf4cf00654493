"""The objectives of scikit-learn's SGD models. `fit` solves them, and `partial_fit` streams."""

import dataclasses
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sagafit import losses
from sagafit.data import frames
from sagafit.data.dataset import Data, checked_matrix, is_plain, plain_encoding
from sagafit.data.objective import Objective, Options
from sagafit.estimators.base import SETTINGS, LinearModel, Regressor, Sparsifiable
from sagafit.estimators.classifiers import NAMED_RATIOS, Classifier
from sagafit.estimators.model import Facts, Model
from sagafit.estimators.parameters import RATIO_OR_NONE, RULES, Rule, one_of, or_none
from sagafit.jit import Array
from sagafit.runs.result import Result
from sagafit.theory.arguments import is_lazy
from sagafit.theory.status import Status

OF_RESIDUALS: dict[str, Any] = {
    "squared_error": losses.Squared,
    "huber": losses.Huber,
    "epsilon_insensitive": losses.EpsilonInsensitive,
    "squared_epsilon_insensitive": losses.SquaredEpsilonInsensitive,
}
OF_MARGINS: dict[str, Any] = {
    "hinge": losses.Hinge,
    "log_loss": losses.Logistic,
    "modified_huber": losses.ModifiedHuber,
    "squared_hinge": losses.SquaredHinge,
}
_RULES = RULES | {
    "l1_ratio": RATIO_OR_NONE,
    "penalty": or_none(one_of("l2", "l1", "elasticnet")),
    "tol": or_none(RULES["tol"]),
}
_STREAMED = (  # the parameters that `partial_fit` hands on
    *("loss", "penalty", "alpha", "l1_ratio", "epsilon", "fit_intercept", "class_weight"),
    *("learning_rate", "eta0", "power_t", "average", "shuffle", "random_state", "early_stopping"),
)


@dataclass(repr=False, eq=False, kw_only=True)
class _SGD(Sparsifiable):
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    eta0: float = 0.01
    average: Any = False
    shuffle: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        checkpoint: Any = None,
        callback: Any = None,
    ) -> Self:
        """Fit to a certified accuracy. If that fails, a `ConvergenceWarning` says why.

        Args:
            X: An array, a sparse matrix, a data frame or a Dask collection.
            y: The targets, unless the formula has a left-hand side.
            coef_init: Coefficients to start from, if that helps.
            intercept_init: The intercept that goes with them.
            sample_weight: How many times each row counts, or the name of that column of X.
            offset: What is added to each row's linear predictor, or the name of that column of X.
            checkpoint: A path or a `Checkpoint`, to save to and resume from.
            callback: `callback(x, record)` follows each outer iteration. True stops the fit.
        """
        if vars(self)["learning_rate"] in ("pa1", "pa2"):
            raise ValueError("Passive-aggressive steps minimise no objective. Use partial_fit.")
        start = partial(_start, coef_init, intercept_init)
        given = None if coef_init is intercept_init is None else start
        self._fit(X, (y, sample_weight, offset), given, checkpoint, callback)
        self._stream: Any = None
        self.t_ = 1.0 + max(self.n_iter_, 1) * self._facts.rows  # type: ignore[attr-defined]
        return self

    def _terms(self) -> dict[str, Any]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        kind = (OF_RESIDUALS | OF_MARGINS)[vars(self)["loss"]]
        return {
            "loss": kind(*[float(self.epsilon)] * len(dataclasses.fields(kind))),
            "strength": float(self.alpha) if self.penalty else 0.0,
            "term": "per_row",
            "l1_ratio": NAMED_RATIOS.get(self.penalty, self.l1_ratio or 0.0),
        }

    def _checked(self) -> tuple[Objective, Options]:
        objective, options = super()._checked()
        return objective, dataclasses.replace(
            options, tol=Options.tol
        ) if self.tol is None else options

    def _epoch(self, kind: Any, X: Any, y: Any, **arguments: Any) -> Self:
        """scikit-learn's own steps, so that its schedules keep their meaning."""
        (objective, _), fitted = self._checked(), self._model() if hasattr(self, "coef_") else None
        for name in {*SETTINGS, "backend"} - {"fit_intercept"}:
            default = getattr(LinearModel, name)
            if not (np.isscalar(value := getattr(self, name)) or value is None) or value != default:
                raise ValueError(f"partial_fit cannot apply {name}. Use fit.")
        if is_lazy(X):
            raise ValueError("partial_fit takes a batch in memory. Use fit for a Dask collection.")
        encoding = fitted.encoding if fitted else None
        if not fitted and frames.is_tabular(X):
            if not is_plain(objective, X := frames.opened(X)):
                raise ValueError(
                    "One batch need not show every level of a column, so partial_fit takes only "
                    "numbers, unless fit has learnt the levels."
                )
            encoding = plain_encoding(X)
        X = checked_matrix(X, encoding, Counter()).astype(np.float64, copy=False)
        stream = vars(self).get("_stream")
        if stream is None or not (fitted and self.result_ is self._result):  # it was edited
            stream = _going_on(kind(), self, fitted)
        vars(stream).update({name: vars(self)[name] for name in _STREAMED if hasattr(self, name)})
        self.t_, self._stream = stream.partial_fit(X, y, **arguments).t_, stream
        x = np.vstack([np.atleast_2d(stream.coef_).T, stream.intercept_], dtype=float)
        cause = "partial_fit proves nothing. sagafit.certify can check the model on all rows."
        point = x[:, 0].copy() if x.shape[1] == 1 else x.copy()
        result = Result(
            point, Status.NOT_CERTIFIED, None, None, "sgd", int(self.t_) - 1, {}, [], cause
        )
        facts = Facts(X.shape[0], float(X.shape[0]), np.nan, 0.0, True, [1], [None])
        self._keep(
            Model(objective, x[:-1], x[-1], vars(stream).get("classes_"), encoding, result, facts)
        )
        return self


@dataclass(repr=False, eq=False)
class SGDClassifier(_SGD, Classifier):
    """A classifier with the objective of scikit-learn's `SGDClassifier`.

    It minimises Σ weight·loss/rows + alpha·penalty, one-vs-rest for several classes. `fit` finds
    and certifies the optimum, so the step-size and early-stopping parameters do not affect it.
    `partial_fit` takes one epoch of scikit-learn's stochastic steps, and proves nothing.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `early_stopping`, `validation_fraction` and
    `n_iter_no_change` have no effect on `fit`.

    Attributes:
        loss: "hinge", "log_loss", "modified_huber", "squared_hinge", or one of `SGDRegressor`'s
            losses on labels of −1 and 1.
        penalty: "l2" for ‖w‖²/2, "l1", "elasticnet" for their mix by `l1_ratio`, or None.
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the "elasticnet" penalty.
        epsilon: The threshold of "huber" and of the epsilon-insensitive losses.
        eta0: The initial step size of `partial_fit`.
        average: Whether `partial_fit` averages its iterates, as in scikit-learn.
        shuffle: Whether `partial_fit` shuffles each batch.
        learning_rate: The schedule of `partial_fit`'s step size, as in scikit-learn.
        power_t: The exponent of the "invscaling" schedule.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    loss: str = "hinge"
    _: KW_ONLY
    learning_rate: str = "optimal"
    power_t: float = 0.5

    _rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": one_of(*OF_MARGINS, *OF_RESIDUALS)}

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch of stochastic steps on a batch. The result is not certified.

        Args:
            X: The rows of the batch.
            y: Their targets.
            classes: All the labels that can occur. The first call needs them.
            sample_weight: A weight for each row.
        """
        from sklearn import linear_model

        return self._epoch(
            linear_model.SGDClassifier, X, y, classes=classes, sample_weight=sample_weight
        )

    def _has_probabilities(self) -> bool:
        return self.loss in ("log_loss", "modified_huber")

    def _terms(self) -> dict[str, Any]:
        signed = self.loss in OF_RESIDUALS
        return self._labelled(**super()._terms(), one_vs_rest=True, signed=signed)


@dataclass(repr=False, eq=False)
class SGDRegressor(_SGD, Regressor):
    """A regression with the objective of scikit-learn's `SGDRegressor`.

    It minimises Σ weight·loss/rows + alpha·penalty. `fit` finds and certifies the optimum, so the
    step-size and early-stopping parameters do not affect it. `partial_fit` takes one epoch of
    scikit-learn's stochastic steps, and proves nothing.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `early_stopping`, `validation_fraction` and
    `n_iter_no_change` have no effect on `fit`.

    Attributes:
        loss: "squared_error" (halved), "huber", "epsilon_insensitive" or
            "squared_epsilon_insensitive".
        penalty: "l2" for ‖w‖²/2, "l1", "elasticnet" for their mix by `l1_ratio`, or None.
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the "elasticnet" penalty.
        epsilon: The threshold of "huber" and of the epsilon-insensitive losses.
        eta0: The initial step size of `partial_fit`.
        average: Whether `partial_fit` averages its iterates, as in scikit-learn.
        shuffle: Whether `partial_fit` shuffles each batch.
        learning_rate: The schedule of `partial_fit`'s step size, as in scikit-learn.
        power_t: The exponent of the "invscaling" schedule.
    """

    loss: str = "squared_error"
    _: KW_ONLY
    learning_rate: str = "invscaling"
    power_t: float = 0.25

    _rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": one_of(*OF_RESIDUALS)}

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one epoch of stochastic steps on a batch. The result is not certified.

        Args:
            X: The rows of the batch.
            y: Their targets.
            sample_weight: A weight for each row.
        """
        from sklearn import linear_model

        return self._epoch(linear_model.SGDRegressor, X, y, sample_weight=sample_weight)

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.intercept_: Array = model.intercept


def _start(coef: Any, intercept: Any, data: Data) -> Array:
    x = np.zeros((data.whole[0].problem.shape[0], data.targets.count))
    for name, given, part in (("coef", coef, x[:-1].T), ("intercept", intercept, x[-1])):
        if given is None:
            continue
        if np.squeeze(given).shape != part.squeeze().shape or not np.isfinite(given).all():
            raise ValueError(
                f"Provided {name}_init does not match dataset: it must be finite, and of shape "
                f"{part.shape}."
            )
        part[:] = np.reshape(given, part.shape)
    return x


def _going_on(stream: Any, ours: Any, fitted: Model | None) -> Any:
    """From our coefficients, if there are any."""
    if fitted:
        coef = fitted.coef[:, 0] if fitted.classes is None else fitted.coef.T
        stream.t_, stream.n_features_in_ = ours.t_, len(fitted.coef)
        for name in ("{}_", "_standard_{}", "_average_{}"):
            setattr(stream, name.format("coef"), coef.copy())
            setattr(stream, name.format("intercept"), np.array(fitted.intercept))
        if fitted.classes is not None:
            stream.classes_ = fitted.classes
    return stream
