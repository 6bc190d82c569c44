"""Tables with one sample in each column, as gene expression files have them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from marginfit.tables import limits
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import RawRows, concatenate
from marginfit.tables.cells.syntax import as_text, numbers_and_words


def transpose(
    batches: Sequence[RawRows], first_line: Sequence[str], header: bool | None
) -> RawRows:
    """The columns of ``batches`` as rows. The ``first_line`` of the file becomes a column."""
    rows = concatenate(batches).without_trailing_separator()
    if len(rows) > limits.ENCODED_COLUMNS:
        raise ValueError(
            f"{rows.owner} would have {len(rows):,} columns when transposed, and the limit is "
            f"{limits.ENCODED_COLUMNS:,}. Leave out --transpose if its rows are the samples."
        )
    names = rows.cells.column_names
    order = sorted(range(len(names)), key=lambda column: names[column] not in rows.index)
    lines = [
        pa.chunked_array([[first_line[k] or None], *as_text(rows.column(names[k])).chunks], "str")
        for k in order
    ]
    labels = lines[0].fill_null("").to_pylist()
    if header is None:
        # Genes may be named by numbers, but then the corner or the target's name is not one.
        header = bool(rows.index) or not numbers_and_words(labels)[0].all()
    width = len(labels)
    if header:
        lines, order = lines[1:], order[1:]
    if not lines:
        raise ValueError(f"{rows.owner} has one column, so it has no rows when transposed.")
    text = pa.chunked_array([part for line in lines for part in line.chunks], pa.string())
    text = text.take(np.arange(len(text)).reshape(-1, width).T.ravel())
    columns = [text.slice(k * len(lines), len(lines)) for k in range(width)]
    typed = np.full((len(lines), width), np.nan)
    for line, column in enumerate(order):
        if (numbers := rows.typed_numbers(names[column])) is not None:
            typed[line, 1:] = numbers
    return RawRows(
        pa.table(columns, names=distinct_names(labels if header else [""] * width)),
        rows.owner,
        np.arange(len(lines)),
        lambda position: f"column {order[position] + 1} of the file",
        header,
        rows.decimal,
        typed=None if np.isnan(typed).all() else typed,
    )
