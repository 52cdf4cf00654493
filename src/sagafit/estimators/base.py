"""What all estimators share: from parameters to an objective, and from a model to attributes."""

import dataclasses
import itertools
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from sagafit.data import frames, inputs
from sagafit.data.blocks import computed
from sagafit.data.dataset import Data, LocalData
from sagafit.data.encoding import Encoding
from sagafit.data.named import names_in, taken_out
from sagafit.data.objective import Objective, Options
from sagafit.estimators.callbacks import hooks
from sagafit.estimators.fitting import fit_data, fit_plain, in_float32, matched, prepared
from sagafit.estimators.linear_sum import LinearSum
from sagafit.estimators.model import Facts, Model
from sagafit.estimators.model_file import save_model, storable
from sagafit.estimators.parameters import RULES, Rule, check_parameters, seed_from
from sagafit.glm.constants import MAX_ITER
from sagafit.inference.summary import Summary
from sagafit.jit import Array, ThreadPool
from sagafit.runs.progress import fit_progress
from sagafit.runs.result import Result
from sagafit.theory.arguments import is_lazy
from sagafit.theory.status import Status

if TYPE_CHECKING:
    from sagafit.inference.results import Inference

# Parameters that an `Objective` takes as they are.
SETTINGS = (
    *("fit_intercept", "standardize", "penalty_factor", "lower_bounds", "upper_bounds"),
    *("positive", "feature_groups", "group_ratio", "missing"),
    *("l2_matrix", "monotone", "formula", "reference"),
)
_FROM_MODEL = {"coef_", "intercept_", "classes_", "encoding_", "feature_names_in_"}
_SCORING = ("sklearn.metrics._scorer", "sklearn.model_selection._validation")


