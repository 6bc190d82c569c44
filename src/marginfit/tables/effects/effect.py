"""One term's effect, as a table over the nodes of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.ranges import limits_of
from marginfit.tables.terms.term import Axis

BAND_ERRORS = 1.96  # on either side, for 95%
_NEGLIGIBLE = 0.05  # of the strongest effect


@dataclass(frozen=True, eq=False)
class Effect(Storable):
    """Its mean over the training rows is 0. So, nearly, is that of each line of a pair."""

    axes: tuple[Axis, ...]
    table: Floats  # with a last axis for the scores
    density: Floats  # the share of the training rows at each node
    errors: Floats | None = None  # the posterior's standard deviation at each node
    unsmoothed: Floats | None = None  # a curve's ``table`` if each knot had no penalty
    freedom: float | None = None

    def name(self, names: Sequence[str]) -> str:
        return " × ".join(axis.name(names) for axis in self.axes)

    @property
    def spread(self) -> Floats:
        """The root mean square over the nodes, for each score."""
        squares = np.tensordot(self.density, self.table**2, len(self.axes))
        return np.asarray(np.sqrt(squares))

    @property
    def base_node(self) -> int:
        """Of a single column, the commonest level or the median knot."""
        if self.axes[0].knots is None:
            return int(self.density.argmax())
        shares = self.density[:-1].cumsum()
        return int(shares.searchsorted(shares[-1] / 2.0))

    def at(self, values: Floats) -> Floats:
        """For rows of the schema's values, with a column for each score."""
        lines = self.table.reshape(self.density.size, -1)
        return np.asarray(interpolation(self.axes, values) @ lines)


def limits_of_curves(effects: Sequence[Effect], n_columns: int) -> Floats:
    """Beyond these, a cell lies far along the level end of a curve that matters."""
    extremes, has_trend = np.full((2, n_columns), np.nan), np.zeros(n_columns, bool)
    least = _NEGLIGIBLE * max(effect.spread.max() for effect in effects)
    for effect in effects:
        for axis in effect.axes:
            has_trend[axis.column] |= axis.is_trend
            if axis.knots is not None and effect.spread.max() > least:
                extremes[:, axis.column] = axis.knots[[0, -1]]
    return limits_of(extremes, ~has_trend)


def interpolation(axes: Sequence[Axis], values: Floats) -> Any:
    """A sparse matrix with each row's share at each node."""
    sides = []
    for axis in axes:
        nodes, shares = axis.locate(values)
        following = np.minimum(nodes + 1, axis.n_nodes - 1)
        sides.append([(nodes, 1.0 - shares), (following, shares)])
    shape, places, products = [axis.n_nodes for axis in axes], [], []
    for corner in product(*sides):
        places.append(np.ravel_multi_index([nodes for nodes, _ in corner], shape))
        products.append(np.prod([shares for _, shares in corner], axis=0))
    starts = len(places) * np.arange(len(values) + 1)
    parts = np.ravel(products, "F"), np.ravel(places, "F"), starts
    return sp.csr_array(parts, (len(values), np.prod(shape)))
