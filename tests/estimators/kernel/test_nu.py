"""The ν machines against scikit-learn, a conic solver and what ν promises."""

import re

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.kernel import curved
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit
from marginfit import SVC, SVR, NuSVC, NuSVR, OneClassSVM, PathCV, explain, fit_path
from marginfit.runtime.arrays import to_dense
from marginfit.solvers.kernel import registry

NAMES = ["NuSVC", "NuSVR", "OneClassSVM"]
every_machine = pytest.mark.parametrize("name", NAMES)


def data(name, n_rows=120, n_classes=2):
    X, target, _ = curved(n_rows)
    labels = (target + 2.0 * X[:, 2]).argsort().argsort() * n_classes // n_rows
    return X + 0.5, {"NuSVC": labels, "NuSVR": target, "OneClassSVM": None}[name]


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def inapplicable_checks(estimator):
    if isinstance(estimator, NuSVC):
        return {
            "check_class_weight_classifiers": "No useful nu is feasible at weights of 1e7 to 1."
        }
    return {}


@parametrize_with_checks(
    [NuSVC(), NuSVR(), OneClassSVM()], expected_failed_checks=inapplicable_checks
)
def test_scikit_learn_conventions(estimator, check):
    if "sample_weight_equivalence" in getattr(check, "func", check).__name__:
        estimator = clone(estimator).set_params(tol=1e-11, nu=0.3)
    check(estimator)


@every_machine
def test_a_weight_counts_as_copies_of_its_row(name):
    (X, y), counts = data(name), np.arange(120) % 3
    model, copies = getattr(marginfit, name)(tol=1e-11), np.arange(120).repeat(counts)
    weighted = values(model.fit(X, y, counts), X)
    assert_allclose(
        values(model.fit(X[copies], y if y is None else y[copies]), X), weighted, 1e-4, 1e-4
    )


@every_machine
@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_the_model_is_scikit_learns(name, kernel, store):
    (X, y), weights = data(name, n_classes=3), np.linspace(0.5, 2.0, 120)
    X, given = store(X), {"nu": 0.9 if kernel == "linear" else 0.6, "kernel": kernel, "gamma": 0.3}
    ours = getattr(marginfit, name)(tol=1e-11, **given).fit(X, y, weights)
    theirs = getattr(svm, name)(tol=1e-9, **given).fit(X, y, weights)
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-3)
    assert_array_equal(ours.support_, theirs.support_)
    for attribute in ["dual_coef_", "intercept_", "n_support_"] + ["coef_"] * (kernel == "linear"):
        mine, expected = (to_dense(getattr(model, attribute)) for model in (ours, theirs))
        assert_allclose(mine, expected, atol=2e-3 * np.abs(expected).max())


def optimum(name, gram, y, nu, cost):
    spectrum, vectors = np.linalg.eigh(gram)
    w, b, level = cp.Variable(len(gram)), cp.Variable(), cp.Variable()
    scores = (vectors * np.sqrt(spectrum.clip(0.0))) @ w
    if name == "NuSVR":
        slack, level = cp.abs(y - scores - b) - level, -level
    else:
        slack = level - (scores if y is None else cp.multiply(2 * y - 1, scores + b))
    goal = cp.sum_squares(w) / 2 - nu * cost.sum() * level + cost @ cp.pos(slack)
    return cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)


@every_machine
@pytest.mark.parametrize("nu", [0.1, 0.7])
@pytest.mark.parametrize("solver", ["SMO", "Newton with multipliers", "SMO in float64"])
def test_each_solvers_bounds_enclose_a_conic_solvers_optimum(monkeypatch, name, nu, solver):
    monkeypatch.setattr(registry, "SOLVERS", [s for s in registry.SOLVERS if s.name == solver])
    (X, y), weights = data(name, 60), np.linspace(0.5, 2.0, 60)
    best = optimum(name, rbf_kernel(X, gamma=0.3), y, nu, weights)
    for tol in (0.1, 1e-8):
        model = getattr(marginfit, name)(nu=nu, gamma=0.3, tol=tol).fit(X, y, weights)
        found, slack = model.certificate_, 1e-6 * abs(best)
        assert found.dual - slack <= best <= found.primal + slack
        assert found.primal - found.dual <= tol * abs(found.primal)


@every_machine
def test_on_thousands_of_rows_nu_lies_between_the_rows_with_slack_and_the_support(name):
    X, y = data(name, 3200)
    X[:300] = X[300:600]
    model = getattr(marginfit, name)(nu=0.4, tol=1e-6).fit(X, y)
    found = explain(model, X, y)
    assert "data" not in found.notes
    assert (found.margins["slack"] > 0.01).mean() <= 0.4 <= len(model.support_) / 3200 < 0.45


