"""Table models with curves and pairs, as a user meets them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import marginfit
from marginfit import TableClassifier, TableRegressor
from marginfit.tables import limits

pytestmark = pytest.mark.filterwarnings("ignore:Held near")


def table(seed=0, n=600):
    """With the true score: a curve in age, a pair of plan and price, and nothing of noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, n), "price": rng.uniform(0, 1, n)})
    X["noise"], X["plan"] = rng.normal(size=n), rng.choice(["basic", "plus", "gold"], n)
    score = np.sin(X.age / 8.0) + 3.0 * (X.plan == "gold") * (X.price - 0.5)
    return X, score.to_numpy(), rng


def agreement(first, second):
    return np.corrcoef(first, second)[0, 1]


@pytest.fixture(scope="module")
def fitted():
    X, score, rng = table()
    y = score + 0.3 * rng.normal(size=len(X))
    return TableRegressor(folds=3).fit(X, y), X, y


def test_the_default_finds_the_curve_and_the_pair(fitted):
    (model, _, _), (new, truth, _) = fitted, table(1)
    terms = model.summary_["terms"]
    assert terms["kind"] == "pairs"
    assert "age" in terms["curves"]
    assert "price × plan" in terms["pairs"]
    assert all(step["gain"] > step["standard_error"] for step in terms["steps"][1:])
    assert np.std(model.predict(new) - truth) < 0.1
    assert model.summary_["held_out"]["scores"]["rmse"] == pytest.approx(0.31, abs=0.03)


def test_the_certificate_is_for_ridge_on_the_features(fitted):
    model, X, y = fitted
    features, alpha = model.model_.transform(X).toarray(), model.model_.estimator.alpha
    peer = Ridge(alpha).fit(features, y)
    optimum = ((peer.predict(features) - y) ** 2).sum() + alpha * peer.coef_ @ peer.coef_
    assert model.certificate_.converged
    assert (
        model.certificate_.dual * (1 - 1e-12) <= optimum <= model.certificate_.primal * (1 + 1e-12)
    )
    assert_allclose(model.predict(X), peer.predict(features), atol=5e-3)


def test_a_curve_is_level_beyond_the_training_range(fitted):
    model, X, _ = fitted
    rows = X.iloc[[0, 0, 0, 0]].assign(age=[X.age.max(), 500.0, np.nan, X.age.median()])
    edge, far, missing, median = model.predict(rows)
    assert far == pytest.approx(edge)
    assert missing == pytest.approx(median)


def test_reasons_name_pairs_and_sum_to_the_score(fitted):
    model, X, _ = fitted
    reasons, predicted = model.reasons(X, 99), model.predict(X)
    assert_allclose(reasons.filter(like="_effect").sum(axis=1), predicted - predicted.mean())
    row = reasons.index[reasons.reason_1 == "price × plan"][0]
    price, plan = reasons.reason_1_value[row].split(" × ")
    assert (float(price), plan) == (X.price[row], X.plan[row])


def test_a_file_and_a_pickle_predict_the_same(fitted, tmp_path):
    model, X, _ = fitted
    marginfit.save(model, tmp_path / "model.mfit")
    for copy in marginfit.load(tmp_path / "model.mfit"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), model.predict(X))


def test_the_trend_of_a_date_goes_on():
    days = pd.date_range("2020-01-01", periods=700)
    steps = np.arange(700)
    y = 0.02 * steps + np.sin(steps / 30.0) + 0.7 * np.random.default_rng(0).normal(size=700)
    model = TableRegressor(terms="curves", model="ridge", folds=2)
    model.fit(pd.DataFrame({"day": days}), y)
    # The calendar repeats after 28 years.
    near, far = model.predict(pd.DataFrame({"day": pd.to_datetime(["2023-03-01", "2051-03-01"])}))
    assert (far - near) / (28 * 365.25) == pytest.approx(0.02, rel=0.25)


def test_a_count_of_weeks_keeps_its_trend():
    X, score, rng = table()
    X["week"] = rng.integers(0, 100, len(X))
    model = TableRegressor(terms="curves", folds=2).fit(X, score + 0.1 * X["week"].to_numpy())
    later = model.predict(X.assign(week=200)) - model.predict(X.assign(week=100))
    assert later.mean() == pytest.approx(10.0, rel=0.05)


