"""One partition on a worker: what it keeps between tasks, and how a task reads its X.

X is an input of its own to each task, so that Dask can spill it, or never hold it at all.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from marginfit.matrix.dask.statistics import BlockStatistics
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import using_cores

_BYTES_PER_ROW = 80  # about ten numbers


class Name(NamedTuple):
    """Stands for a value that each partition keeps."""

    number: int


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def on(self, values: dict[Name, Any]) -> Any:
        def value_of(given: Any) -> Any:
            return values[given] if isinstance(given, Name) else given

        options = {key: value_of(given) for key, given in self.options.items()}
        return self.function(*map(value_of, self.arguments), **options)


@dataclass
class Partition:
    n_rows: int
    values: dict[Name, Any]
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

    @cached_property
    def X(self) -> Any:
        block = self._source.make() if isinstance(self._source, Recipe) else self._source
        for step in self.partition.steps:
            block = step(block)
        if self.partition.statistics is not None:
            self.partition.statistics.confirm(block)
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
        values = dict(partition.values)
        partition = replace(partition, values=values)
        answer = self.answer(source, partition)
        kept = {name: value for name, value in values.items() if name in self.in_use}
        return replace(partition, values=kept, answer=answer)

    def answer(self, source: Any, partition: Partition) -> Any:
        token = reading.set(Reading(source, partition))
        try:
            with using_cores(1), np.errstate(all="ignore"):
                for name, call in self.pending.items():
                    partition.values[name] = call.on(partition.values)
                return self.question.on(partition.values)
        finally:
            reading.reset(token)
