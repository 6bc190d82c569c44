"""The Python blocks of every page run, in order, and print what the page shows."""

import re
import shutil
from pathlib import Path

import pytest
from fixtures.orchard import run
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block may follow a comment that says why it cannot run, and precede a block of what it prints.
BLOCK = re.compile(
    r"(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL
)


def blocks_of(page):
    """Each block's code, at the lines that it has in the page, and its output."""
    text = page.read_text("utf-8")
    found = list(BLOCK.finditer(text))
    assert len(found) == text.count("```py"), f"{page.name} has a block in another form"
    return [
        ("\n" * text.count("\n", 0, block.start(2)) + block[2], block[3] or "")
        for block in found
        if not block[1]
    ]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The files that a reader has after the README's first commands."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    wines = folder / "examples" / "wines.csv"
    assert run("fit", wines, "--target", "cultivar", "-o", folder / "model.mfit").status == 0
    return folder


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_code_prints_what_the_page_shows(page, clone, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(clone, tmp_path / "clone"))
    namespace = {}
    for code, shown in blocks_of(page):
        exec(compile(code, page, "exec"), namespace)
        assert capsys.readouterr().out.split() == shown.split()
    pyplot.close("all")
    for name, value in namespace.items():
        if hasattr(value, "certificate_") and not isinstance(value, type):
            assert value.certificate_.converged, name
