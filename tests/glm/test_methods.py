"""The methods that `solver="auto"` picks for special shapes reach the same optimum."""

import numpy as np
import scipy.sparse
from reference import Case, assert_solved


def test_uncorrelated_sparse_columns_get_conjugate_gradients():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((30_000, 3000), density=3e-3, rng=rng, data_sampler=rng.normal)
    case = Case(
        X.tocsr(),
        1.0 * (X @ rng.normal(size=3000) > rng.logistic(size=30_000)),
        "logistic",
        l2=1e-5,
    )
    assert_solved(case, model := case.fit())
    assert model.result_.method == "newton"
