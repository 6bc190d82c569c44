import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fixtures.blocks import NAMES, QUANTITY, TWO, X, dense, frame, named

import marginfit as mf


def spoiled(values, value):
    values = values.astype(float)
    values[400] = value
    return values


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("contains NaN", lambda: (dense(spoiled(X, np.nan)), TWO)),
        ("infinity", lambda: (dense(spoiled(X, np.inf)), TWO)),
        ("y contains NaN", lambda: (dense(), dense(spoiled(TWO, np.nan)))),
        ("cannot be negative", lambda: (dense(), TWO, spoiled(TWO, -1.0))),
        ("all zero", lambda: (dense(), TWO, np.zeros(600))),
        ("only one class", lambda: (dense(), np.ones(600))),
        ("continuous", lambda: (dense(), QUANTITY)),
        ("y has 599 rows", lambda: (dense(), TWO[1:])),
        ("needs a target", lambda: (dense(), None)),
        ("1 dimensions", lambda: (dense(QUANTITY), TWO)),
        ("no rows", lambda: (dense()[:0], TWO[:0])),
        ("no columns", lambda: (dense()[:, :0], TWO)),
        (r"\['note'\] are not numeric", lambda: (frame().assign(note="x"), TWO)),
        ("different numbers of rows", lambda: (frame(), dense(TWO, (100, 200, 300)))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(message, arguments):
    with pytest.raises(ValueError, match=message):
        mf.LogisticRegression().fit(*arguments())


def test_predictions_check_the_columns():
    model = mf.Ridge().fit(pd.DataFrame(X, columns=NAMES), QUANTITY)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame()[NAMES[::-1]])
    with pytest.raises(ValueError, match="has 5 features"):
        mf.Ridge().fit(X, QUANTITY).predict(dense()[:, 1:])


@pytest.mark.parametrize("form", [dense, frame], ids=named)
@pytest.mark.parametrize(
    ("model", "route"),
    [
        (mf.SVC(), "n_landmarks"),
        (mf.SVR(), "n_landmarks"),
        (mf.PathCV(mf.LinearSVC()), "fit_path"),
        (mf.LassoCV(), "fit_path"),
        (mf.ElasticNetCV(), "fit_path"),
        (mf.RidgeCV(), "fit_path"),
        (mf.LogisticRegressionCV(), "fit_path"),
        (mf.StabilitySelection(mf.Lasso()), "fit_path"),
    ],
    ids=named,
)
def test_what_needs_all_rows_names_the_route(model, route, form):
    with pytest.raises(TypeError, match=f"needs all rows in memory.*{route}"):
        model.fit(form(), TWO)


def test_explain_does_not_gather_the_rows():
    with pytest.raises(TypeError, match="explain needs all rows in memory"):
        mf.explain(mf.Ridge().fit(X, QUANTITY), dense(), QUANTITY)


def test_fits_in_memory_need_no_dask():
    script = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import numpy as np, marginfit as mf\n"
        "X, y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6.0)\n"
        "assert mf.fit_path(mf.Ridge(), X, y, grid=2).estimator(1).score(X, y) > 0.9"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 0
