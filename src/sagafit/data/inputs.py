"""Checks the user's arrays, before any kernel sees them. Nothing here writes to an input.

scikit-learn is slow to import, so it is called only for unusual forms and for its errors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.table import Categories
from sagafit.glm.matrix import Dense, Matrix, Sparse
from sagafit.jit import Array, ThreadPool

ALONE = ThreadPool(1)
_FLOATS = [np.float64, np.float32]
_LARGEST = 1e150  # its square must not overflow


def check_features(
    X: Any, pool: ThreadPool = ALONE, names: Sequence[str] = (), scan: bool = True
) -> Any:
    """A finite float32 or float64 array or CSR matrix, copied only if it has another form.

    Without `scan`, the values are left for `check_moments`, which needs no pass of its own.
    """
    X = np.asarray(X) if isinstance(X, np.memmap) else X
    sparse = type(X) is not np.ndarray and scipy.sparse.issparse(X)
    if sparse:
        _check_indices(X)
    usual = X.format == "csr" if sparse else type(X) is np.ndarray
    if not (usual and X.ndim == 2 and X.dtype in _FLOATS and 0 not in X.shape):
        X = _sklearn().check_array(
            X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name="X"
        )
        sparse = scipy.sparse.issparse(X)
    if not scan:
        return X
    values = X.data[: X.indptr[-1]] if sparse else X.ravel(order="K")
    if _may_overflow(values, pool):
        for number, name in enumerate(names):
            check_column(name, X.data[X.indices == number] if sparse else X[:, number])
        _check_finite(values, "X")
    return X


def check_moments(X: Any, mean_squares: Array, names: Sequence[str]) -> None:
    """NaN and infinity show in a column's mean square, even from a row without weight."""
    if not mean_squares[mean_squares.argmax()] < _LARGEST:
        check_features(X, names=names)


def check_column(name: str, values: Array) -> None:
    """An error that names the column, if one of its numbers is missing or too large."""
    if _may_overflow(values, ALONE):
        if missing := np.count_nonzero(np.isnan(values)):
            raise missing_values(name, missing)
        if float(abs(values).max()) > _LARGEST:
            raise ValueError(f"Column {name!r} holds infinity, or a value beyond ±{_LARGEST:g}.")


def missing_values(name: str, count: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} has {count} missing value(s) (NaN or null). Fill them, or fit with "
        "missing='fill'."
    )


def as_matrix(X: Any, pool: ThreadPool) -> Matrix:
    """The solvers' view of checked features."""
    if isinstance(X, np.ndarray):
        return Dense(X, pool)
    matrix = Sparse((X.data, X.indices, X.indptr), X.shape, pool)
    if matrix.has_duplicates():
        X = X.copy()
        X.has_canonical_format = False
        X.sum_duplicates()
        return Sparse((X.data, X.indices, X.indptr), X.shape, pool)
    return matrix


def check_numbers(values: Any, name: str, n: int, *, several: bool = False) -> Array:
    """A float64 copy with a finite number for each row, or `several` of them."""
    values = _unwrapped(values)
    if not (type(values) is np.ndarray and values.dtype.kind in "biuf" and values.ndim in (1, 2)):
        values = _given(values, name)
        values = _sklearn().check_array(
            values, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name=name
        )
    if values.ndim != 1 and not several:
        if name != "y":
            raise ValueError(f"{name} must have one dimension, but its shape is {values.shape}.")
        values = _sklearn().column_or_1d(values, warn=True)
    values = np.array(values, np.float64, order="C")
    _check_length(values, name, n)
    if _may_overflow(values.ravel(), ALONE):
        _check_finite(values, name)
    return values


def check_weights(sample_weight: Any, n: int, in_part: bool = False) -> Array:
    """They may all be zero if they are only a part of the data."""
    if sample_weight is None:
        return np.ones(n)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    weights = check_numbers(sample_weight, "sample_weight", n)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not (in_part or weights.any()):
        raise ValueError("sample_weight is zero in every row: at least one must be positive.")
    return weights


def check_offset(offset: Any, n: int, width: int, *, shared: bool) -> Array:
    """A column for each of `width` classes or targets, or no rows. One column may be `shared`."""
    if offset is None:
        return np.empty((0, width))
    offset = np.full(n, offset) if np.isscalar(offset) else offset
    offset = check_numbers(offset, "offset", n, several=True).reshape(n, -1)
    if offset.shape[1] != width and not (shared and offset.shape[1] == 1):
        raise ValueError(f"offset has {offset.shape[1]} column(s), but the model needs {width}.")
    return offset if offset.shape[1] == width else np.tile(offset, width)


