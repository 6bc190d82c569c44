"""Other programs match whole strings, so the usual spellings of cells are listed for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.cells.numbers import read_numbers
from marginfit.tables.cells.spelling import MISSING, Spelling

ABSENT, UNSEEN = -1, -2
_GAPS = (MISSING, "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "?")


def known_spellings(levels: Sequence[str], spelling: Spelling) -> dict[str, int]:
    """Each with the code that it has in a file; `ABSENT` for a gap, if no level stands for one."""
    words = [*levels, *map(spelling.key, levels), *_GAPS, *spelling.missing]
    words += [word.lstrip("0") or "0" for word in words if word.isdigit()]
    words += [f"{word}.0" for word in words if word.lstrip("-").isdigit()]
    cases = (str, str.lower, str.upper, str.capitalize, str.title)
    cells = sorted({case(word) for word in words for case in cases})
    categories = spelling.categories(rows_of_frame(pd.DataFrame({"cell": cells})), "cell")
    codes = categories.codes_among(spelling.code_by_key(levels))
    codes = np.where(np.isnan(codes), np.where(categories.filled, UNSEEN, ABSENT), codes)
    return {cell: int(code) for cell, code in zip(cells, codes, strict=True) if code != UNSEEN}


def missing_numbers(spelling: Spelling) -> list[float]:
    """The codes that were declared missing, such as −999."""
    codes = read_numbers(pa.chunked_array([list(spelling.missing)], pa.string())).values
    return list(codes[~np.isnan(codes)].tolist())
