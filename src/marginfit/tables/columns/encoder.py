"""The preprocessing that learns from the data, and so is fitted anew in every fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.sparsefuncs import mean_variance_axis

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.cells.spelling import MISSING

# With a smaller share of non-zeros, a matrix is kept sparse.
DENSE_SHARE = 0.25
_ALWAYS_DENSE_WIDTH = 100
# A number that is missing this often gets a column that says so.
OFTEN_MISSING = 0.05


@dataclass(frozen=True, slots=True)
class Feature:
    """One column of the encoded matrix."""

    name: str
    unit: float = 1.0  # how many of the user's units one of its own stands for
    source: int = 0  # the position of the schema's column that it comes from
    marks_missing: bool = False


@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator, Storable):
    """Fills and standardises numbers, and turns category codes into columns of 0 and 1.

    The output holds the plain columns (numbers, and categories with two levels), then flags for
    numbers that are often missing, then one column for each level of the other categories.
    """

    level_counts: Indices  # for each input column its number of categories, or 0 if it is numeric
    scale: bool = True  # whether to standardise; columns of 0 and 1 are left alone in any case
    flagged: Indices | None = None  # the columns that get a flag, if all folds must have the same

    def fit(self, X: Floats, y: object = None) -> Self:
        plain = self._plain
        values = np.asfortranarray(X[:, plain])
        values.sort(axis=0)  # NaN goes last; np.nanmedian would loop over columns in Python
        missing = np.isnan(values)
        present, columns = len(values) - missing.sum(axis=0), np.arange(len(plain))
        medians = (values[(present - 1) // 2, columns] + values[present // 2, columns]) / 2.0
        is_category = self.level_counts[plain] > 0
        self.fill_ = np.where(is_category, 0.5, np.nan_to_num(medians))
        is_binary = ((values == 0.0) | (values == 1.0) | missing).all(axis=0)
        np.copyto(values, self.fill_, where=missing)
        scaled = ~is_binary & self.scale
        self.centre_ = np.where(scaled, values.mean(axis=0), 0.0)
        varies = np.ptp(values, axis=0) > 0.0
        values -= self.centre_
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        self.scale_ = np.where(scaled & varies & (spread > 0.0), spread, 1.0)
        is_gappy = ~is_category & (present <= (1.0 - OFTEN_MISSING) * len(values))
        self.flagged_ = plain[is_gappy] if self.flagged is None else self.flagged
        return self

    def transform(self, X: Floats) -> Any:
        values = np.take(X, self._plain, axis=1)
        np.copyto(values, self.fill_, where=np.isnan(values))
        values -= self.centre_
        values /= self.scale_
        if len(self.flagged_):
            values = np.hstack([values, np.isnan(X[:, self.flagged_])])
        if not len(self._expanded):
            return values
        codes, counts = X[:, self._expanded], self.level_counts[self._expanded]
        rows, columns = np.nonzero(~np.isnan(codes))
        levels = codes[rows, columns].astype(np.intp) + (np.cumsum(counts) - counts)[columns]
        hot = sp.csr_matrix((np.ones(len(rows)), (rows, levels)), (len(X), counts.sum()))
        width = values.shape[1] + hot.shape[1]
        if width <= _ALWAYS_DENSE_WIDTH or X.shape[1] >= DENSE_SHARE * width:
            return np.hstack([values, hot.toarray()])
        return sp.hstack([sp.csr_matrix(values), hot], format="csr")

    def features(self, names: Sequence[str], levels: Sequence[Sequence[str]]) -> list[Feature]:
        def indicator(column: int, level: str) -> Feature:
            suffix = "is missing" if level == MISSING else f"= {level}"
            return Feature(f"{names[column]} {suffix}", 1.0, int(column), level == MISSING)

        plain = [
            indicator(k, levels[k][-1]) if levels[k] else Feature(names[k], float(unit), int(k))
            for k, unit in zip(self._plain, self.scale_, strict=True)
        ]
        flags = [indicator(k, MISSING) for k in self.flagged_]
        return plain + flags + [indicator(k, level) for k in self._expanded for level in levels[k]]

    def groups(self) -> Indices:
        """A label for each output column, which the levels of one category share."""
        alone = np.ones(len(self._plain) + len(self.flagged_), np.intp)
        sizes = np.concatenate([alone, self.level_counts[self._expanded]])
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def _plain(self) -> Indices:
        return np.flatnonzero(self.level_counts <= 2)

    @property
    def _expanded(self) -> Indices:
        return np.flatnonzero(self.level_counts > 2)


@dataclass(eq=False, repr=False)
class SparseEncoder(TransformerMixin, BaseEstimator, Storable):
    """Shrinks sparse columns into [-1, 1]. Those already there, such as TF-IDF, are left alone."""

    scale: bool = True

    def fit(self, X: Any, y: object = None) -> Self:
        self.scale_ = np.ones(X.shape[1])
        if self.scale:
            np.maximum.at(self.scale_, X.indices, np.abs(X.data))
        return self

    def transform(self, X: Any) -> Any:
        return sp.csr_matrix((X.data / self.scale_[X.indices], X.indices, X.indptr), X.shape)

    def features(self, names: Sequence[str], levels: Sequence[Sequence[str]]) -> list[Feature]:
        return [Feature(name, self.scale_[k], k) for k, name in enumerate(names)]


def column_variances(X: Any) -> Floats:
    return np.asarray(mean_variance_axis(X, 0)[1] if sp.issparse(X) else X.var(axis=0))
