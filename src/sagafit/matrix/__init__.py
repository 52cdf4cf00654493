"""X as the solvers see it: dense or CSR rows behind one set of operations."""

from sagafit.matrix.base import Matrix
from sagafit.matrix.dense import Dense
from sagafit.matrix.sparse import Sparse

__all__ = ["Dense", "Matrix", "Sparse"]
