"""Problems with a huge effective C, on which SMO makes no headway."""

import pytest
from fixtures.kernel import Reference, curved
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from marginfit import SVC, SVR
from marginfit.solvers import tuning


@pytest.mark.parametrize("most_entries", [10**7, 700 * 450], ids=["Cholesky", "iterative"])
def test_a_steep_tube_on_a_target_in_dollars(monkeypatch, most_entries):
    monkeypatch.setattr(tuning, "KERNEL_NEWTON_ENTRIES", most_entries)
    X, y, _ = curved(700)
    y = 1e5 * y + 2e5
    model = SVR(p=3, gamma=0.25).fit(X, y)
    Reference(rbf_kernel(X, gamma=0.25), y, 1.0, 3.0, 0.1).confirm_model(model)


@pytest.mark.parametrize(("p", "most_entries"), [(5, 10**7), (4, 500 * 60)])
def test_a_tube_too_steep_to_certify_gives_a_good_model_and_names_the_target(
    monkeypatch, p, most_entries
):
    monkeypatch.setattr(tuning, "KERNEL_NEWTON_ENTRIES", most_entries)
    X, y, _ = curved(500, 3)
    with pytest.warns(ConvergenceWarning, match="Standardise the target"):
        model = SVR(p=p, gamma=0.25).fit(X, 1e5 * y)
    assert model.score(X, 1e5 * y) > 0.8


@pytest.mark.parametrize("p", [1, 1.01, 2])
def test_a_large_C_on_overlapping_classes(p):
    X, _, y = curved(900, 3)
    model = SVC(C=1e6, p=p, gamma=0.1, tol=1e-6).fit(X, y)
    Reference(rbf_kernel(X, gamma=0.1), y, 1e6, p).confirm_model(model)
