"""The rows of a problem, in blocks, and the few calls by which any code reaches them.

A block holds its part of X and all else that belongs to its rows. Code that needs something of all
rows names a function of one block, and gets the sum. It cannot tell whether there is one block in
memory, whose products are shared among threads, or one for each partition on a Dask cluster.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats, Indices

Block = TypeVar("Block")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# An entry for each row, such as the scores. Only a block's functions may read it: on Dask it is
# just the name under which each block keeps its part.
PerRow: TypeAlias = Floats


class Rows(Generic[Block]):
    """A block is a frozen dataclass with a field ``design``. No function may change its arrays."""

    design: Design  # of all rows. Unless they are in memory, it knows its sizes and nothing more
    in_memory: Block | None  # the only block, for a solver that reads single rows or columns

    @abstractmethod
    def each(
        self,
        function: Callable[Concatenate[Block, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> list[Result]:
        """``function(block, ...)`` of each block, in the order of the rows. It must be small."""

    @abstractmethod
    def keep(
        self,
        function: Callable[Concatenate[Block, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Each block keeps its result, and is given it wherever this is passed as an argument."""

    @abstractmethod
    def map(
        self,
        function: Callable[Concatenate[Block, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Rows[Result]:
        """The same rows and columns, with the function's results as their blocks."""

    def sum(
        self,
        function: Callable[Concatenate[Block, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """The total of a number or an array, or of each part of a tuple of them."""
        total: Any
        total, *others = self.each(function, *arguments, **options)
        for other in others:
            total = _add(total, other)
        result: Result = total
        return result

    def map_design(self, function: Callable[..., Design], *arguments: Any) -> Rows[Block]:
        """The same rows with other columns: ``function(design, ...)`` of each block's design."""
        return self.map(_with_design, function, *arguments)

    def take_columns(self, columns: Indices) -> Rows[Block]:
        if len(columns) == self.design.n_columns:
            return self
        return self.map_design(Design.take_columns, columns)

    @abstractmethod
    def sample(self, one_in: int, ample_rows: int) -> Rows[Block] | None:
        """An evenly spread share of the rows, or None if a pass over all is not much dearer.

        The blocks need a method ``take_rows(design, take)``, which may return None.
        """


class InMemory(Rows[Block]):
    in_memory: Any

    def __init__(self, block: Any) -> None:
        self.in_memory, self.design = block, block.design

    def keep(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        return function(self.in_memory, *arguments, **options)

    sum = keep

    def each(
        self, function: Callable[..., Result], *arguments: Any, **options: Any
    ) -> list[Result]:
        return [function(self.in_memory, *arguments, **options)]

    def map(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Rows[Result]:
        return InMemory(function(self.in_memory, *arguments, **options))

    def sample(self, one_in: int, ample_rows: int) -> Rows[Block] | None:
        if (matrix := self.design.matrix.every_nth_row(one_in)) is None:
            return None
        design = replace(self.design, matrix=matrix)
        block = self.in_memory.take_rows(design, lambda array: array[::one_in].copy())
        return None if block is None else InMemory(block)


def _with_design(block: Any, function: Callable[..., Design], *arguments: Any) -> Any:
    return replace(block, design=function(block.design, *arguments))


def _add(left: Any, right: Any) -> Any:
    return tuple(map(_add, left, right)) if isinstance(left, tuple) else left + right
