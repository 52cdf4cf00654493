"""Keeps compiled kernels on disk. A fault here may cost a compilation, but never a fit.

numba's own cache trusts its files: a damaged one raises, or is run as machine code. Here each
signature has one file, which starts with a checksum. There is no index for processes to race on.
"""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from sagafit.jit.digest import digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached(dispatcher: Any) -> Any:
    """Give a compiled function a cache. Its name must tell it from every other function."""
    with contextlib.suppress(RuntimeError, OSError):  # no folder can be written
        dispatcher._cache = _KernelCache(getattr(dispatcher, "py_func", dispatcher))
    return dispatcher


class _KernelCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum != self._checksum(payload):
                return None
            symbols, reduced = pickle.loads(payload)
        except Exception:  # unpickling imports modules, which can raise anything
            return None
        # numba would now import its whole compiler. Machine code needs only the symbols it calls.
        rtsys.initialize(context)
        if not all(map(llvm.address_of_symbol, symbols)):
            context.refresh()
        return self._impl.rebuild(context, reduced)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        payload = dumps((_outside_symbols(result.library), self._impl.reduce(result)))
        with contextlib.suppress(OSError):  # the disk is full, or the folder is no longer ours
            self._impl.locator.ensure_cache_path()
            with self._cache_file._open_for_write(self._path(signature, result.codegen)) as file:
                file.write(self._checksum(payload) + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = digest(getattr(signature, "args", signature), codegen.magic_tuple())
        return Path(self.cache_path, f"{self._impl.filename_base}.{variant}.nbc")

    def _checksum(self, payload: bytes) -> bytes:
        """It also fails for a file from another numba, or from before an edit of the source."""
        origin = numba.__version__, self._cache_file._source_stamp
        return hashlib.sha256(repr(origin).encode() + payload).digest()


def _outside_symbols(library: Any) -> list[str]:
    """What the code takes from the process that loads it."""
    module = library._final_module
    values = *module.functions, *module.global_variables
    return [v.name for v in values if v.is_declaration and llvm.address_of_symbol(v.name)]
