"""SciPy's BLAS and LAPACK for kernels, and the loops that are quicker inline."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from sagafit.jit.factory import inline
from sagafit.jit.struct import Pointer

N, T, LOWER = map(ord, "NTL")


def _fortran(library: str, name: str) -> Any:
    """It takes Fortran's arguments by value, and returns LAPACK's `info`."""
    symbol = f"sagafit_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def call(typing: Any, *arguments: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in arguments]

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            def reference(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Integer):
                    value = context.cast(builder, value, kind, types.int32)
                by_value = isinstance(kind, types.Number)
                value = cgutils.alloca_once_value(builder, value) if by_value else value
                return builder.bitcast(value, cgutils.voidptr_t)

            info = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
            values = list(map(reference, kinds, cgutils.unpack_tuple(builder, given[0])))
            values += [info] * (library == "lapack")
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)
            return builder.load(info)

        return types.int32(types.StarArgTuple.from_types(kinds)), generate

    return call


dgemv, dgemm, dsyrk = (_fortran("blas", name) for name in ("dgemv", "dgemm", "dsyrk"))
dpotrf, dpotri, dpotrs, dtrtri = (
    _fortran("lapack", name) for name in ("dpotrf", "dpotri", "dpotrs", "dtrtri")
)


@inline
def add(count: int, a: Pointer) -> float:
    total = 0.0
    for i in range(count):
        total += a[i]
    return total


@inline
def dot(count: int, a: Pointer, b: Pointer) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@inline
def axpy(count: int, factor: float, a: Pointer, out: Pointer) -> None:
    for i in range(count):
        out[i] += factor * a[i]


@inline
def fill(count: int, value: float, out: Pointer) -> None:
    for i in range(count):
        out[i] = value


@inline
def copy(count: int, a: Pointer, out: Pointer) -> None:
    for i in range(count):
        out[i] = a[i]
