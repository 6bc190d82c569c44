"""The Brier score, calibration and test of proportional hazards, from their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import marginfit as mf


def cohort(n_rows, fades=False):
    """If the first column's effect ``fades``, it ends at time 0.3."""
    rng = np.random.default_rng(1)
    X, site = rng.normal(size=(n_rows, 2)), rng.integers(2, size=n_rows)
    ends = rng.exponential(np.exp(-X[:, 0] - X[:, 1] / 2))
    if fades:
        ends = np.where(ends < 0.3, ends, 0.3 + rng.exponential(np.exp(-X[:, 1] / 2)))
    losses = rng.exponential(2.0, n_rows)
    return X, np.column_stack([np.minimum(ends, losses), ends < losses]), site


def kaplan_meier(times, events, at):
    curve = SurvfuncRight(times, events)
    return np.append(1.0, curve.surv_prob)[curve.surv_times.searchsorted(at, "right")]


@pytest.mark.parametrize("late", [False, True])
def test_the_brier_score_weighs_by_the_chance_of_being_followed(late):
    X, y, site = cohort(150)
    (times, events), start = y.T, late * np.linspace(0.0, 0.5, 150)
    y = np.column_stack([start, start + times, events]) if late else y
    model = mf.CoxRegression(0.01).fit(X, y, strata=site)
    report = mf.explain(model, X, y, strata=site, horizon=0.7)
    before, after = (model.predict_survival(X, start + h, strata=site).diagonal() for h in (0, 0.7))
    chances, has_failed = 1.0 - after / before, events * (times <= 0.7)
    weights = (has_failed + (times > 0.7)) / kaplan_meier(times, 1 - events, np.minimum(times, 0.7))
    share = 1.0 - kaplan_meier(times, events, 0.7)
    expected = [np.mean(weights * (has_failed - each) ** 2) for each in (chances, share)]
    assert_allclose(list(report.brier_score.values()), [0.7, *expected])
    groups = pd.qcut(chances, len(report.calibration)).codes
    for k, predicted, observed in report.calibration.itertuples():
        rows = groups == k
        assert predicted == pytest.approx(chances[rows].mean())
        assert observed == pytest.approx(1 - kaplan_meier(times[rows], events[rows], 0.7))
    with pytest.raises(ValueError, match="The longest lasts"):
        mf.explain(model, X, y, strata=site, horizon=99)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("most_copies", [1, 3])
def test_proportional_hazards_is_the_score_test_of_a_column_times_time(ties, late, most_copies):
    X, y, site = cohort(60)
    start, copies = late * np.arange(60) % 4, 1 + np.arange(60) % most_copies
    y[:, 0] = start + np.ceil(10 * y[:, 0])
    given = X, np.column_stack([start, y]) if late else y
    options = {"sample_weight": copies, "strata": site}
    model = mf.CoxRegression(0.0, ties=ties, tol=1e-14).fit(*given, **options)
    found = mf.explain(model, *given, **options).proportional_hazards
    X, y, site, start = (each.repeat(copies, axis=0) for each in (X, y, site, start))
    times, deaths = np.unique(y[y[:, 1] == 1, 0], return_counts=True)
    # A row for each time at which each is at risk.
    rows, k = np.nonzero((start[:, None] < times) & (y[:, :1] >= times))
    g, events = (deaths.cumsum() - deaths / 2)[k], y[rows, 1] * (y[rows, 0] == times[k])
    for j in range(2):
        columns = np.column_stack([X[rows], X[rows, j] * g])
        theirs = PHReg(times[k], columns, events, strata=2 * k + site[rows], ties=ties)
        score, hessian = theirs.score([*model.coef_, 0]), theirs.hessian([*model.coef_, 0])
        expected = score @ np.linalg.solve(-hessian, score)
        assert found["chi_squared"].iloc[j] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("fades", [False, True])
def test_the_page_tells_of_a_weight_that_changes_and_not_of_a_penalty(fades):
    X, y, _ = cohort(600, fades)
    report = mf.explain(mf.CoxRegression(0.05).fit(X, y), X, y)
    first = report.proportional_hazards.iloc[0]
    assert (first["p_value"] < 0.01 and first["change"] < 0.0) == fades
    assert ("none changes beyond chance" in report.to_html()) != fades
