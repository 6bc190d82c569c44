"""Python's garbage collector, which is slow while many objects that will last are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_collecting = gc.isenabled()
    if was_collecting:  # or a thread that has paused it may resume it first, and it would stay off
        gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
