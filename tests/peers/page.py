"""The lines of docs/from-libsvm.md, and the names that its Python uses."""

from pathlib import Path

from sklearn.model_selection import KFold, PredefinedSplit, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    StandardScaler,
    add_dummy_feature,
)

import marginfit as mf

PAGE = Path(__file__).parents[2] / "docs" / "from-libsvm.md"
HELPERS = (
    *(KFold, PredefinedSplit, cross_val_score, OneVsRestClassifier, make_pipeline),
    *(FunctionTransformer, MinMaxScaler, StandardScaler, add_dummy_feature),
)


def table(first_header):
    """Its rows, as tuples of cells."""
    for block in PAGE.read_text(encoding="utf-8").split("\n\n"):
        rows = [
            tuple(cell.strip(" `") for cell in row.split("|")[1:-1]) for row in block.splitlines()
        ]
        if rows[0][:1] == (first_header,):
            return rows[2:]
    raise LookupError(first_header)


def evaluate(code, **names):
    ours = {name: getattr(mf, name) for name in mf.__all__}
    return eval(code, ours | {each.__name__: each for each in HELPERS} | names)


def tightened(model, tol):
    return model.set_params(**{name: tol for name in model.get_params() if name.endswith("tol")})
