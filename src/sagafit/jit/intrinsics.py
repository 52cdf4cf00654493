"""Machine operations that numba has no name for. They work inside kernels only."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load a contiguous array's element by its flat index. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        target = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [target, word(0), word(3), word(1)])

    return types.void(array, types.intp), generate


@intrinsic(prefer_literal=True)
def scratch(typing: Any, count: Any, otherwise: Any) -> Any:
    """A pointer to `count` floats on the stack, or the pointer `otherwise` if `count` is 0.

    Nothing can alias the stack, so the compiler keeps those floats in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if count.literal_value == 0:
            return arguments[1]
        return cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)

    if isinstance(count, types.IntegerLiteral):
        return types.CPointer(types.float64)(count, otherwise), generate


@intrinsic
def flat(typing: Any, array: Any) -> Any:
    """A pointer to a contiguous array's elements, to index them in one dimension."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def at(typing: Any, entries: Any, index: Any) -> Any:
    """A pointer to an entry of a contiguous array, by its flat index, or of another pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = arguments[0]
        if isinstance(entries, types.Array):
            first = context.make_array(entries)(context, builder, first).data
        return builder.gep(first, [arguments[1]])

    return types.CPointer(entries.dtype)(entries, types.intp), generate


@intrinsic
def address_of(typing: Any, entries: Any) -> Any:
    """Of an array's entries, or a pointer's, as a whole number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = arguments[0]
        if isinstance(entries, types.Array):
            first = context.make_array(entries)(context, builder, first).data
        return builder.ptrtoint(first, cgutils.intp_t)

    return types.intp(entries), generate


@intrinsic
def vector(typing: Any, address: Any, count: Any) -> Any:
    """The floats at an address. numba's `carray` does not compile in a `routine`."""
    kind = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), cgutils.intp_t(8)
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, [arguments[1]], [size], size, meminfo=None)
        return array._getvalue()

    return kind(types.intp, types.intp), generate


@intrinsic
def atomic_load(typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _, builder, __, given: builder.load_atomic(
        *given, "seq_cst", 8
    )


@intrinsic
def atomic_add(typing: Any, pointer: Any, change: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "seq_cst")

    return types.int64(pointer, types.int64), generate


@intrinsic
def atomic_swap(typing: Any, pointer: Any, expected: Any, new: Any) -> Any:
    """Compare and swap. Returns whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "seq_cst"), 1)

    return types.boolean(pointer, types.int64, types.int64), generate


@intrinsic
def keep(typing: Any, array: Any) -> Any:
    """numba frees an array after its last use, which pointers into it do not count as."""
    return types.void(array), lambda *_: None


@intrinsic
def borrow(typing: Any, value: Any) -> Any:
    """The same nested tuples, with arrays that are not reference-counted. The caller keeps them.

    Counting is an atomic operation on every slice and call, which can outweigh a short step.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def uncounted(kind: Any, item: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                items = map(uncounted, kind, cgutils.unpack_tuple(builder, item, len(kind)))
                return context.make_tuple(builder, kind, list(items))
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, item)
                array.meminfo = cgutils.get_null_value(array.meminfo.type)
                return array._getvalue()
            context.nrt.incref(builder, kind, item)
            return item

        return uncounted(value, arguments[0])

    return value(value), generate


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def to_bits(typing: Any, number: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate
