"""A model of release 0.2.0 keeps its centuries, its clocks, and NULL as a word."""

import json
import pickle
from zipfile import ZipFile

import pytest
from fixtures.write_dates_and_text import ARCHIVE, tables
from numpy.testing import assert_allclose

import marginfit as mf


@pytest.mark.parametrize("form", ["mfit", "pickle"])
def test_the_same_cells_give_the_same_numbers(tmp_path, form):
    with ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    path = tmp_path / f"model.{form}"
    stored = mf.load(path) if form == "mfit" else pickle.loads(path.read_bytes())
    mf.save(stored, tmp_path / "again")
    expected = json.loads((tmp_path / "predictions.json").read_text())
    for model in (stored, mf.load(tmp_path / "again")):
        assert_allclose([model.predict(each) for each in tables()], expected, rtol=1e-12)
