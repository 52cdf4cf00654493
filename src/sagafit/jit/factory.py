"""Turns plain functions into kernels that load from numba's disk cache.

numba misses its cache when a kernel takes or closes over another compiled function, and does not
notice when an inlined function changes. So formulas stay plain functions, and each kernel is named
after a digest of all the code that goes into it.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

from sagafit.jit.cache import cached
from sagafit.jit.digest import digest
from sagafit.jit.pipeline import register

Array: TypeAlias = np.ndarray[Any, Any]
Function = TypeVar("Function", bound=Callable[..., Any])
EPSILON = float(np.finfo(np.float64).eps)

# Sums may be reordered. `nnan` and `ninf` stay off: they would delete tests for non-finite values.
_REORDER = {"contract", "reassoc", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def floats(array: Array) -> Array:
    """As kernels take it: float64, contiguous and writeable. It is copied only if need be."""
    return np.require(array, np.float64, ("C", "W"))


def inline(function: Function) -> Function:
    """Let kernels call `function`. It stays callable from Python."""
    return register(function, fastmath=_REORDER, forceinline=True, **_OPTIONS)


def routine(function: Function) -> Function:
    """Like `inline`, for a function that is long or has many callers. It cannot allocate."""
    return register(function, fastmath=_REORDER, _nrt=False, **_OPTIONS)


def exact(function: Function) -> Function:
    """Like `inline`, for a formula whose accuracy depends on the order of its operations."""
    return register(function, fastmath={"contract"}, forceinline=True, **_OPTIONS)


def strict(function: Function) -> Function:
    """Like `exact`, with every operation rounded as Python rounds it."""
    return register(function, fastmath=False, forceinline=True, **_OPTIONS)


class Formulas(ModuleType):
    """Inline functions and constants that a kernel is specialised on.

    It is a module because numba resolves a module's attributes while it compiles.
    """

    def __init__(self, **members: Any) -> None:
        super().__init__(digest(members))
        vars(self).update(members)

    @property
    def __wrapped__(self) -> dict[str, Any]:
        """A kernel's digest reads the members afresh: they may call what was defined later."""
        return {name: member for name, member in vars(self).items() if not name.startswith("__")}

    def __reduce__(self) -> tuple[Any, ...]:
        # numba pickles the types of a function's arguments.
        return str, (self.__name__,)


def kernel(build: Callable[..., Any], **options: Any) -> Callable[..., Callable[..., Any]]:
    """Decorate a function that takes `Formulas` and returns the loop to compile for them."""

    @functools.wraps(build)
    @functools.cache
    def specialised(*formulas: Formulas) -> Callable[..., Any]:
        loop = build(*formulas)
        content = digest(loop.__module__, loop, formulas, options, _OPTIONS, _REORDER)
        loop.__qualname__ = loop.__name__ = f"{build.__name__}_{content}"
        return cached(compiled(loop, **options))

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
    fields = dataclasses.fields(formulas) if dataclasses.is_dataclass(type(formulas)) else ()
    return tuple(float(getattr(formulas, field.name)) for field in fields)


@functools.cache
def unpacker(count: int) -> Callable[..., Any]:
    """For kernels: the tuple of an array's first `count` entries."""
    if count == 0:
        return inline(lambda entries: ())
    earlier = unpacker(count - 1)
    return inline(lambda entries: earlier(entries) + (entries[count - 1],))  # noqa: RUF005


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
