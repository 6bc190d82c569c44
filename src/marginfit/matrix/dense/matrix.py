"""A dense X, in either order and either float width."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from marginfit.matrix.base import Matrix, Segments
from marginfit.matrix.dense import block_loops, loops
from marginfit.matrix.dense.tiled_gram import BLAS_SPEEDUP, tiled_gram
from marginfit.runtime.arrays import Array, Floats, Indices, read_only
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import count_parts
from marginfit.runtime.vectors import contiguous, share_in_use, summed

# Rows this short do not fill a vector register, so a small array is better stored by columns.
_SHORT_ROW = 32
_FAR = 1e4
_SMALL_ARRAY = 2**21
# Up to this many entries NumPy is as fast, on a centred copy, and nothing needs compiling.
_COPIED_ARRAY = 2**15
# Our loops are slow on short columns, so there it is as fast up to this many (paths on colon).
_COPIED_SHORT_COLUMNS = 2**17
# A pass over more entries waits for memory, and is quicker in float32 (the hinge on Fashion-MNIST).
_CACHED_ARRAY = 2**22
_LARGEST_COPY = 2**28  # 1 GB in float32
_TILE_ROWS = 2048
# A certificate asks for the first Xw again, after one step from zero (ridge on ijcnn1). Beside rows
# this long, remembering each later one costs nothing.
_LONG_ROW = 256
# Up to this many columns, our own loop takes XᵀDX faster than BLAS (the logistic path on spam).
_NARROW = 128
# Up to this many, float32 would not speed that loop up.
_FLOAT64_WIDTH = 33
# A product with several vectors does so many multiply-adds while one with one reads an entry.
_BLOCK_SPEEDUP = 4.0
# A part that reads fewer entries in a row from each line takes up to three times as long for each.
_LEAST_RUN = 2048


class Dense(Matrix):
    has_float32_gram = True

    def __init__(self, values: Array, offsets: Floats) -> None:
        self._by_rows = not values.flags.f_contiguous
        self._lines = read_only(np.ascontiguousarray(values) if self._by_rows else values.T)
        self._values = self._lines if self._by_rows else self._lines.T
        along, across = (offsets, None) if self._by_rows else (None, offsets)
        self._centred_lines = self._lines, along, across
        self.offsets, self.skips_rows = offsets, self._by_rows
        self.shape: tuple[int, int] = values.shape
        self.n_entries = values.size
        has_short_columns = not self._by_rows and self.shape[0] < self.shape[1]
        most_copied = _COPIED_SHORT_COLUMNS if has_short_columns else _COPIED_ARRAY
        self._is_copied = values.size <= most_copied
        self._last_product: tuple[bytes, Floats] | None = None
        self._copying = threading.Lock()
        self.gram_work = _gram_work(*self.shape)

    @classmethod
    def of(cls, values: Array, *, centre: bool) -> Dense:
        n_rows, n_columns = values.shape
        is_better_by_columns = n_columns <= _SHORT_ROW and values.size <= _SMALL_ARRAY
        if is_better_by_columns:
            values = contiguous(values.T).T
        if not centre:
            return cls(values, np.zeros(n_columns))
        # Means are measured from the first row, so that a constant column becomes exactly zero.
        moved = cls(values, values[0].astype(np.float64))
        if not (moved._by_rows and values.size > _SMALL_ARRAY):
            means = moved.offsets + moved.rmatvec(np.ones(n_rows)) / n_rows
            return cls(moved._values, _unless_far_from_most(means, values))
        sums, squares = moved._sums_and_squares()
        with np.errstate(all="ignore"):  # the caller refuses squares that are not finite
            offsets = _unless_far_from_most(moved.offsets + sums / n_rows, values)
            matrix, shift = cls(moved._values, offsets), offsets - moved.offsets
            # No row is further from the mean than √n standard deviations, so little cancels.
            matrix.squares = np.maximum(squares - shift * (2.0 * sums - n_rows * shift), 0.0)
        return matrix

    def work_on(self, columns: Indices) -> tuple[float, float]:
        return self.shape[0] * len(columns), _gram_work(self.shape[0], len(columns))

    def matvec(self, weights: Floats) -> Floats:
        last = self._last_product
        if weights.ndim == 1 and last is not None and last[0] == weights.tobytes():
            return last[1].copy()
        product = self._product(weights, each_line=self._by_rows)
        if weights.ndim == 1 and (last is None or self.shape[1] >= _LONG_ROW):
            self._last_product = weights.tobytes(), product.copy()
        return product

    def rmatvec(self, duals: Floats) -> Floats:
        return self._product(duals, each_line=not self._by_rows)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        if curvature.ndim == 2:
            return np.column_stack([self.gram_diagonal(each) for each in curvature.T.copy()])
        return self._product(curvature, each_line=not self._by_rows, squared=True)

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        width, n_rows = self.shape[1] + ones, self.shape[0]
        if self._is_copied:
            tile = self._centred_columns[:width] * np.sqrt(np.maximum(curvature, 0.0))
            return tile @ tile.T
        is_narrow = 0 < width <= _NARROW
        if is_narrow and (n_rows <= _TILE_ROWS or 3 * np.count_nonzero(curvature > 0.0) > n_rows):
            columns = self._values.T, None, self.offsets
            return _narrow_gram(columns, curvature, width, rough=rough and width > _FLOAT64_WIDTH)
        rows = (curvature > 0.0).nonzero()[0]
        roots = np.sqrt(curvature[rows])

        def make_tile(part: slice, space: Array) -> Array:
            return self._tile(rows[part], roots[part], space, width)

        return tiled_gram(make_tile, len(rows), width, np.float32 if rough else np.float64)

    def gram_of_scaled(
        self, columns: Indices, scales: Floats, scale_of: Indices, *, rough: bool
    ) -> Floats:
        """XᵀX, where column m of X is ``columns[m]`` or else 1, times ``scales[scale_of[m]]``."""

        def tile(rows: slice, space: Array) -> Array:
            given = self._values.T, self.offsets, columns, scales, scale_of, rows.start
            loops.scale_columns(count_parts(space.size), *given, space.reshape(len(columns), -1))
            return space.reshape(len(columns), -1).T

        return tiled_gram(tile, self.shape[0], len(columns), np.float32 if rough else np.float64)

    def row_gram(self, scale: Floats) -> Floats:
        if self.shape[0] <= _NARROW and self.n_entries > _COPIED_ARRAY:
            rows = self._values, self.offsets, None
            return _narrow_gram(rows, scale, self.shape[0], rough=False)
        roots = np.sqrt(scale)

        def tile(part: slice, _: Array) -> Array:
            centred: Array = self._values[:, part] - self.offsets[part]
            centred *= roots[part]
            return centred.T

        return tiled_gram(tile, self.shape[1], self.shape[0], np.float64)

    def take_columns(self, columns: Indices) -> Dense:
        lines = self._take(columns, axis=int(self._by_rows))
        part = Dense(lines if self._by_rows else lines.T, self.offsets[columns])
        if "squares" in vars(self):
            part.squares = self.squares[columns]
        return part

    def every_nth_row(self, n: int) -> Dense:
        return Dense(self._values[::n].copy(order="K"), self.offsets)

    def small_copy(self, *, ones: bool) -> Floats | None:
        if not self._is_copied:
            return None
        return self._centred_columns[: self.shape[1] + ones].T

    def stored_values(self) -> tuple[Array, Floats]:
        return self._values, self.offsets

    def stored_rows(self) -> Segments | None:
        if not self._by_rows:
            return None
        starts = np.arange(self.shape[0] + 1, dtype=np.uint64) * np.uint64(self.shape[1])
        return Segments(self._lines.reshape(-1), None, starts)

    def rows_in_float32(self) -> Segments | None:
        rows = self.stored_rows()
        is_worth_it = _CACHED_ARRAY < self.n_entries <= _LARGEST_COPY
        if rows is None or self._lines.dtype == np.float32 or not is_worth_it:
            return None
        with self._copying:  # the classes of one fit ask for it side by side
            return rows._replace(values=self._values_in_float32)

    def dense_rows(self, start: int, stop: int) -> Floats:
        rows: Floats = self._values[start:stop] - self.offsets
        return rows

    def scaled_columns(self, columns: Indices, row_scale: Floats) -> Segments:
        lines = self._values.T[columns].astype(np.float64, order="C", copy=False)
        lines -= self.offsets[columns, None]
        lines *= row_scale
        return Segments(lines.ravel(), None, np.arange(len(columns) + 1) * self.shape[0])

    @cached_property
    def _centred_columns(self) -> Floats:
        """And then a line of ones."""
        lines = np.empty((self.shape[1] + 1, self.shape[0]))
        np.subtract(self._values.T, self.offsets[:, None], out=lines[:-1])
        lines[-1] = 1.0
        return lines

    @cached_property
    def _values_in_float32(self) -> Array:
        (n_rows, width), space = self.shape, np.empty(self.n_entries, np.float32)
        self._tile(np.arange(n_rows), np.ones(n_rows), space, width)
        return read_only(space)

    def _sums_and_squares(self) -> Floats:
        """Of the columns of a matrix stored by rows, in one pass."""
        shape = 2, self.shape[1]
        return summed(loops.sums_and_squares, self.n_entries, shape, self._lines, self.offsets)

    def _take(self, chosen: Indices, axis: int) -> Array:
        parts = count_parts((size := self.shape[0] * len(chosen)) / 4)
        if self._is_copied or (parts == 1 and (axis == 0 or size <= _COPIED_ARRAY)):
            return self._lines.take(chosen, axis)
        shape = (self.shape[0], len(chosen)) if axis else (len(chosen), self.shape[0])
        out, chosen = np.empty(shape, self._lines.dtype), np.arange(self.shape[1])[chosen]
        loops.copy_part(parts, self._lines, chosen, axis, out)
        return out

    def _product(self, vector: Floats, *, each_line: bool, squared: bool = False) -> Floats:
        if self._is_copied:
            with np.errstate(all="ignore"):  # as in the loops
                columns = self._centred_columns[:-1]
                lines = columns.T if self._by_rows == each_line else columns
                return (lines * lines if squared else lines) @ vector
        if vector.ndim == 2 and 0 < vector.shape[1] <= 2 and self.n_entries <= _SMALL_ARRAY:
            products = [self._product(each, each_line=each_line) for each in vector.T.copy()]
            return np.stack(products, axis=1)
        if vector.ndim == 2:
            return self._dot_block(vector) if each_line else self._add_block(vector)
        (count, length), given = self._lines.shape, (self._centred_lines, vector, squared)
        work = self.n_entries if each_line else self.n_entries * share_in_use(vector)
        least = work * _LEAST_RUN / length if count < length else 0.0
        if each_line:
            return _shared(loops.dot_each, work, (count,), count < length, *given, least=least)
        return _shared(loops.add_up, work, (length,), count >= length, *given, least=least)

    def _dot_block(self, block: Array) -> Array:
        (count, length), width = self._lines.shape, block.shape[1]
        work = self.n_entries * width / _BLOCK_SPEEDUP
        given = self._centred_lines, contiguous(block)
        return _shared(block_loops.dot_each, work, (count, width), count < length, *given)

    def _add_block(self, block: Array) -> Array:
        (count, length), block = self._lines.shape, contiguous(block)
        chosen = np.arange(count) if self._by_rows else np.flatnonzero(block.any(axis=1))
        work, shape = (
            len(chosen) * length * block.shape[1] / _BLOCK_SPEEDUP,
            (length, block.shape[1]),
        )
        given = *self._centred_lines, chosen, block
        return _shared(block_loops.add_up, work, shape, len(chosen) >= length, *given)

    def _tile(self, rows: Indices, roots: Floats, space: Array, width: int) -> Array:
        """The rows listed, centred and scaled, in ``space``. Any further column is the roots."""
        given = count_parts(space.size), self._lines, self.offsets, rows, roots
        if self._by_rows:
            loops.tile_from_rows(*given, tile := space.reshape(len(rows), width))
        else:
            loops.tile_from_columns(*given, space.reshape(width, len(rows)))
            tile = space.reshape(width, len(rows)).T
        tile[:, self.shape[1] :] = roots[:, None]
        return tile


def _gram_work(n_rows: int, width: int) -> float:
    return n_rows * width * (1.0 + width / (2.0 * BLAS_SPEEDUP))


def _narrow_gram(lines: loops.Centred, weights: Floats, width: int, *, rough: bool) -> Floats:
    padded, kind = -(-width // 3) * 3, np.float32 if rough else np.float64
    work = _gram_work(len(weights), len(lines[0])) / (3.0 if rough else 1.0)
    given = *lines, weights, width, np.dtype(kind)
    return summed(loops.narrow_gram, work, (padded, padded), *given)[:width, :width]


def _shared(
    loop: Callable[..., Any], work: float, shape: tuple[int, ...], overlaps: bool, *given: Any,
    least: float = 0.0,
) -> Array:  # fmt: skip
    """A loop's result. Unless its parts' results overlap, they all write to one array."""
    if overlaps:
        return summed(loop, work, shape, *given, least=least)
    loop(count_parts(work, least), *given, (out := np.empty(shape))[None])
    return out


def _unless_far_from_most(means: Floats, values: Array) -> Floats:
    """One huge entry drags a mean so far that centring would cost the other rows their digits.

    The median of three rows then takes its place.
    """
    if not np.abs(means).max(initial=0.0) > _FAR:
        return means
    low, middle, high = np.sort(values[[0, len(values) // 2, -1]].astype(np.float64), axis=0)
    spread = np.minimum(middle - low, high - middle)
    return np.where(np.abs(means - middle) > _FAR * np.where(spread, spread, 1.0), middle, means)
