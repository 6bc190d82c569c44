"""The rows of a problem on a Dask cluster: one block for each partition.

``keep`` and ``map`` only note a call. The next question runs those calls and itself as one task
for each partition, so together they read X at most once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from operator import attrgetter, itemgetter
from typing import Any, cast
from weakref import WeakSet

import numpy as np

from marginfit.matrix.dask.cluster import gather, hold, memory_for_blocks
from marginfit.matrix.dask.matrix import WholeMatrix
from marginfit.matrix.dask.partition import Call, Name, Partition, Reading, Task, Values
from marginfit.matrix.design import Design
from marginfit.matrix.rows import Block, Result, Rows
from marginfit.runtime.arrays import Floats, Indices

_BYTES_PER_ENTRY = 12  # in a sparse block; a dense one takes less
_FIRST = Name(0)


class _Workers:
    """What the workers hold for one X: each partition's source of X, and its kept values."""

    def __init__(self, sources: list[Any], partitions: list[Any], *, is_reread: bool) -> None:
        self.sources, self.partitions, self.is_reread = sources, partitions, is_reread
        self.users: WeakSet[Partitions[Any]] = WeakSet()
        self._pending: dict[Name, Call] = {}
        self._answers: dict[Any, list[Any]] = {}
        self._numbers = count(_FIRST.number + 1)

    def keep(self, call: Call) -> Name:
        name = Name(next(self._numbers))
        self._pending[name] = call
        return name

    def ask(self, question: Call) -> list[Any]:
        """A question with nothing but names is put once, since their values never change."""
        if question.options or len(question.names()) < len(question.arguments):
            return self._ask(question)
        if (key := (question.function, question.arguments)) not in self._answers:
            answers = self._ask(question)
            if not isinstance(answers[0], float):  # the caller may change an array
                return answers
            self._answers[key] = answers
        return list(self._answers[key])

    def _ask(self, question: Call) -> list[Any]:
        task = Task(self._pending, {user.name for user in self.users}, question)
        if not self._pending:
            return gather(task.answer, self.sources, self.partitions)
        self.partitions, self._pending = hold(task.advance, self.sources, self.partitions), {}
        return gather(attrgetter("answer"), self.partitions)


