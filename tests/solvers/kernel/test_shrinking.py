"""Rows that SMO stops following."""

from fixtures.kernel import Reference, curved
from sklearn.metrics.pairwise import rbf_kernel

from marginfit import SVC
from marginfit.solvers.kernel.smo import selection


def test_wrongly_shrunk_rows_come_back(monkeypatch):
    X, _, y = curved(3100)
    monkeypatch.setattr(selection, "RULE_AT_P_1", selection.RULE_AT_P_1._replace(margin=0.001))
    Reference(rbf_kernel(X, gamma=0.3), y, 1.0).confirm_model(SVC(gamma=0.3).fit(X, y))