@pytest.mark.parametrize("order", ["by store", "latest first", "shuffled"])
@pytest.mark.parametrize("level", [-50.0, 5.0], ids=["identity link", "never negative"])
def test_a_counter_of_any_name_keeps_its_trend(order, level):
    X, score, rng = table()
    X["wk"] = np.arange(len(X)) % 60
    if order == "latest first":
        X["wk"] = np.sort(rng.integers(0, 60, len(X)))[::-1]
    if order == "shuffled":
        X["wk"] = rng.permutation(X["wk"])
    y = level + score + 0.1 * X["wk"].to_numpy() + 0.1 * rng.normal(size=len(X))
    model = TableRegressor(folds=2).fit(X, y)
    assert model.score(X.assign(wk=X["wk"] + 60), y + 6.0) > 0.95


@pytest.mark.parametrize("kind", ["quantity", "classes", "counts"])
def test_a_cell_far_along_the_level_end_of_a_curve_is_announced(kind):
    X, score, rng = table()
    model, y = {
        "quantity": (TableRegressor(), score + 0.1 * rng.normal(size=len(X))),
        "classes": (TableClassifier(), score > 0.0),
        "counts": (TableRegressor(model="poisson"), rng.poisson(np.exp(score))),
    }[kind]
    model.set_params(terms="curves", folds=2).fit(X, y)
    with warnings.catch_warnings(action="error"):
        model.predict(X.assign(age=82.0))
    with pytest.warns(UserWarning, match="(?s)600 cells.*'90.0' in column 'age'.*`time`"):
        model.predict(X.assign(age=90.0))


def test_one_row_far_along_a_tail_does_not_keep_the_model_linear():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"price": rng.lognormal(0, 1.3, 500), "age": rng.uniform(-2, 2, 500)})
    score = X.price.to_numpy() + 2.0 * np.sin(2.0 * X.age.to_numpy()) - 50.0
    model = TableRegressor().fit(X, score + 0.5 * rng.normal(size=len(X)))
    assert np.std(model.predict(X) - score) < 0.2


def test_columns_that_are_constant_in_a_group_do_not_oversmooth_the_others():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    X = pd.DataFrame({"who": who, "dose": rng.uniform(-2, 2, len(who))})
    X["age"], X["noise"] = rng.uniform(20, 80, 200)[who], rng.normal(size=200)[who]
    score = 1.5 * np.sin(X.age / 10.0) + np.sin(4.0 * X.dose)
    y = score + rng.normal(size=200)[who] + 0.3 * rng.normal(size=len(who))
    model = TableRegressor(group="who", folds=3).fit(X, y)
    assert np.std(model.predict(X) - score) < 0.3


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_a_metric_that_a_fold_has_no_value_of_gives_way(terms):
    X, score, _ = table(n=200)
    y = score >= np.sort(score)[-3]
    with warnings.catch_warnings(record=True, action="always") as caught:
        asked, usual = (
            TableClassifier(model="logistic", terms=terms, metric=metric).fit(X, y)
            for metric in ("roc_auc", None)
        )
    assert any("to be scored by roc_auc" in str(each.message) for each in caught)
    assert asked.summary_["terms"] == usual.summary_["terms"]
    assert_array_equal(asked.predict_proba(X), usual.predict_proba(X))


@pytest.mark.parametrize("seed", range(3))
def test_linear_data_gets_the_linear_model(seed):
    X, _, rng = table(seed)
    y = 0.05 * X.age - 3.0 * X.price + rng.normal(size=len(X))
    auto, linear = (TableRegressor(terms=terms).fit(X, y) for terms in ("auto", "linear"))
    assert auto.summary_["terms"]["kind"] == "linear"
    assert_array_equal(auto.predict(X), linear.predict(X))


def test_a_pair_is_found_where_no_curve_helps():
    X, _, _ = table()
    y = (X.age > 50) ^ (X.price > 0.5)
    summary = TableClassifier(folds=3).fit(X, y).summary_
    assert summary["features"][0]["name"] == "age × price"
    assert summary["held_out"]["scores"]["accuracy"] > 0.93


def test_pairs_of_noise_do_not_pass_for_skill(monkeypatch):
    monkeypatch.setattr(limits, "PAIRS", 6)
    monkeypatch.setattr(limits, "COLUMNS_IN_PAIRS", 25)
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(150, 30))).add_prefix("x"), rng.normal(size=150)
    with pytest.warns(UserWarning, match="baseline"):
        summary = TableRegressor(terms="pairs", folds=3).fit(X, y).summary_
    assert summary["held_out"]["scores"]["r2"] < 0.02
    assert len(summary["terms"]["pairs"]) <= 6


