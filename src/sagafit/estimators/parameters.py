"""What each constructor parameter may be."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from sagafit.backends.dask import Dask
from sagafit.backends.threads import Threads

Rule = tuple[Callable[[Any], bool], str]

# All but "saga" mean "auto". The rest are scikit-learn's, so that its programs keep running.
_SOLVERS = (
    *("auto", "saga", "cholesky", "lbfgs", "liblinear", "lsqr"),
    *("newton-cg", "newton-cholesky", "sag", "sparse_cg", "svd"),
)


def _number(low: float, high: float, words: str, kind: type = Real) -> Rule:
    return lambda value: isinstance(value, kind) and low <= value <= high, words  # type: ignore[operator]


def _one_of(*options: str) -> Rule:
    return lambda v: isinstance(v, str) and v in options, f"one of {', '.join(map(repr, options))}"


def _instance(kinds: Any, words: str) -> Rule:
    return lambda value: isinstance(value, kinds), words


def _either(*rules: Rule) -> Rule:
    return lambda v: any(test(v) for test, _ in rules), " or ".join(words for _, words in rules)


_LARGEST = float(np.finfo(np.float64).max)
_NONE = _instance(type(None), "None")
_FLAG = _instance(bool | np.bool_, "True or False")
_SIZE = _number(0, _LARGEST, "a finite number ≥ 0")
_COUNT = _number(0, math.inf, "an integer ≥ 0", Integral)
SIZE_OR_SIZES = _either(
    _SIZE,
    (
        lambda v: isinstance(v, list | tuple | np.ndarray) and all(map(_SIZE[0], np.ravel(v))),
        "one for each target",
    ),
)

RULES: dict[str, Rule] = {
    "alpha": _SIZE,
    "backend": _either(
        _NONE, _instance(Threads | Dask, "sagafit.Threads(n) or sagafit.Dask(client)")
    ),
    "C": _number(1 / _LARGEST, math.inf, "a number > 0, or inf"),
    "class_weight": _either(_NONE, _one_of("balanced"), _instance(dict, "a dict")),
    "copy_X": _FLAG,
    "dual": _FLAG,
    "fit_intercept": _FLAG,
    "intercept_scaling": _number(1 / _LARGEST, _LARGEST, "a finite number > 0"),
    "l1_ratio": _number(0, 1, "a number from 0 to 1"),
    "max_iter": _either(_NONE, _COUNT),
    "n_jobs": _either(_NONE, (lambda v: isinstance(v, Integral) and v != 0, "an integer but 0")),
    "penalty": _either(_NONE, _one_of("auto", "l1", "l2", "elasticnet", "deprecated")),
    "positive": _FLAG,
    "precompute": _either(_FLAG, _one_of("auto"), _instance(np.ndarray, "an array")),
    "random_state": _either(
        _NONE, _COUNT, _instance(np.random.RandomState | np.random.Generator, "a generator")
    ),
    "selection": _one_of("cyclic", "random"),
    "solver": _one_of(*_SOLVERS),
    "tol": _SIZE,
    "verbose": _either(_FLAG, _COUNT),
    "warm_start": _FLAG,
}
RATIO_OR_NONE = _either(_NONE, RULES["l1_ratio"])


def check_parameters(model: Any, rules: dict[str, Rule]) -> None:
    for name, value in vars(model).items():
        if name in rules:
            check_value(type(model).__name__, name, value, rules[name])


def check_value(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule[0](value):
        raise ValueError(f"The {name!r} parameter of {owner} must be {rule[1]}. Got {value!r}.")


def seed_from(random_state: Any) -> int:
    """None is a fixed seed: the same call gives the same bits."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    return int(random_state or 0)
