"""How long steps report their progress to a caller that may show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias

# Given what is done and in what unit, a context in which to call ``advance(units done)``.
Progress: TypeAlias = Callable[[str, str], AbstractContextManager[Callable[[int], object]]]


@contextmanager
def silent(description: str, unit: str) -> Iterator[Callable[[int], object]]:
    yield lambda done: None