def check_labels(y: Any, n: int) -> tuple[Array, Array]:
    """The classes in order, and each row's index among them as a float."""
    if isinstance(y, Categories):
        return _check_coded_labels(y, n)
    y = _unwrapped(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufOU"):
        y = _sklearn().column_or_1d(_given(y, "y"), warn=True)
    _check_length(y, "y", n)
    if y.dtype.kind in "biuf":
        classes = y[[y.argmin(), y.argmax()]]
        codes = y == classes[1]
        if np.count_nonzero(codes) + np.count_nonzero(y == classes[0]) != n:  # not two classes
            classes = np.unique(y)
            codes = np.searchsorted(classes, y)
        if y.dtype.kind == "f" and not all(map(float.is_integer, classes.astype(float).tolist())):
            _check_finite(classes, "y")
            _sklearn().multiclass.check_classification_targets(y)
    else:
        if y.dtype == object and not all(isinstance(label, str) for label in y):
            raise ValueError(
                "Unknown label type in y: it has missing values (None or NaN), mixes text with "
                "numbers, or holds numbers as objects."
            )
        classes, codes = np.unique(y, return_inverse=True)
    return classes, codes.astype(np.float64)


def _check_coded_labels(y: Categories, n: int) -> tuple[Array, Array]:
    _check_length(y.codes, "y", n)
    if y.codes.min() < 0:
        raise ValueError(f"y has a missing value in row {y.codes.argmin()}.")
    levels = np.array(y.levels, object)
    classes = np.unique(levels[np.flatnonzero(np.bincount(y.codes))])
    return classes, np.searchsorted(classes, levels).astype(np.float64)[y.codes]


def _unwrapped(values: Any) -> Any:
    """A series of numbers as an array. Anything else is left as it is."""
    if type(values) is np.ndarray or not hasattr(values, "to_numpy"):
        return values
    dtype: Any = getattr(values, "dtype", None)
    plain = dtype.kind in "biuf" if isinstance(dtype, np.dtype) else hasattr(dtype, "is_float")
    return values.to_numpy() if plain else values


def _sklearn() -> Any:
    import sklearn.utils.multiclass

    return sklearn.utils


def _given(values: Any, name: str) -> Any:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    return values


def _check_length(values: Array, name: str, n: int) -> None:
    if len(values) != n:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n} rows, but {name} has length "
            f"{len(values)}."
        )


def _may_overflow(values: Array, pool: ThreadPool) -> bool:
    """One quick pass. It can be true of sound values too, if their squares add up to overflow."""
    if pool is ALONE:
        return not float(np.vdot(values, values)) < _LARGEST**2

    def squares(start: int, stop: int) -> float:
        return float(np.vdot(values[start:stop], values[start:stop]))

    return not pool.sum(squares, len(values), len(values) / 3) < _LARGEST**2


def _check_finite(values: Array, name: str) -> None:
    _sklearn().assert_all_finite(values, input_name=name)
    if max(float(values.max()), -float(values.min())) > _LARGEST:
        raise ValueError(f"{name} has a value beyond ±{_LARGEST:g}, too large to square.")


def _check_indices(X: Any) -> None:
    """SciPy checks few of these, and its own conversions can crash on the rest."""
    if X.ndim != 2 or X.format not in ("csr", "csc", "bsr", "coo", "lil"):
        return
    if X.format == "coo":
        lists = list(zip(X.coords, X.shape, strict=True))
    elif X.format == "lil":
        lists = [(X.tocsr().indices, X.shape[1])]
    else:
        shape = np.array(X.shape) // getattr(X, "blocksize", 1)
        lines, limit = shape[::-1] if X.format == "csc" else shape
        starts = X.indptr
        rises = len(starts) == lines + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
        if not (rises and starts[-1] <= len(X.indices) == len(X.data)):
            raise ValueError("The sparse X is malformed: indptr does not match its indices.")
        lists = [(X.indices[: starts[-1]], limit)]
    for indices, limit in lists:
        # Negative indices are huge when they are read as unsigned.
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= limit:
            raise ValueError(
                f"The sparse X has indices out of range: they run from {indices.min()} to "
                f"{indices.max()}, but must be from 0 to {limit - 1}."
            )
