"""A pair's table holds some of each column's own effect. That is moved to the column's curve.

The sum of the terms stays as it is (Lengerich and others, 2020). Tables have a last axis, along
which the same is done to each.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from marginfit.runtime.arrays import Floats
from marginfit.tables.effects.effect import Effect, interpolation
from marginfit.tables.terms.tables import TermTable
from marginfit.tables.terms.term import Axis

# Every node counts a little, so that one with no rows gets an effect too.
_EMPTY_NODES = 1e-9
_SMOOTHED_ROWS = 200


def purified(tables: Iterable[TermTable], values: Floats) -> tuple[list[Effect], Floats]:
    """The effects of single columns and then of pairs, and the mean of their sum over the rows."""
    own: dict[Any, list[tuple[Axis, Floats]]] = {}
    pairs = []
    for axes, table in tables:
        parts = [table]
        if len(axes) == 2:
            density = _density(axes, values)
            parts = _additive_parts(table, _smoothed(density, axes, len(values)))
            pairs.append(Effect(axes, table - parts[0][:, None] - parts[1], density))
        for axis, part in zip(axes, parts, strict=True):
            own.setdefault((axis.column, axis.part, axis.is_trend), []).append((axis, part))
    effects, total = [], np.zeros(1)
    for effect in [*(_sum_of(parts, values) for parts in own.values()), *pairs]:
        mean = np.tensordot(effect.density, effect.table, len(effect.axes))
        effects.append(replace(effect, table=effect.table - mean))
        total = total + mean
    return effects, total


def on_knots(axis: Axis, table: Floats, knots: Floats) -> Floats:
    """A number's table at other knots, and for a missing cell."""
    cells = np.append(knots, np.nan)[:, None]
    return np.asarray(interpolation([replace(axis, column=0)], cells) @ table)


def _density(axes: tuple[Axis, ...], values: Floats) -> Floats:
    shares = interpolation(axes, values).sum(axis=0) / len(values)
    return np.asarray(shares).reshape([axis.n_nodes for axis in axes])


def _smoothed(density: Floats, axes: tuple[Axis, ...], n_rows: int) -> Floats:
    """Along each number. Chance in the counts at its knots would make its curve jagged."""
    density = density.copy()
    for lines, axis in zip((density, density.T), axes, strict=True):
        if axis.knots is not None:
            width = _SMOOTHED_ROWS * len(axis.knots) / n_rows
            lines[:-1] = gaussian_filter1d(lines[:-1], width, axis=0)
    return density


def _additive_parts(table: Floats, density: Floats) -> list[Floats]:
    """The u and v for which uᵢ + vⱼ is nearest the table, in least squares under the density."""
    if table.shape[0] < table.shape[1]:  # the system below is as large as the second axis
        return _additive_parts(table.swapaxes(0, 1), density.T)[::-1]
    weights = density + _EMPTY_NODES / density.size
    in_row = weights / weights.sum(axis=1, keepdims=True)
    row_means = np.einsum("ij,ijk->ik", in_row, table)
    column_sums = np.einsum("ij,ijk->jk", weights, table) - weights.T @ row_means
    in_column = weights.sum(axis=0)[:, None]
    # A constant can move between u and v. The last term settles that, by making v's mean 0.
    system = np.eye(len(in_column)) - weights.T @ in_row / in_column + in_column.T
    v = np.linalg.solve(system, column_sums / in_column)
    return [row_means - in_row @ v, v]


def _sum_of(parts: list[tuple[Axis, Floats]], values: Floats) -> Effect:
    """Of some tables over one column, on all their knots."""
    axis, tables = parts[0][0], [table for _, table in parts]
    if axis.knots is not None:
        knots = np.unique(np.concatenate([np.asarray(each.knots) for each, _ in parts]))
        axis = replace(axis, knots=knots)
        tables = [on_knots(each, table, knots) for each, table in parts]
    return Effect((axis,), np.sum(tables, axis=0), _density((axis,), values))
