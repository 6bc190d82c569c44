"""LIBSVM's text format: on each line a label, then ``index:value`` for each non-zero."""

import bisect
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from marginfit.io.atomic import PathLike
from marginfit.io.data_files.source import ReadOptions, Source, holds_no_rows, open_source
from marginfit.runtime.arrays import Floats
from marginfit.tables import limits
from marginfit.tables.cells.rows import LIBSVM_LABEL, RawRows, count_from_one
from marginfit.tables.columns.schema import GUESSED_FIRST_INDEX
from marginfit.tables.messages import naming_parameters, quote

_BATCH_CHARACTERS = 2**22
_CHARACTERS_EXAMINED = 2**16
_LINE = re.compile(r"\s*([+-]?[\w.,]+([eE][+-]\d+)?\s+)?((qid|\d+):[^\s:,;]+(\s+|$))+")
_WORD = re.compile(r"\S+", re.ASCII)
_INDEX_TOO_HIGH = f"has an index above the limit of {limits.LIBSVM_INDEX:,}"


def read_libsvm(
    path: PathLike, n_features: int | None = None, zero_based: bool | Literal["auto"] = "auto"
) -> tuple[Any, Floats]:
    """Read a LIBSVM (SVMlight) file, plain or compressed with gzip, bz2, xz or zstd.

    Comments, query ids and empty lines are skipped. A line that cannot be read raises a
    ``ValueError`` that gives its number.

    Parameters
    ----------
    path : str or path
        The file, or ``"-"`` for standard input.
    n_features : int, optional
        The number of columns; by default, as many as the largest index needs. Give the training
        file's width when reading a test file.
    zero_based : bool or "auto"
        Whether the first column has index 0 and not 1. With ``"auto"``, it has if index 0 occurs.

    Returns
    -------
    X : scipy.sparse.csr_matrix of float64
    y : ndarray of float64
    """
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based={zero_based!r} is unknown. Use True, False or 'auto'.")
    with naming_parameters(), open_source(path, ReadOptions()) as source:
        batches = list(_batches(source.with_encoding()))
    if not batches:
        raise holds_no_rows(source.name)
    blocks, labels = zip(*batches, strict=True)
    X, y = sp.vstack(blocks, format="csr"), np.concatenate(labels)
    uses_zero = bool((X.indices == 0).any())
    if uses_zero and not zero_based:
        raise ValueError(f"{source.name} uses index 0. Pass zero_based=True or 'auto'.")
    first = int(not (uses_zero if zero_based == "auto" else zero_based))
    needed = int(X.indices.max()) + 1 - first if X.nnz else 0
    if n_features is not None and n_features < needed:
        raise ValueError(
            f"{source.name} has {needed:,} columns, more than n_features={n_features}. "
            "Raise n_features or leave it out."
        )
    shape = (len(y), needed if n_features is None else n_features)
    X = sp.csr_matrix((X.data, X.indices - first, X.indptr), shape=shape)
    if first and zero_based == "auto":
        setattr(X, GUESSED_FIRST_INDEX, True)
    return X, y


def is_libsvm(source: Source) -> bool:
    """Whether most lines that are more than a label are LIBSVM's, with no header above them."""
    with source.text() as file:
        lines = [line.partition("#")[0] for line in file.readlines(_CHARACTERS_EXAMINED)]
    lines = [line for line in lines if re.search(r"\S[\s,;]+\S|:", line)]
    matches = sum(1 for line in lines if _LINE.fullmatch(line))
    return 2 * matches > len(lines) and ":" in lines[0]


def read_rows(source: Source) -> Iterator[RawRows]:
    start = 0
    for X, y in _batches(source):
        positions = np.arange(start, start + len(y))
        yield RawRows(pa.table({LIBSVM_LABEL: y}), source.name, positions, count_from_one, matrix=X)
        start += len(y)


def find_first_index(batches: Iterable[RawRows], width: int) -> int:
    """Where the indices start, in a file for an estimator that knows only its ``width``."""
    for rows in batches:
        for first, index in enumerate((0, width)):
            if (rows.matrix.indices == index).any():
                return first
    raise ValueError(
        f"{rows.owner} has neither index 0 nor index {width:,}, so its indices may count from 0 "
        "or from 1. Pass --first-index."
    )


def _batches(source: Source) -> Iterator[tuple[Any, Floats]]:
    """Rows and labels, a few megabytes at a time. Column j holds what the file calls index j."""
    first_line = 1
    with source.text() as file:
        while lines := file.readlines(_BATCH_CHARACTERS):
            try:
                X, y = _parse("".join(lines))
            except ValueError:
                raise _first_fault(source, lines, first_line) from None
            if len(y):
                yield X, y
            first_line += len(lines)


def _parse(text: str) -> tuple[Any, Floats]:
    from sklearn.datasets import load_svmlight_file  # slow to import, and seldom needed

    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except OverflowError:
        raise ValueError(_INDEX_TOO_HIGH) from None
    except ValueError:
        raise ValueError("does not belong there") from None
    shape = (len(y), limits.LIBSVM_INDEX + 1)
    if X.shape[1] > shape[1]:
        raise ValueError(_INDEX_TOO_HIGH)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("is not a finite number")
    return sp.csr_matrix((X.data, X.indices, X.indptr), shape=shape), y


def _first_fault(source: Source, lines: list[str], first_line: int) -> ValueError:
    """Narrow a batch that failed down to one line, and that to one word."""
    line, _ = _first_faulty(lines, "")
    words = _WORD.findall(lines[line])
    word, fault = _first_faulty(words, " ")
    return ValueError(
        f"{source.name}, line {first_line + line}: {quote(words[word])} {fault}. A LIBSVM line is "
        "one numeric label, then index:value pairs with rising indices, as in '1 2:0.5 7:3'."
    )


def _first_faulty(pieces: list[str], joint: str) -> tuple[int, str]:
    """The first piece whose addition makes the text unreadable, and why it does."""

    def fault(last: int) -> str:
        try:
            _parse(joint.join(pieces[: last + 1]))
        except ValueError as error:
            return str(error)
        return ""

    first = bisect.bisect_left(range(len(pieces)), True, key=lambda last: bool(fault(last)))
    return first, fault(first)
