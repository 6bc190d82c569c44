"""What a report adds for Cox's model: calibration, and a check of proportional hazards."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from marginfit.estimators import inputs
from marginfit.estimators.survival.horizon import assess_chances, choose_horizon, event_chances
from marginfit.estimators.survival.inputs import check_labels, check_survival
from marginfit.estimators.survival.residuals import Residuals
from marginfit.estimators.survival.task import SurvivalTask
from marginfit.insight.outputs import prepared
from marginfit.insight.subject import Subject
from marginfit.runtime.arrays import Floats

_MOST_COLUMNS = 300
# Smaller shares of the information are rounding.
_SINGULAR, _UNTESTABLE = 1e-10, 1e-7
NOTES = {
    "horizon": "Approximate: these are the rows that it was fitted on, so new rows will do worse.",
    "proportional_hazards": (
        "Approximate: this is Grambsch and Therneau's score test against the rank of time. It "
        "needs many more events than columns, and overlooks a weight that rises and falls again. "
        "A row's sample weight counts its copies, so survey weights make p-values too small."
    ),
}


def survival_findings(subject: Subject) -> dict[str, Any]:
    """By the names that a report has for them."""
    model: Any = subject.model
    X = inputs.check_features(model, subject.X, reset=False, finite=False)
    scores = model.predict(subject.X, offset=subject.offset)
    y = check_survival(subject.y, len(scores))
    weights = inputs.check_sample_weight(subject.sample_weight, len(y))
    strata = None if subject.strata is None else check_labels("strata", subject.strata, len(y))
    horizon = choose_horizon(y[weights > 0.0], subject.horizon)
    chances = event_chances(model, scores, y, strata, horizon)
    tests = _proportional_hazards(prepared(subject, X), model.coef_, subject.columns)
    found = horizon_findings(assess_chances(y, chances, weights, horizon))
    return found | {"proportional_hazards": tests}


def horizon_findings(curves: dict[str, Floats]) -> dict[str, Any]:
    if not curves:
        return {}
    own, baseline = curves["brier"].tolist()
    return {
        "brier_score": {"horizon": float(curves["horizon"][0]), "model": own, "baseline": baseline},
        "calibration": pd.DataFrame({"predicted": curves["said"], "observed": curves["happened"]}),
    }


def _proportional_hazards(task: SurvivalTask, coef: Floats, names: pd.Index) -> pd.DataFrame | None:
    """The score test for each used column times g(t), the share of events that are earlier.

    What the columns themselves explain of that score is taken off, so a penalty does not count.
    """
    reach = np.abs(coef) * task.design.norms
    if not reach.any():
        return None
    columns = np.sort(np.argsort(-reach)[: min(np.count_nonzero(reach), _MOST_COLUMNS)])
    sets, design = task.loss.sets, task.design.take_columns(columns)
    residuals = Residuals(task, task.design.matvec(coef))
    places = np.unique(sets.times, return_inverse=True)[1]
    deaths = np.bincount(places, task.loss.deaths)
    g = ((deaths.cumsum() - deaths / 2.0) / deaths.sum())[places]
    powers = np.column_stack([np.ones(len(sets.event_rows)), g[sets.event_times]])
    gradients = [
        residuals.schoenfeld(design.matvec(unit)) @ powers for unit in np.eye(len(columns))
    ]
    plain, timed = np.transpose(gradients)
    own, mixed, squared = (residuals.curvature.weighted(g**k).hessian(design) for k in range(3))
    scale = np.sqrt(np.where(own.diagonal() > 0.0, own.diagonal(), 1.0))
    inverse = np.linalg.pinv(own / scale / scale[:, None], _SINGULAR, hermitian=True)
    follows = (mixed / scale) @ inverse / scale
    score, variance = timed - follows @ plain, squared.diagonal() - (follows * mixed).sum(axis=1)
    variance[~(variance > _UNTESTABLE * np.abs(squared.diagonal()))] = np.nan
    statistic = task.total_weight * score**2 / variance
    found = {"change": score / variance, "chi_squared": statistic, "p_value": chi2.sf(statistic, 1)}
    return pd.DataFrame({"weight": coef[columns]} | found, names[columns])
