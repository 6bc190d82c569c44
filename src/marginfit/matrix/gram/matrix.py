"""The Gram matrix of a training set: in float64 for the certificate, and at speed for solvers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from marginfit.matrix.gram.cache import READING_WORK, RowCache, Stored
from marginfit.matrix.gram.definiteness import indefiniteness
from marginfit.matrix.gram.duplicates import find_duplicates
from marginfit.matrix.gram.points import Layout
from marginfit.matrix.gram.tiles import Gram, Tiles, padded_to_packs
from marginfit.runtime.arrays import EPSILON, Array, Floats, Indices
from marginfit.runtime.packs import whole_packs

_ROUNDOFF_32 = 2.0**-24
# float32 is left alone on fewer rows than this, and where it would keep too few digits of K.
_FEWEST_FLOAT32_ROWS = 512
_LARGEST_FLOAT32_ERROR = 1e-3
# An exponent that is off by this many roundoffs changes its power by well under a hundredth.
_MOST_RELATIVE_ROUNDOFFS = 5e4
_LARGEST_SIZE = 1e140
_FLOAT32_SIZES = (1e-6, 1e6)
# A single fit reads most of a matrix of up to this many rows, and of any text.
_MOSTLY_READ = 12_000
_FEWEST_CACHED_ROWS = 64
_MOST_KEPT_ENTRIES = 1_000_000


class KernelFunction(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_surely_semidefinite(self) -> bool: ...

    def layout(self, X: Any) -> Layout: ...


@dataclass(frozen=True)
class KernelMatrix:
    """``fast`` may be in float32, and ``exact`` is not. See ``Points`` for size and roundoffs.

    ``originals`` gives, for each row, one that stands for all those equal to it. ``X`` is kept
    only if it is small.
    """

    exact: Gram
    fast: Gram
    diagonal: Floats
    size: Floats
    roundoffs: Floats
    indefiniteness: float = 0.0
    error_is_relative: bool = False
    originals: Indices | None = None
    X: Any = None

    @classmethod
    def computed(cls, kernel: KernelFunction, X: Any) -> KernelMatrix:
        layout = kernel.layout(X)
        points = layout.place(X)
        if not (points.size.max() < _LARGEST_SIZE and np.isfinite(points.roundoffs.max())):
            raise ValueError(
                f"The {kernel.name} kernel overflows on this X. "
                "Scale the columns, for example with StandardScaler, or lower gamma or degree."
            )
        exact = Tiles(layout, points, points)
        suits_float32 = (
            X.shape[0] >= _FEWEST_FLOAT32_ROWS
            and _FLOAT32_SIZES[0] < points.size.max() < _FLOAT32_SIZES[1]
            and _ROUNDOFF_32 * points.roundoffs.mean() < _LARGEST_FLOAT32_ERROR
        )
        return cls(
            exact,
            exact.in_float32() if suits_float32 else exact,
            points.diagonal,
            points.size,
            points.roundoffs,
            0.0
            if kernel.is_surely_semidefinite
            else indefiniteness(exact, points.diagonal, EPSILON),
            layout.is_expanded,
            find_duplicates(X),
            _if_small(X),
        )

    @classmethod
    def given(cls, matrix: Array) -> KernelMatrix:
        """A matrix that the user computed, in float32 or float64."""
        stored = Stored(np.ascontiguousarray(matrix, dtype=np.float64))
        diagonal = stored.matrix.diagonal().copy()
        shift = indefiniteness(stored, diagonal, float(np.finfo(matrix.dtype).eps))
        size = np.sqrt(np.abs(diagonal))
        return cls(
            stored, stored, diagonal, size, np.full(len(size), 8.0), shift, X=_if_small(matrix)
        )

    @property
    def semidefinite(self) -> bool:
        """To within rounding."""
        return self.indefiniteness < np.inf

    def kept_whole(self, memory: float, *, reused: bool) -> KernelMatrix:
        """With all of ``fast`` stored, if it fits in so many bytes and that saves time.

        It is ``reused`` if several problems will read it: pairs of classes, or values of C.
        """
        n_rows = len(self.diagonal)
        tiles = self.fast.tiles if isinstance(self.fast, RowCache) else self.fast
        fits = whole_packs(n_rows) ** 2 * tiles.dtype.itemsize <= memory
        pays = tiles.work > (2.0 if reused else 4.0) * READING_WORK
        is_sparse = isinstance(tiles, Tiles) and tiles.sources.columns is not None
        if not (fits and pays and (reused or is_sparse or n_rows <= _MOSTLY_READ)):
            return self
        rows = padded_to_packs(np.arange(n_rows))
        stored = Stored(tiles.block(rows, rows))
        return replace(self, fast=stored, exact=stored if tiles is self.exact else self.exact)

    def kept_for_path(self, memory: float) -> KernelMatrix:
        """For many values of C. If float64 values fit, every certificate can read them too."""
        exact = replace(self, fast=self.exact)
        stored = self if isinstance(self.fast, Stored) else exact.kept_whole(memory, reused=False)
        return stored if stored is not exact else self.kept_whole(memory, reused=True)

    def with_row_cache(self, rows: Indices, memory: float) -> KernelMatrix:
        """For one problem on these rows, with recent rows of ``fast`` kept if that saves time."""
        tiles = self.fast
        capacity = int(min(memory / (whole_packs(len(rows)) * tiles.dtype.itemsize), len(rows)))
        pays = tiles.work > 4.0 * READING_WORK and capacity >= _FEWEST_CACHED_ROWS
        if not (pays and isinstance(tiles, Tiles)):
            return self
        return replace(self, fast=RowCache(tiles, np.unique(rows), capacity))

    def fast_sums(
        self, sources: Indices, weights: Floats, targets: Indices
    ) -> tuple[Floats, Floats]:
        """``fast.apply`` in float32, and a worst-case bound on the error of each sum."""
        # Each sign is summed apart, which gives K|weights| at no extra cost.
        above, below = (
            self.fast.apply(sources[side], np.abs(weights[side]), targets)
            for side in (weights > 0.0, weights < 0.0)
        )
        mass, own = np.abs(weights) * self.size[sources], self.roundoffs[targets]
        theirs, whole = self.roundoffs[sources], mass.sum()
        total = own * whole + theirs @ mass
        if self.error_is_relative and len(sources):
            # Rows of more than the usual roundoffs are charged as if their kernel values were 1.
            usual = min(2.0 * theirs.sum() / len(theirs), _MOST_RELATIVE_ROUNDOFFS)
            unusual = np.maximum(theirs - usual, 0.0) @ mass
            relative = 1.01 * (own + usual) * (above + below) + (1.01 * unusual + 1e-9 * whole)
            np.minimum(total, relative, out=total, where=own <= _MOST_RELATIVE_ROUNDOFFS)
        return above - below, _ROUNDOFF_32 * self.size[targets] * total

    def exact_errors(self, rows: Indices, weights: Floats) -> Floats:
        """How far float64 rounding can move each entry of K·weights: several standard deviations.

        Errors are taken as independent, since a worst case would rule out any tight ``tol``.
        """
        spread = self.size[rows] * np.sqrt(self.roundoffs[rows])
        errors: Floats = EPSILON / 2.0 * np.linalg.norm(weights * spread) * spread
        return errors


def _if_small(X: Any) -> Any:
    return X if X.shape[0] * X.shape[1] <= _MOST_KEPT_ENTRIES else None
