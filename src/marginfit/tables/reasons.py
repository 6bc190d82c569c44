"""The columns that moved each row's score furthest from the mean score."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from marginfit.runtime.arrays import Array, Floats, Indices, to_dense
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import as_text
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.text import values_of
from marginfit.tables.terms.matrix import TermMatrix

_MOST_KERNEL_FEATURES, _CELLS_AT_ONCE, _WORDS = 2_000, 2**21, 3
_LEVEL_DRAWS = 24


def find_reasons(
    model: Any, rows: RawRows, cells_read: Any, X: Any, answers: Array, number: int
) -> list[tuple[str, Any]]:
    """For each of ``number`` reasons, three columns: the column's name, its cell, and its effect.

    ``model`` is a `TableModel`. Its schema gave ``cells_read``, and its encoder ``X``.
    """
    if number < 1:
        raise ValueError(f"The number of reasons must be 1 or more, not {number}.")
    if model._means is None:
        raise ValueError(
            "This model does not hold its columns' means, which reasons need. "
            "Fit it again, with 'marginfit fit', TableClassifier or TableRegressor."
        )
    schema, step = model._schema, max(_CELLS_AT_ONCE // len(model._schema.columns), 1)
    is_linear = not hasattr(model.estimator, "support_")
    values, chosen, effects = values_of(cells_read), [], []
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        if model._has_curves:
            found = _term_effects(model, model._clipped(values[part]), X[part], answers[part])
        else:
            found = (_linear_effects if is_linear else _kernel_effects)(
                model, X[part], answers[part]
            )
        chosen.append(np.argsort(-np.abs(found), axis=1, kind="stable")[:, :number].copy())
        effects.append(np.take_along_axis(found, chosen[-1], axis=1))
    sources, columns = np.vstack(chosen), []
    cells = _cells(schema, rows, values, sources.clip(max=len(schema.columns) - 1))
    for source, pair in enumerate(model._pairs, len(schema.columns)):
        if len(chosen_in := np.flatnonzero((sources == source).any(axis=1))):
            own = np.tile([axis.column for axis in pair.axes], (len(rows), 1))
            both = _cells(schema, rows, values, own)[chosen_in]
            cells[sources == source] = [f"{a or ''} × {b or ''}" for a, b in both]
    if is_linear and isinstance(schema, TableSchema):
        _name_words(model, X, answers, sources, cells)
    for rank, effect in enumerate(np.vstack(effects).T):
        name = f"reason_{rank + 1}"
        columns.append((name, pa.array(model._source_names).take(sources[:, rank])))
        columns.append((f"{name}_value", pa.array(cells[:, rank], pa.string())))
        columns.append((f"{name}_effect", effect + 0.0))
    return columns


def _weights(model: Any, answers: Array) -> tuple[Floats, Indices]:
    """The rows of ``coef_``, in the units of the score; and the one that each row is told by."""
    coef = model._coef
    return coef, answers if len(coef) > 1 else np.zeros(len(answers), np.intp)


def _linear_effects(model: Any, X: Any, answers: Array) -> Floats:
    (coef, of_rows), sources = _weights(model, answers), model._sources
    effects = np.empty((X.shape[0], len(model._source_names)))
    for k in np.unique(of_rows):
        shape, rows = (len(sources), effects.shape[1]), np.flatnonzero(of_rows == k)
        by_source = sp.csr_array((coef[k], (np.arange(len(sources)), sources)), shape)
        effects[rows] = to_dense(X[rows] @ by_source) - model._means @ by_source
    return effects


def _term_effects(model: Any, values: Floats, X: TermMatrix, answers: Array) -> Floats:
    """Those that ``effects()`` gives, and what the words of each text add."""
    (coef, of_rows), rows = _weights(model, answers), np.arange(len(values))
    found = np.zeros((len(values), len(model._source_names)))
    pairs = itertools.count(len(model._schema.columns))
    for effect in model._effects:
        source = next(pairs) if effect.axes[1:] else effect.axes[0].column
        found[:, source] += effect.at(values)[rows, of_rows]
    for source in model._encoder.texts:
        own = np.flatnonzero(model._sources == source)
        added = X.take_columns(own) @ coef[:, own].T - coef[:, own] @ model._means[own]
        found[:, source] = added[rows, of_rows]
    return found


def _kernel_effects(model: Any, X: Any, answers: Array) -> Floats:
    """How far the score falls when the column is given its usual values."""
    if X.shape[1] > _MOST_KERNEL_FEATURES:
        raise ValueError(
            f"Reasons for a kernel model take at most {_MOST_KERNEL_FEATURES:,} encoded columns, "
            f"and this one has {X.shape[1]:,}. Fit a linear model."
        )

    def score(matrix: Floats) -> Floats:
        if not model._target.labels:
            return np.asarray(model.estimator.predict(matrix))
        scores: Floats = model._scores(matrix)
        return scores if scores.ndim == 1 else scores[np.arange(len(scores)), answers]

    X, without = to_dense(X), np.zeros((X.shape[0], len(model._schema.columns)))
    for column, levels in enumerate(model._schema.levels):
        for values, share in zip(*_usual_values(model, column, bool(levels)), strict=True):
            without[:, column] += share * score(np.where(model._sources == column, values, X))
    return score(X)[:, None] - without


def _usual_values(model: Any, column: int, is_category: bool) -> tuple[Floats, Floats]:
    """Encoded rows, and their shares: a number's mean, or levels about as often as they occur.

    The mean of a category's indicators is unlike any row, and a kernel would score it as such.
    """
    if not (is_category or (model._sources == column).sum() > 1):
        return model._means[None], np.ones(1)
    rows, generator = np.tile(model._means, (_LEVEL_DRAWS, 1)), np.random.default_rng(0)
    groups = model._encoder.groups()
    labels, sizes = np.unique(groups[model._sources == column], return_counts=True)
    for label in labels[(sizes > 1) | is_category]:
        own = np.flatnonzero(groups == label)
        quantiles = (generator.permutation(_LEVEL_DRAWS) + 0.5) / _LEVEL_DRAWS
        drawn = np.searchsorted(np.cumsum(model._means[own]), quantiles)
        rows[:, own] = drawn[:, None] == np.arange(len(own))
    rows, counts = np.unique(rows, axis=0, return_counts=True)
    return rows, counts / _LEVEL_DRAWS


def _cells(
    schema: TableSchema | LibsvmSchema, rows: RawRows, values: Any, sources: Indices
) -> Array:
    if isinstance(schema, LibsvmSchema):
        values = values[np.arange(len(rows))[:, None], sources]
        return np.char.mod("%.15g", to_dense(values)).astype(object)
    cells = np.empty(sources.shape, object)
    for source in np.unique(sources):
        where = np.nonzero(sources == source)
        cells[where] = as_text(rows.column(schema.columns[source])).take(where[0]).to_numpy()
    return cells


def _name_words(model: Any, X: Any, answers: Array, sources: Indices, cells: Array) -> None:
    """In place of a whole text, its words that count most."""
    coef, of_rows = _weights(model, answers)
    for name, text in (model._schema.texts or {}).items():
        source = model._schema.columns.index(name)
        own = np.flatnonzero(model._sources == source)
        block = X.take_columns(own).tocsr() if isinstance(X, TermMatrix) else X[:, own]
        weights = coef[:, own]
        for row, rank in zip(*np.nonzero(sources == source), strict=True):
            span = slice(*block.indptr[row : row + 2])
            words = block.indices[span]
            sizes = np.abs(block.data[span] * weights[of_rows[row], words])
            strongest = np.argsort(-sizes, kind="stable")[: min(_WORDS, np.count_nonzero(sizes))]
            cells[row, rank] = ", ".join(text.words[word] for word in words[strongest])
