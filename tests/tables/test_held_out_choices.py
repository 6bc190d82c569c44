"""Nothing that is chosen for a held-out row has seen that row or, in time, any later one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import marginfit
from marginfit.tables.recipe import fit

pytestmark = pytest.mark.filterwarnings("ignore:The (model does no|predictions find)")


def days(n_rows=240, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 4))).add_prefix("x")
    y = X.x0 + np.random.default_rng(seed + 1).normal(size=n_rows)
    return X.assign(day=np.arange(n_rows) // 4), y.to_numpy()


@pytest.fixture
def scored(monkeypatch):
    """The predictions and the probabilities that a fit's held-out scores come from."""
    found, assess = [], fit.assess

    def record(model, y, predicted, guess, **others):
        chances = others["probabilities"]
        found.append(predicted if chances is None else np.c_[predicted, chances])
        return assess(model, y, predicted, guess, **others)

    monkeypatch.setattr(fit, "assess", record)
    return found


@pytest.mark.parametrize(
    "model",
    [
        marginfit.TableRegressor(penalty="l1"),
        marginfit.TableRegressor(kernel="rbf", p=2, C=[0.1, 10], folds=3),
        marginfit.TableClassifier(p=2, threshold="recall=0.8"),
        marginfit.TableClassifier(model="logistic", class_weight="balanced", metric="roc_auc"),
    ],
)
def test_the_last_period_changes_no_earlier_prediction(model, scored):
    X, y = days()
    changed_X, changed_y = X.copy(), np.append(y[:-30], 9.0 - 30.0 * y[-30:])
    changed_X.iloc[-30:, :4] *= 20.0
    for rows, values in ((X, y), (changed_X, changed_y)):
        is_classifier = isinstance(model, marginfit.TableClassifier)
        model.set_params(time="day").fit(rows, values > 0.5 if is_classifier else values)
    assert_array_equal(scored[0][:-30], scored[1][:-30])


@pytest.mark.parametrize("n_rows", [12, 30])
@pytest.mark.parametrize("n_days", [3, 6])
def test_a_short_past_still_gives_scores(n_rows, n_days):
    X = days(n_rows)[0].assign(day=np.arange(n_rows) * n_days // n_rows)
    model = marginfit.TableClassifier(time="day", p=2, threshold="cost=2")
    held = model.fit(X, np.arange(n_rows) % 2).summary_["held_out"]
    assert np.isfinite(list(held["scores"].values())).all()


@pytest.mark.parametrize("options", [{}, {"tune_rows": 50}])
def test_a_threshold_finds_no_skill_in_noise(options):
    """Fitted to the rows that score it, it could never do worse than the commoner class."""
    gains = []
    for seed in range(12):
        X, y = days(100, seed)[0], np.random.default_rng(seed + 50).permutation(100) < 50
        model = marginfit.TableClassifier(model="logistic", C=1, threshold="cost=1", **options)
        held = model.fit(X, y).summary_["held_out"]
        gains.append(held["scores"]["accuracy"] - 0.5)
    assert min(gains) < 0.0
    assert np.mean(gains) < 0.03


def test_a_calibration_finds_no_skill_in_noise():
    gains = []
    for seed in range(10):
        X, y = days(60, seed)[0], np.random.default_rng(seed + 50).permutation(60) % 4
        model = marginfit.TableClassifier(C=1, p=2, class_weight="balanced").fit(X, y)
        held = model.summary_["held_out"]
        gains.append(held["baseline"]["log_loss"] - held["scores"]["log_loss"])
    assert np.mean(gains) < 0.0


def test_survival_is_tuned_on_folds_of_one_row():
    X = days(40)[0].drop(columns="day")
    times = np.random.default_rng(1).exponential(np.exp(-1.5 * X.x0))
    model = marginfit.TableRegressor(event="ended", penalty="l1", folds=40)
    strongest = model.fit(X.assign(ended=1), times).summary_["features"][0]
    assert (strongest["name"], strongest["weight"] > 0.7) == ("x0", True)


def test_a_held_out_fit_that_does_not_converge_is_reported(monkeypatch):
    monkeypatch.setattr("marginfit.solvers.budget.Budget.allows_step", lambda _: False)
    X, y = days()
    with pytest.warns(ConvergenceWarning) as caught:
        model = marginfit.TableClassifier(model="logistic", C=1).fit(X, y > 0)
    n_short = model.summary_["held_out"]["not_converged"]
    assert n_short > 0
    assert any(str(each.message).startswith(f"{n_short} held-out fit") for each in caught)
    assert "did not converge" in marginfit.explain(model, X, y > 0).to_html()
