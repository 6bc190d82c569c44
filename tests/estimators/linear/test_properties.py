"""What holds for every model on every input, tried on seeded random problems."""

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import assert_solved, classes, objective, signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from marginfit import ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression, Ridge

seeded = settings(max_examples=15, deadline=None, derandomize=True, database=None)
exponents = st.sampled_from([1, 1.1, 1.25, 1.5, 2, 2.5, 3, 4])
strengths = st.sampled_from([0.01, 0.1, 1.0, 10.0])
penalties = st.sampled_from(["l2", "l1", "elasticnet"])
MODELS = {
    "hinge": st.builds(LinearSVC, p=exponents, C=strengths, penalty=penalties),
    "tube": st.builds(
        LinearSVR, p=exponents, C=strengths, penalty=penalties, epsilon=st.sampled_from([0.0, 0.3])
    ),
    "logistic": st.builds(LogisticRegression, C=strengths, l1_ratio=st.sampled_from([0, 0.4, 1])),
    "squares": st.one_of(st.builds(kind, alpha=strengths) for kind in (Ridge, Lasso, ElasticNet)),
}
each_loss = pytest.mark.parametrize("loss", MODELS)


@st.composite
def problems(draw, loss):
    model, seed = draw(MODELS[loss]), draw(st.integers(0, 1000))
    shape, rng = draw(st.sampled_from([(40, 3), (30, 8), (12, 20)])), np.random.default_rng(seed)
    n_classes = draw(st.integers(2, 3))
    X, y = classes(*shape, n_classes, seed) if is_classifier(model) else signal(*shape, seed)
    X[rng.random(shape) < 0.3] = 0.0
    model.set_params(fit_intercept=draw(st.booleans()), positive=draw(st.booleans()))
    if draw(st.booleans()):
        # The last column is noise, so leaving it unpenalised does not separate the classes.
        model.set_params(penalty_factor=np.append(rng.uniform(0.3, 3.0, shape[1] - 1), 0.0))
    return model, X, y, rng.uniform(0.2, 3.0, shape[0])


@each_loss
@pytest.mark.parametrize("tol", [1e-1, 1e-9])
@seeded
@given(data=st.data())
def test_the_bounds_enclose_the_optimum(loss, tol, data):
    model, X, y, weights = data.draw(problems(loss))
    assert_solved(model.set_params(tol=tol).fit(X, y, weights), X, y, weights)


def assert_same_model(first, second, X, y, weights):
    assert_allclose(objective(second, X, y, weights), first.certificate_.primal, rtol=2e-10)
    has_l2 = getattr(first, "penalty", "") != "l1" and getattr(first, "l1_ratio", 0) < 1
    if has_l2:  # otherwise several sets of weights may share the optimum
        assert_allclose(second.coef_[..., :-1], first.coef_[..., :-1], atol=1e-3)


@each_loss
@seeded
@given(data=st.data(), store=st.sampled_from([sp.csr_array, sp.csc_array]))
def test_sparse_equals_dense(loss, data, store):
    model, X, y, weights = data.draw(problems(loss))
    dense = model.set_params(tol=1e-10).fit(X, y, weights)
    assert_same_model(dense, clone(model).fit(store(X), y, weights), X, y, weights)


@each_loss
@seeded
@given(data=st.data(), distance=st.sampled_from([1.0, -30.0, 1e4]))
def test_moving_the_origin_changes_only_the_intercept(loss, data, distance):
    model, X, y, weights = data.draw(problems(loss))
    model.set_params(tol=1e-10, fit_intercept=True).fit(X, y, weights)
    shift = distance * np.linspace(-1.0, 2.0, X.shape[1])
    moved = clone(model).fit(X + shift, y, weights)
    moved.intercept_ = moved.intercept_ + moved.coef_ @ shift
    assert_same_model(model, moved, X, y, weights)