def test_curves_that_only_tell_customers_apart_do_not_pass_for_skill():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(40), 10)
    X = pd.DataFrame({"customer": who, "age": rng.uniform(20, 80, 40)[who]})
    y = rng.normal(size=40)[who] + 0.1 * rng.normal(size=400)
    with pytest.warns(UserWarning, match="baseline|gives|alone"):
        summary = TableRegressor(group="customer").fit(X, y).summary_
    assert summary["held_out"]["scores"]["r2"] < 0.1


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({"model": "poisson"}, lambda score, rng: rng.poisson(np.exp(1.0 + score))),
        ({"model": "gamma"}, lambda score, rng: rng.gamma(5.0, np.exp(score))),
        ({"model": "tweedie"}, lambda score, rng: 2.5 * rng.poisson(np.exp(1.0 + score))),
        ({"quantile": 0.8}, lambda score, rng: score + 0.3 * rng.normal(size=len(score))),
        ({"model": "svm", "p": 2}, lambda score, rng: score + 0.3 * rng.normal(size=len(score))),
        ({"prior": "gaussian"}, lambda score, rng: score + 0.3 * rng.normal(size=len(score))),
        ({"alpha": 1.0}, lambda score, rng: score + 0.3 * rng.normal(size=len(score))),
    ],
)
def test_each_family_recovers_the_score(options, draw):
    X, score, rng = table()
    model = TableRegressor(terms="pairs", folds=2, **options).fit(X, draw(score, rng))
    predicted = model.predict(X)
    is_log = options.get("model") in ("poisson", "gamma", "tweedie")
    assert model.certificate_.converged
    assert agreement(np.log(predicted) if is_log else predicted, score) > 0.97


def test_an_exposure_is_no_part_of_a_curve():
    X, score, rng = table()
    X["years"] = X.age / 4.0
    model = TableRegressor(exposure="years", folds=2).fit(X, rng.poisson(X.years * np.exp(score)))
    assert np.std(np.log(model.predict(X.assign(years=1.0))) - score) < 0.1


@pytest.mark.parametrize("options", [{}, {"strata": "site"}, {"start": "entry"}])
def test_survival(options):
    X, score, rng = table()
    times, X["died"] = rng.exponential(np.exp(-2.0 * score)), 1 * (rng.random(len(X)) < 0.8)
    X["site"], X["entry"] = rng.choice(["north", "south"], len(X)), 0.0
    X = X if "start" in options else X.drop(columns="entry")
    model = TableRegressor(event="died", folds=2, **options).fit(X, times)
    assert model.certificate_.converged
    assert agreement(model.predict(X), score) > 0.95


def test_weighted_classes():
    X, score, rng = table()
    model = TableClassifier(class_weight="balanced", folds=3)
    model.fit(X, 3.0 * score + rng.logistic(size=len(X)) > 2.0)
    assert agreement(model.decision_function(X), score) > 0.9


