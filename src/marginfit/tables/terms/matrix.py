"""The features of some terms, unexpanded: each row's place on every axis, and the terms' bases."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import checkpoint, in_stripes, sum_of_stripes
from marginfit.solvers import tuning
from marginfit.tables.terms import loops
from marginfit.tables.terms.term import Term

_ROWS_AT_ONCE = 1024


@dataclass(eq=False)
class TermMatrix(Matrix):
    """X = [interpolation between nodes, words] · basis. `loops` describes the first three.

    It also has the few methods of an array that estimators and Dask blocks call.
    """

    nodes: Array
    shares: Floats
    layout: Indices
    words: Any  # sparse; it has no columns unless the table has text
    basis: Any  # a line for each node, then for the padding, then for each word

    has_float32_gram = is_scaled_by_prior = skips_rows = True

    def __post_init__(self) -> None:
        self.shape = self.words.shape[0], self.basis.shape[1]
        self.offsets = np.zeros(self.shape[1])
        corners = np.where(self.layout[:, 1] < 0, 2, 4).sum()
        self.n_entries = int(self.shape[0] * corners + self.words.nnz + self.basis.nnz)
        self._n_nodes = self.basis.shape[0] - self.words.shape[1]

    @classmethod
    def of(cls, terms: Sequence[Term], values: Floats, words: Any, word_basis: Any) -> TermMatrix:
        axes = {axis.key: axis for term in terms for axis in term.axes}
        lines = {key: line for line, key in enumerate(axes)}
        shape = len(axes), len(values)
        nodes, shares = np.empty(shape, np.uint32), np.empty(shape)
        for line, axis in enumerate(axes.values()):
            if axis.knots is None or axis.is_trend:
                nodes[line], shares[line] = axis.locate(values)
            else:
                loops.locate(values[:, axis.column].copy(), axis.knots, nodes[line], shares[line])
        layout, origin = np.empty((len(terms), 4), np.intp), 0
        for entry, term in zip(layout, terms, strict=True):
            first, second = lines[term.axes[0].key], lines[term.axes[-1].key]
            is_pair = len(term.axes) == 2
            entry[:] = (first, second, term.shape[1], origin) if is_pair else (first, -1, 1, origin)
            if term.basis.shape[0] != math.prod(term.shape):  # the loops would trust it
                raise ValueError("The model is damaged: a term does not match its axes.")
            origin += term.basis.shape[0]
        padding = sp.csr_array((layout[:, 2].max(initial=0) + 1, 0))
        basis = block_diagonal([*(term.basis for term in terms), padding, word_basis])
        return cls(nodes, shares, layout, words, basis)

    def __getitem__(self, rows: Any) -> TermMatrix:
        if isinstance(rows, tuple):
            return self[rows[0]].take_columns(rows[1])
        nodes, shares = (np.ascontiguousarray(each[:, rows]) for each in (self.nodes, self.shares))
        return replace(self, nodes=nodes, shares=shares, words=self.words[rows])

    def __abs__(self) -> Any:
        return abs(self.tocsr())

    def __matmul__(self, weights: Any) -> Floats:
        return self.matvec(weights)

    @property
    def nbytes(self) -> int:
        return int(self.nodes.nbytes + self.shares.nbytes + 12 * (self.words.nnz + self.basis.nnz))

    @cached_property
    def gram_work(self) -> float:
        return float(self.shape[0] * self.shape[1] ** 2 / tuning.HESSIAN_SPEEDUP)

    def matvec(self, weights: Floats) -> Floats:
        if weights.ndim == 2:
            return np.column_stack([self.matvec(each) for each in weights.T])
        tables = self.basis @ weights
        out: Floats = self.words @ tables[self._n_nodes :]
        given = self.nodes, self.shares, self.layout, tables, out
        in_stripes(lambda start, stop: loops.gather(*given, start, stop), len(out), self.n_entries)
        return out

    def rmatvec(self, duals: Floats) -> Floats:
        if duals.ndim == 2:
            return np.column_stack([self.rmatvec(each) for each in duals.T])
        return np.asarray(self._transposed_basis @ self._by_node(duals, self.words))

    def rough_diagonal(self, curvature: Floats) -> Floats:
        """That of XᵀDX if every row lay at the nodes around it, which takes one pass."""
        by_node = self._by_node(curvature, self.words.power(2))
        return np.asarray(self._transposed_basis.power(2) @ by_node)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        if curvature.ndim == 2:
            return np.column_stack([self.gram_diagonal(each) for each in curvature.T])
        products = np.zeros((self._n_nodes, 4, 4))
        given = self.nodes, self.shares, self.layout, np.ascontiguousarray(curvature)
        loops.scatter_products(*given, products)
        first, *corners = found = products.nonzero()
        down = self.layout[self.layout[:, 3].searchsorted(first, "right") - 1, 2]
        places = tuple(first + (corner >> 1) * down + (corner & 1) for corner in corners)
        of_nodes = sp.csr_array((products[found], places), (self._n_nodes,) * 2)
        of_words = sp.diags_array(curvature @ self.words.power(2), format="csr")
        squares = self.basis.multiply(block_diagonal([of_nodes, of_words]) @ self.basis)
        return np.asarray(squares.sum(axis=0)).clip(min=0.0)

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        used, side = np.flatnonzero(curvature), self.shape[1] + ones
        roots = np.sqrt(curvature[used])

        def stripe(start: int, stop: int) -> Floats:
            gram = np.zeros((side, side))
            for first in range(start, stop, _ROWS_AT_ONCE):
                checkpoint()
                run = slice(first, min(first + _ROWS_AT_ONCE, stop))
                rows = self._expanded(used[run], roots[run], side, np.float32 if rough else float)
                rows[:, self.shape[1] :] = roots[run, None]
                gram += rows.T @ rows
            return gram

        return sum_of_stripes(stripe, len(used), len(used) * side**2 / tuning.HESSIAN_SPEEDUP)

    def dense_rows(self, start: int, stop: int) -> Floats:
        rows = np.arange(start, min(stop, self.shape[0]))
        return self._expanded(rows, np.ones(len(rows)), self.shape[1], float)

    def take_columns(self, columns: Indices) -> TermMatrix:
        basis = self.basis[:, columns]
        entries = np.diff(basis.indptr[np.append(self.layout[:, 3], self._n_nodes)])
        return replace(self, layout=self.layout[entries > 0], basis=basis)

    def every_nth_row(self, n: int) -> TermMatrix:
        return self[::n]

    def astype(self, dtype: type[np.float64], *, copy: Literal[False]) -> TermMatrix:
        return self

    def mean(self, axis: Literal[0]) -> Floats:
        return self.rmatvec(np.full(self.shape[0], 1.0 / self.shape[0]))

    def stored_values(self) -> tuple[Any, Floats]:
        return self.tocsr(), self.offsets

    def tocsr(self) -> Any:
        runs = (sp.csr_matrix(run) for _, run in self._runs(0, self.shape[0]))
        return sp.vstack([sp.csr_matrix((0, self.shape[1])), *runs], format="csr")

    @cached_property
    def _transposed_basis(self) -> Any:
        return self.basis.T

    def _by_node(self, factors: Floats, words: Any) -> Floats:
        given = self.nodes, self.shares, self.layout, np.ascontiguousarray(factors)

        def stripe(start: int, stop: int) -> Floats:
            loops.scatter(*given, tables := np.zeros(self.basis.shape[0]), start, stop)
            return tables

        tables = sum_of_stripes(stripe, len(factors), self.n_entries)
        if words.shape[1]:
            tables[self._n_nodes :] = factors @ words
        return tables

    def _expanded(self, rows: Indices, factors: Floats, width: int, dtype: Any) -> Array:
        out, basis = np.zeros((len(rows), width), dtype), self.basis
        parts = basis.indptr, basis.indices.view(np.uint32), basis.data
        loops.expand(self.nodes, self.shares, self.layout, *parts, rows, factors, out)
        if self.words.shape[1]:
            words = (self.words[rows] @ basis[self._n_nodes :]).tocoo()
            out[words.row, words.col] = words.data * factors[words.row]
        return out


def expanded(X: Any) -> Any:
    """As a sparse matrix if it is a `TermMatrix`, and otherwise as it is."""
    return X.tocsr() if isinstance(X, TermMatrix) else X


def block_diagonal(blocks: Sequence[Any]) -> Any:
    """Of CSR arrays. SciPy's takes ten times as long, and may change the type of the indices."""
    widths = np.cumsum([0] + [block.shape[1] for block in blocks])
    columns = [block.indices + first for block, first in zip(blocks, widths[:-1], strict=True)]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]))
    values = np.concatenate([block.data for block in blocks], dtype=np.float64)
    parts = values, np.concatenate(columns).astype(np.int32), starts.astype(np.int32)
    return sp.csr_array(parts, (len(starts) - 1, widths[-1]))
