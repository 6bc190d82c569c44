"""Kernel values computed on a GPU by CuPy's array calls. The solvers stay on the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from marginfit.matrix.gram.base import Gram, Rounding
from marginfit.matrix.gram.loops import PRODUCT, SQUARED_DIFFERENCE
from marginfit.matrix.gram.points import Points
from marginfit.matrix.gram.tiles import Tiles
from marginfit.runtime.arrays import EPSILON, Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.cuda import DeviceMemoryError, running_on, shortens_float32_products
from marginfit.runtime.threads import checkpoint

# A tile is large enough to hide the cost of its calls, and takes 256 MB in float64.
_TILE_SOURCES, _TILE_TARGETS = 4096, 8192
# How many host cores a GPU stands for. It follows from memory speeds, and was not measured.
_SPEED_UP = 50.0
_CHECKED_ROWS = 8


class _Rows(NamedTuple):
    """The dense values and the offsets of some ``Points``, on the GPU."""

    values: Any
    offsets: Any

    def take(self, cupy: Any, rows: Indices) -> _Rows:
        places = cupy.asarray(rows)
        return _Rows(self.values[places], self.offsets[places])


@dataclass(frozen=True)
class CudaTiles(Gram):
    """The values of ``host``, by the same formula, so that they have its rounding.

    The host computes a sample of every block and float64 sum again. A certificate therefore never
    rests on a GPU that gives other numbers.
    """

    host: Tiles
    device: str

    @property
    def rounding(self) -> Rounding:
        return self.host.rounding

    @property
    def work(self) -> float:
        return self.host.work / _SPEED_UP

    def in_float32(self) -> CudaTiles:
        """Unless the products would be coarser than ``rounding`` says."""
        if shortens_float32_products():
            return self
        return CudaTiles(self.host.in_float32(), self.device)

    def block(self, sources: Indices, targets: Indices) -> Array:
        out = np.empty((len(sources), len(targets)), self.host.dtype)
        if out.size == 0:
            return out
        with running_on(self.device) as cupy:
            for down in gen_batches(len(sources), _TILE_SOURCES):
                for across in gen_batches(len(targets), _TILE_TARGETS):
                    out[down, across] = self._tile(cupy, sources[down], targets[across]).get()
        rows, columns = _sample(len(sources)), _sample(len(targets))
        expected = self.host.block(sources[rows], targets[columns])
        errors = self._largest_errors(sources[rows], np.eye(len(rows)), targets[columns])
        self._compare(out[np.ix_(rows, columns)], expected, errors)
        return out

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        if len(sources) == 0 or len(targets) == 0:
            return np.zeros(len(targets))
        with running_on(self.device) as cupy:
            column = cupy.asarray(weights.astype(self.host.dtype)[:, None])
            totals = cupy.zeros(len(targets))
            for across in gen_batches(len(targets), _TILE_TARGETS):
                for down in gen_batches(len(sources), _TILE_SOURCES):
                    terms = self._tile(cupy, sources[down], targets[across])
                    terms *= column[down]
                    # A matrix product would add these up in float32, and round more than the host.
                    totals[across] += terms.sum(axis=0, dtype=np.float64)
            sums: Floats = totals.get()
        if self.host.dtype == np.float64:
            checked = _sample(len(targets))
            expected = self.host.apply(sources, weights, targets[checked])
            errors = self._largest_errors(sources, np.abs(weights)[None], targets[checked])
            self._compare(sums[checked], expected, errors)
        return sums

    def _tile(self, cupy: Any, sources: Indices, targets: Indices) -> Any:
        checkpoint()
        left, right = self._sources.take(cupy, sources), self._targets.take(cupy, targets)
        layout = self.host.layout
        if layout.term is PRODUCT:
            t = _products(cupy, left, right, layout.factor)
        else:
            t = self._distances(cupy, left, right)
        if layout.degree:
            return cupy.power(t, layout.degree, out=t)
        cupy.copysign(t, -1.0, out=t)  # t < 0 only by rounding
        return cupy.exp2(t, out=t)

    def _distances(self, cupy: Any, left: _Rows, right: _Rows) -> Any:
        t = left.offsets[:, None] + right.offsets
        for column in range(left.values.shape[1]):
            x, z = left.values[:, column, None], right.values[:, column]
            terms = cupy.abs(x - z)
            if self.host.layout.term == SQUARED_DIFFERENCE:
                terms *= terms
            elif self.host.sources.columns is not None:
                terms -= cupy.abs(x) + cupy.abs(z)  # the offsets of sparse rows are their norms
            t += terms
        return t

    @cached_property
    def _sources(self) -> _Rows:
        return self._upload(self.host.sources)

    @cached_property
    def _targets(self) -> _Rows:
        is_square = self.host.targets is self.host.sources
        return self._sources if is_square else self._upload(self.host.targets)

    def _upload(self, points: Points) -> _Rows:
        with running_on(self.device) as cupy:
            values, offsets = cupy.asarray(points.values), cupy.asarray(points.offsets)
            if points.columns is None or points.starts is None:
                return _Rows(values, offsets)
            shape = len(offsets), points.width
            needed = shape[0] * shape[1] * points.values.itemsize
            _, memory = cupy.cuda.Device().mem_info
            if needed > memory / 2:
                raise DeviceMemoryError(
                    f"A GPU takes dense rows, and this sparse X would need {needed / 1e9:.3g} GB, "
                    f"over half of its {memory / 1e9:.3g} GB. Choose device='cpu', which keeps X "
                    "sparse, or reduce the columns, for example with TruncatedSVD."
                )
            counts = np.diff(points.starts).astype(np.intp)
            rows = np.repeat(np.arange(shape[0]), counts)
            dense = cupy.zeros(shape, values.dtype)
            dense[cupy.asarray(rows), cupy.asarray(points.columns.astype(np.intp))] = values
            return _Rows(dense, offsets)

    def _largest_errors(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        """Of weights @ K[sources, targets], for lines of weights that are not negative."""
        source, target, unit = self.host.sources, self.host.targets, self.rounding.unit
        relative = unit * (source.roundoffs[sources, None] + target.roundoffs[targets])
        relative += EPSILON * len(sources)
        errors: Floats = (weights * source.size[sources]) @ relative * target.size[targets]
        return errors

    def _compare(self, found: Array, expected: Array, errors: Floats) -> None:
        """Each side may be off by ``errors``."""
        with np.errstate(invalid="ignore"):
            is_off = np.abs(found - expected) > 2.0 * errors
        if is_off.any() or (np.isfinite(expected) & ~np.isfinite(found)).any():
            raise RuntimeError(
                f"The GPU {self.device!r} computes other kernel values than the host, so nothing "
                "from it can be certified. Update its driver and CuPy, or choose device='cpu'."
            )


def _products(cupy: Any, left: _Rows, right: _Rows, factor: float) -> Any:
    """offset(x) + offset(z) + factor·x·z, in one matrix product."""
    sources = cupy.column_stack([left.values, left.offsets, cupy.ones_like(left.offsets)])
    scaled = factor * right.values
    targets = cupy.column_stack([scaled, cupy.ones_like(right.offsets), right.offsets])
    return sources @ targets.T


def _sample(count: int) -> Indices:
    """Evenly spread positions, with both ends."""
    return np.linspace(0, count - 1, min(count, _CHECKED_ROWS)).astype(np.intp)
