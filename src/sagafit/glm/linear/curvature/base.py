"""What every model of the loss's curvature can do."""

from abc import ABC, abstractmethod

from sagafit.jit import Array
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend


class Model(ABC):
    """About the Hessian H of the loss, with the problem's penalty. Arrays have the shape of x."""

    @abstractmethod
    def step(self, x: Array, gradient: Array, accuracy: float) -> Array:
        """The s that minimises gradient·s + s·Hs/2 + penalty(x + s).

        An iterative solve may leave about `accuracy` times the first residual.
        """

    def under(self, penalty: Penalty) -> "Model | None":
        """The same H with another strength of the penalty, if it is worth keeping."""
        return None


class Curvature(Model):
    """One that can be exact, and so can correct a dual point."""

    @abstractmethod
    def solve(self, residual: Array, free: Array, accuracy: float, bend: Bend | None) -> Array:
        """Solve (H + l2 + bend)s = −residual for the intercept and the `free` coefficients."""
