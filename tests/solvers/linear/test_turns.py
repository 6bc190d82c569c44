"""Classes that take turns on blocks of rows read the same blocks, and reach their own optima."""

import numpy as np
import pytest
from fixtures.linear import classes

from marginfit import LinearSVC
from marginfit.solvers import tuning
from marginfit.solvers.linear.dual_descent import descent, method

N_ROWS, BLOCK = 300, 50


@pytest.fixture(autouse=True)
def on_small_data(monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_THREADS", 0)
    monkeypatch.setattr(method, "_CACHED_ENTRIES", 0)
    monkeypatch.setattr(method.DualDescent, "cost", lambda self, problem: 0.0)
    monkeypatch.setattr(descent, "_ENTRIES_PER_TURN", (BLOCK + 0.5) * 40)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("C", [1e-3, 100.0], ids=["alone", "handing over"])
@pytest.mark.parametrize("p", [1, 2])
def test_each_class_reaches_the_optimum_of_its_own_fit(p, C, n_jobs):
    X, y = classes(N_ROWS, 40, 11)
    model = LinearSVC(p=p, C=C, n_jobs=n_jobs).fit(X, y)
    slacks = np.maximum(
        1.0 - (2 * (y[:, None] == model.classes_) - 1) * model.decision_function(X), 0
    )
    values = (model.coef_**2).sum(axis=1) / 2.0 + C * (slacks**p).sum(axis=0)
    for label, value, part in zip(model.classes_, values, model.certificate_.parts, strict=True):
        alone = LinearSVC(p=p, C=C, tol=1e-9).fit(np.asfortranarray(X), y == label).certificate_
        assert part.converged
        assert part.primal == pytest.approx(value, rel=1e-9)
        assert part.dual <= alone.primal * (1.0 + 1e-12)


def test_the_classes_visit_one_block_before_any_goes_on(monkeypatch):
    visits, visit = [], descent.visit

    def spy(*arguments):
        visits.append(set(arguments[-4].tolist()))
        visit(*arguments)

    monkeypatch.setattr(descent, "visit", spy)
    LinearSVC(p=2, C=0.01, n_jobs=1).fit(*classes(N_ROWS, 40, 3))
    turns = [visits[first : first + 3] for first in range(0, 3 * 4 * N_ROWS // BLOCK, 3)]
    assert all(len(set.union(*turn)) <= BLOCK for turn in turns)
    assert set.union(*(turn[0] for turn in turns[: N_ROWS // BLOCK])) == set(range(N_ROWS))
