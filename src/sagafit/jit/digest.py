"""A hash of everything that goes into a kernel, which is the same in every process."""

import collections
import contextlib
import enum
import functools
import hashlib
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
from numba import types
from numba.core.typing.templates import builtin_registry
from numba.extending import is_jitted

# numba has its own code for what these define, so the name says all.
_LIBRARIES = {"builtins", "llvmlite", "numba", "numpy", "scipy"}
_LITERALS = (NoneType, int, float, complex, str, bytes, slice, range, np.dtype)
# What decides the behaviour of a named tuple's class, an enumeration, a jitclass and a vectorize.
_DEFINING = "_fields", "_field_defaults", "_member_map_", "class_type", "_dispatcher", "__wrapped__"


def digest(*parts: Any) -> str:
    """Hash constants, numba's types, and functions with everything that they can reach."""
    return hashlib.sha256(_Walk().text(parts).encode()).hexdigest()[:16]


class _Walk:
    """Numbers each function and module that it meets, and describes it once."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self.waiting: collections.deque[FunctionType] = collections.deque()
        self.names: set[str] = set()
        self.modules: dict[ModuleType, set[str]] = {}  # with the attributes already described

    def text(self, root: Any) -> str:
        lines = [self.describe(root)]
        while True:
            while self.waiting:
                lines.append(self.function(self.waiting.popleft()))
            # A module can be renamed or passed on, so any name in any function may be its member.
            members = [self.new_members(module) for module in list(self.modules)]
            if not any(members):
                return "\n".join(lines)
            lines.append(self.describe(members))

    def new_members(self, module: ModuleType) -> dict[str, Any]:
        names = (self.names & {*vars(module), *dir(module)}) - self.modules[module]
        self.modules[module] |= names
        return {name: getattr(module, name, None) for name in sorted(names)}

    def function(self, function: FunctionType) -> str:
        code, names = _read(function.__code__)
        self.names.update(names)
        scope = function.__globals__
        reached = [scope[name] for name in names if name in scope]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                reached.append(cell.cell_contents)
        if function.__defaults__ or function.__kwdefaults__:
            reached += function.__defaults__, function.__kwdefaults__
        overloads = dict.fromkeys(map(self.overload, _overloads.of(function)))
        return " ".join([code, *map(self.describe, reached), *overloads])

    def overload(self, template: Any) -> str:
        """`register_jitable` and `overload` keep options and code apart from the function."""
        return self.describe(template._overload_func) + self.describe(template._jit_options)

    def describe(self, part: Any) -> str:
        if isinstance(part, FunctionType) and not _of_a_library(part.__module__):
            if part not in self.numbers:
                self.waiting.append(part)
            return f"#{self.numbers.setdefault(part, len(self.numbers))}"
        if isinstance(part, enum.Enum):
            return f"{part.name}={self.describe(part.value)}"
        if isinstance(part, _LITERALS):
            return repr(part)
        if isinstance(part, tuple | list):
            return f"{getattr(part, '_fields', '')}({','.join(map(self.describe, part))})"
        if isinstance(part, dict):
            return self.describe(list(part.items()))
        if isinstance(part, set | frozenset):
            return str(sorted(map(self.describe, part)))
        if isinstance(part, np.ndarray | np.generic):
            content = hashlib.sha256(part.tobytes()).hexdigest()
            return f"{part.dtype} {part.shape} {part.strides} {content}"
        if type(part) is ModuleType:
            if not _of_a_library(part.__name__):
                self.modules.setdefault(part, set())
            return part.__name__
        if isinstance(part, CodeType):
            return _read(part)[0]
        return self.describe(_definition(part))


def _definition(part: Any) -> tuple[Any, ...]:
    """The simpler things that an object stands for."""
    if is_jitted(part):
        declared = () if part._can_compile else list(map(str, part.nopython_signatures))
        return part.py_func, part.targetoptions, part.locals, declared
    if isinstance(part, types.BaseTuple):
        return getattr(part, "instance_class", None), *part
    if isinstance(part, types.ClassType):
        return part.struct, part.jit_methods, part.jit_props, part.jit_static_methods
    if isinstance(part, types.Type):
        return (str(part),)
    module = getattr(part, "__module__", None)
    name = module, getattr(part, "__name__", type(part).__name__)
    if _of_a_library(module):
        return name
    return *name, *(getattr(part, attribute, None) for attribute in _DEFINING)


def _of_a_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


@functools.cache
def _read(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """Its hash, and the global and attribute names in it and in the functions nested in it."""
    nested = [_read(inner)[1] for inner in code.co_consts if isinstance(inner, CodeType)]
    arguments = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_freevars
    text = f"{code.co_code.hex()} {code.co_exceptiontable.hex()} {code.co_names} {arguments}"
    return digest(text, code.co_consts), tuple(sorted(set(code.co_names).union(*nested)))


class _Overloads:
    """An index of numba's list of overloads, which only grows."""

    def __init__(self) -> None:
        self.templates: dict[int, list[Any]] = {}
        self.indexed = 0

    def of(self, function: FunctionType) -> list[Any]:
        first = self.indexed
        added = builtin_registry.globals[first:]
        for overloaded, kind in added:
            found = [t for t in getattr(kind, "templates", ()) if hasattr(t, "_overload_func")]
            self.templates.setdefault(id(overloaded), []).extend(found)
        self.indexed = first + len(added)
        return self.templates.get(id(function), [])


_overloads = _Overloads()
