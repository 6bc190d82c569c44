"""Model files of every format version still open, whole, and predict as they did."""

import json
from pathlib import Path

import pandas as pd
import pytest
from fixtures.models import examples, outputs
from fixtures.orchard import run
from numpy.testing import assert_allclose

import marginfit
from marginfit.io.model.file import VERSION

FIXTURES = Path(__file__).parents[2] / "fixtures"
every_version = pytest.mark.parametrize(
    "stem",
    [FIXTURES / f"version-{number}" for number in range(1, VERSION + 1)],
    ids=lambda p: p.name,
)


@every_version
def test_the_commands_model(stem):
    model, new = f"{stem}-command.mfit", f"{stem}-new.csv"
    written = run("predict", model, new, "--probabilities").frame()
    pd.testing.assert_frame_equal(written, pd.read_csv(f"{stem}-predictions.csv"), rtol=1e-9)
    assert run("evaluate", model, new, "--json").json()["rows"] == len(written)
    assert "p=1.5" in run("inspect", model).out


@every_version
def test_the_estimators(stem):
    expected = json.loads(Path(f"{stem}-estimators.json").read_text())
    stored = marginfit.load(f"{stem}-estimators.mfit")
    assert stored.keys() == expected.keys()
    for name, (model, X, columns) in stored.items():
        found = outputs(model, pd.DataFrame(X, columns=columns) if columns else X)
        for method, values in expected[name].items():
            if found[method].dtype.kind == "f":
                assert_allclose(found[method], values, rtol=1e-9, atol=1e-12, err_msg=name)
            else:
                assert found[method].tolist() == values, name


@every_version
def test_an_old_estimator_lacks_nothing_that_a_new_one_has(stem):
    stored, fresh = marginfit.load(f"{stem}-estimators.mfit"), examples()
    for name in stored.keys() & fresh.keys():
        assert vars(fresh[name][0]).keys() <= vars(stored[name][0]).keys(), name
