"""Ridge regression with a cross-validated penalty."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin

from sagafit.data.dataset import Data
from sagafit.data.objective import Options
from sagafit.data.targets import Rows
from sagafit.estimators.base import Regressor
from sagafit.estimators.fitting import fit_data
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import RIDGE_ALPHAS, RULES, Rule
from sagafit.estimators.search import Search, floats
from sagafit.jit import Array
from sagafit.selection.leave_one_out import as_regression, leave_one_out
from sagafit.selection.scores import HeldOut
from sagafit.selection.validation import Validation


@dataclass(repr=False, eq=False)
class RidgeSearch(Search):
    """The choice of a ridge penalty, by leave-one-out unless there is a `cv`."""

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    store_cv_results: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alphas": RIDGE_ALPHAS}

    @property
    def _per_target(self) -> bool:
        return getattr(self, "alpha_per_target", False)

    def _terms(self) -> dict[str, Any]:
        if self.cv is not None and (self.store_cv_results or self._per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        return {"several_targets": True, "strength": getattr(self, "alpha_", 1.0), "term": "summed"}

    def _candidates(self) -> tuple[list[float], Any, str]:
        of_folds = "accuracy" if isinstance(self, ClassifierMixin) else "r2"
        return [0.0], floats(self.alphas), "neg_mean_squared_error" if self.cv is None else of_folds

    def _search(
        self, data: Data, X: Any, metadata: dict[str, Any], options: Options, checkpoint: Any
    ) -> tuple[Model, Validation]:
        self.__dict__.pop("cv_results_", None)
        if self.cv is not None:
            model, validation = super()._search(data, X, metadata, options, checkpoint)
            each = [validation]
        elif metadata:
            raise ValueError("Leave-one-out takes no groups. Pass cv=GroupKFold() too.")
        elif checkpoint is not None:
            raise ValueError("Leave-one-out is one step, so it takes no checkpoint. Pass cv too.")
        else:
            each = self._leave_one_out(data, X)
            alphas = [own.strengths[own.chosen] for own in each]
            model = fit_data(data, replace(data.objective, strength=alphas), options)
        self.alpha_ = np.squeeze(model.objective.strength)[()]
        self.best_score_ = np.squeeze([own.means[own.chosen] for own in each])[()]
        return model, each[0]

    def _leave_one_out(self, data: Data, X: Any) -> list[Validation]:
        """For all targets, or for each. A row is a fold, unless a `scoring` needs them all."""
        if self.rule == "1se" and self.scoring is not None:
            raise ValueError("Leave-one-out has a standard error only for the default scoring.")
        alphas, rows = np.array(floats(self.alphas)), as_regression(data)
        errors = leave_one_out(data, rows, alphas)
        z = rows.y[:, None] - errors if self.scoring else errors
        if self.store_cv_results:
            results = z if self.scoring else rows.weights[:, None, None] * errors**2
            shape = z.shape[2:] if data.objective.classifies else data.targets.shape
            self.cv_results_ = results.swapaxes(1, 2).reshape(len(z), *shape, -1)

        def validation(targets: Any) -> Validation:
            if self.scoring is None:
                some = errors[:, :, targets]
                scores = np.einsum("iat,iat->ai", some, some) * (rows.weights / -some.shape[2])
            else:
                own = data.rows._replace(y=data.rows.y[..., targets])
                held = _left_out(data, own, z[:, :, targets])
                scores = self._scorer(data, X, self.scoring)(held)[:, None]
            exact = np.ones(scores[None].shape, bool)
            return Validation("alpha", [0.0], alphas[None], scores[None], exact, 0 * exact)

        choices = (
            [slice(t, t + 1) for t in range(z.shape[2])] if self._per_target else [slice(None)]
        )
        return [validation(targets).choose(self.rule) for targets in choices]

    def _record(self, validation: Validation) -> None:
        validation.paths.clear()


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeCV(MultiOutputMixin, RidgeSearch, Regressor):
    """`Ridge`, with `alpha` chosen by cross-validation.

    Without `cv` it uses exact leave-one-out, and the default score is the squared error. With `cv`,
    the default score is R².

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `gcv_mode` has
    no effect.

    Attributes:
        alphas: The strengths to try.
        store_cv_results: With leave-one-out, keep each row's weighted squared errors in
            `cv_results_`, or its predictions if there is a `scoring`.
        alpha_per_target: With leave-one-out, let each target choose its own strength.
    """

    gcv_mode: str | None = None
    alpha_per_target: bool = False


def _left_out(data: Data, rows: Rows, z: Array) -> HeldOut:
    """No one point made these predictions, so a scorer sees a model of zeros."""
    n, models, outputs = z.shape
    zeros = np.zeros((1, outputs))
    return HeldOut(data.targets, np.arange(n), rows, models, lambda k: zeros, lambda *at: z[at], n)
