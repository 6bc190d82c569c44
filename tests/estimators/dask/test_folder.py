"""``marginfit fit FOLDER``. A small --tune-rows makes a small folder more than its sample."""

import json
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from fixtures.blocks import assert_same_optimum
from fixtures.orchard import orchard, run

import marginfit as mf

QUICK = ("--tune-rows", 150, "--json")


def write(table, folder, n_files=3):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), n_files)):
        table.iloc[rows].to_parquet(folder / f"part-{number}.parquet", row_group_size=400)
    return folder


@pytest.fixture
def trees():
    return orchard(3000).assign(tree=np.arange(3000) + 1001)


@pytest.fixture
def joined(client):
    return "--scheduler", client.scheduler.address, *QUICK


def test_the_command_starts_a_cluster_and_fits_every_row(trees, tmp_path):
    trees = trees.sort_values("bears", kind="stable").drop(columns="tree")
    trees = trees.assign(tree_no=np.arange(3000) + 1001)
    folder, saved, page = write(trees, tmp_path / "trees"), tmp_path / "m.mfit", tmp_path / "r.html"
    (folder / "_SUCCESS").touch()
    flags = "-t", "bears", "--model", "logistic", "--jobs", 2, "-o", saved, "--report", page
    command = [sys.executable, "-m", "marginfit", "fit", folder, *flags, *QUICK]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    summary, model = json.loads(done.stdout), mf.load(saved)
    assert summary["data"]["layout"] == "3 Parquet files, fitted on 2 Dask workers"
    assert summary["data"]["classes"] == trees["bears"].value_counts().to_dict()
    assert summary["data"]["filled"] == {"frost": 300}
    assert summary["data"]["set_aside"].keys() == {"tree_no", "owner"}
    assert summary["held_out"]["scores"]["accuracy"] > 0.8
    assert_same_optimum(model.estimator, model.transform(trees), trees["bears"])
    assert "are for all 3,000 rows" in page.read_text(encoding="utf-8")


def test_weights_missing_targets_and_partition_columns(trees, tmp_path, joined):
    trees["weight"] = np.arange(3000) % 3
    trees.loc[::100, "girth"] = np.nan
    trees.to_parquet(tmp_path / "trees", partition_cols=["soil"])
    flags = "-t", "girth", "--weight", "weight", "--ignore", "tree", "-o", tmp_path / "m.mfit"
    summary = run("fit", tmp_path / "trees", *flags, *joined).json()
    used, model = trees.dropna(subset="girth").query("weight > 0"), mf.load(tmp_path / "m.mfit")
    assert summary["data"]["rows"] == len(used)
    assert summary["data"]["categorical"]["soil"] == 3
    assert summary["warnings"] == ["Left out because the target is missing: 30 rows."]
    assert_same_optimum(model.estimator, model.transform(used), used["girth"], used["weight"])


def test_a_rare_class_or_word_is_fitted_and_a_rare_code_is_told(trees, tmp_path, joined):
    trees.loc[[2500, 2900], "bears"], trees.loc[1235, "soil"] = "twice", "peat"
    trees["plot"] = np.where(trees.index == 1234, 9, trees.index % 3)
    flags = "-t", "bears", "--model", "logistic", "-C", 1, "--categorical", "plot"
    summary = run("fit", write(trees, tmp_path / "trees"), *flags, *joined).json()
    assert summary["data"]["classes"]["twice"] == 2
    assert summary["data"]["categorical"]["soil"] == 4
    assert summary["certificate"]["converged"]
    assert any("In 1 row, 'plot' has a category too rare" in each for each in summary["warnings"])


def test_a_faulty_cell_outside_the_sample_is_named(trees, tmp_path, joined):
    trees["girth"] = trees["girth"].astype(str).mask(trees.index == 1234, "tall")
    message = run("fit", write(trees, tmp_path / "trees"), *joined).refusal()
    assert "'tall' in column 'girth', row 235 of part-1.parquet" in message


def test_a_small_folder_needs_no_dask_and_a_large_one_names_the_extra(trees, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    folder = write(trees[:600], tmp_path / "trees")
    trees[:600].to_parquet(tmp_path / "one.parquet")
    parts, one = (
        run("fit", each, "-p", 2, "--json") for each in (folder, tmp_path / "one.parquet")
    )
    assert parts.json()["certificate"] == one.json()["certificate"]
    assert "marginfit[dask]" in run("fit", folder, *QUICK).refusal()


@pytest.mark.parametrize("keys", [["soil"], ["shed", "fenced"]])
def test_a_folder_from_polars_is_fitted_and_predicted(trees, tmp_path, keys):
    trees = trees[:600].assign(shed=np.arange(600) % 2)[["shed", *trees]].sort_values(keys)
    pl.from_pandas(trees).write_parquet(folder := tmp_path / "trees", partition_by=keys)
    found = run("fit", folder, "-p", 2, "-C", 1, "-o", tmp_path / "m", "--json").json()
    assert (found["data"]["rows"], found["data"]["target"]) == (600, "bears")
    written = run("predict", tmp_path / "m", folder, "--keep", "tree").frame().set_index("tree")
    assert (written.prediction[trees.tree] == mf.load(tmp_path / "m").predict(trees)).all()


def test_a_kernel_on_landmarks_is_fitted_on_every_row(joined, tmp_path):
    folder, saved = write(trees := orchard(600), tmp_path / "trees", 2), tmp_path / "m.mfit"
    flags = "--kernel", "rbf", "--landmarks", 20, "-p", 2, "-C", 0.1, "--gamma", 0.05, "--tol", 0.01
    outputs = "-o", saved, "--report", tmp_path / "r.html"
    found, model = (
        run("fit", folder, "-t", "bears", *flags, *outputs, *joined).json(),
        mf.load(saved),
    )
    rows = model.transform(trees), model.classes_.searchsorted(trees.bears)
    exact = model.estimator.exact_certificate(*rows)
    assert found["certificate"]["primal"] == pytest.approx(exact.primal)
    assert found["exact_certificate"]["dual"] == pytest.approx(exact.dual, rel=0.1)


def test_a_named_index_is_not_the_target(trees, tmp_path):
    folder = write(trees[:600].set_index("soil"), tmp_path / "trees")
    found = run("fit", folder, "-p", 2, "-C", 1, "--json").json()["data"]
    assert (found["target"], "soil" in found["set_aside"]) == ("bears", True)


def test_what_cannot_be_fitted_is_refused_at_the_start(trees, tmp_path):
    assert "holds no file that ends in .parquet" in run("fit", tmp_path).refusal()
    folder = write(trees, tmp_path / "trees")
    assert "--landmarks" in run("fit", folder, "--kernel", "rbf", *QUICK).refusal()
    assert "'bears'" in run("fit", folder, "-t", "baers", *QUICK).refusal()
    trees.drop(columns="soil").to_parquet(last := folder / "part-3.parquet")
    assert "part-3.parquet has the column 'soil'" in run("fit", folder).refusal()
    assert "is not a folder" in run("fit", last, "--scheduler", "unused").refusal()
    trees.astype({"girth": str}).to_parquet(last)
    assert "differ in a column's type" in run("fit", folder).refusal()
    last.write_bytes(last.read_bytes()[:-20])
    assert "part-3.parquet is a damaged" in run("fit", folder).refusal()


def test_a_scheduler_that_does_not_answer(trees, tmp_path, monkeypatch):
    monkeypatch.setattr("marginfit.io.data_files.folder.cluster._PATIENCE_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = run("fit", write(trees, tmp_path / "trees"), "--scheduler", address)
    assert f"No Dask scheduler with a worker answers at {address}" in outcome.refusal()
