"""What the cross-validated estimators share: scikit-learn's splitters and scorers, on our folds."""

import contextlib
import copy
import inspect
import threading
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.callback import with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from sagafit.data.blocks import computed
from sagafit.data.dataset import Data
from sagafit.data.objective import Objective, Options
from sagafit.estimators.base import LinearModel, warn
from sagafit.estimators.callbacks import hooks
from sagafit.estimators.fitting import fit_chosen, in_float32, prepared
from sagafit.estimators.model import Model
from sagafit.jit import Array
from sagafit.runs.progress import count_progress
from sagafit.selection.paths import penalised
from sagafit.selection.relaxed import gammas_of
from sagafit.selection.scores import HeldOut, Score, quick_score
from sagafit.selection.validation import Split, Validation, grids, validate
from sagafit.theory.arguments import is_lazy

_FEW_ROWS = 20_000  # on fewer, scorers on several threads only contend for the interpreter


@dataclass(repr=False, eq=False, kw_only=True)
class Search(LinearModel):
    """The further parameters and methods of the cross-validated estimators.

    Attributes:
        cv: A number of folds, a scikit-learn splitter, or pairs of rows to fit and to score.
        scoring: A scikit-learn scorer or its name, or "neg_deviance" for the model's own loss.
        rule: "min" takes the best mean score, and "1se" the strongest penalty that is within one
            standard error of it.
        relax: Whether to refit each fit's columns under gamma times its penalty, and choose
            `gamma_` among 1, 0.75, 0.5, 0.25 and 0. Or the gammas to choose among.
    """

    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    relax: Any = False

    __metadata_request__fit: ClassVar = {"groups": False}  # it is the splitter that asks for them

    @abstractmethod
    def _candidates(self) -> tuple[list[float], Any, str]:
        """The l1 ratios, the strengths or their count, and the default scoring."""

    @abstractmethod
    def _record(self, validation: Validation) -> None:
        """Set the attributes that tell what was tried and chosen."""

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        checkpoint: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty by cross-validation, and fit all rows with it.

        Weights and offsets are used both to fit the folds and to score them. Afterwards,
        `validation_` holds the scores and can plot them.

        Args:
            X: An array, a sparse matrix, a data frame or a Dask collection.
            y: The targets, unless the formula has a left-hand side.
            sample_weight: How many times each row counts, or the name of that column of X.
            offset: What is added to each row's linear predictor, or the name of that column of X.
            groups: A label for each row, for a splitter such as `GroupKFold`.
            checkpoint: A path or a `Checkpoint`, to save the folds' fits to and resume from.
            params: Metadata for the splitter, if scikit-learn's metadata routing is enabled.
        """
        y = self._given(self._target(X, y))
        objective, options = self._checked()
        gammas = gammas_of(self.relax, self._candidates()[0])
        metadata = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"] and hasattr(self.cv, "split"):
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            routed = process_routing(self, "fit", **metadata, **weights, **params)
            metadata |= routed.splitter.split
        elif params:
            raise ValueError(
                f"fit has no parameter {next(iter(params))!r}. Passing it on to a splitter is only "
                "supported if enable_metadata_routing=True."
            )
        with (
            hooks(self, X, y, sample_weight),
            prepared(penalised(objective), X, (y, sample_weight, offset), options) as data,
        ):
            model, validation = self._search(data, X, metadata, options, checkpoint)
            self._keep(in_float32(model, data, options.tol))
        self.validation_ = validation
        self.__dict__.pop("gamma_", None)
        if gammas:
            self.gamma_ = validation.gamma
        self._record(validation)
        certified = validation.certified[:, :, validation.counted]
        if failed := np.count_nonzero(~certified):
            warn(
                f"{failed} of the {certified.size} fits in the folds are not certified: see "
                "validation_.certified.",
                ConvergenceWarning,
            )
        self._report()
        return self

    def _objective(self) -> Objective:
        objective = super()._objective()
        solved = vars(self).get("_solved", objective)
        return replace(objective, gamma=solved.gamma, excluded=solved.excluded)

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if hasattr(self.cv, "split"):
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def _search(
        self, data: Data, X: Any, metadata: dict[str, Any], options: Options, checkpoint: Any
    ) -> tuple[Model, Validation]:
        l1_ratios, strengths, _ = self._candidates()
        splits, scoring = self._splits(data, X, metadata), self._scoring()
        if self.scoring is None and scoring == "r2" and any(len(test) < 2 for _, test in splits):
            scoring = "neg_mean_squared_error"  # one row has no variance to explain
        scorer = self._scorer(data, X, scoring)
        strengths = grids(data, l1_ratios, strengths, getattr(self, "eps", None))
        gammas = gammas_of(self.relax, l1_ratios)
        with count_progress(self.verbose) as progress:
            found = validate(
                data, l1_ratios, strengths, splits, scorer, options, progress, checkpoint, gammas
            )
        found = found.choose(self.rule)
        return self._refit(data, found, options), found

    def _refit(self, data: Data, validation: Validation, options: Options) -> Model:
        return fit_chosen(data, data.objective, validation, options)

    def _splits(self, data: Data, X: Any, metadata: dict[str, Any]) -> list[Split]:
        y = _given_y(data.targets.classes, data.rows.y)
        splitter = check_cv(self.cv, y, classifier=data.objective.classifies)
        X = np.empty((len(y), 0)) if is_lazy(X) or not hasattr(X, "shape") else X
        metadata = dict(zip(metadata, computed(*metadata.values()), strict=True))
        return list(splitter.split(X, y, metadata.pop("groups", None), **metadata))

    def _scoring(self) -> Any:
        return self._candidates()[2] if self.scoring in (None, "warn") else self.scoring

    def _scorer(self, data: Data, X: Any, scoring: Any) -> Score:
        objective, named = data.objective, isinstance(scoring, str)
        if named and (quick := quick_score(scoring, objective.loss, objective.classifies)):
            return quick
        classes, weighted = data.targets.classes, (data.rows.weights != 1).any()
        if get_config()["enable_metadata_routing"]:
            requests = getattr(get_routing_for_object(scoring), "score", None)
            weighted &= requests is None or requests.requests.get("sample_weight") is not False
        if named and classes is not None:  # so that "f1" and its like take the second as positive
            classes = np.arange(len(classes))
        scorer = scorer_for(scoring, classes)
        turn = threading.Lock() if len(data.rows.y) < _FEW_ROWS else contextlib.nullcontext()

        def score(held: HeldOut) -> Array:
            # A scorer by name only passes X on, so it need not be copied.
            features = held.indices if named or is_lazy(X) else _safe_indexing(X, held.indices)
            y, scores = _given_y(classes, held.rows.y), []
            more = {"sample_weight": held.rows.weights} if weighted else {}
            for k, z in enumerate(held.each_model()):
                fitted = knowing(self, features, z, held.rows.offset)
                vars(fitted).update(self._at(data, held.x(k)))
                if classes is not None:
                    fitted.classes_ = classes
                with turn:
                    scores.append(scorer(fitted, features, y, **more))
            return np.array(scores)

        return score


def knowing(fitted: Any, X: Any, z: Array, offset: Array) -> Any:
    """A copy whose linear predictions for this very X are z. Scorers cannot pass an offset."""
    informed = copy.copy(fitted)
    informed._known = X, z, offset if len(offset) else None
    return informed


def scorer_for(scoring: Any, classes: Array | None) -> Any:
    """A scorer of probabilities is told the classes, since the rows that it scores may lack one."""
    scorer = get_scorer(scoring)
    metric = getattr(scorer, "_score_func", None)
    reads_scores = classes is not None and metric and scorer._response_method != "predict"
    if reads_scores and "labels" in inspect.signature(scorer._score_func).parameters:
        scorer = copy.copy(scorer)
        scorer._kwargs = {"labels": classes} | scorer._kwargs
    return scorer


def _given_y(classes: Array | None, y: Array) -> Array:
    """As the user gave it."""
    if classes is not None:
        return classes[y.astype(np.intp)]
    return y[:, 0] if y.shape[1] == 1 else y


def floats(values: Any) -> list[float]:
    return np.ravel(values).astype(float).tolist()
