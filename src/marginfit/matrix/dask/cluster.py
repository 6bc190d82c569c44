"""Runs one small program on every block of rows, through Dask's active client or local scheduler.

Programs are pure, so Dask can recompute whatever a lost worker held. Dask is optional, and is
imported only once a user has passed one of its collections.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np

from marginfit.runtime.threads import checkpoint, using_cores

_SHARE_OF_MEMORY = 0.3


@dataclass(frozen=True, slots=True)
class Slot:
    """Stands for the result of an earlier instruction."""

    index: int


# The position of an input, or a call.
Instruction: TypeAlias = int | tuple[Callable[..., Any], list[Any]]


class _Program:
    def __init__(self, instructions: list[Instruction]) -> None:
        self._instructions = instructions

    def __call__(self, *inputs: Any) -> Any:
        values: list[Any] = []
        with using_cores(1), np.errstate(all="ignore"):
            for instruction in self._instructions:
                if isinstance(instruction, int):
                    values.append(inputs[instruction])
                else:
                    function, operands = instruction
                    given = [values[a.index] if isinstance(a, Slot) else a for a in operands]
                    values.append(function(*given))
        return values[-1]


def gather(program: list[Instruction], inputs: list[Sequence[Any]]) -> list[Any]:
    """The program's result for each block."""
    if (client := active_client()) is not None:
        return list(client.gather(hold(program, inputs)))
    return hold(program, inputs)


def hold(program: list[Instruction], inputs: list[Sequence[Any]]) -> list[Any]:
    """Leave each block's result where it is computed: futures, or with no client the values."""
    checkpoint()
    run = _Program(program)
    if (client := active_client()) is not None:
        return list(client.map(run, *inputs, key=f"marginfit-{_new_name()}", pure=False))
    from dask.base import get_scheduler
    from dask.threaded import get as on_threads

    name, per_block = _new_name(), list(zip(*inputs, strict=True))
    graph = {(name, i): (_Bound(run, values),) for i, values in enumerate(per_block)}
    return list((get_scheduler() or on_threads)(graph, list(graph)))


def hold_delayed(blocks: list[Any]) -> list[Any]:
    """Compute some ``dask.delayed`` values into the form that ``hold`` returns."""
    import dask

    client = active_client()
    return list(client.compute(blocks) if client else dask.compute(*blocks))


def active_client() -> Any:
    if "distributed" not in sys.modules:  # it may not even be installed
        return None
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        return None


def memory_for_blocks() -> float:
    """The bytes of X that may stay in memory, which leaves room for the per-row state."""
    try:
        from distributed.system import MEMORY_LIMIT
    except ImportError:
        raise ImportError(
            "A fit on Dask needs the package distributed. Run: pip install 'marginfit[dask]'"
        ) from None
    client = active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else [{}]
    return _SHARE_OF_MEMORY * sum(worker.get("memory_limit") or MEMORY_LIMIT for worker in workers)


@dataclass(frozen=True, slots=True)
class _Bound:
    """Hides a block's values from Dask, which would search them for keys."""

    run: _Program
    values: tuple[Any, ...]

    def __call__(self) -> Any:
        return self.run(*self.values)


def _new_name() -> str:
    return uuid4().hex