@dataclass(repr=False, eq=False, kw_only=True)
class LinearModel(CallbackSupportMixin, BaseEstimator, ABC):
    """The parameters and methods that every estimator has.

    A setting for each column may be a sequence, or a dict whose keys are column names or positions.

    Attributes:
        fit_intercept: Whether to fit an intercept. It is never penalised.
        standardize: Penalise each coefficient as if its column had a standard deviation of 1.
            `coef_` stays in the original units.
        penalty_factor: A factor on each column's penalty. Zero leaves the column unpenalised, and
            `inf` excludes it.
        lower_bounds: A lower bound on all coefficients, or one for each column.
        upper_bounds: An upper bound on all coefficients, or one for each column.
        positive: Whether all coefficients must be at least zero.
        feature_groups: The groups of a group lasso: a label for each column, lists of columns, or
            "columns" to make each input column a group.
        group_ratio: The share of the l1 term that acts on groups. Below 1 it is a sparse group
            lasso.
        l2_matrix: A symmetric positive semi-definite Q, so that wᵀQw replaces ‖w‖². Or a dict that
            gives some columns a matrix, or an order of differences to smooth their levels.
        monotone: For some columns, 1 (rising) or -1 (falling). It orders the effects of a
            categorical column's levels, and fixes the sign of a numeric column's coefficient.
        formula: The terms to build from a data frame's columns, such as "C(area) + bs(age, df=5)".
        reference: A dict that gives categorical columns the level to compare the others with.
        missing: "error" refuses missing values in a data frame. "fill" replaces a missing number by
            the column's mean, and makes a missing category a level of its own.
        tol: The duality gap to reach, relative to the objective.
        max_iter: The most outer iterations.
        solver: "auto" or "saga". scikit-learn's other solver names mean "auto".
        warm_start: Whether to start from the previous fit.
        random_state: The seed for shuffling and sampling rows. None means a fixed seed.
        n_jobs: The number of threads. The default is all cores.
        backend: `Dask(client)` fits on a cluster.
        verbose: Whether to show progress and the outcome on standard error.
    """

    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    positive: bool = False
    feature_groups: Any = None
    group_ratio: float = 1.0
    l2_matrix: Any = None
    monotone: Any = None
    formula: str | None = None
    reference: Any = None
    missing: str = "error"
    tol: float = 1e-6
    max_iter: int | None = MAX_ITER
    solver: str = "auto"
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    backend: Any = None
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]] = RULES
    _known = None  # see `search.knowing`

    def __init_subclass__(cls, **named: Any) -> None:
        """So that `help` also shows the parameters of the classes that a docstring refers to."""
        super().__init_subclass__(**named)
        own = cls.__doc__ or ""
        for base in cls.__mro__[1:]:
            if f"`{base.__module__}.{base.__name__}`" in own:
                shared = (base.__doc__ or "").partition("Attributes:")[2]
                cls.__doc__ = f"{cls.__doc__}\n    Shared attributes:{shared}"

    @abstractmethod
    def _terms(self) -> dict[str, Any]:
        """The fields of the `Objective` that depend on the class."""

    @abstractmethod
    def _shape(self, model: Model) -> None:
        """Set `coef_`, `intercept_` and the rest, in the shapes that scikit-learn gives them."""

    def _outcome(self, X: Any, y: Any, strata: Any, fitted: bool = False) -> tuple[Any, Any]:
        """X and y with the strata joined to y. If `fitted`, those that the fit named count."""
        if strata is not None:
            raise ValueError(f"strata are for CoxRegressor, not for {type(self).__name__}.")
        return X, self._target(X, y)

    def _target(self, X: Any, y: Any, model: Model | None = None) -> Any:
        """y, or the left-hand side of the formula: the one that a given `model` was fitted to."""
        formula = model.objective.formula if model else self.formula
        if not isinstance(formula, str):
            return y
        from sagafit.data.formula.sides import target

        return target(formula, X, y)

    def _given(self, y: Any) -> Any:
        """y for a fit. Its shape may decide the objective."""
        return y

    def _inspect(self, data: Data) -> None:
        """Set any attributes that describe the data."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        checkpoint: Any = None,
        callback: Any = None,
    ) -> Self:
        """Fit to a certified accuracy. If that fails, a `ConvergenceWarning` says why.

        Args:
            X: An array, a sparse matrix, a data frame or a Dask collection.
            y: The targets, unless the formula has a left-hand side.
            sample_weight: How many times each row counts, or the name of that column of X.
            offset: What is added to each row's linear prediction, or the name of that column of X.
                A named column is no feature, and `predict` and `score` read it too.
            checkpoint: A path or a `Checkpoint`, to save to and resume from.
            callback: `callback(x, record)` follows each outer iteration. True stops the fit.
        """
        return self._fit(X, (y, sample_weight, offset), None, checkpoint, callback)

    @with_callbacks
    def _fit(self, X: Any, columns: Any, start: Any, checkpoint: Any, callback: Any) -> Self:
        """`start(data)`, unless it is None, gives the point to start from."""
        y, sample_weight, offset = columns = self._given(self._target(X, columns[0])), *columns[1:]
        objective, options = self._checked()
        x = self._model().x if self.warm_start and hasattr(self, "coef_") else None
        usual = x is start is sample_weight is offset is checkpoint is callback is None
        usual = usual and not self.verbose and "_skl_callbacks" not in vars(self)
        if usual and (model := fit_plain(objective, X, y, options)):
            self._keep(model)
        else:
            with (
                hooks(self, X, y, sample_weight) as tasks,
                prepared(objective, X, columns, options) as data,
                fit_progress(self.verbose, options.tol, callback) as watch,
            ):
                watch = tasks.watch(data, watch) if tasks else watch
                x = start(data) if start else x
                model = fit_data(
                    data, objective, options, start=x, checkpoint=checkpoint, callback=watch
                )
                self._keep(in_float32(model, data, options.tol))
                self._inspect(data)
        self._report()
        return self

    def summary(self, rows: int | None = 40) -> Summary:
        """The coefficients by name, and the facts of the fit. It prints the `rows` largest."""
        return Summary(self._described(), rows)

    def inference(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        cov_type: str = "nonrobust",
        groups: Any = None,
        level: float = 0.95,
        terms: Any = None,
        weight_type: str = "variance",
    ) -> "Inference":
        """Standard errors, intervals, tests and residuals, from the data of the fit.

        Args:
            X: As in `fit`.
            y: As in `fit`.
            sample_weight: As in `fit`. A column that the fit named is read again.
            offset: Likewise.
            cov_type: "nonrobust", "HC0", "HC1", "HC3" or "cluster".
            groups: For "cluster": a label for each row or the name of a column of X, or two such.
            level: The confidence of the intervals.
            terms: Report these terms alone. The others may be any number of fixed effects.
            weight_type: "variance" if a row is one observation whose variance is divided by its
                weight, or "frequency" if it stands for that many observations.
        """
        from sagafit.estimators.inferring import Request, infer

        kept = vars(self).get("_information")
        model = replace(self._model(), result=self.result_, information=kept)
        request = Request(cov_type, groups, level, terms, weight_type)
        columns = self._target(X, y, model), sample_weight, offset
        return infer(model, X, columns, request, self._checked()[1])

    def to_sklearn(self) -> Any:
        """A scikit-learn model that predicts the same, and that needs no sagafit to be unpickled.

        It is a `Pipeline` if columns are encoded or filled. It takes no offset.
        """
        from sagafit.estimators.export import exported  # its imports are slow

        model = self._model()
        if model.facts and names_in(model.facts.named.get("offset")):
            raise ValueError(
                "scikit-learn's models read no offset column, so none predicts the same. Fit with "
                "the offset as an array, and apply it to the exported model's predictions."
            )
        return exported(model, self.coef_, self.intercept_)

    def save(self, path: Any) -> None:
        """Write a model file to `path`, which `sagafit.load` and the command can read."""
        model, fitted = self._described(), {k: v for k, v in vars(self).items() if k.endswith("_")}
        parameters = self.get_params(deep=False)
        model.extras = fitted.pop("extras_", {})
        model.estimator = {
            "name": next(k for k in type(self).__mro__ if _is_ours(k)).__name__,
            "parameters": _storable({k: v for k, v in parameters.items() if k not in SETTINGS}),
            "attributes": _storable({k: v for k, v in fitted.items() if k not in _FROM_MODEL}),
            "float32": bool(_is_single(fitted["coef_"])),
        }
        save_model(path, model)

    def finite_sum(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
    ) -> LinearSum:
        """This model's objective as a problem for `minimize`, whose table has one number a row.

        `X`, `y`, `sample_weight` and `offset` are as in `fit`, but must be in memory.
        """
        if is_lazy(X):
            raise ValueError("A finite sum needs its data in memory, but X is a Dask collection.")
        problems, _ = self._problems(X, y, sample_weight, offset, ThreadPool(1))
        if len(problems) > 1:
            raise ValueError(f"A finite sum has one target, but y has {len(problems)}.")
        return LinearSum(problems[0])

    def _problems(self, X: Any, y: Any, sample_weight: Any, offset: Any, pool: ThreadPool) -> Any:
        check_parameters(self, self._rules)
        y = self._target(X, y)
        X, sample_weight, offset = taken_out(X, sample_weight, offset)
        data = LocalData(self._objective(), X, (y, sample_weight, offset), None, pool, {})
        return matched(data).problems(data.objective), data

    def _objective(self) -> Objective:
        objective = Objective(**{name: getattr(self, name) for name in SETTINGS} | self._terms())
        if self.formula is None:
            return objective
        from sagafit.data.formula.sides import with_intercept

        return with_intercept(objective)

    def _checked(self) -> tuple[Objective, Options]:
        check_parameters(self, self._rules)
        return self._objective(), Options(
            tol=self.tol,
            solver=self.solver,
            max_iter=MAX_ITER if self.max_iter is None else self.max_iter,
            seed=seed_from(self.random_state),
            n_jobs=self.n_jobs,
            backend=self.backend,
        )

    def _keep(self, model: Model) -> None:
        encoding, self._solved = model.encoding, model.objective
        self._result, self.encoding_, self._facts = model.result, encoding, model.facts
        self._information = model.information
        self.n_features_in_ = len(encoding.columns if encoding else model.coef)
        if encoding:
            self.feature_names_in_ = np.array(encoding.column_names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self._shape(model)

    def _at(self, data: Data, x: Array) -> dict[str, Any]:
        """The attributes that predictions from x need."""
        targets, classifies = data.targets, isinstance(self, ClassifierMixin)
        labels = np.arange(x.shape[1]) if classifies else None
        return {
            "coef_": x[:-1].T if x.shape[1] > 1 or classifies else x[:-1, 0],
            "intercept_": x[-1],
            "classes_": labels if targets.classes is None else targets.classes,
            "encoding_": data.encoding,
            "_solved": data.objective,
            "_facts": Facts(0, 0.0, 0.0, 0.0, not targets.shape, [], [], named=data.named),
        }

    def _report(self) -> None:
        if self.verbose:
            print(self._result.message, file=sys.stderr)
        if self._result.status not in (Status.CERTIFIED, Status.STOPPED):
            message = f"{type(self).__name__} is not certified; its status is {self._result}"
            warn(message, ConvergenceWarning)

    @property
    def result_(self) -> Result:
        """What was proved of the coefficients. That is nothing, once they have been edited."""
        model = self._model()
        x, result = model.x, self._result
        if np.array_equal(x, result.x.reshape(len(result.x), -1)):
            return result
        return replace(
            result,
            x=x[:, 0] if x.shape[1] == 1 else x,
            status=Status.NOT_CERTIFIED,
            objective=None,
            gap=None,
            stationarity=None,
            cause="The coefficients were edited after the fit. sagafit.certify can check them.",
        )

    @property
    def feature_importances_(self) -> Array:
        """For each input column, its largest |coefficient|, added up over classes or targets."""
        model = self._model()
        sizes = abs(model.coef).sum(axis=1)
        return model.encoding.by_column(sizes) if model.encoding else sizes

    @property
    def coef_names_(self) -> list[str]:
        """The name of each coefficient, such as "age" or "region=north"."""
        return self._model().names

    def _model(self) -> Model:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        return model_of(self, self._fitted_objective())

    def _fitted_objective(self) -> Objective:
        """The one that was fitted, whatever parameters have been set since."""
        return vars(self).get("_solved") or self._objective()

    def _described(self) -> Model:
        """With only those figures that hold for the coefficients as they are now."""
        model = self._model()
        self._settle()
        model.result, model.facts = self.result_, self._facts
        if model.result is not self._result:
            unknown = [None] * len(model.facts.gaps)
            model.facts = replace(model.facts, deviance=np.nan, gaps=unknown, errors=None)
        return model

    def _settle(self) -> None:
        """Compute what the fit put off, and let go of the matrices that were kept for it."""
        if found := vars(self).get("_information"):
            self._facts = self._facts.with_errors(found)
            self._information = None

    def __getstate__(self) -> Any:
        self._settle()
        return super().__getstate__()

    def _scored(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Any, ...]:
        """y, the linear predictions, the weights or None, and the offset, checked and in memory."""
        model = self._model()
        if offset is None and self._known and self._known[0] is X:
            _, z, offset = self._known
        else:
            _, sample_weight, offset = model.split(X, sample_weight, offset, scored=True)
            z = self._apply(Model.decisions, X, offset)
        y, z, weights, offset = computed(self._target(X, y, model), z, sample_weight, offset)
        z = z.reshape(len(z), -1)
        weights = None if weights is None else inputs.check_weights(weights, len(z))
        return y, z, weights, inputs.check_offset(offset, *z.shape, shared=model.classes is None)

    def _apply(self, finish: Callable[[Model, Array], Array], X: Any, offset: Any) -> Any:
        model = self._model()
        if offset is None and self._known and self._known[0] is X:
            return finish(model, self._known[1])
        if offset is None and model.facts and model.facts.named.get("offset") is True:
            model.split(X, 1, None, scored=_is_scoring())
        if model.encoding and model.encoding.numeric and not frames.is_tabular(X):
            warn(
                f"X does not have valid feature names, but {type(self).__name__} was fitted with "
                "feature names"
            )
        found = model.apply(finish, X, offset)
        labels = finish is Model.predictions and model.classes is not None
        if (
            _is_single(X)
            and _is_single(vars(self)["coef_"])
            and found.dtype == float
            and not labels
        ):
            return found.astype(np.float32)
        return found

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Sparsifiable(LinearModel):
    coef_: Any

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        if not scipy.sparse.issparse(self.coef_):
            self._dense_shape = self.coef_.shape
            self.coef_ = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self, "coef_")
        if scipy.sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray().reshape(
                vars(self).get("_dense_shape", self.coef_.shape)
            )
        return self


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predict the mean of the target for each row.

        Args:
            X: The rows, with the same columns as in `fit`.
            offset: What is added to each row's linear predictor. By default it is the column that
                `fit` named, if any.
        """
        means = self._apply(Model.predictions, X, offset)
        column = means.ndim < self.coef_.ndim and not scipy.sparse.issparse(self.coef_)
        return means[:, None] if column else means

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the share of the variance that is explained. The null model keeps the offset.

        Args:
            X: The rows to score.
            y: Their targets, unless the formula has a left-hand side.
            sample_weight: As in `fit`. A column that `fit` named is read again.
            offset: As in `fit`. It is required if `fit` got an offset as numbers.
        """
        y, z, weights, offset = self._scored(X, y, sample_weight, offset)
        means = self._model().objective.loss.mean(z)
        if len(offset):
            y = inputs.check_numbers(y, "y", len(z), several=True).reshape(len(z), -1)
            y, means = y - offset, means - offset
        return r2_score(y, means, sample_weight=weights)

    def _shape(self, model: Model) -> None:
        single, counts = model.coef.shape[1] == 1, model.facts.iterations
        self.coef_: Any = model.coef[:, 0] if single else model.coef.T
        self.intercept_ = model.intercept[0] if model.facts.flat else model.intercept
        self.n_iter_: Any = counts[0] if single else counts


def model_of(fitted: Any, objective: Objective) -> Model:
    """From the attributes of an estimator, ours or scikit-learn's, as they are now."""
    attributes, coef = vars(fitted), fitted.coef_
    if type(coef) is not np.ndarray:
        coef = coef.toarray() if scipy.sparse.issparse(coef) else np.asarray(coef)
    encoding = attributes.get("encoding_")
    if encoding is None and "feature_names_in_" in attributes:
        encoding = Encoding.of_numbers(*fitted.feature_names_in_)
    return Model(
        objective,
        np.asarray(coef[:, None] if coef.ndim == 1 else coef.T, np.float64),
        fitted.intercept_,
        attributes.get("classes_") if objective.classifies else None,
        encoding,
        attributes.get("_result"),
        attributes.get("_facts"),
    )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """On behalf of the user's own line."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    ours = itertools.takewhile(
        lambda name: name.startswith(("sagafit.", "sklearn.callback")), names
    )
    warnings.warn(message, category, stacklevel=len(list(ours)) + 1)


def _is_single(array: Any) -> bool:
    return getattr(array, "dtype", None) == np.float32


def _is_scoring() -> bool:
    """Whether the caller is a scorer of scikit-learn's. It has no way to pass an offset."""
    stack = walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") in _SCORING for frame, _ in stack)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("sagafit.") and dataclasses.is_dataclass(kind)


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    """Without objects such as a backend, a splitter or a scorer."""
    kept = {}
    for name, value in values.items():
        try:
            kept[name] = storable(value)
        except TypeError:
            continue
    return kept
