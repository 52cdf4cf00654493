"""Objects that Python and kernels share: a kernel reads their arrays, and sets their numbers.

A struct is passed as one pointer, so it is quick to compile for and to call with. Its `Code` fields
are the addresses of other kernels. That lets one compiled solver serve every loss and every format
of matrix, each of which is compiled apart.
"""

import contextlib
import ctypes
import functools
import inspect
import operator
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array

from sagafit.jit.digest import digest
from sagafit.jit.factory import Array

Vector = Annotated[Array, types.float64[::1]]
Table = Annotated[Array, types.float64[:, ::1]]
Indices = Annotated[Array, types.int64[::1]]
ShortIndices = Annotated[Array, types.uint32[::1]]
Memory = Annotated[Array, types.voidptr]  # an array of any type, as the address of its entries
Pointer = Annotated[Any, types.CPointer(types.float64)]  # Python sees such a field as an array
Integers = Annotated[Any, types.CPointer(types.int64)]
Unsigned = Annotated[Any, types.CPointer(types.uint32)]
Code = int

_NUMBERS = {
    bool: (ctypes.c_bool, types.boolean),
    int: (ctypes.c_int64, types.int64),
    float: (ctypes.c_double, types.float64),
}
_WORD = 8
# After its header, an array has the address of its entries, and a ctypes object that of its fields.
_CONTENT, _DIMENSIONS = object.__basicsize__, object.__basicsize__ + 2 * _WORD


class _Field(NamedTuple):
    offset: int
    kind: Any


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, _Field]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{digest(repr(fields))}")


class _TupleType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"tuple of {item}")


class Struct(ctypes.Structure):
    """Fields start at zero. Arrays must be contiguous, and of their annotated type."""

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"A {type(self).__name__} holds addresses, so it stays in its process.")

    def but(self, **changes: Any) -> Self:
        """A shallow copy."""
        return type(self)(**self.fields() | vars(self) | changes)

    def fields(self) -> dict[str, Any]:
        """Those that kernels see, and that have been set."""
        found = {}
        for name in self._numba_type_.fields:
            with contextlib.suppress(ValueError):
                found[name] = getattr(self, name)
        return found


def struct(kind: Any) -> Any:
    """Lay a `Struct` out. Kernels see the fields that are numbers, arrays or structs."""
    hints = inspect.get_annotations(kind)
    visible = {name: _numba_type(hint) for name, hint in hints.items() if _numba_type(hint)}
    kind._fields_ = [(name, _NUMBERS.get(hints[name], [ctypes.py_object])[0]) for name in visible]
    fields = {name: _Field(getattr(kind, name).offset, visible[name]) for name in visible}
    kind._numba_type_ = _StructType(kind.__name__, fields)
    for name in visible:
        if isinstance(visible[name], _StructType):
            setattr(kind, name, _in_tuple(getattr(kind, name)))
    return kind


def _in_tuple(field: Any) -> property:
    """ctypes will not refer to one of its own objects directly."""
    get, put = field.__get__, field.__set__
    return property(lambda owner: get(owner)[0], lambda owner, value: put(owner, (value,)))


def _numba_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Annotated:
        return typing.get_args(hint)[1]
    if typing.get_origin(hint) is tuple and (item := _numba_type(typing.get_args(hint)[0])):
        return _TupleType(item) if isinstance(item, _StructType) else None
    return _NUMBERS[hint][1] if hint in _NUMBERS else getattr(hint, "_numba_type_", None)


@functools.cache
def address(kernel: Callable[..., Any]) -> Code:
    """Compile a kernel for its annotated arguments. It must return a float."""
    hints = list(inspect.get_annotations(inspect.unwrap(kernel)).values())[:-1]
    arguments = tuple(map(_numba_type, hints))
    dispatcher: Any = kernel
    with global_compiler_lock:
        if arguments not in dispatcher.overloads:
            dispatcher.compile(arguments)
        dispatcher.disable_compile()  # Python's calls then convert their arguments, or fail
    compiled = dispatcher.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def invoke(typing: Any, code: Any, *arguments: Any) -> Any:
    """Call the kernel at an `address`, with arguments of the types that it is annotated with."""
    kinds = [types.unliteral(kind) for kind in arguments]

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.float64, kinds)
        function = builder.inttoptr(given[0], kind.as_pointer())
        values = cgutils.unpack_tuple(builder, given[1], len(kinds))
        status, result = convention.call_function(builder, function, types.float64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, types.StarArgTuple.from_types(kinds)), generate


