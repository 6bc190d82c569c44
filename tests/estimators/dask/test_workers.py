"""Fits on a real cluster of two worker processes."""

import os
import signal

import joblib
import numpy as np
import pytest
from fixtures.blocks import (
    EVERY_ESTIMATOR,
    QUANTITY,
    THREE,
    TWO,
    WEIGHTS,
    X,
    assert_same_optimum,
    dense,
    frame,
    logistic_objective,
    named,
    sparse,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import marginfit as mf
from marginfit.solvers.budget import Budget

pytestmark = pytest.mark.usefixtures("client")


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize(("model", "y"), EVERY_ESTIMATOR, ids=named)
def test_every_estimator_reaches_the_optimum_in_memory(model, y, client):
    before = sum(tasks_run(client).values())
    assert_same_optimum(clone(model).fit(dense(), dense(y)), X, y)
    assert sum(tasks_run(client).values()) > before


def test_sparse_blocks_with_weights():
    assert_same_optimum(mf.Lasso(0.05).fit(sparse(), QUANTITY, WEIGHTS), X, QUANTITY, WEIGHTS)


@pytest.mark.parametrize("form", [dense, frame], ids=named)
def test_persisted_input_and_a_path(form):
    path = mf.fit_path(mf.Ridge(), form().persist(), dense(QUANTITY).persist(), grid=[10.0, 1.0])
    for index in range(2):
        assert_same_optimum(path.estimator(index), X, QUANTITY)


def test_several_classes_on_several_cores_predict_and_score(monkeypatch):
    monkeypatch.setattr("marginfit.solvers.tuning.WORTH_THREADS", 1)
    blocks = dense(chunks=(250, 350))
    model = mf.LinearSVC(n_jobs=2).fit(blocks, THREE)
    assert_same_optimum(model, X, THREE)
    assert_array_equal(model.predict(blocks).compute(), model.predict(X))
    assert model.score(blocks, THREE) == model.score(X, THREE)


@pytest.mark.filterwarnings("ignore:The best score is at")
def test_path_cv_spreads_its_folds_through_joblib(client):
    search = mf.PathCV(mf.Lasso(), grid=[3.0, 0.01, 0.0001], cv=4)
    alone, before = clone(search).fit(X, QUANTITY), sum(tasks_run(client).values())
    with joblib.parallel_config(backend="dask"):
        search.fit(X, QUANTITY)
    assert sum(tasks_run(client).values()) > before
    assert_allclose(search.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_worker_killed_in_mid_fit_leaves_a_true_certificate(client, monkeypatch):
    allows_step, killed = Budget.allows_step, []

    def kill_at_the_third_step(budget):
        if budget.iterations == 2 and not killed:
            held = client.has_what()
            busiest = max(held, key=lambda address: len(held[address]))
            killed.append(client.run(os.getpid)[busiest])
            os.kill(killed[0], signal.SIGKILL)
        return allows_step(budget)

    with monkeypatch.context() as patch:
        patch.setattr(Budget, "allows_step", kill_at_the_third_step)
        model = mf.LogisticRegression().fit(dense(), dense(TWO))
    assert killed
    assert killed[0] not in client.run(os.getpid).values()
    assert_same_optimum(model, X, TWO)
    assert np.isclose(model.certificate_.primal, logistic_objective(model, X, TWO), rtol=1e-9)
