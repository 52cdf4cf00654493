"""X as the solvers see it: dense or CSR rows behind one set of operations."""

from sagafit.glm.matrix.base import Matrix
from sagafit.glm.matrix.dense import Dense
from sagafit.glm.matrix.sparse import Sparse

__all__ = ["Dense", "Matrix", "Sparse"]
