"""A saved model comes back whole, and a file that is not one gets a clear error."""

import errno
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.models import examples, outputs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from scipy.interpolate import BSpline
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import NMF
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit
from marginfit.io.model.types import class_names, parameters_of
from marginfit.tables import limits

# These need other steps, a target or text, or hold private values that only their fit uses.
IN_PIPELINES = {
    f"sklearn.{name}"
    for name in (
        *("ColumnTransformer", "FeatureUnion", "SelectFromModel", "TargetEncoder", "PCA"),
        *("CountVectorizer", "TfidfVectorizer", "TfidfTransformer"),
    )
}
seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=200,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)

TYPES = {name: kind for kind, name in class_names().items()}


@pytest.fixture(scope="module")
def fitted():
    return examples()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.mfit"


@pytest.fixture(scope="module")
def saved(fitted, path):
    marginfit.save(fitted["SVR"][0], path)
    return path.read_bytes()


def state(value):
    """All that an object holds, in a form that NumPy can compare."""
    if isinstance(value, dict):
        return {key: state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [state(item) for item in value]
    if sp.issparse(value):
        return type(value).__name__, state(value.toarray())
    if isinstance(value, np.ndarray):
        return type(value).__name__, str(value.dtype), state(value.tolist())
    if isinstance(value, BSpline):
        return state([*value.tck, value.extrapolate])
    if is_dataclass(value):
        return type(value).__name__, [state(getattr(value, each.name)) for each in fields(value)]
    if hasattr(value, "__dict__"):
        return type(value).__name__, state(vars(value))
    return value


def rewritten(saved, change):
    """The same archive, after ``change`` has edited its document."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(result, "w") as new:
        document = json.loads(old.read("model.json"))
        change(document)
        new.writestr("model.json", json.dumps(document))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    return result.getvalue()


def test_every_public_estimator_has_an_example(fitted):
    public = [getattr(marginfit, name) for name in marginfit.__all__]
    estimators = {
        each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)
    }
    assert estimators <= {type(model) for model, _ in fitted.values()}


def test_every_example_comes_back_whole(fitted, path):
    for name, (model, X) in fitted.items():
        marginfit.save(model, path)
        loaded = marginfit.load(path)
        assert_equal(state(loaded), state(model), name)
        assert_equal(outputs(loaded, X), outputs(model, X), name)
        marginfit.save(clone(model), path)
        assert repr(marginfit.load(path)) == repr(model)


@pytest.mark.parametrize(
    "name", [name for name in TYPES if name.startswith("sklearn.") and name not in IN_PIPELINES]
)
def test_every_class_of_scikit_learn_comes_back_whole(name, path):
    needed = {"steps": [("scale", StandardScaler())], "test_fold": [0, 1, -1], "n_components": 3}
    needed |= {"standardize": False, "n_quantiles": 4, "encode": "onehot-dense"}
    needed |= {"sparse_output": False, "feature_names_out": "one-to-one"}
    value = TYPES[name](**{key: needed[key] for key in needed.keys() & parameters_of(TYPES[name])})
    X = np.random.default_rng(0).normal(size=(9, 4))
    if hasattr(value, "fit"):
        value.set_output(transform="pandas").fit(X)
    marginfit.save(value, path)
    loaded = marginfit.load(path)
    assert_equal(state(loaded), state(value))
    if hasattr(value, "fit"):
        assert loaded.transform(X).equals(value.transform(X))


def test_requests_for_metadata_are_kept(path):
    X, weights = np.arange(12.0).reshape(6, 2) ** 2, np.arange(1.0, 7.0)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, marginfit.Ridge().set_fit_request(sample_weight="w"))
    marginfit.save(model, path)
    loaded = marginfit.load(path)
    with config_context(enable_metadata_routing=True):
        for each in (model, loaded):
            each.fit(X, X[:, 0] % 5, w=weights)
    assert_array_equal(loaded[-1].coef_, model[-1].coef_)


def test_the_file_names_no_module_and_no_private_attribute(fitted, path):
    for model, _ in fitted.values():
        marginfit.save(model, path)
        with zipfile.ZipFile(path) as archive:
            manifest = archive.read("model.json").decode()
        assert "marginfit." not in manifest
        assert '"_' not in manifest


@pytest.mark.parametrize(
    ("model", "culprit"),
    [
        (marginfit.SVC(kernel=np.dot), "SVC.kernel"),
        (marginfit.PathCV(marginfit.SVC(), scoring=lambda *_: 0), "PathCV.scoring"),
        (make_pipeline(NMF(), marginfit.Ridge()), "NMF"),
    ],
)
def test_code_is_refused_and_the_old_file_kept(model, culprit, saved, path):
    path.write_bytes(saved)
    with pytest.raises(TypeError, match=f"{culprit}.*no code"):
        marginfit.save(model, path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(failure, fitted, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    (tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        marginfit.save(fitted["Ridge"][0], tmp_path / "m")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_the_file_mode(fitted, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    marginfit.save(fitted["Ridge"][0], tmp_path / "link")
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert_array_equal(marginfit.load(tmp_path / "real").coef_, fitted["Ridge"][0].coef_)


@seeded
@given(data=st.data())
def test_a_truncated_file_is_refused(saved, path, data):
    path.write_bytes(saved[: data.draw(st.integers(0, len(saved) - 1))])
    with pytest.raises(ValueError, match="truncated or damaged"):
        marginfit.load(path)


@seeded
@given(data=st.data())
def test_changed_bytes_give_an_error_or_the_very_same_model(fitted, saved, path, data):
    damaged = bytearray(saved)
    for place in data.draw(st.lists(st.integers(0, len(saved) - 1), min_size=1, max_size=3)):
        damaged[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(damaged)
    try:
        loaded = marginfit.load(path)
    except ValueError as error:
        assert str(error).startswith(str(path))  # noqa: PT017
    else:
        assert_equal(state(loaded), state(fitted["SVR"][0]))


def npz():
    np.savez(file := io.BytesIO(), a=np.ones(2))
    return file.getvalue()


@pytest.mark.parametrize("content", [pickle.dumps({"a": 1}), b"a,b\n1,2\n", npz()], ids=range(3))
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a marginfit model file"):
        marginfit.load(path)


def swap_arrays(document):
    fitted = document["model"]["fitted"]
    fitted["n_support_"] = fitted["support_"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda doc: doc.update(version=99, written_by="9.1"), "version 99.*Upgrade.*9.1"),
        (lambda doc: doc["model"].update(type="os.system"), "'os.system', which is unknown"),
        (lambda doc: doc["model"]["parameters"].update(nu=1), "'SVR.nu', which is unknown"),
        (lambda doc: doc["model"]["fitted"].update(predict=1), "damaged"),
        (lambda doc: doc["model"]["fitted"].update(__class__=1), "damaged"),
        (lambda doc: doc["model"]["fitted"]["support_vectors_"].update(shape=[3, 1]), "damaged"),
        (
            lambda doc: doc["model"].update(settings={"type": "dict", "items": [["fit", 1]]}),
            "damaged",
        ),
        (swap_arrays, "damaged"),
    ],
)
def test_an_edited_or_newer_file_is_refused(change, cause, saved, path):
    path.write_bytes(rewritten(saved, change))
    with pytest.raises(ValueError, match=cause):
        marginfit.load(path)


def test_a_pickled_array_is_not_opened(path):
    document = {"format": "marginfit model", "version": 1, "model": {"type": "array", "number": 0}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        with archive.open("arrays/0.npy", "w") as member:
            np.save(member, np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="damaged"):
        marginfit.load(path)


def test_a_lack_of_memory_is_not_called_damage(saved, path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    path.write_bytes(saved)
    monkeypatch.setattr(np.lib.format, "read_array", fail)
    with pytest.raises(MemoryError):
        marginfit.load(path)


def test_a_small_file_that_claims_a_huge_array_is_damaged(saved, path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, header.getvalue() if name.endswith(".npy") else old.read(name))
    with pytest.raises(ValueError, match="damaged"):
        marginfit.load(path)


def test_the_size_limit_holds_both_ways(fitted, saved, path, monkeypatch):
    path.write_bytes(saved)
    monkeypatch.setattr(limits, "MODEL_BYTES", 1000)
    with pytest.raises(ValueError, match="past the limit"):
        marginfit.load(path)
    with pytest.raises(ValueError, match="past the limit"):
        marginfit.save(fitted["SVC"][0], path)
    assert path.read_bytes() == saved


def test_loading_a_linear_model_imports_no_tables_searches_or_steps(tmp_path):
    marginfit.save(marginfit.Ridge().fit(np.eye(3), [1.0, 2.0, 4.0]), tmp_path / "model.mfit")
    program = "import gc, sys, marginfit; marginfit.load('model.mfit'); "
    program += "print(gc.isenabled(), *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    is_collecting, *modules = printed.split()
    assert is_collecting == "True"
    assert not {"marginfit.tables.model", "sklearn.metrics", "sklearn.compose"} & set(modules)
