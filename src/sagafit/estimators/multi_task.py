"""Least squares on several targets at once, with the same columns in the model for all of them."""

from dataclasses import dataclass, field
from typing import Any

from sagafit.estimators.base import Regressor
from sagafit.estimators.least_squares import ElasticNet
from sagafit.estimators.model import Model
from sagafit.estimators.net_cv import ElasticNetCV
from sagafit.estimators.net_path import lasso_path


class _Tasks(Regressor):
    def _terms(self) -> dict[str, Any]:
        return super()._terms() | {"several_targets": True, "multi_task": True}  # type: ignore[safe-super]

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.coef_, self.n_iter_ = model.coef.T, max(model.facts.iterations)
        self.dual_gap_ = model.result.gap

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


@dataclass(repr=False, eq=False)
class MultiTaskElasticNet(_Tasks, ElasticNet):
    """An elastic net that selects the same columns for several targets.

    It minimises mean ‖y − Wx − b‖²/2 + alpha·(l1_ratio·Σⱼ‖Wⱼ‖ + (1 − l1_ratio)/2·‖W‖²). y has a
    column for each target, and Wⱼ holds column j's coefficients for all targets.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X`, `precompute` and `selection` have no effect.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
    """


@dataclass(repr=False, eq=False)
class MultiTaskLasso(MultiTaskElasticNet):
    """A lasso that selects the same columns for several targets.

    It minimises mean ‖y − Wx − b‖²/2 + alpha·Σⱼ‖Wⱼ‖. y has a column for each target, and Wⱼ holds
    column j's coefficients for all targets.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X`, `precompute` and `selection` have no effect.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
    """

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(repr=False, eq=False)
class MultiTaskElasticNetCV(_Tasks, ElasticNetCV):
    """`MultiTaskElasticNet`, with `alpha` and `l1_ratio` chosen by cross-validation.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `precompute`,
    `copy_X` and `selection` have no effect.

    Attributes:
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. "auto" is 1e-3, or less if the scales
            of the columns differ more than a hundredfold.
        l1_ratio: The l1 term's share of the penalty, or a list of shares to choose among.
    """


@dataclass(repr=False, eq=False)
class MultiTaskLassoCV(MultiTaskElasticNetCV):
    """`MultiTaskLasso`, with `alpha` chosen by cross-validation.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `precompute`,
    `copy_X` and `selection` have no effect.

    Attributes:
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. "auto" is 1e-3, or less if the scales
            of the columns differ more than a hundredfold.
    """

    l1_ratio: float = field(default=1.0, init=False)

    path = staticmethod(lasso_path)
