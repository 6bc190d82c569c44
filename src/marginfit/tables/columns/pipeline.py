"""A file's cells as the frame that a user's own scikit-learn pipeline was fitted on.

A fitted pipeline shows which columns it takes as categories or text. Guessing from the cells would
read the code 007 as a number in one batch of rows, and as text in the next.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.syntax import NO_NUMBER, as_text, is_among
from marginfit.tables.columns.pipeline_steps import Use
from marginfit.tables.columns.schema import TableSchema
from marginfit.tables.messages import quote, warn

_LENIENT = Spelling()


@dataclass(frozen=True)
class PipelineSchema(TableSchema):
    """``columns`` are those that the pipeline uses, among the ``inputs`` that it must be given."""

    inputs: tuple[str, ...] = ()
    uses: dict[str, Use] = field(default_factory=dict)
    is_named: bool = True  # whether it was fitted on a frame

    def read(self, rows: RawRows) -> Any:
        found = {name: self._cells(rows, name) for name in self.columns}
        frame = pd.DataFrame(found).reindex(columns=self.inputs)
        return frame if self.is_named else frame.to_numpy()

    def _cells(self, rows: RawRows, name: str) -> pd.Series:
        text = as_text(rows.column(name)).fill_null("")
        if (use := self.uses.get(name)) is None:
            is_truth = is_among(text, ["true", "false"])
            if is_truth.any() and (is_truth | is_among(text, NO_NUMBER)).all():
                return pd.Series(np.where(is_truth, is_among(text, ["true"]), np.nan))
            return pd.Series(self.spelling.strict_numbers(rows, name))
        codes, cells = pd.factorize(text.to_numpy())
        if use.categories is None:
            return pd.Series(cells[codes], dtype=object)
        # pandas may have read "true" or "1.0" as another type, but it leaves text as it is.
        typed = {_LENIENT.key(str(each)): each for each in use.categories if type(each) is not str}
        known = {each: each for each in use.categories if type(each) is str}
        values = np.array([known.get(c, typed.get(_LENIENT.key(c), c)) for c in cells], object)
        is_known = np.array([c in known or _LENIENT.key(c) in typed for c in cells])[codes]
        is_filled = _LENIENT.with_missing(self.spelling.missing[1:]).categories(rows, name).filled
        if (unseen := is_filled & ~is_known).any() and use.categories:
            note = "Categories not seen in training are left to the pipeline's encoder"
            warn(f"{note}; the first is {rows.point_at(name, unseen)}.", topic=name)
        return pd.Series(np.where(is_filled | is_known, values[codes], use.gap), dtype=object)


@dataclass(frozen=True)
class TextsSchema(TableSchema):
    """For a pipeline that was fitted on a list of texts, and so knows no column's name."""

    def align(self, rows: RawRows) -> RawRows:
        return rows

    def read(self, rows: RawRows) -> Any:
        texts = {name: as_text(rows.column(name)).fill_null("") for name in rows.cells.column_names}
        name = max(texts, key=lambda each: pc.sum(pc.utf8_length(texts[each])).as_py())
        if len(texts) > 1:
            warn(f"The pipeline takes one text, and is given {quote(name)}, the longest column.")
        return texts[name].to_pylist()
