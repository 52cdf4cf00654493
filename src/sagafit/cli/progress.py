"""A line on standard error that says what is going on, if that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from sagafit.runs.progress import bar


@contextlib.contextmanager
def progress(first: str, *, hidden: bool = False) -> Iterator[Callable[[str], None]]:
    """For work of unknown length."""
    if hidden or not sys.stderr.isatty():
        yield lambda words: None
        return
    with bar() as update:
        update(None, first)
        yield lambda words: update(None, words)
        update(1, None)
