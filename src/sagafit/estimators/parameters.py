"""What each constructor parameter may be."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.losses import ScalarLoss
from sagafit.penalties import Penalty, ScalarPenalty
from sagafit.runs.traffic import is_backend

Rule = tuple[Callable[[Any], bool], str]

# All but "saga" mean "auto". The rest are scikit-learn's, so that its programs keep running.
_SOLVERS = (
    *("auto", "saga", "cholesky", "lbfgs", "liblinear", "lsqr"),
    *("newton-cg", "newton-cholesky", "sag", "sparse_cg", "svd"),
)


def _number(low: float, high: float, words: str, kind: type = Real) -> Rule:
    kinds: Any = (float, int, kind) if kind is Real else (int, kind)  # an ABC alone is slow
    return lambda value: isinstance(value, kinds) and low <= value <= high, words


def one_of(*options: str) -> Rule:
    return lambda v: isinstance(v, str) and v in options, f"one of {', '.join(map(repr, options))}"


def _instance(kinds: Any, words: str) -> Rule:
    return lambda value: isinstance(value, kinds), words


def either(*rules: Rule) -> Rule:
    return lambda v: any(test(v) for test, _ in rules), " or ".join(words for _, words in rules)


def at_least(low: float) -> Rule:
    return _number(low, _LARGEST, f"a finite number ≥ {low}")


def or_none(rule: Rule) -> Rule:
    return either(_NONE, rule)


_LARGEST = float(np.finfo(np.float64).max)
_NONE = _instance(type(None), "None")
_FLAG = _instance(bool | np.bool_, "True or False")
_SIZE = at_least(0)
_COUNT = _number(0, math.inf, "an integer ≥ 0", Integral)
SIZE_OR_SIZES = either(
    _SIZE,
    (
        lambda v: isinstance(v, list | tuple | np.ndarray) and all(map(_SIZE[0], np.ravel(v))),
        "one for each target",
    ),
)

_RATIO = _number(0, 1, "a number from 0 to 1")
_SEVERAL: Rule = (
    lambda v: (isinstance(v, Collection) or hasattr(v, "__array__")) and not isinstance(v, str),
    "a sequence or a dict",
)
_PER_COLUMN = either(_NONE, _number(-math.inf, math.inf, "a number"), _SEVERAL)


def _each(rule: Rule) -> Rule:
    return (
        lambda v: np.ndim(v) == 1 and len(v) > 0 and all(map(rule[0], v)),
        f"a sequence, each {rule[1]}",
    )


_C = _number(1 / _LARGEST, math.inf, "a number > 0, or inf")
_POINTS = _number(1, math.inf, "a count ≥ 1", Integral)
RATIOS = either(_RATIO, _each(_RATIO))
RATIOS_OR_NONE = either(_NONE, RATIOS)
RIDGE_ALPHAS = either(_SIZE, _each(_SIZE))

RULES: dict[str, Rule] = {
    "alpha": _SIZE,
    "alpha_per_target": _FLAG,
    "alphas": either(_POINTS, _each(_SIZE)),
    "backend": either(_NONE, (is_backend, "sagafit.Threads(n) or sagafit.Dask(client)")),
    "C": _C,
    "Cs": either(_POINTS, _each(_C)),
    "class_weight": either(_NONE, one_of("balanced"), _instance(dict, "a dict")),
    "copy_X": _FLAG,
    "delta": _number(1 / _LARGEST, _LARGEST, "a finite number > 0"),
    "dual": either(_FLAG, one_of("auto")),
    "eps": either(_NONE, one_of("auto"), _number(1 / _LARGEST, 1, "a number above 0, up to 1")),
    "epsilon": _SIZE,
    "feature_groups": either(_NONE, one_of("columns"), _SEVERAL),
    "fit_intercept": _FLAG,
    "formula": either(_NONE, _instance(str, "a text")),
    "gcv_mode": either(_NONE, one_of("auto", "svd", "eigen")),
    "group_ratio": _RATIO,
    "intercept_scaling": _number(1 / _LARGEST, _LARGEST, "a finite number > 0"),
    "l1_ratio": _RATIO,
    "l1_ratios": either(_NONE, one_of("warn"), _each(_RATIO)),
    "l2_matrix": either(_NONE, _SEVERAL, (scipy.sparse.issparse, "a sparse matrix")),
    "link": one_of("auto", "identity", "log"),
    "lower_bounds": _PER_COLUMN,
    "max_iter": either(_NONE, _COUNT),
    "missing": one_of("error", "fill"),
    "monotone": either(_NONE, _SEVERAL),
    "n_jobs": either(_NONE, (lambda v: isinstance(v, Integral) and v != 0, "an integer but 0")),
    "penalty": either(_NONE, one_of("auto", "l1", "l2", "elasticnet", "deprecated")),
    "penalty_factor": _PER_COLUMN,
    "positive": _FLAG,
    "power": _number(-_LARGEST, _LARGEST, "a finite number"),
    "precompute": either(_FLAG, one_of("auto"), _instance(np.ndarray, "an array")),
    "quantile": (lambda v: isinstance(v, Real) and 0 < float(v) < 1, "a number between 0 and 1"),
    "random_state": either(
        _NONE, _COUNT, _instance(np.random.RandomState | np.random.Generator, "a generator")
    ),
    "reference": either(_NONE, _instance(dict, "a dict")),
    "refit": _FLAG,
    "relax": either(_FLAG, RATIOS),
    "rule": one_of("min", "1se"),
    "scoring": either(_NONE, _instance(str, "a name"), (callable, "a scorer")),
    "selection": one_of("cyclic", "random"),
    "solver": one_of(*_SOLVERS),
    "standardize": _FLAG,
    "store_cv_results": _FLAG,
    "theta": either(_NONE, _number(1 / _LARGEST, _LARGEST, "a finite number > 0")),
    "tol": _SIZE,
    "upper_bounds": _PER_COLUMN,
    "use_legacy_attributes": either(_FLAG, one_of("warn")),
    "verbose": either(_FLAG, _COUNT),
    "warm_start": _FLAG,
}
RATIO_OR_NONE = or_none(_RATIO)


def open_rules(*losses: str) -> dict[str, Rule]:
    """For a model that takes these losses by name, and any loss or penalty as an object."""
    return RULES | {
        "l1_ratio": RATIO_OR_NONE,
        "loss": either(one_of(*losses), _instance(ScalarLoss, "a sagafit.ScalarLoss")),
        "penalty": either(
            _NONE, _instance(Penalty | ScalarPenalty, "a sagafit.Penalty or ScalarPenalty")
        ),
    }


def check_parameters(model: Any, rules: dict[str, Rule]) -> None:
    values = vars(model)
    for name, default in _defaults(model.__class__):
        if (value := values.get(name, default)) is not default and name in rules:
            check_value(type(model).__name__, name, value, rules[name])


@functools.cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in dataclasses.fields(kind)]


def check_value(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule[0](value):
        raise ValueError(f"The {name!r} parameter of {owner} must be {rule[1]}. Got {value!r}.")


def seed_from(random_state: Any) -> int:
    """None is a fixed seed: the same call gives the same bits."""
    if hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(8))
    return int(random_state or 0)