def test_several_classes():
    X, score, rng = table(n=900)
    logits = 3.0 * np.column_stack([score, -score, np.cos(X.age / 8.0)])
    y = np.array(list("abc"))[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    model = TableClassifier(folds=2).fit(X, y)
    assert model.summary_["terms"]["kind"] == "pairs"
    assert model.certificate_.converged
    assert np.mean(model.predict_proba(X).argmax(axis=1) == logits.argmax(axis=1)) > 0.9


@pytest.mark.parametrize("penalty", ["l1", "elasticnet"])
def test_l1_keeps_or_drops_whole_terms(penalty):
    X, score, rng = table(n=400)
    y = score + 0.3 * rng.normal(size=len(X))
    model = TableRegressor(terms="pairs", penalty=penalty, alpha=[0.02, 0.005], folds=2).fit(X, y)
    kept = pd.Series(model.model_.estimator.coef_ != 0.0, model.model_.get_feature_names_out())
    shares = kept.groupby(lambda name: name.rpartition(" [")[0]).mean()
    assert set(shares) == {0.0, 1.0}
    assert (shares["age"], shares["price × plan"], shares["noise"]) == (1.0, 1.0, 0.0)


def test_words_stand_beside_curves():
    X, score, rng = table(n=300)
    cues = rng.choice(["lovely", "broken"], len(X))
    filler = [
        "the",
        "order",
        "came",
        "on",
        "monday",
        "and",
        "it",
        "was",
        "box",
        "with",
        "my",
        "part",
    ]
    X["review"] = [" ".join([*rng.choice(filler, 8), cue]) for cue in cues]
    y = score + 2.0 * (cues == "lovely")
    model = TableRegressor(terms="pairs", model="ridge", text="review", folds=2).fit(X, y)
    assert model.score(X, y) > 0.95
    reasons = model.reasons(X, 1).query("reason_1 == 'review'")
    assert reasons.reason_1_value.str.match("lovely|broken").all()


def test_a_sample_finds_the_terms_for_all_rows():
    X, score, rng = table(n=5_000)
    y = rng.poisson(np.exp(score))
    model = TableRegressor(model="poisson", tune_rows=600, folds=2).fit(X, y)
    assert model.model_.estimator.alpha * len(X) <= 3.0
    assert np.std(np.log(model.predict(X)) - score) < 0.1


def test_a_curve_goes_on_over_a_tail_that_the_sample_lacks():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"price": rng.lognormal(0, 1, 10_000), "age": rng.uniform(-2, 2, 10_000)})
    score = X.price.to_numpy() + 2.0 * np.sin(2.0 * X.age.to_numpy()) - 50.0
    model = TableRegressor(tune_rows=500, folds=2).fit(X, score + 0.5 * rng.normal(size=len(X)))
    assert np.std(model.predict(X) - score) < 0.2


@pytest.mark.parametrize("options", [{}, {"terms": "curves", "penalty": "l1"}])
def test_a_sample_of_rows_in_time_gives_curves_over_the_latest_values(options):
    rng, day = np.random.default_rng(0), np.arange(600)
    X = pd.DataFrame({"day": day, "age": rng.uniform(-2, 2, 600), "price": rng.random(600)})
    X.loc[520:, "price"] *= 5.0
    score = 3.0 * X.price.to_numpy() + 2.0 * np.sin(2.0 * X.age.to_numpy()) - 10.0
    model = TableRegressor(time="day", tune_rows=300, folds=2, **options)
    model.fit(X, score + 0.3 * rng.normal(size=600))
    assert np.std((model.predict(X) - score)[520:]) < 0.3


@pytest.mark.parametrize(
    "options",
    [
        *({"penalty": "l2"}, {"model": "ridge"}, {"alpha": 1.0}, {"positive": True}),
        *({"kernel": "linear"}, {"scale": False}),
    ],
)
def test_auto_means_linear_if_the_user_names_the_penalty(options):
    X, score, _ = table(n=100)
    model = TableRegressor(**options).fit(X, score + np.arange(100) % 3)
    assert model.summary_["terms"] == {"kind": "linear", "curves": [], "pairs": []}


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"positive": True}, {"penalty": "none"}])
def test_what_does_not_go_with_curves_is_refused(options):
    X, score, _ = table(n=100)
    with pytest.raises(ValueError, match=r"terms.*curves.* does not go with"):
        TableRegressor(terms="curves", **options).fit(X, score)


@pytest.mark.filterwarnings("ignore:Column 'x' alone")
@pytest.mark.parametrize("has_text", [False, True])
def test_a_default_model_that_stays_linear_learns_from_rare_gaps(has_text):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-5, 5, 1000)})
    y = X.x.to_numpy() + rng.normal(size=1000)
    X.loc[:29, "x"], y[:30] = np.nan, y[:30] - X.x[:30] + 8.0
    if has_text:
        X.insert(0, "note", rng.choice(["late again", "paid again"], 1000))
    model = TableRegressor(text="note" if has_text else None).fit(X, y)
    assert model.summary_["terms"]["kind"] == "linear"
    assert_allclose(model.predict(X[:2].assign(x=[np.nan, 0.0])), [8.0, 0.0], atol=0.5)


def test_a_high_quantile_has_about_its_share_of_new_rows_below_it():
    X, score, rng = table(n=4300)
    X[["a", "b", "c"]], y = rng.normal(size=(4300, 3)), score + 0.4 * rng.normal(size=4300)
    model = TableRegressor(quantile=0.9).fit(X[:300], y[:300])
    assert model.summary_["terms"]["kind"] != "linear"
    assert np.mean(y[300:] <= model.predict(X[300:])) == pytest.approx(0.9, abs=0.05)
