"""A fitted linear model, and its predictions."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sagafit.data import frames, inputs
from sagafit.data.blocks import map_rows
from sagafit.data.dataset import checked_matrix, coefficient_names
from sagafit.data.encoding import Encoding
from sagafit.data.named import names_in, taken_out
from sagafit.data.objective import Objective
from sagafit.data.targets import chosen_classes
from sagafit.jit import Array
from sagafit.losses import Logistic, ModifiedHuber, Multinomial
from sagafit.theory.arguments import is_lazy


@dataclass
class Facts:
    """What a fit found, beyond its point and its result."""

    rows: int
    total_weight: float
    deviance: float  # twice the weighted sum of the losses
    seconds: float
    flat: bool  # whether y had one dimension
    iterations: list[int]  # of each problem
    gaps: list[float | None]
    errors: Array | None = None  # standard errors, in the shape of the point
    freedom: int | None = None  # degrees of freedom, if the errors rest on an estimated dispersion
    named: dict[str, Any] = field(default_factory=dict)  # see `data.named.remembered`
    baseline: dict[str, Any] | None = None  # of Cox's model: see `data.survival.baseline_of`

    def with_errors(self, information: Any) -> "Facts":
        if information is None:
            return self
        return replace(self, errors=information.errors(), freedom=information.freedom)


@dataclass(eq=False)
class Model:
    """Coefficients, with all that is needed to apply and to certify them.

    Attributes:
        coef: A row for each encoded column, and a column for each target or class. Two classes
            share one column.
        extras: Any JSON, which is saved with the model.
        estimator: The name, parameters and further attributes of the estimator that saved it.
        information: What the standard errors are still to be computed from.
    """

    objective: Objective
    coef: Array
    intercept: Array
    classes: Array | None = None
    encoding: Encoding | None = None
    result: Any = None
    facts: Any = None
    extras: dict[str, Any] = field(default_factory=dict)
    estimator: dict[str, Any] | None = None
    information: Any = None

    def split(self, X: Any, sample_weight: Any, offset: Any, scored: bool) -> tuple[Any, Any, Any]:
        """The features, weights and offset. Those not given come from the columns a fit named."""
        named = self.facts.named if self.facts else {}
        if sample_weight is None:
            sample_weight = named.get("sample_weight")
        if offset is None and names_in(named.get("offset")):
            offset = named["offset"]
        elif offset is None and scored and "offset" in named:
            raise ValueError(
                "The model was fitted with an offset, so it cannot be scored without one. Pass "
                "offset= (0 for none). For a search or a scorer, make it a column of a data frame, "
                "and fit with offset='its name'."
            )
        read = self.encoding.column_names if self.encoding and self.objective.formula else ()
        return taken_out(X, sample_weight, offset, named.values(), read)

    @property
    def x(self) -> Array:
        """The coefficients, then the intercept."""
        intercept = np.broadcast_to(self.intercept, self.coef.shape[1])
        return np.vstack([self.coef, intercept], dtype=np.float64)

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return coefficient_names(self.encoding, len(self.coef))

    @property
    def has_probabilities(self) -> bool:
        loss = self.objective.loss
        return self.classes is not None and (loss.probabilistic or isinstance(loss, ModifiedHuber))

    def linear_prediction(
        self, X: Any, offset: Any = None, unseen: Counter[str] | None = None
    ) -> Array:
        """X·coef + intercept + offset. Rows with unseen levels are counted in `unseen`."""
        if offset is not None or (self.facts and self.facts.named):
            X, _, offset = self.split(X, 1, offset, scored=False)
        X, w = checked_matrix(X, self.encoding, unseen), self.coef
        self.check_width(X.shape[1])
        if type(X) is np.ndarray and X.dtype != np.float64:  # NumPy would copy all of it to float64
            z = np.vstack([rows @ w for rows in np.array_split(X, X.size // 2**16 + 1)])
        else:
            z = X @ w
        z += self.intercept
        if offset is not None:
            z += inputs.check_offset(offset, len(z), z.shape[1], shared=self.classes is None)
        return z

    def apply(self, finish: Callable[["Model", Array], Array], X: Any, offset: Any = None) -> Any:
        """finish(model, linear predictions), such as `Model.predictions`. It is lazy on Dask."""
        if not is_lazy(X):
            return finish(self, self.linear_prediction(X, offset))
        X, _, offset = self.split(X, 1, offset, scored=False)
        if self.encoding and frames.is_tabular(X):
            frames.select(X._meta, [column.name for column in self.encoding.used])
        else:
            self.check_width(X.shape[1])
        light = replace(self, result=None, facts=None, information=None)
        empty = finish(self, np.zeros((1, self.coef.shape[1])))[:0]
        return map_rows(functools.partial(light.apply, finish), X, offset, empty)

    def decisions(self, z: Array) -> Array:
        """Linear predictions, with one dimension if they have one column."""
        return z[:, 0] if z.shape[1] == 1 else z

    def predictions(self, z: Array) -> Array:
        """Labels or means, from linear predictions."""
        if self.classes is not None:
            return self.classes[chosen_classes(z, self.objective.loss)]
        return self.objective.loss.mean(self.decisions(z))

    def log_probabilities(self, z: Array) -> Array:
        """A column for each class, from linear predictions."""
        loss = self.objective.loss
        if isinstance(loss, ModifiedHuber):
            with np.errstate(divide="ignore"):
                return np.log(self.probabilities(z))
        if z.shape[1] == 1:
            return -np.column_stack([loss.terms(z, np.full(len(z), y)).value for y in (0.0, 1.0)])
        if self.objective.one_vs_rest or not isinstance(loss, Logistic):  # each against the rest
            z = -loss.terms(z.reshape(-1, 1), np.ones(z.size)).value.reshape(z.shape)
        z = z - z.max(axis=1, keepdims=True)
        return z - np.log(np.exp(z).sum(axis=1, keepdims=True))

    def probabilities(self, z: Array) -> Array:
        """A column for each class, from linear predictions."""
        if isinstance(self.objective.loss, ModifiedHuber):  # it estimates 2·probability − 1
            shares = 1 + np.clip(z * _SIGNS if z.shape[1] == 1 else z, -1, 1)
            shares[~shares.any(axis=1)] = 1
            return shares / shares.sum(axis=1, keepdims=True)
        if self.objective.one_vs_rest or not isinstance(self.objective.loss, Logistic):
            return np.exp(self.log_probabilities(z))
        if z.shape[1] == 1:
            return self.objective.loss.mean(z * _SIGNS)
        return Multinomial(z.shape[1]).mean(z)

    def check_width(self, width: int) -> None:
        if width != len(self.coef):
            raise ValueError(
                f"X has {width} features, but sagafit is expecting {len(self.coef)} features as "
                "input, as in training."
            )


_SIGNS = np.array([-1.0, 1.0])
