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
    """Minimises mean ‖y − Wx − b‖²/2 + alpha·(l1_ratio·Σⱼ‖Wⱼ‖ + (1 − l1_ratio)/2·‖W‖²).

    y has a column for each task, and Wⱼ is column j's coefficients in all tasks. The parameters
    are `ElasticNet`'s.
    """


@dataclass(repr=False, eq=False)
class MultiTaskLasso(MultiTaskElasticNet):
    """`MultiTaskElasticNet` without the l2 term."""

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(repr=False, eq=False)
class MultiTaskElasticNetCV(_Tasks, ElasticNetCV):
    """`MultiTaskElasticNet`, with its penalty cross-validated as in `ElasticNetCV`."""


@dataclass(repr=False, eq=False)
class MultiTaskLassoCV(MultiTaskElasticNetCV):
    """`MultiTaskLasso`, with `alpha` cross-validated as in `ElasticNetCV`."""

    l1_ratio: float = field(default=1.0, init=False)

    path = staticmethod(lasso_path)
