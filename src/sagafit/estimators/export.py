"""From a fitted model to a scikit-learn one that predicts the same."""

import importlib
import importlib.util
import warnings
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn import linear_model, svm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import check_array

from sagafit import losses
from sagafit.data.encoding import Column, Encoding
from sagafit.data.formula.transforms import Levels
from sagafit.data.frames import level_of
from sagafit.data.objective import Objective
from sagafit.data.table import as_times
from sagafit.estimators.model import Model
from sagafit.estimators.sgd import OF_MARGINS, OF_RESIDUALS
from sagafit.jit import Array

_MISSING_AS_TEXT = ("nan", "None", "<NA>", "NaT")


def exported(model: Model, coef: Any, intercept: Any) -> Any:
    """`coef` and `intercept` give the shapes of those attributes."""
    objective, encoding, w = model.objective, model.encoding, model.coef
    strict = bool(encoding and encoding.strict)
    if objective.formula is not None:
        encoding, w = _without_formula(encoding, w)
    twin = outer = _twin(objective)
    if isinstance(objective.loss, losses.Binomial) and not objective.classifies:
        outer = TransformedTargetRegressor(twin, func=logit, inverse_func=expit)
    _go_through_a_fit(outer, model)
    twin = getattr(outer, "regressor_", twin)
    for made_up in ("dual_gap_", "n_iter_", "outliers_", "rank_", "scale_", "singular_"):
        vars(twin).pop(made_up, None)
    if isinstance(objective.loss, losses.ScaledHuber):
        twin.scale_ = objective.loss.parameters[-1]
    encoder = None
    if encoding and (encoding.fills or objective.formula or not encoding.numeric):
        encoder, sources = _encoder(encoding, strict)
        w = np.vstack([w, np.zeros(w.shape[1])])[sources]
    elif encoding:
        twin.feature_names_in_ = np.array(encoding.column_names, object)
    twin.coef_ = w[:, 0].copy() if coef.ndim == 1 else w.T.copy()
    twin.intercept_, twin.n_features_in_ = np.array(intercept, float)[()], len(w)
    twin.set_params(**_parameters(model, twin))
    return outer if encoder is None else Pipeline([("encode", encoder), ("model", outer)])


def _without_formula(encoding: Any, w: Array) -> tuple[Encoding, Array]:
    """The same model, if each term is a column or its levels."""
    inputs, columns = {column.name: column for column in encoding.columns}, []
    for term in encoding.terms:
        factor, *others = term.factors
        node = factor.node.arguments[0] if isinstance(factor.node.function, Levels) else factor.node
        if others or node.column not in inputs:
            raise ValueError(
                f"scikit-learn cannot build the formula's term {term.name!r}: an export takes only "
                "columns, and C() of them. Use save and sagafit.load."
            )
        own, levels = inputs.pop(node.column), factor.column.levels
        columns.append(own if levels is None else Column(own.name, levels))
    plain = Encoding(columns, encoding.fills)
    by_name = dict(zip(encoding.coefficient_names, w, strict=True))
    return plain, np.array([by_name.get(name, 0 * w[0]) for name in plain.coefficient_names])


def _twin(objective: Objective) -> Any:
    loss: Any = objective.loss
    names = {kind: name for name, kind in (OF_MARGINS | OF_RESIDUALS).items()}
    name, lasso = names.get(type(loss)), objective.l1_ratio == 1
    if objective.term == "per_row" or name == "modified_huber":
        kind = linear_model.SGDClassifier if objective.classifies else linear_model.SGDRegressor
        return kind(name, penalty={0.0: "l2", 1.0: "l1"}.get(objective.l1_ratio, "elasticnet"))
    if objective.signed:
        return linear_model.RidgeClassifier()
    if objective.multi_task:
        return linear_model.MultiTaskLasso() if lasso else linear_model.MultiTaskElasticNet()
    if objective.classifies:
        kinds: dict[type, Any] = {
            losses.Logistic: linear_model.LogisticRegression,
            losses.Hinge: partial(svm.LinearSVC, loss=name),
            losses.SquaredHinge: svm.LinearSVC,
        }
    else:
        squared = linear_model.Lasso if lasso else linear_model.ElasticNet
        squared = linear_model.Ridge if objective.term == "summed" else squared
        kinds = {
            losses.Squared: squared if objective.penalised else linear_model.LinearRegression,
            losses.Binomial: linear_model.LinearRegression,
            losses.Huber: linear_model.HuberRegressor,
            losses.ScaledHuber: linear_model.HuberRegressor,
            losses.Quantile: linear_model.QuantileRegressor,
            losses.EpsilonInsensitive: svm.LinearSVR,
            losses.SquaredEpsilonInsensitive: partial(svm.LinearSVR, loss=name),
            losses.Poisson: linear_model.PoissonRegressor,
            losses.NegativeBinomial: linear_model.PoissonRegressor,
            losses.EstimatedNegativeBinomial: linear_model.PoissonRegressor,
            losses.Gamma: linear_model.GammaRegressor,
            losses.Tweedie: lambda: linear_model.TweedieRegressor(power=loss.power),
        }
    if type(loss) not in kinds:
        raise ValueError(
            f"scikit-learn has no linear model with the {loss.name} loss. Use save and "
            "sagafit.load, or apply coef_ and intercept_ yourself."
        )
    return kinds[type(loss)]()


