"""All the rows of a folder as Dask arrays, read as a sample of them has decided."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginfit.io.dataset import Dataset, read_weights
from marginfit.io.encoder import Encoder, SparseEncoder
from marginfit.io.folder import Folder, Piece
from marginfit.io.folder_sample import RunAll
from marginfit.io.messages import DataWarning, count, quote, warn
from marginfit.io.rows import Rows
from marginfit.io.schema import LibsvmSchema, TableSchema
from marginfit.io.target import UNKNOWN_CLASS, Target
from marginfit.runtime.arrays import Array, Floats, Indices


class _Tally(NamedTuple):
    n_rows: int
    n_unlabelled: int
    class_sizes: Indices
    gaps: Indices  # of each column: missing numbers, or categories that the sample lacks


@dataclass(frozen=True)
class _Reader:
    """What a worker needs to turn a piece into numbers."""

    schema: TableSchema | LibsvmSchema
    target: Target
    weight: str | None

    def tally(self, piece: Piece) -> _Tally:
        rows, y, _, n_unlabelled = self._read(piece, self.schema.columns)
        classes = len(self.target.labels)
        sizes = np.bincount(y if classes else np.zeros(0, np.intp), minlength=classes)
        gaps = np.isnan(self.schema.read(rows)).sum(axis=0) if len(y) else 0
        return _Tally(len(y), n_unlabelled, sizes, gaps + np.zeros(len(self.schema.columns), int))

    def features(self, encoder: Encoder | SparseEncoder, piece: Piece) -> Any:
        return encoder.transform(self.schema.read(self._read(piece, self.schema.columns)[0]))

    def answers(self, piece: Piece) -> Array:
        return self._read(piece, ())[1]

    def weights(self, piece: Piece) -> Floats:
        return self._read(piece, ())[2]

    def _read(self, piece: Piece, columns: tuple[str, ...]) -> tuple[Rows, Array, Floats, int]:
        """The rows that have a target and a weight, both of those, and how many lack a target."""
        # The tally is told once, by the client. A worker would repeat itself at every pass.
        warnings.filterwarnings("ignore", category=DataWarning)
        rows = piece.read([*columns, self.target.name, *filter(None, [self.weight])])
        rows = self.schema.align(rows)
        y = self.target.read(rows)
        labelled = ~np.isnan(y) & ((y != UNKNOWN_CLASS) | (not self.target.labels))
        rows, y = rows.only(labelled), y[labelled]
        weights = np.ones(len(y))
        if self.weight and len(y):
            weights = read_weights(rows, self.weight, self.target.spelling)
        used = weights > 0.0
        y = y[used].astype(np.intp) if self.target.labels else y[used]
        return rows.only(used), y, weights[used], piece.n_rows - int(labelled.sum())


class FolderBlocks:
    def __init__(self, folder: Folder, sample: Dataset, run_all: RunAll) -> None:
        """Read every row once, so that a faulty cell is named before any tuning."""
        self._reader, self._sample = _Reader(sample.schema, sample.target, sample.weight), sample
        tallies = run_all([partial(self._reader.tally, piece) for piece in folder.pieces])
        pairs = zip(folder.pieces, tallies, strict=True)
        self._pieces = [(piece, tally.n_rows) for piece, tally in pairs if tally.n_rows]
        self._total = _Tally(*map(sum, zip(*tallies, strict=True)))  # type: ignore[arg-type]
        self.n_rows = self._total.n_rows
        self._warn()

    def description(self) -> dict[str, Any]:
        """The counts of a summary, which would otherwise be those of the sample."""
        sizes = self._total.class_sizes.tolist()
        return {
            "rows": self.n_rows,
            "classes": dict(zip(self._sample.target.labels, sizes, strict=True)) or None,
            "filled": self._gaps(categorical=False),
        }

    def arrays(self, encoder: Encoder | SparseEncoder) -> tuple[Any, Any, Any]:
        """X, y and the weights, if there are any."""
        width = encoder.transform(self._sample.X[:1]).shape[1]
        X = self._array(partial(self._reader.features, encoder), np.float64, width)
        y = self._array(self._reader.answers, self._sample.y.dtype)
        return X, y, self._array(self._reader.weights, np.float64) if self._reader.weight else None

    def _array(self, read: Callable[[Piece], Any], dtype: Any, *trailing: int) -> Any:
        import dask.array as da
        from dask import delayed

        blocks = [
            da.from_delayed(delayed(partial(read, piece))(), (n_rows, *trailing), dtype)
            for piece, n_rows in self._pieces
        ]
        return da.concatenate(blocks)

    def _gaps(self, *, categorical: bool) -> dict[str, int]:
        schema = self._sample.schema
        columns = zip(schema.columns, schema.levels, self._total.gaps.tolist(), strict=True)
        return {name: n for name, levels, n in columns if n and bool(levels) == categorical}

    def _warn(self) -> None:
        if self._total.n_unlabelled:
            warn(f"Left out for want of a target: {count(self._total.n_unlabelled, 'row')}.")
        for name, n_rows in self._gaps(categorical=True).items():
            warn(
                f"In {count(n_rows, 'row')}, {quote(name)} has a category too rare to be in the "
                "sample, which counts as none of the others. Raise --tune-rows to learn it."
            )
