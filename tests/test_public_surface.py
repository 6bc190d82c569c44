"""Names and values that later releases must keep, and values that they must go on refusing."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_iris

import marginfit as mf
from marginfit.insight import pictures, tuning_pictures
from marginfit.tables.model import TableModel

X, Y = load_iris(return_X_y=True)


def test_a_loaded_model_shows_only_what_is_documented():
    shown = {name for name in [*dir(TableModel), *TableModel.__annotations__] if name[0] != "_"}
    assert shown == {
        *("predict", "predict_proba", "decision_function", "transform", "get_feature_names_out"),
        *("classes_", "estimator", "summary", "predict_interval", "reasons"),
        *("effects", "predict_survival"),
    }


def test_the_pictures_keep_their_names():
    names = "weights eigenvalues shares before_and_after soft_threshold nearness margins"
    for name in [*names.split(), "multipliers", "prior"]:
        assert getattr(pictures, name).__name__ == name
    for name in ("path", "validation_curve"):
        assert getattr(tuning_pictures, name).__name__ == name


def test_scikit_learns_default_parameters_fit():
    model = mf.SVC(**svm.SVC().get_params()).fit(X, Y)
    assert model.certificate_.converged
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    "model", [mf.Lasso(warm_start="no"), mf.LogisticRegressionCV(Cs=2, use_legacy_attributes="no")]
)
def test_a_word_is_not_taken_for_true(model):
    with pytest.raises(ValueError, match="not a truth value"):
        model.fit(X, Y)


def test_an_unknown_index_base_is_refused(tmp_path):
    with pytest.raises(ValueError, match="zero_based='no' is unknown"):
        mf.io.read_libsvm(tmp_path / "rows", zero_based="no")


def test_a_search_has_its_winners_intercept():
    search = mf.PathCV(mf.Ridge(), grid=[1.0, 2.0]).fit(X, Y)
    assert np.allclose(X @ search.coef_ + search.intercept_, search.predict(X))


def test_the_version_is_the_commands_and_loads_nothing_heavy():
    program = "import sys, marginfit; print(marginfit.__version__, 'numpy' in sys.modules)"
    version, is_heavy = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    printed = subprocess.check_output([sys.executable, "-m", "marginfit", "--version"], text=True)
    assert (printed.split(), is_heavy) == (["marginfit", version], "False")
