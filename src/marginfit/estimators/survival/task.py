"""Checked survival data, in the order and with the loss that a fit takes."""

from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from marginfit.estimators import inputs
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.parameters import check_choice
from marginfit.estimators.survival.inputs import check_events, check_survival, number_labels
from marginfit.matrix.base import is_matrix
from marginfit.problem.losses.cox.loss import CoxLoss
from marginfit.problem.losses.cox.nested import cox_loss, falling_order
from marginfit.problem.losses.cox.risk_sets import RiskSets
from marginfit.runtime.arrays import Array, Floats, Indices, to_dense
from marginfit.runtime.cached import cached_property

TIES = ("breslow", "efron")
_MOST_COPIES = 10**7
# A column is centred within periods if it varies there by less than this share of its range.
_SLIGHT = 1e-3
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_ENTRIES = 50, 1000, 50_000


class SurvivalTask(LinearTask):
    """``data.targets`` holds each row's number among the user's rows."""

    loss: CoxLoss
    strata: Array | None  # the labels of those that have weight
    origins: tuple[Any, Indices] | None  # taken off the rows of each period; and each time's period

    @classmethod
    def checked(
        cls, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any
    ) -> "SurvivalTask":
        n_rows, labels, codes = X.shape[0], None, None
        y, offset = check_survival(y, n_rows), check_offset(offset, n_rows)
        weights = inputs.check_sample_weight(sample_weight, n_rows)
        check_events(y[weights > 0.0, -1])
        if strata is not None:
            labels, codes = number_labels("strata", strata, n_rows)
            is_used = np.bincount(codes, weights) > 0.0
            labels, codes = labels[is_used], (is_used.cumsum() - 1)[codes]
        rows, loss = rows_and_loss(y, codes, weights, weights.sum(), model.ties)
        if not len(loss.sets.rival_rows):
            raise ValueError(
                f"No row of y outlasts an event (n_samples={n_rows}) while at risk in its stratum, "
                "so there is no order to fit. Check the times in y, and any strata."
            )
        if len(rows) < n_rows:
            inputs.store(X, centre=False)  # rows that are left out must still be valid
        if len(rows) < n_rows or y.shape[1] == 2:
            is_by_columns = isinstance(X, np.ndarray) and X.flags.f_contiguous
            X = X.T.take(rows, axis=1).T if is_by_columns else X[rows]
        has_one_period = codes is None and y.shape[1] == 2
        stays = has_one_period or is_matrix(X)
        X, origins = (X, None) if stays else _centred_within_periods(X, loss.sets)
        offset = None if offset is None else offset[rows]
        task = cast(SurvivalTask, cls.of(model, X, rows, weights[rows], offset, centre=True))
        task.loss, task.strata, task.origins = loss, labels, origins
        return task

    @cached_property
    def centred_offset(self) -> tuple[Floats | None, float]:
        """The offsets less their mean, which the loss ignores; and that mean."""
        if (offset := self.data.offset_of()) is None:
            return None, 0.0
        return offset - offset.mean(), float(offset.mean())

    def with_offset(self, scores: Floats) -> Floats:
        offset = self.centred_offset[0]
        return scores if offset is None else scores + offset

    def log_baseline(self, coef: Floats, logs: Floats | None) -> Floats:
        """Breslow's hazard for a row of zeros, from the loss's ``logs`` if they are known."""
        if logs is None:
            logs = self.loss.profile(self.with_offset(self.design.matvec(coef)))[1]
        origin = self.design.matrix.offsets @ coef + self.centred_offset[1]
        if self.origins is not None:
            origins, periods = self.origins
            origin = origin + (origins @ coef)[periods]
        return np.asarray(logs - origin)


def rows_and_loss(
    y: Floats, strata: Indices | None, weights: Floats, total: float, ties: str
) -> tuple[Indices, CoxLoss]:
    """The rows that have weight, in the quickest order; and their loss, divided by ``total``."""
    check_choice("ties", ties, TIES)
    rows = falling_order(y, strata) if y.shape[1] == 2 else np.arange(len(y))
    rows = rows[weights[rows] > 0.0]
    y, weights = y.take(rows, axis=0), weights[rows]
    sets = RiskSets.of(y, None if strata is None else strata[rows])
    copies = _copies(weights, y[:, -1]) if ties == "efron" else None
    return rows, cox_loss(sets, weights / total, copies)


def _copies(weights: Floats, events: Floats) -> Floats:
    """Whole weights count rows. Others only weigh them, as in R's survival package."""
    if (weights % 1.0).any():
        return np.ones(len(weights))
    if (count := weights @ events) > max(_MOST_COPIES, len(weights)):
        raise ValueError(
            f"With ties='efron', whole weights count copies of rows, and these stand for "
            f"{count:,.0f} events. The limit is {_MOST_COPIES:,}. If they are sampling weights, "
            "divide them by their sum; or use ties='breslow'."
        )
    return weights


def _centred_within_periods(X: Any, sets: RiskSets) -> tuple[Any, tuple[Any, Indices] | None]:
    """The loss ignores what the rows of a period share. Where that is nearly all of a column, its
    rounding would swamp the rest. A column that only tells the stratum becomes zero."""
    periods, examples, partners = sets.periods()
    size = np.clip(
        _SAMPLED_ENTRIES * len(partners) // max(X.size, 1), _FEWEST_SAMPLED, _MOST_SAMPLED
    )
    sample = np.linspace(0, len(partners) - 1, min(len(partners), size)).astype(np.intp)
    with np.errstate(invalid="ignore", over="ignore"):  # such values are refused later
        within, overall = (
            to_dense(abs(X[sample] - X[others]).max(axis=0)).ravel()
            for others in (partners[sample], np.roll(sample, 1))
        )
        if not (is_slight := within < _SLIGHT * overall).any():
            return X, None
        shared = X @ sp.diags_array(1.0 * is_slight) if sp.issparse(X) else X * (1.0 * is_slight)
        return X - shared[partners], (shared[examples], periods)
