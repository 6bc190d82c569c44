"""Pickles find their classes however the code is rearranged, and new ones name nothing internal."""

import copy
import inspect
import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from compatibility.cases import cases

import marginfit as mf
from marginfit._stored import OLD_MODULES, PATHS, find


class OwnLasso(mf.Lasso):
    pass


def reference_to(path):
    module, _, name = f"marginfit.{path}".rpartition(".")
    return f"c{module}\n{name}\n.".encode()


def printed_by(program, folder=None):
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).split()


def test_a_new_process_finds_every_name_of_an_old_pickle():
    old = {
        f"{module}.{name}": name for module in OLD_MODULES for name in OLD_MODULES[module].split()
    }
    program = f"""
import pickle
for reference, name in {[(reference_to(path), name) for path, name in old.items()]}:
    found = pickle.loads(reference)
    from marginfit._stored import find
    print(found is find(name))
"""
    assert dict(zip(old, printed_by(program), strict=True)) == dict.fromkeys(old, "True")


@pytest.mark.parametrize("name", [name for name in PATHS if name[0].isupper()])
def test_the_table_gives_the_place_where_each_class_is_defined(name):
    assert f"{find(name).__module__}.{find(name).__name__}" == f"marginfit.{PATHS[name]}"


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_new_pickles_name_nothing_internal(protocol):
    named = {}

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("marginfit"):
                named[f"{module}.{name}"] = label
            return super().find_class(module, name)

    for label, case in cases().items():
        loaded = Noting(io.BytesIO(pickle.dumps(case.value, protocol))).load()
        assert type(loaded) is type(case.value), label
    assert list(named) == ["marginfit.Pickled"], named


def test_a_subclass_keeps_its_own_class():
    for made in (pickle.loads(pickle.dumps(OwnLasso(0.5))), copy.deepcopy(OwnLasso(0.5))):
        assert (type(made), made.alpha) == (OwnLasso, 0.5)


def test_a_class_of_a_later_release_is_named():
    with pytest.raises(ValueError, match="'Lariat', which is unknown"):
        pickle.loads(pickle.dumps(mf.Lasso(), 0).replace(b"Lasso", b"Lariat"))


def test_a_class_shows_its_source():
    assert inspect.getsource(mf.Lasso).count("class Lasso(") == 1


@pytest.mark.parametrize(
    ("old", "files"),
    [
        pytest.param("gone", [], id="the module is gone"),
        pytest.param("gone.too", [], id="its package is gone"),
        pytest.param("kept", ["kept.py"], id="the module remains"),
        pytest.param("kept", ["kept/__init__.py"], id="it is a package now"),
        pytest.param("left", ["left/__pycache__/left.pyc"], id="its folder lingers"),
    ],
)
def test_each_kind_of_move(tmp_path, old, files):
    package = tmp_path / "marginfit"
    package.mkdir()
    for name in ("__init__.py", "__init__.pyi", "_stored.py"):
        shutil.copy(Path(mf.__file__).with_name(name), package)
    (package / "runtime").symlink_to(Path(mf.__file__).with_name("runtime"))
    with (package / "_stored.py").open("a") as table:
        table.write(f"OLD_MODULES = {{{old!r}: 'Old'}}\nPATHS = {{'Old': 'new.New'}}\n")
    (package / "new.py").write_text("class New: ...\n")
    for name in files:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(
            "from marginfit._stored import old_names\n__getattr__ = old_names(__name__)\nOTHER = 1"
        )
    program = f"""
import pickle, sys
found = pickle.loads({reference_to(f"{old}.Old")!r})
print(found.__module__, found.__name__, getattr(sys.modules.get("marginfit.kept"), "OTHER", 0))
"""
    assert printed_by(program, tmp_path) == ["marginfit.new", "New", str(int(old == "kept"))]
