"""The reference lists every public name, and the README every page."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import marginfit

ROOT = Path(__file__).parents[2]
LISTED = re.findall(r"~(marginfit\.\S+)", (ROOT / "docs" / "reference.md").read_text("utf-8"))
PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?:\n\n|\Z)", re.DOTALL | re.MULTILINE)


def test_every_public_name_is_listed_once():
    public = [
        f"{module.__name__}.{name}"
        for module in (marginfit, marginfit.io)
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    ]
    assert [name for name in public if LISTED.count(name) != 1] == []


@pytest.mark.parametrize("name", LISTED)
def test_a_docstring_describes_only_parameters_that_exist(name):
    member = pkgutil.resolve_name(name)
    assert member.__doc__
    section = "".join(PARAMETERS.findall(inspect.cleandoc(member.__doc__)))
    headings = [line.split(" : ")[0] for line in section.splitlines() if line[0] != " "]
    described = set(re.findall(r"\w+", " ".join(headings)))
    assert described <= set(inspect.signature(member).parameters)


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.+?\]\(docs/(.+?)\)", (ROOT / "README.md").read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))
