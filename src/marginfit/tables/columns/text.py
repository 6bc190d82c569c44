"""Free text as counts of its words, which stay sparse beside a table's numbers."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from marginfit._stored import Storable
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.syntax import as_text, is_among

_MOST_WORDS, _SAMPLE_ROWS = 50_000, 250_000


@dataclass(frozen=True)
class TextColumn(Storable):
    words: tuple[str, ...]
    skips_missing: bool = False  # before format 3, a cell such as NULL counted as its words

    @classmethod
    def of(cls, rows: RawRows, name: str, spelling: Spelling) -> Self:
        """The commonest words that occur in two rows or more. The target plays no part."""
        cells = _cells(rows, name, spelling.missing_words)[:: 1 + len(rows) // (_SAMPLE_ROWS + 1)]
        counter = _word_counter(min_df=2, max_features=_MOST_WORDS)
        try:
            return cls(tuple(counter.fit(cells).get_feature_names_out()), skips_missing=True)
        except ValueError:  # there is no such word
            return cls(())

    def read(self, rows: RawRows, name: str, spelling: Spelling) -> tuple[Floats, Any]:
        """A number for each row, the same for equal texts; and the counts of the words."""
        cells = _cells(rows, name, spelling.missing_words if self.skips_missing else ())
        codes, texts = pd.factorize(cells)
        return codes.astype(np.float64), self._counter.transform(texts)[codes]

    @cached_property
    def _counter(self) -> Any:
        return _word_counter(vocabulary=self.words, dtype=np.float64)


def _word_counter(**parameters: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    return CountVectorizer(**parameters)


@dataclass(frozen=True)
class WithWords:
    """Rows of a table that has text: its matrix, and the counts of each text column's words."""

    values: Any
    counts: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "WithWords":
        return WithWords(self.values[rows], tuple(each[rows] for each in self.counts))


def values_of(X: Any) -> Any:
    """One column for each of the schema's. In that of a text, equal texts have equal numbers."""
    return X.values if isinstance(X, WithWords) else X


def _cells(rows: RawRows, name: str, missing: Collection[str]) -> Array:
    text = as_text(rows.column(name)).fill_null("")
    return np.where(is_among(text, missing), "", text.to_numpy())
