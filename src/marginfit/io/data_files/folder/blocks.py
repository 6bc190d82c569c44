"""All the rows of a folder as Dask arrays, read as a sample of them has decided."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from marginfit.io.data_files.folder.chunks import Chunk, Folder
from marginfit.io.data_files.folder.sample import RunAll
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.columns.answers import Answers, read_answers
from marginfit.tables.columns.auxiliary import AuxiliaryColumns
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.ranges import extremes_of
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.target import Target
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import DataWarning, count, quote, warn


class _Counts(NamedTuple):
    n_rows: int
    n_unlabelled: int
    class_sizes: Indices
    gaps: Indices  # of each column: missing numbers, or categories that the sample lacks
    extremes: list[Floats]  # of each chunk that has rows
    targets: list[float]  # the least and the greatest of each such chunk


@dataclass(frozen=True)
class _Reader:
    """What a worker needs to turn a chunk into numbers."""

    schema: TableSchema | LibsvmSchema
    target: Target
    weight: str | None
    auxiliary: AuxiliaryColumns

    def count_rows(self, chunk: Chunk) -> _Counts:
        rows, y, _, unlabelled = self._read(chunk, self.schema.sources)
        classes, n_unlabelled = len(self.target.labels), int(unlabelled.sum())
        sizes = np.bincount(y if classes else np.zeros(0, np.intp), minlength=classes)
        if not len(y):
            return _Counts(0, n_unlabelled, sizes, np.zeros(len(self.schema.columns), int), [], [])
        self.auxiliary.read_offset(rows, self.target.spelling)
        X = values_of(self.schema.read(rows))
        gaps = np.isnan(X).sum(axis=0)
        return _Counts(len(y), n_unlabelled, sizes, gaps, [extremes_of(X)], [y.min(), y.max()])

    def features(self, encoder: Any, chunk: Chunk) -> Any:
        return encoder.transform(self.schema.read(self._read(chunk, self.schema.sources).rows))

    def answers(self, chunk: Chunk) -> Array:
        return self._read(chunk, ()).y

    def weights(self, chunk: Chunk) -> Floats | None:
        return self._read(chunk, ()).weights

    def offset(self, chunk: Chunk) -> Floats | None:
        return self.auxiliary.read_offset(self._read(chunk, ()).rows, self.target.spelling)

    def _read(self, chunk: Chunk, columns: tuple[str, ...]) -> Answers:
        # The client warns once, from the counts. A worker would repeat itself at every pass.
        warnings.filterwarnings("ignore", category=DataWarning)
        others = [self.target.name, *filter(None, [self.weight]), *self.auxiliary.names]
        rows = self.schema.align(chunk.read([*columns, *others]))
        return read_answers(rows, self.target, self.weight, self.auxiliary)


class FolderBlocks:
    def __init__(self, folder: Folder, sample: Dataset, run_all: RunAll) -> None:
        """Read every row once, so that a faulty cell is named before any tuning."""
        self._sample = sample
        self._reader = _Reader(sample.schema, sample.target, sample.weight, sample.auxiliary)
        counts = run_all([partial(self._reader.count_rows, chunk) for chunk in folder.chunks])
        pairs = zip(folder.chunks, counts, strict=True)
        self._chunks = [(chunk, each.n_rows) for chunk, each in pairs if each.n_rows]
        self._total = _Counts(*(reduce(add, each) for each in zip(*counts, strict=True)))
        self.extremes = extremes_of(np.vstack(self._total.extremes))
        self.n_rows, self.targets = self._total.n_rows, np.array(self._total.targets)
        self._warn()

    def description(self) -> dict[str, Any]:
        """The counts of a summary, which would otherwise be those of the sample."""
        sizes = self._total.class_sizes.tolist()
        return {
            "rows": self.n_rows,
            "classes": dict(zip(self._sample.target.labels, sizes, strict=True)) or None,
            "filled": self._gaps(categorical=False),
        }

    def arrays(self, encoder: Any) -> tuple[Any, Any, Any]:
        """X, y and the weights, if there are any."""
        width = encoder.transform(self._sample.X[:1]).shape[1]
        X = self._array(partial(self._reader.features, encoder), np.float64, width)
        y = self._array(self._reader.answers, self._sample.y.dtype)
        return X, y, self._array(self._reader.weights, np.float64) if self._reader.weight else None

    def offset(self) -> Any:
        return None if self._sample.offset is None else self._array(self._reader.offset, np.float64)

    def _array(self, read: Callable[[Chunk], Any], dtype: Any, *trailing: int) -> Any:
        import dask.array as da
        from dask import delayed

        blocks = [
            da.from_delayed(delayed(partial(read, chunk))(), (n_rows, *trailing), dtype)
            for chunk, n_rows in self._chunks
        ]
        return da.concatenate(blocks)

    def _gaps(self, *, categorical: bool) -> dict[str, int]:
        schema = self._sample.schema
        columns = zip(schema.columns, schema.levels, self._total.gaps.tolist(), strict=True)
        return {name: n for name, levels, n in columns if n and bool(levels) == categorical}

    def _warn(self) -> None:
        if unlabelled := self._total.n_unlabelled:
            warn(f"Left out because the target is missing: {count(unlabelled, 'row')}.")
        for name, n_rows in self._gaps(categorical=True).items():
            warn(
                f"In {count(n_rows, 'row')}, {quote(name)} has a category too rare to be in the "
                "sample, which counts as none of the others. Raise --tune-rows to learn it."
            )
