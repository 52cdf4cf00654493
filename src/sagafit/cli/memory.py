"""--memory."""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator

from sagafit.jit import store

_POLL = 0.02  # seconds


@contextlib.contextmanager
def within(size: int) -> Iterator[None]:
    """Large arrays go to the store on disk. If the rest passes the cap even so, the work stops."""
    done, exceeded = threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(_POLL):
            if store.spare() < 0:
                exceeded.set()
                _thread.interrupt_main()
                return

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    watcher = threading.Thread(target=watch)
    try:
        with store.capped(size):
            try:
                watcher.start()
                yield
            finally:
                done.set()
                watcher.join()
    except KeyboardInterrupt:
        if not exceeded.is_set():
            raise
        raise MemoryError(
            f"The work needs more than the {size / 1e6:,.0f} MB of --memory, so raise it. A fit "
            "takes about 400 MB, and 150 bytes a row; more with --cv or with many classes."
        ) from None
    finally:
        signal.signal(signal.SIGINT, before)
