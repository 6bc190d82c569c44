"""Under a log link, a cell outside the training range is held near it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.orchard import run
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import marginfit


def stones(n_rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"depth": np.linspace(2, 5, n_rows), "width": rng.uniform(3, 8, n_rows)})
    frame.loc[::10, "width"] = np.nan
    frame["cut"] = rng.choice(["fair", "good", "ideal"], n_rows)
    return frame, rng.gamma(20, np.exp(4 + 0.8 * frame["depth"]) / 20)


SLIPS = pd.DataFrame({"depth": [3.0, 31.8, -40.0], "width": [np.nan, 5.0, 5.0], "cut": "good"})
HELD = SLIPS.assign(depth=[3.0, 5.3 - 1e-12, 1.7 + 1e-12])


@pytest.fixture(scope="module", params=["poisson", "gamma", "tweedie"])
def model(request):
    return marginfit.TableRegressor(model=request.param, alpha=1e-4).fit(*stones())


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_a_cell_counts_as_a_tenth_of_the_range_past_its_end(model, method):
    with pytest.warns(UserWarning, match="2 cells outside it; the first is '31.8' in column 'de"):
        found = getattr(model, method)(SLIPS)
    assert_allclose(found, getattr(model, method)(HELD))
    assert (found[1] > getattr(model, method)(SLIPS.assign(depth=5.0))[1]).all()


@pytest.mark.filterwarnings("ignore:Held near")
def test_slips_in_the_training_rows_do_not_widen_the_range():
    frame, price = stones(2000)
    frame.loc[[500, 501, 502], "depth"] *= 10
    model = marginfit.TableRegressor(model="gamma", alpha=1e-4).fit(frame, price)
    assert model.predict(SLIPS).max() < 2 * price.max()
    assert model.summary_["held_out"]["scores"]["predicted_over_observed"] < 1.2


@pytest.mark.filterwarnings("ignore:Held near")
def test_reasons_still_sum(model):
    effects = model.reasons(SLIPS, 3).filter(like="_effect").sum(axis=1)
    mean_score = np.log(model.predict(stones()[0])).mean()
    assert_allclose(effects, np.log(model.predict(SLIPS)) - mean_score)


def test_the_shell_says_how_many_it_held(model, tmp_path):
    marginfit.save(model, saved := tmp_path / "model")
    SLIPS.assign(price=model.predict(HELD)).to_csv(rows := tmp_path / "rows.csv", index=False)
    outcome = run("predict", saved, rows)
    assert "2 cells" in outcome.err
    assert_allclose(outcome.frame().prediction, model.predict(HELD))
    assert run("evaluate", saved, rows, "-t", "price", "--json").json()["held_cells"] == 2


def test_exports_hold_cells_too(model, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    marginfit.export(model, tmp_path / "m.onnx")
    cells = {name: SLIPS[[name]].to_numpy() for name in SLIPS}
    found = runtime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], cells)[0]
    assert_allclose(found, model.predict(HELD))
    with pytest.warns(UserWarning, match="lowest"):
        marginfit.export(model, tmp_path / "m.csv")
    limits = pd.read_csv(tmp_path / "m.csv", index_col=0)[["lowest", "highest"]].dropna()
    assert limits.index.tolist() == ["depth", "width"]
    assert_allclose(limits.loc["depth"], [1.7, 5.3])


def test_a_linear_link_holds_nothing():
    found = marginfit.TableRegressor(alpha=1).fit(*stones()).predict(SLIPS)
    assert found[1] > 5 * stones()[1].max()


@pytest.mark.filterwarnings("ignore:Column .* alone gives")
@pytest.mark.parametrize("kind", ["date", "year", "time", "beside the time"])
def test_a_trend_in_time_goes_on(kind):
    days = np.arange(0, 900, 3)
    frame, options = {
        "date": ({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")}, {}),
        "year": ({"Year": 2020 + days / 365}, {}),
        "time": ({"when": days}, {"time": "when"}),
        "beside the time": ({"when": days, "weeks": days / 7}, {"time": "when"}),
    }[kind]
    frame = pd.DataFrame(frame)
    model = marginfit.TableRegressor(model="gamma", alpha=1e-8, **options)
    model.fit(frame[:150], np.exp(days / 300)[:150])
    assert_allclose(model.predict(frame), np.exp(days / 300), rtol=0.02)


@pytest.mark.parametrize("alpha", [1e-3, [1e-3, 1e-2]])
def test_each_fold_has_its_own_range(alpha):
    X, price = stones(4000)
    X.loc[7, "depth"] = 31.8
    held = marginfit.TableRegressor(model="gamma", alpha=alpha).fit(X, price).summary_["held_out"]
    assert (held["held_cells"], held["beats_baseline"]) == (1, True)
    assert held["scores"]["predicted_over_observed"] == pytest.approx(1.0, abs=0.1)


def test_a_total_far_from_the_truth_does_not_beat_the_baseline(tmp_path):
    X, price = stones()
    X["day"] = np.arange(400.0) // 2 * 2
    X["depth"] = np.random.default_rng(0).permutation(X["depth"])
    price = np.exp(0.8 * X["depth"] + X["day"] / 100)
    model = marginfit.TableRegressor(model="gamma", alpha=1e-6, time="day").fit(X, price)
    marginfit.save(model, tmp_path / "model")
    X.loc[0, "day"] = 1600.0
    X.assign(price=price).to_csv(tmp_path / "rows.csv", index=False)
    arguments = "evaluate", tmp_path / "model", tmp_path / "rows.csv", "-t", "price"
    found = run(*arguments, "--json").json()
    assert found["scores"]["d2"] > 0.9
    assert not found["beats_baseline"]
    assert "predicted total" in " ".join(run(*arguments).out.split())


def test_sparse_rows_are_held_too(tmp_path):
    rng = np.random.default_rng(0)
    X = sp.random(300, 20, 0.1, format="csr", rng=rng)
    counts = rng.poisson(np.exp(1 + X.sum(axis=1).A1))
    dump_svmlight_file(X, counts, str(tmp_path / "rows"), zero_based=False)
    run("fit", tmp_path / "rows", "--model", "poisson", "-o", tmp_path / "model")
    with pytest.warns(UserWarning, match="1 cell outside"):
        found = marginfit.load(tmp_path / "model").predict(sp.csr_matrix(90 * np.eye(1, 20)))
    assert found[0] < counts.max()
