"""A pickle finds a class by its old path, however the code has been rearranged since."""

import inspect
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import marginfit
from marginfit._moved import MOVED


def reference_to(path):
    module, _, name = f"marginfit.{path}".rpartition(".")
    return f"c{module}\n{name}\n.".encode()


@pytest.mark.parametrize("old", MOVED)
def test_the_table_gives_the_place_where_each_is_defined(old):
    found = pickle.loads(reference_to(old))
    assert f"{found.__module__}.{found.__qualname__}" == f"marginfit.{MOVED[old] or old}"
    assert Path(inspect.getsourcefile(found)).is_file()


@pytest.mark.parametrize(
    ("old", "files"),
    [
        pytest.param("gone.Old", [], id="the module is gone"),
        pytest.param("gone.too.Old", [], id="its package is gone"),
        pytest.param("kept.Old", ["kept.py"], id="the module remains"),
        pytest.param("kept.Old", ["kept/__init__.py"], id="it is a package now"),
        pytest.param("left.Old", ["left/__pycache__/left.pyc"], id="its folder lingers"),
        pytest.param("new.Old", [], id="the class is renamed"),
    ],
)
def test_each_kind_of_move(tmp_path, old, files):
    package = tmp_path / "marginfit"
    package.mkdir()
    for name in ("__init__.py", "__init__.pyi", "_moved.py"):
        shutil.copy(Path(marginfit.__file__).with_name(name), package)
    with (package / "_moved.py").open("a") as table:
        table.write(f"MOVED = {{{old!r}: 'new.New'}}\n")
    (package / "new.py").write_text("class New: ...\n")
    for name in files:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text("OTHER = 1\n")
    program = f"""
import pickle, sys
found = pickle.loads({reference_to(old)!r})
print(found.__module__, found.__name__, getattr(sys.modules.get("marginfit.kept"), "OTHER", 0))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == ["marginfit.new", "New", str(int(old.startswith("kept")))]
