"""Compiles a function that only kernels call no further than they need.

numba would optimise it, with all that it calls, and make machine code that is never run. With
helpers several levels deep, that takes three times as long as the kernels themselves. It would also
start afresh for each caller that has other options.
"""

from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates


class _ForLinking(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *more: Any) -> None:
        super().__init__(typing, target, _ForLinking(target.codegen(), "helper"), *more)


_ANY_CALLER = Flags()
_ANY_CALLER.nrt = True


def register(function: Any, **options: Any) -> Any:
    """Like numba's `register_jitable`: let kernels call `function`, which stays as it is."""
    options |= {"pipeline_class": _Compiler, "no_cpython_wrapper": True}
    usual = templates.make_overload_template(
        function, lambda *_, **__: function, options, False, "never"
    )

    class Template(usual):  # type: ignore[misc, valid-type]
        def _get_impl(self, arguments: Any, named: Any) -> Any:
            with ConfigStack().enter(_ANY_CALLER):
                return super()._get_impl(arguments, named)

    templates.infer_global(function, types.Function(templates.infer(Template)))
    return function
