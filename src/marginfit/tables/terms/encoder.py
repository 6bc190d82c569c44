"""The encoder of a model with curves or pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.columns.encoder import Feature
from marginfit.tables.columns.expansion import tf_idf
from marginfit.tables.columns.text import values_of
from marginfit.tables.terms.matrix import TermMatrix
from marginfit.tables.terms.term import Term


@dataclass(eq=False, repr=False)
class TermEncoder(TransformerMixin, BaseEstimator, Storable):
    """The features of each term in turn; then TF-IDF of each text, times its words' ``scales``."""

    terms: tuple[Term, ...]
    texts: tuple[int, ...] = ()  # the columns of text
    idf: tuple[Floats, ...] = ()  # of each text's words
    scales: tuple[Floats, ...] = ()  # likewise

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: object = None) -> Self:
        """The terms were found before, on the same training rows."""
        return self

    def transform(self, X: Any) -> TermMatrix:
        values, counts = values_of(X), getattr(X, "counts", ())
        blocks = [tf_idf(each, idf) for each, idf in zip(counts, self.idf, strict=True)]
        words = sp.hstack([sp.csr_array((len(values), 0)), *blocks], format="csr")
        scales = np.concatenate([[], *self.scales])
        places = np.arange(len(scales))
        word_basis = sp.csr_array((scales, (places, places)), (len(scales),) * 2)
        return TermMatrix.of(self.terms, values, words, word_basis)

    @property
    def spans(self) -> list[slice]:
        """The features of each term. Those of the words follow the last."""
        ends = np.cumsum([term.width for term in self.terms]).tolist()
        return [slice(end - term.width, end) for term, end in zip(self.terms, ends, strict=True)]

    @property
    def pairs(self) -> list[Term]:
        return [term for term in self.terms if len(term.axes) == 2]

    def features(self, names: Sequence[str], levels: Sequence[Sequence[str]]) -> list[Feature]:
        """The ``levels`` of a text are its words. As sources, `pairs` follow the columns."""
        features = []
        for term in self.terms:
            source = len(names) + self.pairs.index(term) if term.axes[1:] else term.axes[0].column
            numbers = range(1, term.width + 1)
            features += [Feature(f"{term.name(names)} [{k}]", 1.0, source) for k in numbers]
        for column, scales in zip(self.texts, self.scales, strict=True):
            for word, scale in zip(levels[column], scales.tolist(), strict=True):
                features.append(Feature(f"{names[column]}: “{word}”", 1.0 / scale, column))
        return features

    def groups(self) -> Indices:
        """A label for each feature: the position of its term. Each word is a group of its own."""
        sizes = [term.width for term in self.terms] + [1] * sum(map(len, self.idf))
        return np.repeat(np.arange(len(sizes)), sizes)