@intrinsic
def call_python(typing: Any, function: Any, *arguments: Any) -> Any:
    """Call a struct, with structs and their whole arrays. An exception unwinds the kernel."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        objects = [
            context.make_array(kind)(context, builder, value).parent
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(
                arguments, cgutils.unpack_tuple(builder, given[1], len(arguments)), strict=True
            )
        ]
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(given[0], objects)
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)

    return types.void(function, types.StarArgTuple.from_types(arguments)), generate


typeof_impl.register(Struct)(lambda value, context: value._numba_type_)
register_model(_StructType)(models.OpaqueModel)
register_model(_TupleType)(models.OpaqueModel)
unbox(_StructType)(lambda kind, value, context: NativeValue(value))


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Any:
        return kind.fields[name].kind if name in kind.fields else None


def _at(builder: Any, base: Any, offset: Any, kind: Any = cgutils.voidptr_t) -> Any:
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(base, [offset]), kind.as_pointer())


def _fixed(builder: Any, pointer: Any) -> Any:
    """A load that loops may hoist. Python replaces no pointer or struct while a kernel runs."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _slot(context: Any, builder: Any, owner: Any, field: _Field) -> Any:
    number = isinstance(field.kind, types.Number | types.Boolean)
    kind = context.get_data_type(field.kind) if number else cgutils.voidptr_t
    return _at(builder, _fixed(builder, _at(builder, owner, _CONTENT)), field.offset, kind)


@imputils.lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, owner_type: _StructType, owner: Any, name: str) -> Any:
    kind, slot = (
        owner_type.fields[name].kind,
        _slot(context, builder, owner, owner_type.fields[name]),
    )
    if kind == types.voidptr or isinstance(kind, types.CPointer):
        return _fixed(
            builder, _at(builder, _fixed(builder, slot), _CONTENT, context.get_value_type(kind))
        )
    if isinstance(kind, _StructType):
        return _fixed(builder, _at(builder, _fixed(builder, slot), tuple.__basicsize__))
    if not isinstance(kind, types.Array):
        return context.unpack_value(builder, kind, slot)
    held, array = builder.load(slot), context.make_array(kind)(context, builder)
    lengths = builder.load(_at(builder, held, _DIMENSIONS))
    shape = [
        builder.load(_at(builder, lengths, _WORD * k, cgutils.intp_t)) for k in range(kind.ndim)
    ]
    size = cgutils.intp_t(kind.dtype.bitwidth // 8)
    strides = [builder.mul(size, length) for length in shape[1:]] + [size]
    data = builder.load(_at(builder, held, _CONTENT, array.data.type))
    populate_array(array, data, shape, strides, size, meminfo=None, parent=held)
    return array._getvalue()


@imputils.lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].fields[name]
    if not isinstance(field.kind, types.Number | types.Boolean):
        raise TypeError(f"A kernel can set only numbers, which {name} is not.")
    value = context.cast(builder, arguments[1], signature.args[1], field.kind)
    context.pack_value(builder, field.kind, value, _slot(context, builder, arguments[0], field))


@intrinsic
def _length(typing: Any, items: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_at(builder, arguments[0], _CONTENT, ir.IntType(64)))

    return types.int64(items), generate


@intrinsic
def _item(typing: Any, items: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _at(builder, arguments[0], tuple.__basicsize__)
        return builder.load(builder.gep(first, [arguments[1]]))

    return templates.signature(items.item, items, types.int64), generate


@overload(len)
def _len(items: Any) -> Any:
    def length(items: Any) -> int:
        return _length(items)

    return length if isinstance(items, _TupleType) else None


@overload(operator.getitem)
def _getitem(items: Any, index: Any) -> Any:
    def item(items: Any, index: Any) -> Any:
        return _item(items, index)

    return item if isinstance(items, _TupleType) else None
