"""The README's commands work as typed, on the files of the repository."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
from fixtures.orchard import run
from sklearn.datasets import load_wine

ROOT = Path(__file__).parents[2]


def test_the_first_commands(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    shell = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S))
    commands = [shlex.split(found) for found in re.findall(r"(?m)(?:^|/)marginfit (.*)", shell)]
    assert [command[0] for command in commands[:3]] == ["demo", "fit", "predict"]
    for command in commands:
        outcome = run(*command)
        assert (outcome.status, outcome.err) == (0, ""), command
    truth = ["ABC"[code] for code in load_wine().target[5::18]]
    assert (pd.read_csv("predictions.csv").prediction == truth).mean() >= 0.9
    assert "cultivar" in Path("report.html").read_text("utf-8")