def _go_through_a_fit(twin: Any, model: Model) -> None:
    """On a few made-up rows, so that scikit-learn sets whatever private state it needs."""
    objective, outputs = model.objective, model.coef.shape[1]
    y = np.array([0.1, 0.2, 0.4]) if model.classes is None else model.classes
    if model.classes is None and (objective.multi_task or objective.signed):
        y = np.eye(outputs + 1, outputs, dtype=int)
    with warnings.catch_warnings(action="ignore"):
        twin.fit(np.arange(len(y), dtype=float)[:, None], y)


def _parameters(model: Model, twin: Any) -> dict[str, Any]:
    """Those that mean the same to both. They matter only if it is fitted again."""
    objective, loss, own = model.objective, model.objective.loss, twin.get_params()
    shared = ("class_weight", "fit_intercept", "l1_ratio", "positive")
    known = {name: getattr(objective, name) for name in shared}
    known |= {name: getattr(loss, name) for name in ("epsilon", "quantile") if hasattr(loss, name)}
    if objective.term == "C":
        known["C"] = objective.strength
    elif "C" in own:
        summed = objective.strength * model.facts.total_weight
        known["C"] = 1 / summed if summed else np.inf
    elif objective.term == "per_row" or not isinstance(loss, losses.Huber):
        known["alpha"] = objective.strength
    if objective.term == "per_row" and isinstance(loss, losses.Huber):
        known["epsilon"] = loss.delta
    if objective.classifies and objective.l1_ratio and "C" in own:
        known |= {"penalty": "l1"} if isinstance(twin, svm.LinearSVC) else {"solver": "saga"}
    return {name: value for name, value in known.items() if name in own}


def _encoder(encoding: Encoding, strict: bool) -> tuple[Any, list[int]]:
    """A fitted transformer, and the coefficient of each column that it gives, or −1 for none."""
    library = importlib.import_module("pandas" if importlib.util.find_spec("pandas") else "polars")
    starts = np.searchsorted(encoding.owners, range(len(encoding.columns))).tolist()
    placed = list(zip(encoding.columns, starts, strict=True))
    row: dict[str, Any] = {c.name: [c.fill or 0.0] for c, _ in placed if c.levels is None}
    numbers = {c.name: start for c, start in placed if c.levels is None and not c.time}
    # Unlike NumPy, check_array knows pandas' nullable types.
    floats = _step(check_array, dtype=float, ensure_all_finite=False)
    parts = [("numbers", _filling(encoding, floats), list(numbers))] if numbers else []
    sources = list(numbers.values())
    for number, (column, start) in enumerate(placed):
        if column.time:
            steps = _to_days(column, library)
            parts.append((f"days{number}", _filling(encoding, *steps), [column.name]))
            sources.append(start)
            row[column.name] = as_times(np.array(row[column.name]), column.time)
        elif column.levels:
            categories, places = _categories(column)
            one_hot = OneHotEncoder(
                categories=[categories], handle_unknown="error" if strict else "warn"
            )
            reader = make_pipeline(*_reading(categories), one_hot)
            parts.append((f"levels{number}", reader, [column.name]))
            sources += [-1 if place < 0 else start + place for place in places]
            row[column.name] = categories[:1].tolist()
    frame = library.DataFrame({name: row[name] for name in encoding.column_names if name in row})
    return ColumnTransformer(parts).fit(frame), sources


def _filling(encoding: Encoding, *steps: Any) -> Any:
    """It is fitted on one row, whose mean is that row."""
    return make_pipeline(*steps, *[SimpleImputer()] * encoding.fills)


def _to_days(column: Column, library: Any) -> list[Any]:
    if column.time != "date":
        raise ValueError(
            f"Column {column.name!r} holds durations or times of day, which scikit-learn cannot "
            "read. Turn it into numbers and fit again, or use save and sagafit.load."
        )
    # A pickle can hold these, but not a function of ours.
    since = methodcaller("__sub__", np.datetime64(0, "us"))
    in_days = methodcaller("__truediv__", np.timedelta64(1, "D"))
    steps = [_step(np.ravel)]
    if library.__name__ == "pandas":  # NumPy does not know its NaT
        steps.append(_step(library.to_datetime, utc=True))
    steps += [_step(np.asarray, dtype="M8[us]"), _step(since), _step(in_days)]
    return [*steps, _step(np.expand_dims, axis=1)]


def _categories(column: Column) -> tuple[Array, list[int]]:
    """Levels that are numbers are compared as numbers, so that 1 and 1.0 stay one level."""
    places: dict[Any, int] = {k: v for k, v in column.places.items() if k is not None}
    missing: Any = _MISSING_AS_TEXT
    if all(map(_is_number, places)):
        places, missing = dict(sorted((float(k), v) for k, v in places.items())), [np.nan]
    if None in column.places:
        places |= {word: column.places[None] for word in missing if word not in places}
    return np.array(list(places)), list(places.values())


def _is_number(level: str) -> bool:
    try:
        return level_of(float(level)) == level != "nan"
    except ValueError:
        return False


def _reading(categories: Array) -> list[Any]:
    """Steps to the type of these categories. Values become text as Python writes them."""
    steps = [_step(np.asarray, dtype=kind) for kind in (object, str)]
    if categories.dtype.kind == "f":
        steps += [_step(np.char.replace, old=word, new="nan") for word in _MISSING_AS_TEXT[1:]]
        steps.append(_step(np.asarray, dtype=float))
    return steps


def _step(function: Any, **arguments: Any) -> Any:
    return FunctionTransformer(function, kw_args=arguments)
