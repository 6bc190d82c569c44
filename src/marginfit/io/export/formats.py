"""`export`: choose a format, and write its files whole or not at all."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from marginfit.estimators.parameters import check_choice
from marginfit.estimators.progress import warn_caller
from marginfit.io.atomic import PathLike, replacing
from marginfit.io.export.extra import require
from marginfit.io.export.liblinear import to_liblinear
from marginfit.io.export.libsvm import to_libsvm
from marginfit.io.export.predictor import Exported, Predictor, predictor_of
from marginfit.io.export.refusals import check_format
from marginfit.io.export.sql.file import to_sql
from marginfit.io.export.weights import to_weights

_BY_SUFFIX = {".sql": "sql", ".onnx": "onnx", ".libsvm": "libsvm", ".liblinear": "liblinear"}
_BY_SUFFIX |= dict.fromkeys([".csv", ".tsv", ".parquet"], "weights")
_WHOLE_FORMATS = ("sql", "onnx")  # which hold all that a prediction takes


def export(
    model: Any, path: PathLike, *, format: str | None = None, keep: str | Sequence[str] = ()
) -> None:
    """Write a fitted model in a format that other programs read.

    What the format cannot hold raises a ``ValueError`` that names it, and nothing is written.
    A warning says what the file's user must know, such as the numbers that stand for labels.

    Parameters
    ----------
    model
        A fitted marginfit estimator, a model that `load` returned, or a ``Pipeline`` of
        scikit-learn's scalers and ``SimpleImputer`` that ends in an estimator; or a fitted
        ``PathCV`` of one of those.
    path : str or path-like
        The file to write. A scaled kernel model in LIBSVM's format also writes ``path`` +
        ``".range"``, for ``svm-scale``.
    format : {"sql", "onnx", "libsvm", "liblinear", "weights"}, optional
        By default the suffix of ``path`` decides: the format's name or, for a table of weights,
        ``.csv``, ``.tsv`` or ``.parquet``. ONNX needs ``marginfit[onnx]``.
    keep : str or list of str, optional
        Columns that the SQL selects beside its results, such as an identifier.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: export(model, path). See load for a saved one.")
    path = Path(path)
    format = _BY_SUFFIX.get(path.suffix.lower()) if format is None else format
    if format is None:
        raise ValueError(
            f"The name {path.name} does not tell the format. End it in {', '.join(_BY_SUFFIX)}, "
            "or give the format: sql, onnx, libsvm, liblinear or weights."
        )
    check_choice("format", format, list(_WRITERS))
    check_format(predictor := predictor_of(model), format)
    keep = [keep] if isinstance(keep, str) else list(keep)
    if keep and format != "sql":
        raise ValueError(f"Only SQL keeps columns, and this is {format}. Leave out keep.")
    exported = to_sql(predictor, path, keep) if keep else _WRITERS[format](predictor, path)
    for side, bound in ("below", predictor.floor), ("above", predictor.ceiling):
        if bound is not None and format not in _WHOLE_FORMATS:
            exported.notes.append(f"Take {bound:.15g} for any prediction {side} that.")
    with ExitStack() as stack:
        for name, content in exported.files.items():
            file = stack.enter_context(replacing(name))
            file.write(content)
            file.flush()  # a full disk must show before any of the files is replaced
    for note in exported.notes:
        warn_caller(note)


def _to_onnx(model: Predictor, path: Path) -> Exported:
    require("onnx")
    from marginfit.io.export.onnx.file import to_onnx

    return to_onnx(model, path)


_WRITERS: dict[str, Callable[[Predictor, Path], Exported]] = {
    "sql": to_sql,
    "onnx": _to_onnx,
    "libsvm": to_libsvm,
    "liblinear": to_liblinear,
    "weights": to_weights,
}
