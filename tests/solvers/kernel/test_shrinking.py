"""Rows that SMO stops following."""

import numpy as np
from fixtures.kernel import Reference, curved
from sklearn.metrics.pairwise import rbf_kernel

from marginfit import SVC
from marginfit.solvers import tuning


def test_wrongly_shrunk_rows_come_back_before_or_after_a_certificate(monkeypatch):
    X, _, y = curved(3100)
    truth = Reference(rbf_kernel(X, gamma=0.3), y, 1.0)
    monkeypatch.setattr(tuning, "SETS_IF_COMPUTED", tuning.SETS_IF_COMPUTED._replace(settled=0.001))
    monkeypatch.setattr(tuning, "UNSHRINK_ROWS", 0)
    for share in (0.0, np.inf):
        monkeypatch.setattr(tuning, "UNSHRINK_SHARE", share)
        truth.confirm_model(SVC(gamma=0.3).fit(X, y))
