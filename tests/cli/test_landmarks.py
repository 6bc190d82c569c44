"""``--landmarks``, and the table estimators' parameter."""

import pytest
from fixtures.orchard import orchard, run

import marginfit as mf
from marginfit.tables.recipe import kernel_cost

FIXED = "-t", "bears", "--kernel", "rbf", "-p", 2, "-C", 1, "--gamma", 0.05


@pytest.fixture
def trees(tmp_path):
    orchard(300).to_csv(path := tmp_path / "trees.csv", index=False)
    return path


def test_both_gaps_are_given_and_named(trees, tmp_path):
    saved, page = tmp_path / "m.mfit", tmp_path / "r.html"
    outputs = "-o", saved, "--report", page, "--json"
    found = run("fit", trees, *FIXED, "--landmarks", 40, *outputs).json()
    exact = run("fit", trees, *FIXED, "--json").json()["certificate"]
    own, bound = found["certificate"], found["exact_certificate"]
    assert (own["problem"], bound["problem"], exact["problem"]) == ("landmarks", "exact", "exact")
    assert 0.0 < bound["dual"] <= exact["primal"] < own["dual"]
    assert found["model"]["landmarks"] == 40
    assert "on these landmarks" in page.read_text()
    shown = run("inspect", saved).out
    assert "converged on the landmarks" in shown
    assert f"relative gap {bound['relative_gap']:.1e}" in " ".join(shown.split())


def test_a_costly_exact_gap_is_left_out(trees, monkeypatch):
    monkeypatch.setattr(kernel_cost, "_FEW_ROWS", 0)
    assert "not computed" in run("fit", trees, *FIXED, "--landmarks", 1).out


def test_it_needs_a_kernel_and_a_target(trees):
    assert "goes with --kernel" in run("fit", trees, "-t", "bears", "--landmarks", 9).refusal()
    assert "does not apply" in run("fit", trees, "--model", "one-class", "--landmarks", 9).refusal()


@pytest.mark.parametrize("landmarks", [10, 60])
def test_a_table_estimator_is_tuned_and_then_fitted_on_landmarks(landmarks):
    y = (X := orchard(200)).pop("bears")
    model = mf.TableClassifier(kernel="rbf", landmarks=landmarks, p=2, gamma=0.05, C=[0.3, 3])
    assert len(model.fit(X, y).model_.estimator.landmarks_) == landmarks
    assert model.summary_["exact_certificate"]["primal"] == pytest.approx(model.certificate_.primal)
    with pytest.raises(ValueError, match="landmarks=0 is not a whole number"):
        model.set_params(landmarks=0).fit(X, y)
