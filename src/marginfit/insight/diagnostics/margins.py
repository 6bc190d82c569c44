"""Where each row stands in an SVM: its margin, its slack ξ and its multiplier α."""

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector

from marginfit.estimators.kernel.base import KernelModel
from marginfit.insight.outputs import Output
from marginfit.insight.subject import Subject
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import to_dense


class Margins:
    """Keeps for each row the problem in which it does worst, so the table is no longer than X."""

    def __init__(self, subject: Subject) -> None:
        self._subject, n_rows = subject, len(subject.rows)
        self._problems: list[str] = []
        self._problem = np.full(n_rows, -1)
        self._values = np.full((4, n_rows), np.inf)

    def add(self, output: Output) -> None:
        loss = output.loss
        assert isinstance(loss, PowerLoss)
        if is_outlier_detector(self._subject.model):
            place = output.scores
        elif loss.is_hinge:
            # An offset has moved the ends from ±1.
            ahead, behind = output.scores + (1.0 - loss.lower), -output.scores + (1.0 + loss.upper)
            place = np.where(np.isinf(loss.upper), ahead, behind)
        else:
            place = (loss.lower + loss.upper) / 2.0 - output.scores
        values = np.array([place, loss.slack(output.scores), np.abs(output.duals), loss.cost])
        worse = place < self._values[0, output.rows]
        self._values[:, output.rows[worse]] = values[:, worse]
        self._problem[output.rows[worse]] = len(self._problems)
        is_pair = isinstance(self._subject.model, KernelModel)
        self._problems.append(output.name if is_pair else f"{output.name} vs rest")

    def table(self) -> pd.DataFrame | None:
        """Rows of weight zero are left out. None if no problem was added."""
        if not self._problems:
            return None
        subject, kept = self._subject, np.flatnonzero(self._problem >= 0)
        if is_outlier_detector(subject.model):
            columns, place = {}, "decision"
        elif subject.classes is None:
            columns, place = {"target": np.ravel(subject.y)[kept]}, "residual"
        elif getattr(subject.model, "multilabel_", False):
            labels = np.asarray(to_dense(subject.y), int)
            columns, place = {"label": labels[kept, self._problem[kept]]}, "margin"
        else:
            codes = np.searchsorted(subject.model.classes_, np.ravel(subject.y)[kept])
            columns, place = {"label": subject.classes[codes]}, "margin"
        if len(self._problems) > 1:
            columns["problem"] = np.array(self._problems, dtype=object)[self._problem[kept]]
        columns |= zip((place, "slack", "alpha", "cost"), self._values[:, kept], strict=True)
        return pd.DataFrame(columns, index=subject.rows[kept].rename("row"))
