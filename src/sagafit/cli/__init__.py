"""The `sagafit` command. It imports NumPy and numba only once there is work for them."""

import contextlib
import errno
import gc
import importlib
import io
import os
import sys
from typing import Any

from sagafit.cli.arguments import parser
from sagafit.io.text import printable
from sagafit.theory.status import Halt

NOT_CERTIFIED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(arguments: list[str] | None = None) -> int:
    """Without `arguments`, the process is the command's own."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has mathematical symbols
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        load = _import_quickly if arguments is None else importlib.import_module
        command, size = load(f"sagafit.cli.{options.command}"), getattr(options, "memory", None)
        with load("sagafit.cli.memory").within(size) if size else contextlib.nullcontext():
            done = command.run(options)
        sys.stdout.flush()
        return 0 if done else NOT_CERTIFIED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again
        return PIPE_CLOSED
    except (ValueError, OSError, MemoryError, ImportError, Halt) as error:
        print(f"sagafit: error: {printable(_cause(error))}", file=sys.stderr)
        return NOT_CERTIFIED if isinstance(error, Halt) else BAD_INPUT
    except KeyboardInterrupt:
        print("sagafit: interrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        if arguments is None:
            gc.freeze()  # else Python takes every object apart before it exits


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"A file cannot be written: {error.strerror}. Make room for the output, and for "
            "temporary files, whose folder TMPDIR sets."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename!r}: {error.strerror}."
    return (str(error) or "There is not enough memory.").splitlines()[0]


def _import_quickly(name: str) -> Any:
    # Fits hold BLAS at one thread, so a pool of them would only spin while modules load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # loading numba makes many objects, and no garbage
    return importlib.import_module(name)
