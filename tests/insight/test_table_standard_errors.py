"""A table model's errors are those of statsmodels' formulas: own units and treatment coding."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:.*(baseline|no minimum)")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "dose": rng.normal(50, 10, 240),
        "arm": rng.choice(["a", "b"], 240),
        "site": rng.choice(["east", "north", "west"], 240, p=[0.2, 0.5, 0.3]),
    }
)
LINE = 0.04 * (FRAME["dose"] - 50) + 0.5 * (FRAME["site"] == "west") + rng.normal(size=240)
COUNTS = rng.poisson(np.exp(LINE / 2))
NAMES = {
    "dose": "dose",
    "arm = b": "arm[T.b]",
    "site = north": "site[T.north]",
    "site = west": "site[T.west]",
    "(intercept)": "Intercept",
}
EXACT = {"penalty": "none", "tol": 1e-12, "folds": 2}


def theirs(model, y, **options):
    return model("y ~ dose + arm + site", FRAME.assign(y=y), **options)


def assert_agrees(ours, fit):
    right = pd.concat([fit.params, fit.bse, fit.conf_int(), fit.pvalues], axis=1)
    assert ours.index.tolist() == list(NAMES)
    assert_allclose(ours, right.loc[list(NAMES.values())], rtol=1e-3)


def test_least_squares():
    model = mf.TableRegressor(**EXACT).fit(FRAME, LINE)
    assert_agrees(mf.standard_errors(model, FRAME, LINE), theirs(smf.ols, LINE).fit())


def test_counts_from_a_saved_model(tmp_path):
    frame = FRAME.assign(years=1.0 + np.arange(240) % 3)
    mf.save(mf.TableRegressor(exposure="years", **EXACT).fit(frame, COUNTS), tmp_path / "m.mfit")
    right = theirs(smf.glm, COUNTS, family=sm.families.Poisson(), exposure=frame["years"])
    found = mf.standard_errors(mf.load(tmp_path / "m.mfit").model_, frame, COUNTS, robust=True)
    assert_agrees(found, right.fit(cov_type="HC0"))


@pytest.mark.parametrize("labels", [("no", "yes"), ("10", "9")])
def test_signs_are_for_the_second_class(labels):
    y = np.array(labels)[1 * (LINE > 0)]
    model = mf.TableClassifier(**EXACT).fit(FRAME, y)
    assert_agrees(
        mf.standard_errors(model, FRAME, y), theirs(smf.logit, 1 * (LINE > 0)).fit(disp=0)
    )


def test_missing_cells_are_never_the_reference_level():
    frame = FRAME.assign(site=FRAME["site"].mask(np.arange(240) % 30 == 0))
    found = mf.standard_errors(mf.TableRegressor(**EXACT).fit(frame, LINE), frame, LINE)
    right = smf.ols("y ~ dose + arm + site", frame.fillna("zz").assign(y=LINE)).fit()
    assert_agrees(found.drop("site is missing"), right)
    assert found.loc["site is missing", "weight"] == pytest.approx(right.params["site[T.zz]"])


@pytest.mark.parametrize("n_wards", [5, 40])
def test_rows_that_were_held_out_together_are_clustered(n_wards):
    frame = FRAME.assign(ward=np.arange(240) % n_wards)
    model = mf.TableRegressor(group="ward", **EXACT).fit(frame, LINE)
    options = {"groups": frame["ward"]}
    right = theirs(smf.ols, LINE).fit(cov_type="cluster", cov_kwds=options, use_t=True)
    assert_agrees(mf.standard_errors(model, frame, LINE), right)


def test_survival():
    frame, times = FRAME.assign(died=np.arange(240) % 4 > 0), np.exp(-LINE)
    model = mf.TableRegressor(event="died", **EXACT).fit(frame, times)
    right = theirs(smf.phreg, times, status=frame["died"].to_numpy()).fit()
    found = mf.standard_errors(model, frame, times).iloc[[1, 2, 3, 0]]
    assert_allclose(found[["weight", "standard_error"]], np.c_[right.params, right.bse], rtol=1e-3)


def test_under_a_penalty_a_level_is_a_difference_of_predictions():
    model = mf.TableRegressor(alpha=30, folds=2).fit(FRAME, LINE)
    found = mf.standard_errors(model, FRAME, LINE)
    east, west = model.predict(pd.DataFrame({"dose": 0.0, "arm": "a", "site": ["east", "west"]}))
    assert_allclose(found.loc[["(intercept)", "site = west"], "weight"], [east, west - east])
    assert found["p_value"].isna().all()


@pytest.mark.parametrize(
    ("level", "unbounded"), [("west", [3]), ("east", [2, 3, 4])], ids=["level", "reference"]
)
def test_a_level_with_only_zeros_has_no_finite_error(level, unbounded):
    y = np.where(FRAME["site"] == level, 0, COUNTS)
    found = mf.standard_errors(mf.TableRegressor(model="poisson", **EXACT).fit(FRAME, y), FRAME, y)
    assert np.flatnonzero(np.isinf(found["standard_error"])).tolist() == unbounded
    rest = FRAME.assign(y=y)[FRAME["site"] != level]
    right = smf.glm("y ~ dose + arm + site", rest, family=sm.families.Poisson()).fit()
    assert found.loc["dose", "standard_error"] == pytest.approx(right.bse["dose"], rel=1e-3)


def test_refusals():
    with pytest.raises(ValueError, match="L1 penalty"):
        mf.standard_errors(mf.TableRegressor(penalty="l1", alpha=0.1).fit(FRAME, LINE), FRAME, LINE)
    frame = FRAME.assign(coast=FRAME["site"] == "west")
    with pytest.raises(ValueError, match=r"does not settle.*site = west"):
        mf.standard_errors(mf.TableRegressor(**EXACT).fit(frame, LINE), frame, LINE)


def test_curves_are_refused():
    y = LINE + (FRAME["dose"] / 10 - 5) ** 2
    model = mf.TableRegressor(terms="curves", folds=2).fit(FRAME, y)
    with pytest.raises(ValueError, match=r"chosen on these rows.*terms='linear'"):
        mf.standard_errors(model, FRAME, y)


def test_the_first_of_declared_categories_is_the_reference():
    frame = FRAME.assign(
        arm=pd.Categorical(FRAME["arm"], ["b", "a"]),
        site=pd.Categorical(FRAME["site"], ["west", "north", "east"]),
    )
    right = smf.ols("y ~ dose + arm + site", frame.assign(y=LINE)).fit()
    frame["site"] = frame["site"].cat.set_categories(["unused", "west", "north", "east"])
    found = mf.standard_errors(mf.TableRegressor(**EXACT).fit(frame, LINE), frame, LINE)
    assert found.index.tolist() == ["dose", "arm = a", "site = east", "site = north", "(intercept)"]
    names = ["dose", "arm[T.a]", "site[T.east]", "site[T.north]", "Intercept"]
    assert_allclose(found.iloc[:, :2], np.c_[right.params[names], right.bse[names]], rtol=1e-6)


def test_clusters_are_not_forgotten_with_their_column():
    frame = FRAME.assign(ward=np.arange(240) % 40)
    model = mf.TableRegressor(group="ward", **EXACT).fit(frame, LINE)
    with pytest.raises(ValueError, match=r"no column 'ward'.*Add it"):
        mf.standard_errors(model, FRAME, LINE)


def test_the_levels_of_the_clusters_themselves_have_no_error():
    frame = FRAME.assign(ward_id=np.arange(240) % 30)
    found = mf.standard_errors(mf.TableRegressor(**EXACT).fit(frame, LINE), frame, LINE)
    ols = smf.ols("y ~ dose + arm + site + C(ward_id)", frame.assign(y=LINE))
    right = ols.fit(cov_type="cluster", cov_kwds={"groups": frame["ward_id"]})
    errors = found["standard_error"].dropna()
    assert errors.index.tolist() == list(NAMES)[:4]
    assert_allclose(errors, right.bse[list(NAMES.values())[:4]], rtol=1e-6)
    assert found["p_value"].count() == 4


def test_the_warning_of_no_minimum_names_the_level():
    y = np.where(FRAME["site"] == "west", 0, COUNTS)
    with pytest.warns(ConvergenceWarning, match="see column 'site = west'"):
        mf.TableRegressor(model="poisson", **EXACT).fit(FRAME, y)
