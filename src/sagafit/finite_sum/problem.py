"""What the owner of a finite sum declares about it."""

import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sagafit.penalties import Penalty
from sagafit.theory.arguments import check_count, check_positive
from sagafit.theory.guarantee import Number


@dataclass(frozen=True, eq=False)
class FiniteSum:
    """f(x) = (1/n)·Σ fᵢ(x), plus a penalty if there is one.

    Attributes:
        gradient: `gradient(i, x, *args)` is ∇fᵢ(x), in the shape of x. If numba compiled it, the
            whole loop is compiled.
        n: The number of components. With 1, f is a plain function.
        L: A Lipschitz constant of every component's gradient.
        mu: A constant of strong convexity of the mean. A certificate needs it to be above 0.
        value: `value(i, x, *args)` is fᵢ(x). It is used for reports alone.
        penalty: A `Penalty`, or any convex one as a function `prox(x, step)` or as an object with
            that method and perhaps `value(x)`.
        L_mean: A Lipschitz constant of the mean's gradient. The default is `L`.
        mu_each: A constant of strong convexity of every component. It is the default of `mu`.
        convex: False if some components are not convex. Their mean must be.
        args: Data for the functions. On Dask, they get a block of each collection of n rows, and
            indices into that block.
        batched: If true, the functions take an array of indices and return a row for each.
    """

    gradient: Callable[..., Any]
    n: int = 1
    L: Number = None
    mu: Number = None
    _: KW_ONLY
    value: Callable[..., Any] | None = None
    penalty: Any = None
    L_mean: Number = None
    mu_each: Number = None
    convex: bool = True
    args: tuple[Any, ...] = ()
    batched: bool = False

    def __post_init__(self) -> None:
        prox = (
            None
            if isinstance(self.penalty, Penalty)
            else getattr(self.penalty, "prox", self.penalty)
        )
        for name, function in {
            "gradient": self.gradient,
            "value": self.value,
            "penalty": prox,
        }.items():
            if not callable(function) and (function is not None or name == "gradient"):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}.")
        if not isinstance(self.args, tuple):
            raise TypeError("args must be a tuple. For one argument, write args=(data,).")
        check_count("n", self.n, least=1)
        for name in ("L", "mu", "L_mean", "mu_each"):
            if getattr(getattr(self, name), "ndim", None) == 0:  # a scalar of some array library
                object.__setattr__(self, name, getattr(self, name).item())
            check_positive(name, getattr(self, name), or_zero=name.startswith("mu"))
        rising = [name for name in ("mu_each", "mu", "L_mean", "L") if getattr(self, name)]
        for low, high in itertools.pairwise(rising):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(
                    f"{low} cannot exceed {high}: {getattr(self, low)} > {getattr(self, high)}."
                )
