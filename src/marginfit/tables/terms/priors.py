"""Each term's basis, and the shape of a Gaussian prior on its weights.

A number's basis is hierarchical (Faber and Schauder's): a line, a hat over its whole range, a hat
over each half, and so on. Independent weights make it Brownian motion if a hat's variance is in
proportion to its width, and a smooth curve if to the cube of that.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.runtime.arrays import Floats, Mask
from marginfit.tables.terms.term import Axis, Term

# Knots are spread evenly over a blend of a number's rank among the rows, its rank among the
# distinct values, and its value.
_BLEND = np.array([0.5, 0.3, 0.2])


@dataclass(frozen=True)
class Prior:
    """The variances of a term's weights are a sum of these shapes, each with a size to be found."""

    term: Term
    shapes: dict[str, Floats]

    @property
    def is_detail(self) -> Mask:
        """The features that bend a curve, and all those of a pair."""
        nothing = np.zeros(self.term.width)
        return self.shapes.get("rough", self.shapes.get("rough pair", nothing)) > 0.0


def of_levels(axis: Axis) -> Prior:
    if axis.n_levels == 2:
        basis = sp.csr_array([[-0.5], [0.5], [0.0]])
    else:
        basis = sp.eye_array(axis.n_nodes, axis.n_levels, format="csr")
    return Prior(Term((axis,), basis), {"levels": np.ones(basis.shape[1])})


def of_words(n_words: int) -> Prior:
    """It has no axis."""
    return Prior(Term((), sp.eye_array(n_words, format="csr")), {"words": np.ones(n_words)})


@dataclass(frozen=True)
class Number:
    """The distribution of a numeric column."""

    column: int
    values: Floats  # distinct and rising
    places: Floats  # of each, from 0 to 1
    mean: float
    spread: float
    median: float
    has_gaps: bool

    @classmethod
    def of(cls, column: int, cells: Floats) -> "Number":
        """A column with one value gets a second, so that it has an interval."""
        present = cells[~np.isnan(cells)]
        present = present if len(present) else np.zeros(1)
        values, counts = np.unique(present, return_counts=True)
        median, spread = float(np.median(present)), float(present.std())
        if len(values) == 1:
            values, counts = np.append(values, median + abs(median) + 1.0), np.append(counts, 0)
        scales = np.array([counts.cumsum() - counts / 2.0, np.arange(len(values)), values])
        places = _BLEND @ ((scales - scales[:, :1]) / np.ptp(scales, axis=1, keepdims=True))
        spread = spread or float(np.ptp(values))
        has_gaps = len(present) < len(cells)
        return cls(column, values, places, float(present.mean()), spread, median, has_gaps)

    def line(self) -> Prior:
        """Which goes on beyond the training range."""
        axis = Axis(self.column, self.values[[0, -1]], is_trend=True)
        return self._prior(axis, self._standardised(self.values[[0, -1], None]), {"line": [1.0]})

    def curve(self, intervals: int) -> Prior:
        axis, places = self._axis(intervals)
        assert axis.knots is not None
        functions, widths = _hats(places)
        basis = np.column_stack([self._standardised(axis.knots), functions])
        shapes = {
            "line": np.append(1.0, 0.0 * widths),
            "rough": np.append(0.0, widths),
            "smooth": np.append(0.0, widths**3),
        }
        if len(places) == 2:
            basis, shapes = basis[:, :1], {"line": np.ones(1)}
        return self._prior(axis, basis, shapes)

    def bends(self, intervals: int) -> Prior | None:
        """A curve that is 0 at both ends, to go with a `line`."""
        axis, places = self._axis(intervals)
        functions, widths = _hats(places)
        shapes = {"rough": widths[1:], "smooth": widths[1:] ** 3}
        without_gaps = replace(self, has_gaps=False)
        return without_gaps._prior(axis, functions[:, 1:], shapes) if len(places) > 2 else None

    def side_of_pair(self, intervals: int) -> Prior:
        axis, places = self._axis(intervals)
        basis, widths = _hats(places)
        prior = self._prior(axis, basis, {"rough": widths, "smooth": widths**3})
        gap = prior.shapes.pop("gap", 0.0)
        return replace(prior, shapes={name: each + gap for name, each in prior.shapes.items()})

    def _standardised(self, knots: Floats) -> Floats:
        return (knots - self.mean) / self.spread

    def _axis(self, intervals: int) -> tuple[Axis, Floats]:
        chosen = np.arange(len(self.values))
        if len(chosen) > intervals + 1:
            even = np.interp(np.linspace(0.0, 1.0, intervals + 1), self.places, chosen)
            chosen = np.unique(np.rint(even).astype(np.intp))
        return Axis(self.column, self.values[chosen]), self.places[chosen]

    def _prior(self, axis: Axis, basis: Floats, shapes: dict[str, Any]) -> Prior:
        """A missing cell counts as the median, plus a weight of its own if training has some."""
        assert axis.knots is not None
        (node,), (share,) = replace(axis, column=0).locate(np.array([[self.median]]))
        basis = np.vstack([basis, (1.0 - share) * basis[node] + share * basis[node + 1]])
        if self.has_gaps:
            basis = np.column_stack([basis, np.arange(len(basis)) == len(axis.knots)])
            shapes = {name: np.append(each, 0.0) for name, each in shapes.items()}
            shapes["gap"] = 1.0 * (np.arange(basis.shape[1]) == basis.shape[1] - 1)
        shapes = {name: np.asarray(each) for name, each in shapes.items()}
        return Prior(Term((axis,), sp.csr_array(basis)), shapes)


def of_pair(first: Prior, second: Prior) -> Prior:
    """Products of the two sides' functions."""
    basis = sp.kron(first.term.basis, second.term.basis, format="csr")
    basis.eliminate_zeros()
    shapes = {}
    for name in ("rough", "smooth"):
        one, other = (p.shapes[name if name in p.shapes else "levels"] for p in (first, second))
        shapes[f"{name} pair"] = np.outer(one, other).ravel()
    return Prior(Term(first.term.axes + second.term.axes, basis), shapes)


def _hats(places: Floats) -> tuple[Floats, Floats]:
    """The value at each knot of a line and of a hat for each inner knot; and their widths."""
    functions, widths, spans = [2.0 * places - 1.0], [1.0], [(0, len(places) - 1)]
    while spans:
        low, high = spans.pop(0)
        if high - low > 1:
            distances = np.abs(places[low + 1 : high] - (places[low] + places[high]) / 2.0)
            peak = low + 1 + int(distances.argmin())
            left, middle, right = corners = places[[low, peak, high]]
            functions.append(np.interp(places, corners, [0.0, 1.0, 0.0]))
            widths.append(4.0 * (middle - left) * (right - middle) / (right - left))
            spans += [(low, peak), (peak, high)]
    return np.column_stack(functions), np.array(widths)
