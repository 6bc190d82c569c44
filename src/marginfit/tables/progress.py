"""Counters for long steps. They show in the shell, on a terminal, and leave no trace."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from marginfit.tables.messages import IN_PYTHON


def shows_progress() -> bool:
    return not IN_PYTHON.get() and sys.stderr.isatty()


@contextmanager
def progress(description: str, unit: str) -> Iterator[Callable[[int], object]]:
    """A function to call with each number of units that are done."""
    if not shows_progress():
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=f" {unit}", unit_scale=True, leave=False) as bar:
        yield bar.update
