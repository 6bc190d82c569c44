"""What a release pickled or saved opens whole, predicts as it did and refits."""

import dataclasses
import io
import json
import pickle
import warnings
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

import joblib
import numpy as np
import pytest
from compatibility.cases import cases, has_model_file
from compatibility.describe import contents
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.base import clone

import marginfit as mf

ARCHIVES = sorted(Path(__file__).parent.glob("releases/*/stored.zip"))
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:Categories not seen"
)


def every(*forms):
    stored = [
        pytest.param(archive, *member.split("."), id=f"{archive.parent.name}-{member}")
        for archive in ARCHIVES
        for member in ZipFile(archive).namelist()
        if member.endswith(forms)
    ]
    return pytest.mark.parametrize(("archive", "name", "form"), stored)


def read(archive, member):
    with ZipFile(archive) as opened:
        return opened.read(member)


def load(archive, name, form):
    stored = read(archive, f"{name}.pickle")
    written_with = json.loads(archive.with_name("libraries.json").read_text())
    for library, module in (("pandas", b"pandas"), ("scikit-learn", b"sklearn.")):
        is_older = (
            Version(version(library)).release[:2] < Version(written_with[library]).release[:2]
        )
        if is_older and module in stored:
            pytest.skip(f"It holds objects of {library}, which opens no later version's pickles.")
    if form == "pickle":
        return pickle.loads(stored)
    return joblib.load(io.BytesIO(read(archive, f"{name}.joblib")))


def predictions(value, X, offset):
    return {key: each for key, each in contents(value, X, offset).items() if "(X" in key}


def assert_same(found, expected, rtol=1e-9, atol=1e-12):
    for key, value in expected.items():
        assert key in found
        if np.asarray(value).dtype.kind == "f":
            assert np.shape(found[key]) == np.shape(value), key
            assert_allclose(found[key], value, rtol, atol, err_msg=key)
        else:
            assert found[key] == value, key


@every("pickle", "joblib")
def test_it_shows_and_predicts_what_it_did(archive, name, form):
    stored, expected = load(archive, name, form), json.loads(read(archive, f"{name}.json"))
    _, X, _, offset = cases()[name]
    assert_same(contents(stored, X, offset), expected)
    assert_same(contents(pickle.loads(pickle.dumps(stored)), X, offset), expected)


@every("mfit")
def test_its_model_file_shows_and_predicts_what_it_did(archive, name, form, tmp_path):
    (tmp_path / "model").write_bytes(read(archive, f"{name}.{form}"))
    _, X, _, offset = cases()[name]
    expected = json.loads(read(archive, f"{name}.json"))
    assert_same(contents(mf.load(tmp_path / "model"), X, offset), expected)


@every("pickle")
def test_it_lacks_nothing_that_a_new_one_has(archive, name, form):
    def compare(old, new):
        if isinstance(new, list | tuple) and isinstance(old, list | tuple):
            for pair in zip(old, new, strict=False):
                compare(*pair)
        elif type(new).__module__.startswith(("marginfit", "sklearn.pipeline")):
            assert type(old) is type(new)
            fields = dataclasses.fields(new) if dataclasses.is_dataclass(new) else ()
            for key in {field.name for field in fields} | set(getattr(new, "__dict__", ())):
                compare(getattr(old, key), getattr(new, key))

    compare(load(archive, name, form), cases()[name].value)


@every("pickle")
def test_it_can_still_be_used(archive, name, form, tmp_path):
    stored, (_, X, y, offset) = load(archive, name, form), cases()[name]
    assert repr(stored)
    if name.startswith("explain"):
        assert "<svg" in stored.to_html() or "<img" in stored.to_html()
    elif has_model_file(name):
        mf.save(stored, tmp_path / "model")
        expected = predictions(stored, X, offset)
        assert_same(contents(mf.load(tmp_path / "model"), X, offset), expected)
    if y is not None:
        X, y = (X, y[::-1]) if "precomputed" in name else (X[6:], y[6:])
        options = {} if offset is None else {"offset": offset[6:]}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of short grids
            fresh, refitted = clone(stored).fit(X, y, **options), stored.fit(X, y, **options)
        if "warm" in name:  # it starts elsewhere, and ends within the same bounds
            first, second = fresh.certificate_, refitted.certificate_
            assert second.converged
            assert max(first.dual, second.dual) <= min(first.primal, second.primal) * (1 + 1e-12)
        else:
            assert_same(contents(refitted, X, offset), predictions(fresh, X, offset))
