"""scikit-learn's path functions. `sagafit.path` is the general one."""

from typing import Any

import numpy as np
import scipy.sparse

# They tell scikit-learn's coordinate descent how to go about it, and do not change the optimum.
_OF_THE_METHOD = ("precompute", "Xy", "copy_X", "coef_init", "check_input", "do_screening")


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float | None = 1e-3,
    alphas: Any = None,
    n_alphas: int = 100,
    return_n_iter: bool = False,
    sample_weight: Any = None,
    **params: Any,
) -> tuple[Any, ...]:
    """`ElasticNet` without an intercept at falling strengths, or `MultiTaskElasticNet` if y is 2-D.

    Args:
        X: As for `fit`.
        y: As for `fit`.
        l1_ratio: The l1 term's share of the penalty.
        eps: The last strength as a share of the first, which zeroes the model.
        alphas: The strengths, or how many.
        n_alphas: How many, if `alphas` is None.
        return_n_iter: Whether to return each fit's iterations too.
        sample_weight: As for `fit`.
        params: Others of the estimator's, such as `positive` and `tol`. `precompute`, `Xy`,
            `copy_X`, `coef_init` and `check_input` have no effect.

    Returns:
        The strengths, the coefficients by task if there are any, column and strength, and the gaps.
    """
    # The estimators hold this function, as their `path`.
    from sagafit.estimators.least_squares import ElasticNet
    from sagafit.estimators.multi_task import MultiTaskElasticNet
    from sagafit.estimators.path import path

    if "fit_intercept" in params:
        raise ValueError("This path has no intercept to return. Use sagafit.path for one.")
    y = y.toarray() if scipy.sparse.issparse(y) else y
    params, tasks = {k: v for k, v in params.items() if k not in _OF_THE_METHOD}, np.ndim(y) > 1
    model = (MultiTaskElasticNet if tasks else ElasticNet)(l1_ratio=l1_ratio, fit_intercept=False)
    model = model.set_params(**params) if params else model
    found = path(model, X, y, n_alphas if alphas is None else alphas, eps, sample_weight)
    coefs = np.moveaxis(found.coefs, 0, -1)
    results = found.alphas, coefs[None] if tasks and coefs.ndim == 2 else coefs, found.gaps
    return (*results, found.iterations.tolist()) if return_n_iter else results


def lasso_path(X: Any, y: Any, **params: Any) -> tuple[Any, ...]:
    """The lasso path of `X` and `y`: `enet_path` with `l1_ratio=1`, which gets the `params`."""
    params["l1_ratio"] = 1.0
    return enet_path(X, y, **params)