def test_each_is_the_ordinary_machine_at_the_margin_or_the_width_that_it_finds():
    X, target, signs = curved(150)
    model = NuSVC(nu=0.5, tol=1e-11).fit(X, signs)
    same = SVC(C=np.abs(model.dual_coef_).max(), tol=1e-11).fit(X, signs)
    assert_allclose(model.decision_function(X), same.decision_function(X), atol=1e-4)
    model = NuSVR(nu=0.3, tol=1e-11).fit(X, target)
    same = SVR(epsilon=model.epsilon_, tol=1e-11).fit(X, target)
    assert_allclose(model.predict(X), same.predict(X), atol=1e-4)


def test_an_infeasible_nu_names_the_largest_feasible_one():
    X, y = curved(70)[0], np.repeat([0, 1, 2], [40, 23, 7])
    with pytest.raises(ValueError, match="infeasible") as error:
        NuSVC().fit(X, y)
    largest = float(re.search(r"feasible nu is ([\d.]+\d)", str(error.value))[1])
    assert 14 / 47 - 1e-4 < largest <= 14 / 47
    for model in (NuSVC(nu=largest), NuSVC(nu=14 / 47), NuSVC(class_weight="balanced")):
        assert model.set_params(gamma=2.0).fit(X, y).certificate_.converged


@every_machine
def test_nu_is_a_share(name):
    for nu in (0, 1.5, np.nan, "half"):
        with pytest.raises(ValueError, match="not a share"):
            getattr(marginfit, name)(nu=nu).fit(*data(name))
    assert getattr(marginfit, name)(nu=1).fit(*data(name)).certificate_.converged


def test_a_nu_that_leaves_no_margin_warns():
    X, _, y = curved(100)
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_constant_target_is_fitted_perfectly():
    model = NuSVR().fit(X := curved(30)[0], np.full(30, 2.5))
    assert_array_equal(model.predict(X), 2.5)
    assert model.epsilon_ == 0.0


def test_probabilities_follow_the_labels():
    X, y = data("NuSVC", 300, 3)
    model = NuSVC(probability=True).fit(X, y)
    assert model.predict_proba(X)[np.arange(300), y].mean() > 0.55


@every_machine
def test_each_point_of_a_path_is_the_fit_alone(name):
    X, y = data(name)
    model = getattr(marginfit, name)(tol=1e-9)
    path = fit_path(model, X, y, grid=4)
    assert path.parameter == ("C" if name == "NuSVR" else "nu")
    for index, value in enumerate(path.grid):
        alone = values(model.set_params(**{path.parameter: value}).fit(X, y), X)
        assert_allclose(values(path.estimator(index), X), alone, atol=2e-3 * np.abs(alone).max())


@pytest.mark.parametrize("name", NAMES[:2])
def test_cross_validation_finds_a_good_model(name):
    X, y = data(name, 300)
    search = PathCV(getattr(marginfit, name)(), cv=3).fit(X[:200], y[:200])
    assert search.score(X[200:], y[200:]) > 0.7


def test_known_outliers_can_tune_a_one_class_model():
    X, y = curved(200)[0], np.where(np.arange(200) % 10, 1, -1)
    X[y < 0] *= 4.0
    search = PathCV(OneClassSVM(gamma=0.02), scoring="accuracy", cv=4).fit(X, y)
    assert 0.04 < search.best_estimator_.nu < 0.2


@every_machine
def test_a_model_is_saved_and_explained(name, tmp_path):
    X, y = data(name, n_classes=3)
    model = getattr(marginfit, name)().fit(X, y)
    marginfit.save(model, tmp_path / "model.mfit")
    loaded = marginfit.load(tmp_path / "model.mfit")
    assert_array_equal(values(loaded, X), values(model, X))
    found = explain(loaded, X, y)
    assert "data" not in found.notes
    assert "nu = 0.5" in found.to_html().replace("\xa0", " ")


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
@pytest.mark.parametrize("n_distinct", [3, 12, 200])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_class_flags_at_most_nu_of_its_rows(n_distinct, tol, dtype):
    for seed, nu in enumerate([0.02, 0.05, 0.2, 0.5]):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_distinct, 6)).astype(dtype)[rng.integers(n_distinct, size=400)]
        model = OneClassSVM(nu=nu, tol=tol).fit(X)
        assert model.certificate_.converged
        assert (model.predict(X) == -1).mean() <= nu