class Partitions(Rows[Block]):
    in_memory = None

    def __init__(self, workers: _Workers, name: Name, design: Any) -> None:
        self._workers, self.name, self.design = workers, name, design
        workers.users.add(self)

    @classmethod
    def of(
        cls,
        sources: list[Any],
        check: Callable[[int, Any], Any],
        make_block: Callable[..., Block],
        *columns: list[Any],
    ) -> Partitions[Block]:
        """Blocks made of ``columns``, as yet with no design. X is ``check(n_rows, source)``."""
        partitions = hold(partial(_first_partition, check, make_block), *columns)
        return cls(_Workers(sources, partitions, is_reread=True), _FIRST, None)

    @property
    def is_reread(self) -> bool:
        return self._workers.is_reread

    def __len__(self) -> int:
        return len(self._workers.sources)

    def each(
        self, function: Callable[..., Result], *arguments: Any, **options: Any
    ) -> list[Result]:
        return self._workers.ask(self._call(function, arguments, options))

    def keep(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        return cast(Result, self.map(function, *arguments, **options))

    def map(
        self, function: Callable[..., Result], *arguments: Any, **options: Any
    ) -> Partitions[Result]:
        name = self._workers.keep(self._call(function, arguments, options))
        return Partitions(self._workers, name, self.design)

    def map_design(self, function: Callable[..., Design], *arguments: Any) -> Rows[Block]:
        rows, whole = cast(Partitions[Block], super().map_design(function, *arguments)), self.design
        offsets, intercept = rows.each(attrgetter("design.matrix.offsets", "design.intercept"))[0]
        work = whole.matrix.work_on(np.arange(len(offsets)))
        return rows.sized(whole.n_rows, offsets, work, intercept=intercept)

    def sample(self, one_in: int, ample_rows: int) -> Rows[Block] | None:
        """Some rows of some blocks. They are held in memory if they fit."""
        whole, chosen = self.design.matrix, range(one_in // 2 - 1, len(self), one_in)
        if not (whole.is_reread and chosen) or any(self.each(_has_other_columns)):
            return None
        stride = max(whole.shape[0] // (one_in * ample_rows), 1)
        sample = self.take_partitions(chosen).take_rows(partial(_every_nth_row, stride))
        n_rows = sample.sum(attrgetter("design.n_rows"))
        share = n_rows / whole.shape[0]
        work = share * whole.n_entries, share * whole.gram_work
        if _BYTES_PER_ENTRY * work[0] <= memory_for_blocks():
            sample = sample.held()
        return sample.sized(n_rows, whole.offsets, work, intercept=self.design.intercept)

    def sized(
        self, n_rows: int, offsets: Floats, work: tuple[float, float], *, intercept: bool
    ) -> Partitions[Block]:
        """With the design of all rows, for blocks that have their own."""
        sum_of_squares = partial(self.sum, attrgetter("design.matrix.squares"))
        is_reread = self.is_reread and len(offsets) > 0
        whole = WholeMatrix(n_rows, offsets, work, sum_of_squares, is_reread=is_reread)
        return Partitions(self._workers, self.name, Design(whole, intercept))

    def take_partitions(self, chosen: Sequence[int]) -> Partitions[Block]:
        sources, partitions = self._sources_and_partitions()
        return self._made_of([sources[k] for k in chosen], [partitions[k] for k in chosen])

    def take_rows(self, choose: Callable[[Block], tuple[Indices, Block]]) -> Partitions[Block]:
        """``choose`` gives the places of some of a block's rows, and the block of those alone."""
        sources, partitions = self._sources_and_partitions()
        return self._made_of(sources, hold(partial(_with_rows, choose), partitions))

    def held(self) -> Partitions[Block]:
        """With X made once, and held by the workers."""
        sources, partitions = self._sources_and_partitions()
        sources, partitions = hold(_read, sources, partitions), hold(_as_held, partitions)
        return Partitions(_Workers(sources, partitions, is_reread=False), _FIRST, self.design)

    def _sources_and_partitions(self) -> tuple[list[Any], list[Any]]:
        """Each partition keeps only this block."""
        self.each(bool)  # which runs any calls that are pending
        return self._workers.sources, hold(partial(_only, self.name), self._workers.partitions)

    def _made_of(self, sources: list[Any], partitions: list[Any]) -> Partitions[Block]:
        workers = _Workers(sources, partitions, is_reread=self.is_reread)
        return Partitions(workers, _FIRST, self.design)

    def _call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call:
        named = {key: self._operand(value) for key, value in options.items()}
        return Call(function, (self.name, *map(self._operand, arguments)), named)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Partitions):
            assert value._workers is self._workers, "These values belong to other rows."
            return value.name
        # The call may run later, by when a solver has changed its arrays.
        return value.copy() if isinstance(value, np.ndarray) else value


def _first_partition(check: Any, make_block: Any, *columns: Any) -> Partition:
    n_rows = len(columns[0])
    return Partition(n_rows, {_FIRST: make_block(*columns)}, (partial(check, n_rows),))


def _only(name: Name, partition: Partition) -> Partition:
    return replace(partition, values={_FIRST: Values(partition.values)[name]}, products={})


def _with_rows(choose: Any, partition: Partition) -> Partition:
    places, block = choose(partition.values[_FIRST])
    if len(places) == partition.n_rows:
        return partition
    steps: tuple[Any, ...] = *partition.steps, itemgetter(places)
    return Partition(len(places), {_FIRST: block}, steps, partition.is_reread)


def _read(source: Any, partition: Partition) -> Any:
    return Reading(source, partition).X


def _as_held(partition: Partition) -> Partition:
    return replace(partition, steps=(), is_reread=False)


def _every_nth_row(stride: int, block: Any) -> tuple[Indices, Any]:
    places = np.arange(0, block.design.n_rows, stride)
    matrix = replace(block.design.matrix, shape=(len(places), block.design.n_features))
    return places, block.take_rows(replace(block.design, matrix=matrix), itemgetter(places))


def _has_other_columns(block: Any) -> bool:
    """They were made for all of the block's rows."""
    return block.design.matrix.columns is None
