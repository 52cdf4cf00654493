"""The data of a fit, which an `Inference` reads again for what it says of single rows."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from sagafit.data import frames
from sagafit.data.blocks import computed, row_count
from sagafit.data.dataset import Data, Posed
from sagafit.glm.constants import LARGEST_MATRIX
from sagafit.glm.fixed_effects.layout import layout_of
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.inference import families, passes, survival
from sagafit.inference.absorbed import Absorbed, UnknownRank
from sagafit.inference.errors import (
    Analysis,
    DefaultErrors,
    KeptEchelon,
    analyse,
    class_weights,
    information_at,
    is_near,
)
from sagafit.inference.groups import named_column
from sagafit.inference.information import Information
from sagafit.inference.passes import Estimate
from sagafit.jit import Array
from sagafit.losses.cox import EVENT
from sagafit.theory.arguments import is_lazy
from sagafit.theory.status import Status

_SAMPLE = 100_000  # rows of a Dask collection, for a column's range and the others' medians


@dataclass
class Source:
    """`opened()` gives the checked data. X is as the user gave it."""

    model: Any
    X: Any
    opened: Callable[[], contextlib.AbstractContextManager[Data]]
    frequency: bool

    def problems(self, data: Data) -> Iterator[tuple[Posed, Array, dict[str, Any]]]:
        """Each with its point, and the further fields of its `Estimate`."""
        model, whole = self.model, data.whole
        model.check_width(whole[0].problem.shape[0] - 1)
        outputs = len(whole) * whole[0].problem.shape[1]
        same = whole[0].problem.n == model.facts.rows and outputs == model.coef.shape[1]
        _check_same(same and abs(whole[0].total_weight / model.facts.total_weight - 1) < 1e-6)
        factors = class_weights(data)
        if factors is not None and len(whole) > 1:
            if self.frequency:
                raise ValueError(
                    "Frequency weights cannot be told from class weights when each class is "
                    "fitted against the rest. Repeat the rows instead."
                )
            factors = None
        for posed, x in zip(whole, np.hsplit(model.x, len(whole)), strict=True):
            yield posed, x, {"frequency": self.frequency, "factors": factors}

    def analyses(
        self, data: Data, cov_type: str | None, labels: Array | None, rows: Array | None
    ) -> list[Analysis]:
        """With no covariance if its type is None. `rows` of x need one; None means all."""
        parts, status = [], self.model.result.status
        for posed, x, how in self.problems(data):
            at, found, kind = Estimate(x, posed.total_weight, **how), None, cov_type or "nonrobust"
            if cov_type:
                observed = cov_type != "nonrobust"
                found = self._information(posed, x, rows, cov_type == "HC3", observed, how)
            parts.append(part := analyse(posed.problem, at, found, kind, labels))
            part.settled = found is None or status is Status.CERTIFIED
            if found is not None and not part.settled:
                scale = (
                    part.dispersion
                    if part.dispersion > 0
                    else part.sums.pearson / part.sums.observations
                )
                part.settled = is_near(posed.problem, found, scale / posed.total_weight)
        deviance, squares = np.sum(
            [(part.sums.deviance, part.sums.squares) for part in parts], axis=0
        )
        given = self.model.facts.deviance
        slack = 1e-5 * given**0.5 + 1e-7 * squares**0.5
        _check_same(not abs(deviance**0.5 - given**0.5) > slack)
        return parts

    def residuals(self, kind: str) -> Array:
        if kind not in ("deviance", "pearson", "response"):
            raise ValueError(f"kind must be 'deviance', 'pearson' or 'response', not {kind!r}.")
        if kind != "response" and not families.is_likelihood(loss := self.model.objective.loss):
            raise ValueError(f"The {loss.name} loss is no likelihood: it has response residuals.")
        with self.opened() as data:
            task = survival.residuals if data.whole[0].problem.coupled else passes.residuals
            return _columns(
                posed.problem.each(task, Estimate(x, posed.total_weight, **how), kind)
                for posed, x, how in self.problems(data)
            )

    def leverage(self) -> Array:
        def of(posed: Posed, x: Array, how: dict[str, Any]) -> Iterator[Array]:
            found = self._information(posed, x, np.empty(0, np.intp), True, True, how)
            return posed.problem.each(passes.leverage, found.at, found.inverse)

        with self.opened() as data:
            return _columns(of(*one) for one in self.problems(data))

    def outcomes(self, by: Any) -> tuple[Array, Array, Array, Any]:
        """The targets, the predictions, the weights, and the values to group by."""
        if self.model.coef.shape[1] > 1:
            raise ValueError("Actual against expected needs one target, or two classes.")
        with self.opened() as data:
            rows, ((posed, x, _),) = data.rows, self.problems(data)
            z = _columns([posed.problem.each(Problem.predictions, x)])
            actual, expected = (
                data.targets.values(rows.y)[0],
                self.model.objective.loss.mean(z[:, 0]),
            )
            if (cox := cast(Any, posed.problem)).coupled:  # the events, and how many were expected
                actual, by = cox.y[:, EVENT], z[:, 0] if by is None else by
                expected = actual - cox.residuals(x)[0]
        by = named_column(self.X, by, "by") if isinstance(by, str) else by
        by = by.compute() if is_lazy(by) else by
        if hasattr(by, "to_frame"):
            (by,) = frames.as_table(by.to_frame()).values()
        if by is not None and row_count(by) != len(z):
            raise ValueError(f"by must have a value for each of {len(z)} rows.")
        return actual, expected, rows.weights, by

    def predictions(self, X: Any, offset: Any) -> Array:
        """Linear ones, from an encoded X."""
        bare = replace(self.model, encoding=None, facts=None)
        return bare.linear_prediction(X, *computed(offset))

    def sample(self) -> Any:
        X, share = self.X, min(_SAMPLE / self.model.facts.rows, 1.0)
        if not is_lazy(X):
            return X
        if frames.is_tabular(X):
            return X.sample(frac=share, random_state=0).compute()
        return X.map_blocks(lambda block: block[:: round(1 / share)]).compute()

    def _information(
        self, posed: Posed, x: Array, rows: Array | None, leverage: bool, observed: bool, how: Any
    ) -> Information:
        """For these rows of x, or for all. What the fit kept saves a pass, if it is the same."""
        problem, kept, (size, outputs) = posed.problem, self.model.information, x.shape
        if leverage and problem.coupled:
            raise ValueError("Cox's risk sets couple the rows, so there is no leverage, or HC3.")
        shift, count = problem.design.table[SHIFT], size * max(outputs - 1, 1)
        if isinstance(kept, DefaultErrors) and np.array_equal(kept.information.shift, shift[:-1]):
            found = copy.copy(kept.information)
            if found.at.observed or not observed or families.is_canonical(problem.loss):
                found.at = found.at._replace(x=x, **how)
                return found
        at = functools.partial(information_at, posed=posed, x=x, status=self.model.result.status)
        same = isinstance(kept, KeptEchelon) and np.array_equal(kept.echelon.hessian.shift, shift)
        if rows is not None and 4 * len(rows) <= min(size, LARGEST_MATRIX):
            echelon = kept.echelon if same else None
            layout = echelon.hessian.layout if echelon else layout_of(problem)
            if layout and not (leverage and len(layout.rest)):
                with contextlib.suppress(UnknownRank):
                    return at(functools.partial(Absorbed, rows, echelon), observed=observed, **how)
        if count > LARGEST_MATRIX:
            raise ValueError(_too_many(count, leverage))
        return at(Information, observed=observed, **how)


def _too_many(count: int, leverage: bool) -> str:
    limit = f"{count:,} coefficients are more than the {LARGEST_MATRIX:,} that a matrix may have."
    if leverage:
        return f"Leverage and HC3 need terms= and a single large factor, since {limit}"
    return (
        f"{limit} Name up to {LARGEST_MATRIX // 4:,} of them with terms=. The others must then be "
        "fixed effects, in a data frame or a sparse matrix, with no slope for each level. The "
        "model cannot be multinomial, or Cox's."
    )


def _columns(problems: Any) -> Array:
    found = [np.concatenate(list(parts)) for parts in problems]
    return found[0] if len(found) == 1 else np.column_stack(found)


def _check_same(same: bool) -> None:
    if not same:
        raise ValueError(
            "These are not the data of the fit: their rows, total weight or deviance differ. Pass "
            "the same X, y, sample_weight and offset."
        )
