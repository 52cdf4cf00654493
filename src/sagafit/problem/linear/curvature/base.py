"""What every model of the loss's curvature can do."""

from abc import ABC, abstractmethod

from sagafit.jit import Array


class Curvature(ABC):
    """A Hessian H of the loss, with the problem's penalty. All arrays have the shape of x."""

    @abstractmethod
    def step(self, x: Array, gradient: Array, accuracy: float) -> Array:
        """The s that minimises gradient·s + s·Hs/2 + penalty(x + s).

        An iterative solve may leave about `accuracy` times the first residual.
        """

    @abstractmethod
    def solve(self, residual: Array, free: Array, accuracy: float) -> Array:
        """Solve (H + l2)s = −residual for the intercept and the `free` coefficients."""
