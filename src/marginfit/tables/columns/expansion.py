"""The encoder of a table with dates or text, each of which becomes many columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.columns.calendar_parts import CALENDAR, calendar_codes
from marginfit.tables.columns.encoder import Encoder, Feature
from marginfit.tables.columns.text import values_of


@dataclass(eq=False, repr=False)
class ExpandingEncoder(TransformerMixin, BaseEstimator, Storable):
    """`Encoder`'s columns, with the parts of dates as categories; then TF-IDF of each text."""

    level_counts: Indices  # these three are as for `Encoder`
    scale: bool = True
    flagged: Indices | None = None
    calendar: tuple[tuple[int, str], ...] = ()  # the columns of dates, once for each of their parts
    texts: tuple[int, ...] = ()  # the columns of text

    def fit(self, X: Any, y: object = None) -> Self:
        sizes = [len(CALENDAR[part]) for _, part in self.calendar]
        counts = np.array([*self.level_counts[self._others], *sizes], np.intp)
        self.encoder_ = Encoder(counts, self.scale, self.flagged).fit(self._with_calendar(X))
        self.idf_ = [inverse_frequencies(each) for each in getattr(X, "counts", ())]
        return self

    def transform(self, X: Any) -> Any:
        encoded = self.encoder_.transform(self._with_calendar(X))
        if not self.texts:
            return encoded
        blocks = [tf_idf(counts, idf) for counts, idf in zip(X.counts, self.idf_, strict=True)]
        return sp.hstack([sp.csr_matrix(encoded), *blocks], format="csr")

    def features(self, names: Sequence[str], levels: Sequence[Sequence[str]]) -> list[Feature]:
        """The ``levels`` of a text are its words."""
        sources = [*self._others.tolist(), *(column for column, _ in self.calendar)]
        inner = self.encoder_.features(
            [*(names[k] for k in self._others), *(f"{names[k]}: {p}" for k, p in self.calendar)],
            [*(levels[k] for k in self._others), *(CALENDAR[p] for _, p in self.calendar)],
        )
        trends = {names[column]: f"{names[column]}: trend in days" for column, _ in self.calendar}
        return [
            *(replace(f, name=trends.get(f.name, f.name), source=sources[f.source]) for f in inner),
            *(Feature(f"{names[k]}: “{word}”", 1.0, k) for k in self.texts for word in levels[k]),
        ]

    def groups(self) -> Indices:
        """As `Encoder.groups`. Each word is a group of its own."""
        groups = self.encoder_.groups()
        return np.append(groups, len(groups) + np.arange(sum(map(len, self.idf_))))

    @property
    def flagged_(self) -> Indices:
        return self.encoder_.flagged_

    @property
    def _others(self) -> Indices:
        return np.delete(np.arange(len(self.level_counts)), list(self.texts))

    def _with_calendar(self, X: Any) -> Floats:
        values = values_of(X)
        parts = (calendar_codes(values[:, column], part) for column, part in self.calendar)
        return np.column_stack([values[:, self._others], *parts])


def inverse_frequencies(counts: Any) -> Floats:
    """As `TfidfTransformer` has them, but a word that these rows lack counts for nothing."""
    rows = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.where(rows > 0, np.log((1 + counts.shape[0]) / (1 + rows)) + 1.0, 0.0)


def tf_idf(counts: Any, idf: Floats) -> Any:
    from sklearn.preprocessing import normalize  # slow to import, and only text needs it

    weights = (1.0 + np.log(counts.data)) * idf[counts.indices]
    weighted = sp.csr_matrix((weights, counts.indices, counts.indptr), counts.shape)
    return normalize(weighted, copy=False) if counts.nnz else weighted
