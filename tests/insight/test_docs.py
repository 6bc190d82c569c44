"""The code in the docs runs, and prints what the page says that it does."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", ["tutorial.md", "priors.md", "explain.md", "families.md"])
def test_code_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, namespace = BLOCK.findall((DOCS / page).read_text(encoding="utf-8")), {}
    assert blocks
    for code, shown in blocks:
        exec(code, namespace)
        assert capsys.readouterr().out.split() == shown.split()


@pytest.mark.filterwarnings("ignore:The best score is at")
@pytest.mark.parametrize("page", ["guide.md", "kernels.md", "tuning.md"])
def test_code_with_no_output_shown_certifies_its_models(page):
    namespace = {}
    for code, _ in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
        exec(code, namespace)
    fitted = [each for each in namespace.values() if hasattr(each, "certificate_")]
    assert fitted
    assert all(each.certificate_.converged for each in fitted)
