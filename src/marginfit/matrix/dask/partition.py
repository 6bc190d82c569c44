"""One partition on a worker: what it keeps between tasks, and how a task reads its X.

X is an input of its own to each task, so that Dask can spill it, or never hold it at all.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from marginfit.matrix.dask.statistics import BlockStatistics, checksum_of
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import using_cores

_BYTES_PER_ROW = 80  # about ten numbers
# A value that takes more calls in a row is stored, so that no task grows with the number of steps.
_MOST_REPEATED_CALLS = 10


class Name(NamedTuple):
    """Stands for a value that each partition keeps."""

    number: int


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def on(self, values: Values) -> Any:
        def value_of(given: Any) -> Any:
            return values[given] if isinstance(given, Name) else given

        options = {key: value_of(given) for key, given in self.options.items()}
        return self.function(*map(value_of, self.arguments), **options)

    def names(self) -> list[Name]:
        given = *self.arguments, *self.options.values()
        return [each for each in given if isinstance(each, Name)]


class Values(dict[Name, Any]):
    """A partition's values during one task. Those that it keeps as calls are computed again."""

    def __init__(self, kept: dict[Name, Any]) -> None:
        self._kept = kept

    def __missing__(self, name: Name) -> Any:
        kept = self._kept[name]
        return self.setdefault(name, kept.on(self) if isinstance(kept, Call) else kept)


@dataclass
class Partition:
    n_rows: int
    values: dict[Name, Any]  # each as it is, or as the call that gives it
    steps: tuple[Callable[[Any], Any], ...]  # from the block that Dask gives, to X
    is_reread: bool = True  # whether each task that needs X makes it again
    statistics: BlockStatistics | None = None  # of X when it was first read
    products: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # the latest of each kind
    answer: Any = None

    def __sizeof__(self) -> int:
        """Dask weighs this when it moves a task to another worker."""
        return _BYTES_PER_ROW * self.n_rows


class Recipe:
    """How to make one block. It runs inside each task, so X never travels and is never held."""

    def __init__(self, graph: dict[Any, Any], key: Any) -> None:
        self._graph, self._key = graph, key

    def make(self) -> Any:
        from dask.local import get_sync

        return get_sync(self._graph, self._key)


class Reading:
    """A task's access to its partition's X, which is made at most once."""

    def __init__(self, source: Any, partition: Partition) -> None:
        self._source, self.partition = source, partition
        self.matrices: dict[Any, Any] = {}  # those that this task has made of X
        self.n_uses = 0  # of X, or of a remembered product with it

    @property
    def X(self) -> Any:
        self.n_uses += 1
        return self._made

    @cached_property
    def _made(self) -> Any:
        block = self._source.make() if isinstance(self._source, Recipe) else self._source
        for step in self.partition.steps:
            block = step(block)
        if self.partition.statistics is not None:
            self.partition.statistics.confirm(checksum_of(block))
        return block

    def statistics(self, measure: Callable[[Any], BlockStatistics]) -> BlockStatistics:
        if self.partition.statistics is None:
            self.partition.statistics = measure(self.X)
        return self.partition.statistics


reading: ContextVar[Reading] = ContextVar("reading")


@dataclass(frozen=True)
class Task:
    """Computes the values that are ``pending``, and then answers a question."""

    pending: dict[Name, Call]
    in_use: Collection[Name]
    question: Call

    def advance(self, source: Any, partition: Partition) -> Partition:
        """The partition with its new values and the answer. The old one is left as it was."""
        partition = replace(partition, values=dict(partition.values))
        answer = self.answer(source, partition)
        needed = set(self.in_use)
        for name in sorted(partition.values, reverse=True):  # a call names only earlier values
            if name in needed and isinstance(call := partition.values[name], Call):
                needed.update(call.names())
        kept = {name: value for name, value in partition.values.items() if name in needed}
        return replace(partition, values=kept, answer=answer)

    def answer(self, source: Any, partition: Partition) -> Any:
        """Where X is too large to hold, memory is short, so only what takes X to find is stored."""
        access, values = Reading(source, partition), Values(partition.values)
        token = reading.set(access)
        try:
            with using_cores(1), np.errstate(all="ignore"):
                for name, call in self.pending.items():
                    uses_before = access.n_uses
                    values[name] = call.on(values)
                    is_cheap = access.n_uses == uses_before and partition.is_reread
                    is_short = _depth(call, partition.values) <= _MOST_REPEATED_CALLS
                    partition.values[name] = call if is_cheap and is_short else values[name]
                return self.question.on(values)
        finally:
            reading.reset(token)


def _depth(value: Any, kept: dict[Name, Any]) -> int:
    if not isinstance(value, Call):
        return 0
    return 1 + max(_depth(kept[name], kept) for name in value.names())
