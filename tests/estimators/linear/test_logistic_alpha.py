"""From scikit-learn 1.10, logistic regression takes ``alpha``, which is 1/C."""

import pickle

import numpy as np
import pytest
from fixtures import linear
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")
X, Y = linear.classes(60, 5, 2)
ALPHAS = np.array([0.3, 49.0, 1.0, 3.0])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_alpha_is_the_inverse_of_c(n_classes, l1_ratio):
    (X, y), weights = linear.classes(60, 5, n_classes), np.arange(60) % 3
    ours, expected = (
        mf.LogisticRegression(l1_ratio=l1_ratio, tol=1e-12, **given).fit(X, y, weights)
        for given in ({"alpha": 4.0}, {"C": 0.25})
    )
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    assert ours.certificate_.primal == pytest.approx(4.0 * expected.certificate_.primal)


@pytest.mark.parametrize(
    ("given", "C"),
    [({"alpha": 0}, np.inf), ({"alpha": 2.0, "C": "deprecated"}, 0.5), ({"alpha": 1, "C": 3}, 3)],
)
def test_scikit_learns_defaults_count_as_not_given(given, C, tmp_path):
    ours, expected = (mf.LogisticRegression(**each).fit(X, Y) for each in (given, {"C": C}))
    mf.save(ours, tmp_path / "model")
    assert_allclose(mf.load(tmp_path / "model").fit(X, Y).coef_, expected.coef_, rtol=1e-3)
    assert_allclose(mf.standard_errors(ours, X, Y), mf.standard_errors(expected, X, Y), rtol=1e-3)
    mf.explain(ours, X, Y).to_html(tmp_path / "page.html")


def test_both_together_are_refused():
    for model in (mf.LogisticRegression(C=2, alpha=2), mf.LogisticRegressionCV(Cs=3, alphas=[1])):
        with pytest.raises(ValueError, match="Give one of them"):
            model.fit(X, Y)


def test_a_path_is_in_alpha_if_that_is_set():
    ours, expected = (
        mf.fit_path(mf.LogisticRegression(alpha=alpha, l1_ratio=1.0, tol=1e-10), X, Y, grid=5)
        for alpha in (1.0, None)
    )
    assert (ours.parameter, ours.estimator(2).alpha) == ("alpha", ours.grid[2])
    assert_allclose(ours.grid, 1.0 / expected.grid)
    assert_allclose(ours.coef, expected.coef, atol=1e-3)


@pytest.mark.parametrize("alpha", [None, 1.0])
def test_a_search_follows_whichever_is_listed(alpha):
    model = make_pipeline(StandardScaler(), mf.LogisticRegression(alpha=alpha, tol=1e-10))
    blocks = [{"logisticregression__alpha": ALPHAS}, {"logisticregression__C": 1.0 / ALPHAS}]
    results = mf.PathCV(model, blocks, scoring="neg_log_loss").fit(X, Y).cv_results_
    assert results["params"] == [{k: v} for each in blocks for k in each for v in each[k]]
    assert_allclose(*results["mean_test_score"].reshape(2, 4), rtol=1e-4)


@pytest.mark.parametrize(("alphas", "Cs"), [(ALPHAS, 1.0 / ALPHAS), (4, 4)])
def test_alphas_are_the_inverses_of_cs(alphas, Cs, tmp_path):
    mf.save(mf.LogisticRegressionCV(alphas=alphas, Cs="deprecated").fit(X, Y), tmp_path / "model")
    ours, expected = mf.load(tmp_path / "model"), mf.LogisticRegressionCV(Cs=Cs).fit(X, Y)
    assert ours.alpha_ in ours.alphas_
    for name in ("alpha_", "alphas_", "C_", "Cs_", "scores_", "coef_"):
        assert_allclose(getattr(ours, name), getattr(expected, name), rtol=0.01)


def test_without_a_refit_alpha_is_the_mean_of_the_folds_choices():
    model = mf.LogisticRegressionCV(alphas=ALPHAS, refit=False).fit(X, Y)
    assert_array_equal(model.alphas_, ALPHAS)
    assert model.alpha_ == ALPHAS[model.scores_[:, 0].argmax(axis=1)].mean()


def test_estimators_that_were_pickled_without_them_still_work():
    for model, name in ((mf.LogisticRegression(), "alpha"), (mf.LogisticRegressionCV(), "alphas")):
        del vars(model)[name]
        assert pickle.loads(pickle.dumps(model)).fit(X, Y).get_params()[name] is None
