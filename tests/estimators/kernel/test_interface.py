"""SVC and SVR as scikit-learn estimators."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.kernel import curved
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit
from marginfit import SVC, SVR
from marginfit.estimators.kernel.pairs import couple
from marginfit.runtime.threads import using_cores


@parametrize_with_checks([SVC(), SVR()])
def test_scikit_learn_conventions(estimator, check):
    if "sample_weight_equivalence" in getattr(check, "func", check).__name__:
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)


@pytest.mark.parametrize("model", [SVC(tol=1e-10), SVR(tol=1e-10)], ids=["SVC", "SVR"])
def test_every_way_of_giving_the_kernel_agrees(model):
    X, y = load_iris(return_X_y=True)
    weights = np.arange(150) % 3

    def values(kernel, train, new):
        fitted = clone(model).set_params(kernel=kernel, gamma=0.4).fit(train, y, weights)
        return getattr(fitted, "decision_function", fitted.predict)(new)

    def of_names(first, second):
        return rbf_kernel(X[list(map(int, first))], X[list(map(int, second))], gamma=0.4)

    names, gram = [str(row) for row in range(150)], rbf_kernel(X, gamma=0.4)
    expected = values("rbf", X, X[:70])
    assert_allclose(values("precomputed", gram, gram[:70]), expected, atol=1e-4)
    assert_allclose(values(of_names, names, names[:70]), expected, atol=1e-4)
    assert_allclose(values("rbf", sp.csr_array(X), X[:70]), expected, atol=1e-4)
    assert_allclose(values("rbf", X, sp.csc_array(X[:70])), expected, atol=1e-4)


def test_a_precomputed_kernel_can_be_cross_validated():
    X, y = load_iris(return_X_y=True)
    given = cross_val_score(SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.4), y)
    assert_allclose(given, cross_val_score(SVC(gamma=0.4), X, y))


def test_weights_equal_repeated_rows_also_for_gamma_and_balance():
    X, _, y = curved(70)
    counts = np.random.default_rng(0).integers(0, 4, 70)
    copies, model = np.repeat(np.arange(70), counts), SVC(p=1.5, class_weight="balanced", tol=1e-11)
    expected = clone(model).fit(X[copies], y[copies]).decision_function(X)
    for data in (X, sp.csr_array(X)):
        assert_allclose(model.fit(data, y, counts).decision_function(X), expected, atol=1e-4)
        assert counts[model.support_].all()


def test_shared_kernel_values_give_the_model_that_unshared_ones_do():
    X, y = load_digits(return_X_y=True)
    shared, apart = (SVC(cache_size=size, tol=1e-7).fit(X, y % 4) for size in (200, 1))
    assert len(shared.certificate_.parts) == 6
    assert shared.certificate_.primal == pytest.approx(apart.certificate_.primal, rel=2e-7)
    assert_array_equal(shared.predict(X), apart.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_warm_starts_and_paths_reach_the_cold_optimum(kind, kernel):
    X, y, _ = curved(500)
    y = np.digitize(y, [-0.5, 0.5]) if kind is SVC else y + 100.0
    warm, along = kind(kernel=kernel, warm_start=True, tol=1e-7), kind(kernel=kernel, tol=1e-7)
    with using_cores(1):
        task = along._prepare(X, y, None)
        assert (np.diff(along._default_grid(task, 5)) > 0.0).all()
        for C in (0.1, 3.0, 1.0):
            cold = kind(kernel=kernel, C=C, tol=1e-7).fit(X, y)
            point = copy.copy(along).set_params(C=C)._solve(task)
            for model in (point, warm.set_params(C=C).fit(X, y)):
                assert model.certificate_.primal == pytest.approx(cold.certificate_.primal, 2e-7)
    # From its own answer a fit needs no iterations at all, and new data starts afresh.
    assert warm.set_params(max_iter=0, tol=1e-6).fit(X, y).certificate_.converged
    assert warm.set_params(max_iter=-1).fit(X[:90], y[:90]).certificate_.converged


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_predictions_probabilities_and_decisions_agree(n_classes, kernel):
    X, target, _ = curved(240)
    y = np.digitize(target + X[:, 2], [1.0, 1.5, 2.5][: n_classes - 1])
    new, plain = curved(400, seed=1)[0], SVC(kernel=kernel, class_weight="balanced")
    model = clone(plain).set_params(probability=True).fit(X, y)
    proba, decisions = model.predict_proba(new), model.decision_function(new)
    assert_array_equal(model.predict(new), (proba * model.class_weight_).argmax(axis=1))
    assert_allclose(proba.sum(axis=1), 1.0)
    assert_allclose(np.exp(model.predict_log_proba(new)), proba)
    if n_classes == 2:
        assert_allclose(expit(decisions), proba[:, 1])
    else:
        assert_allclose(np.exp(decisions), proba)
        pairs = model.set_params(decision_function_shape="ovo").decision_function(new)
        assert_allclose(pairs[:, 0], decisions[:, 0] - decisions[:, 1])
    assert_array_equal(model.dual_coef_, plain.fit(X, y).dual_coef_)
    assert_array_equal(clone(model).fit(X, y).probA_, model.probA_)
    assert not hasattr(plain, "predict_proba")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 2))
    truth = softmax(np.column_stack([np.ones(1500), 2.0 * X])[:, :n_classes], axis=1)
    y = (random.random((1500, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = SVC(gamma=0.05, probability=True, class_weight="balanced").fit(X, y)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 15.0}])
def test_a_weighted_rare_class_is_found_with_probabilities_on(n_classes, class_weight, tmp_path):
    random = np.random.default_rng(0)
    y = np.where(np.arange(600) % 25 == 0, 1, np.arange(600) % 2 * 2 * (n_classes - 2))
    centres = np.array([[0.0, 0.0], [1.0, 1.0], [2.0, -2.0]])
    X, rare = random.normal(size=(600, 2)) + centres[y], random.normal(size=(400, 2)) + centres[1]
    model = SVC(kernel="linear", class_weight=class_weight, probability=True).fit(X, y)
    marginfit.save(model, tmp_path / "model.mfit")
    model = marginfit.load(tmp_path / "model.mfit")
    densities = np.exp(-np.square(rare[:, None] - centres[:n_classes]).sum(axis=2) / 2.0)
    recall = np.mean((densities * np.bincount(y) * model.class_weight_).argmax(axis=1) == 1)
    assert np.mean(model.predict(rare) == 1) == pytest.approx(recall, abs=0.1)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.04, abs=0.01)
    del model._decision_weights  # as the first release stored it
    assert_array_equal(model.predict(rare), model.predict_proba(rare).argmax(axis=1))


def test_coupling_recovers_probabilities_from_their_own_ratios():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    assert_allclose(couple(np.log(truth[:, first] / truth[:, second]), 5), truth, atol=1e-9)


def test_a_class_of_one_row_can_be_calibrated():
    X, y = load_iris(return_X_y=True)
    proba = SVC(probability=True).fit(X[:101], y[:101]).predict_proba(X)
    assert_array_equal(proba[:100].argmax(axis=1), y[:100])


def test_a_tube_that_holds_every_target_gives_their_middle():
    model = SVR(epsilon=0.25).fit(np.eye(3), [5.0, 5.01, 5.18])
    assert model.support_.size == 0
    assert_allclose(model.predict(np.eye(3)), 5.09)
    assert model.certificate_.converged


def test_verbose_shows_the_gap(capsys):
    SVR(verbose=True).fit(*curved(50)[:2])
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kernel": "sigmoid"}, "Use kernel='rbf'"),
        ({"kernel": "cosine"}, "unknown"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda X, Z: X}, "every row"),
        ({"kernel": "poly", "gamma": 1e200}, "overflows"),
        ({"p": 0.5}, "at least 1"),
        ({"C": 0}, "C=0"),
        ({"gamma": -1.0}, "gamma"),
        ({"degree": 1.5}, "degree"),
        ({"cache_size": 0}, "megabytes"),
        ({"break_ties": True, "decision_function_shape": "ovo"}, "break_ties"),
    ],
)
def test_errors_name_the_cause(given, message):
    X, _, y = curved(20)
    with pytest.raises(ValueError, match=message):
        SVC(**given).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("fitted", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("given", [np.asarray, sp.csr_array])
def test_a_few_rows_get_the_values_that_they_get_among_many(kernel, fitted, given):
    X, target, _ = curved(90)
    X[np.abs(X) < 0.6], X[[1, -1]] = 0.0, 0.0
    model = SVC(kernel=kernel, coef0=1.0).fit(fitted(X), np.digitize(target, [-0.5, 0.5]))
    among_many = model.decision_function(given(X))
    for count in (1, 3):
        assert_allclose(model.decision_function(given(X[:count])), among_many[:count], rtol=1e-11)
