"""What is to be minimised, and how hard to try. Neither depends on the data."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sagafit.data import ties
from sagafit.data.encoding import Encoding
from sagafit.data.per_column import Layout, values_of
from sagafit.glm.constants import MAX_ITER
from sagafit.glm.design import Design
from sagafit.glm.problem import Problem
from sagafit.jit import Array
from sagafit.losses import Loss, Squared
from sagafit.penalties import Regulariser, build_penalty


@dataclass(kw_only=True)
class Options:
    """The estimators' parameters of the same names."""

    tol: float = 1e-6
    solver: str = "auto"
    max_iter: int = MAX_ITER
    seed: int = 0
    n_jobs: int | None = None
    backend: Any = None

    @property
    def of_solver(self) -> dict[str, Any]:
        return {"solver": self.solver, "max_iter": self.max_iter, "seed": self.seed}


@dataclass(kw_only=True)
class Objective:
    """A loss and a penalty. The fields not listed are the estimators' parameters.

    Attributes:
        loss: With three or more classes, `Logistic` becomes multinomial, and any other loss
            fits each class against the rest.
        classifies: Whether y holds labels.
        several_targets: Whether y may have several columns.
        strength: Of the penalty, or one for each target.
        term: What `strength` is. "alpha" weighs the penalty against the mean loss, "summed"
            against the sum of the losses, and "per_row" against that sum over the number of
            `rows`, whatever their weights. "C" is the inverse of "summed".
        multi_task: Whether the targets are one problem, whose l1 term takes a column's norm.
        one_vs_rest: Whether `Logistic` too fits each class against the rest.
        signed: Whether the loss is one of regression, which takes labels as −1 and 1.
        gamma: A further factor on the penalty, in a relaxed fit.
        excluded: The coefficients that a relaxed fit holds at zero.
        shape: A `ScalarPenalty` in place of the absolute value.
    """

    loss: Loss = field(default_factory=Squared)
    classifies: bool = False
    several_targets: bool = False
    strength: Any = 0.0
    term: Literal["alpha", "summed", "per_row", "C"] = "alpha"
    rows: int = 1
    multi_task: bool = False
    one_vs_rest: bool = False
    signed: bool = False
    l1_ratio: float = 0.0
    shape: Any = None
    fit_intercept: bool = True
    class_weight: Any = None
    standardize: bool = False
    penalty_factor: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    positive: bool = False
    feature_groups: Any = None
    group_ratio: float = 1.0
    l2_matrix: Any = None
    monotone: Any = None
    gamma: float = 1.0
    excluded: Any = None
    formula: str | None = None
    reference: Any = None
    missing: Literal["error", "fill"] = "error"

    @property
    def penalised(self) -> bool:
        return any(self.alpha(strength, 1.0) for strength in self._listed())

    @property
    def bounded(self) -> bool:
        """Whether some coefficients are not free to take any value."""
        factors = self.penalty_factor
        if factors is not None and np.inf in np.ravel(values_of(factors)):
            return True
        free = self.lower_bounds is self.upper_bounds is self.monotone is self.excluded is None
        return bool(self.positive) or not free

    def alpha(self, strength: Any, total_weight: float) -> Any:
        """A strength in the units of the mean loss."""
        if self.term == "C":
            return 1 / (strength * total_weight)
        if self.term == "per_row":
            return strength * self.rows / total_weight
        return strength / total_weight if self.term == "summed" else strength

    def strength_for(self, alpha: Any, total_weight: float) -> Any:
        """The inverse of `alpha`."""
        if self.term == "C":
            return self.alpha(alpha, total_weight)
        return alpha / self.alpha(1.0, total_weight)

    def strengths(self, count: int) -> list[float]:
        """One for each of `count` problems."""
        strengths = self._listed()
        if len(strengths) not in (1, count):
            raise ValueError(f"alpha has {len(strengths)} values, but y has {count} target(s).")
        return strengths * (count // len(strengths))

    def _listed(self) -> list[float]:
        given = self.strength
        return [given] if type(given) is float else np.asarray(given, float).ravel().tolist()

    def imposed(self, problem: Problem, alpha: float, encoding: Encoding | None) -> Problem:
        """The problem under this penalty, at a strength in the units of the mean loss."""
        layout = Layout(problem.shape[0] - 1, encoding)
        scales = self._scales(problem.design, layout) if self.standardize else None
        penalty = self.penalty(alpha, layout, scales)
        if penalty.chains and self.classifies and problem.shape[1] > 1 and not self.penalised:
            raise ValueError(
                "Without a penalty, monotone does not constrain a multinomial model: the same "
                "rising effect in every class changes no probability."
            )
        return problem.under(penalty)

    def _scales(self, design: Design, layout: Layout) -> Array:
        """A constant column is unpenalised, but if 0 is among its optima, a penalty picks that."""
        deviations, zero = design.deviations, np.zeros((layout.width + 1, 1))
        redundant = (deviations == 0) & (bool(self.fit_intercept) | (design.means == 0))
        if self.bounded:
            redundant &= self.penalty(1.0, layout).project(zero)[:-1, 0] == 0
        return np.where(redundant, 1.0, deviations)

    def penalty(self, alpha: float, layout: Layout, scales: Any = None) -> Regulariser:
        groups = layout.groups(self.feature_groups)
        if groups is None and self.multi_task and self.l1_ratio:
            groups = np.arange(layout.width)
        if self.l2_matrix is not None and self.l1_ratio == 1:
            raise ValueError("l2_matrix acts through the l2 term, so it needs an l1_ratio below 1.")
        penalty = build_penalty(
            layout.width,
            float(self.l1_ratio),
            intercept=bool(self.fit_intercept),
            factors=layout.numbers("penalty_factor", self.penalty_factor, 1.0),
            scales=scales,
            lower=layout.numbers("lower_bounds", self.lower_bounds, -np.inf),
            upper=layout.numbers("upper_bounds", self.upper_bounds, np.inf),
            positive=bool(self.positive),
            groups=groups,
            group_ratio=self.group_ratio,
            shape=self.shape,
            strength=float(alpha) * self.gamma,
            matrices=() if self.l2_matrix is None else ties.matrices(layout, self.l2_matrix),
            chains=() if self.monotone is None else ties.chains(layout, self.monotone),
        )
        return penalty if self.excluded is None else penalty.without(self.excluded)
