"""Cross-validation of Cox's model."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf


def patients(n_rows):
    random = np.random.default_rng(3)
    X = random.normal(size=(n_rows, 3))
    death, end = random.exponential(8.0 / np.exp(X[:, 0])), random.uniform(0.0, 20.0, n_rows)
    return X, np.column_stack([np.ceil(np.minimum(death, end)), death <= end])


def log_likelihood(scores, y, weights):
    """Breslow's, less its saturated value, one time after another."""
    total, (times, events) = 0.0, y.T
    for time in np.unique(times[events * weights > 0.0]):
        deaths = weights * events * (times == time)
        risk = (weights * np.exp(scores))[times >= time].sum()
        total += deaths @ scores - deaths.sum() * np.log(risk / deaths.sum())
    return total


@pytest.mark.parametrize(
    "cv", [KFold(4), LeaveOneOut(), ShuffleSplit(2, test_size=3, train_size=20, random_state=0)]
)
def test_a_fold_scores_what_its_rows_add_to_the_partial_likelihood(cv):
    (X, y), random = patients(30), np.random.default_rng(0)
    weights, offset, splits = random.uniform(0.5, 3.0, 30), random.normal(size=30), [*cv.split(X)]
    pipeline = make_pipeline(StandardScaler(), mf.CoxRegression(0.1, tol=1e-12))
    search = mf.PathCV(pipeline, grid=[0.1], cv=splits).fit(X, y, weights, offset=offset)
    for fold, (train, test) in enumerate(splits):
        scaled = StandardScaler().fit(X[train]).transform(X)
        model = pipeline[-1].fit(scaled[train], y[train], weights[train], offset=offset[train])
        scores = scaled @ model.coef_ + offset
        both, own = (
            log_likelihood(scores[rows], y[rows], weights[rows])
            for rows in (np.append(train, test), train)
        )
        found = search.cv_results_[f"split{fold}_test_score"][0]
        assert found == pytest.approx((both - own) / weights[test].sum(), abs=1e-5)


def test_leave_one_out_finds_the_signal():
    search = mf.PathCV(mf.CoxRegression(l1_ratio=1.0), cv=LeaveOneOut(), grid=8).fit(*patients(50))
    assert search.coef_[0] > 0.4


@pytest.mark.parametrize("cv", [None, 3])
def test_folds_share_out_events_that_are_listed_first(cv):
    X, y = patients(200)
    order = np.lexsort([y[:, 0], -y[:, 1]])
    X, y = X[order], y[order]
    y[30:] = 30.0, 0.0
    counts = []

    def count_events(model, X, y):
        counts.append(y[:, 1].sum())
        return 0.0

    mf.PathCV(mf.CoxRegression(), grid=[1.0], scoring=count_events, cv=cv).fit(X, y)
    assert counts == ([10] * 3 if cv else [6] * 5)
    assert mf.PathCV(mf.CoxRegression(l1_ratio=1.0), grid=8, cv=cv).fit(X, y).coef_[0] > 0.4
