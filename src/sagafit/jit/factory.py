"""Turns plain functions into kernels that load from numba's disk cache.

numba misses its cache when a kernel takes or closes over another compiled function, and does not
notice when an inlined function changes. So formulas stay plain functions, and each kernel is named
after a digest of all the code that goes into it.
"""

import dataclasses
import functools
import hashlib
import logging
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, register_jitable

Array: TypeAlias = np.ndarray[Any, Any]
Function = TypeVar("Function", bound=Callable[..., Any])
EPSILON = float(np.finfo(np.float64).eps)

# Sums may be reordered. `nnan` and `ninf` stay off: they would delete tests for non-finite values.
_REORDER = {"contract", "reassoc", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """Let kernels call `function`. It stays callable from Python."""
    return register_jitable(fastmath=_REORDER, forceinline=True, **_OPTIONS)(function)


def exact(function: Function) -> Function:
    """Like `inline`, for a formula whose accuracy depends on the order of its operations."""
    return register_jitable(fastmath={"contract"}, forceinline=True, **_OPTIONS)(function)


def strict(function: Function) -> Function:
    """Like `exact`, with every operation rounded as Python rounds it."""
    return register_jitable(fastmath=False, forceinline=True, **_OPTIONS)(function)


class Formulas(ModuleType):
    """Inline functions and constants that a kernel is specialised on.

    It is a module because numba resolves a module's attributes while it compiles.
    """

    def __init__(self, **members: Any) -> None:
        super().__init__(digest(*members, *members.values()))
        vars(self).update(members)

    def __reduce__(self) -> tuple[Any, ...]:
        # numba pickles what a kernel closes over to make its cache key.
        return str, (self.__name__,)


def kernel(build: Callable[..., Any], **options: Any) -> Callable[..., Callable[..., Any]]:
    """Decorate a function that takes `Formulas` and returns the loop to compile for them."""

    @functools.wraps(build)
    @functools.cache
    def specialised(*formulas: Formulas) -> Callable[..., Any]:
        loop = build(*formulas)
        # A cache file for each variant: processes that compile at once cannot mix up its entries.
        loop.__qualname__ = loop.__name__ = (
            f"{build.__name__}_{digest(loop.__module__, repr(options), loop, *formulas)}"
        )
        try:
            return compiled(loop, cache=True, **options)
        except RuntimeError:  # no writable folder for the cache
            return compiled(loop, **options)

    return specialised


def piece(build: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """A kernel that Python can call, and that other kernels inline."""
    return kernel(build, forceinline=True)


def plain(specialised: Any, *formulas: Any) -> Callable[..., Any]:
    """A kernel's loop as a Python function."""
    return specialised.__wrapped__(*formulas)


def compiled(loop: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return numba.njit(nogil=True, fastmath=_REORDER, **_OPTIONS, **options)(loop)


def is_compiled(function: Any) -> bool:
    """Whether kernels can call the user's function."""
    return is_jitted(function) and not function.targetoptions.get("forceobj")


def parameters_of(formulas: Any) -> tuple[float, ...]:
    """The further arguments of a loss's or a penalty's functions: its fields, if it has any."""
    fields = dataclasses.astuple(formulas) if dataclasses.is_dataclass(type(formulas)) else ()
    return tuple(map(float, fields))


def digest(*parts: Any) -> str:
    """Hash functions with everything that they refer to, and constants."""
    seen: set[Any] = set()
    text = "\n".join(line for part in parts for line in _describe(part, seen))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _describe(part: Any, seen: set[Any]) -> Iterator[str]:
    part = getattr(part, "__wrapped__", part)
    if isinstance(part, FunctionType) and part not in seen:
        seen.add(part)
        named = [part.__globals__.get(name) for name in part.__code__.co_names]
        closed_over = [cell.cell_contents for cell in part.__closure__ or ()]
        for reference in (part.__code__, part.__defaults__, *named, *closed_over):
            yield from _describe(reference, seen)
    elif isinstance(part, CodeType):
        yield f"{part.co_code.hex()} {part.co_names}"
        yield from _describe(part.co_consts, seen)
    elif isinstance(part, tuple):
        for item in part:
            yield from _describe(item, seen)
    elif isinstance(part, ModuleType):
        yield part.__name__
    elif isinstance(part, int | float | str):
        yield repr(part)
    elif isinstance(part, np.ndarray | np.generic):
        yield part.tobytes().hex()


class _CompileNotice(event.Listener):
    """Says once why a fit waits."""

    given = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        ours = str(dispatcher.__module__).startswith("sagafit.") and dispatcher.stats.cache_path
        if ours and not self.given:
            self.given = True
            logging.getLogger("sagafit").warning(
                "sagafit is compiling kernels for this kind of problem. It keeps them on disk, "
                "so later runs start at once."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
