"""The cache of compiled code never stops a program, and never serves stale or damaged code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import marginfit

LOOP = """
from marginfit.runtime import packs
from marginfit.runtime.jit import compiled
from marginfit.steps import (
    step,
)

@compiled
def loop(values):
    return step(values[0]) + packs.lanes(values)
"""
STEPS = """
from marginfit.constants import STEP
from marginfit.runtime.jit import helper

@helper
def step(value):
    return value + STEP
"""
PROGRAM = """
import numpy
from marginfit.loop import loop
{}
print(loop(numpy.zeros(1)), loop(numpy.zeros(1, "f4")), len(loop.stats.cache_hits))
"""
COMPILED, CACHED = "33.0 65.0 0", "33.0 65.0 2"


@pytest.fixture
def folder(tmp_path):
    """A package of our runtime, and a loop that uses a helper, a constant and packs."""
    source, package = Path(marginfit.__file__).parent, tmp_path / "marginfit"
    # Python's own bytecode would outlive an edit that keeps a file's size and time.
    bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "runtime", package / "runtime", ignore=bytecode)
    files = {"__init__": "", "loop": LOOP, "steps": STEPS, "constants": "STEP = 1\n", "other": ""}
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    return tmp_path


def run(folder, first=""):
    settings = {"NUMBA_CACHE_DIR": str(folder / "cache"), "NUMBA_DISABLE_JIT": "0"}
    command = [sys.executable, "-B", "-W", "error", "-c", PROGRAM.format(first)]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | settings, text=True
    ).strip()


def stored(folder):
    files = sorted(path for path in (folder / "cache").rglob("*") if path.is_file())
    assert len(files) == 2
    return files


def edit(path, old, new):
    """As an installer may, leave the file's size and time as they were."""
    before = path.stat()
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_edit_of_any_file_that_the_code_is_built_from_takes_effect(folder):
    package = folder / "marginfit"
    assert run(folder) == COMPILED
    (package / "other.py").write_text("UNUSED = 1\n")
    assert run(folder) == CACHED
    edit(package / "constants.py", "1", "2")
    assert run(folder) == "34.0 66.0 0"
    edit(package / "steps.py", "+", "-")
    assert run(folder) == "30.0 62.0 0"
    edit(package / "runtime" / "packs.py", "_BYTES = 256", "_BYTES = 128")
    assert run(folder) == "14.0 30.0 0"
    stored(folder)  # outdated files do not pile up


def test_an_upgrade_under_a_running_program_does_not_pass_its_code_for_new(folder):
    upgrade = "import pathlib; pathlib.Path('marginfit/constants.py').write_text('STEP = 2')"
    assert run(folder, upgrade) == COMPILED
    assert run(folder) == "34.0 66.0 0"


def flipped(contents):
    middle = len(contents) // 4
    return contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda first, second: (b"", second[: len(second) // 2]), id="cut"),
        pytest.param(lambda first, second: (flipped(first), bytes(len(second))), id="corrupt"),
        pytest.param(lambda first, second: (second, first), id="swapped"),
    ],
)
def test_damaged_files_are_replaced(folder, damage):
    run(folder)
    files = stored(folder)
    for path, contents in zip(files, damage(*map(Path.read_bytes, files)), strict=True):
        path.write_bytes(contents)
    assert run(folder) == COMPILED
    assert run(folder) == CACHED


def test_files_that_can_be_neither_read_nor_replaced(folder):
    run(folder)
    for path in stored(folder):
        path.unlink()
        path.mkdir()  # permissions would not stop root
    assert run(folder) == COMPILED


def test_a_folder_that_stops_being_writable(folder):
    spoil = "import shutil; shutil.rmtree('cache'); open('cache', 'w').close()"
    assert run(folder, f"loop(numpy.zeros(1)); {spoil}") == COMPILED


def test_no_folder_that_can_be_written(folder):
    for name in ("cache", "marginfit/__pycache__"):
        (folder / name).touch()
    home = "import os; os.environ.update(HOME='cache', XDG_CACHE_HOME='cache')"
    assert run(folder, home) == run(folder, home) == COMPILED


def test_a_full_disk_leaves_no_partial_file(folder):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(folder, limit) == COMPILED
    assert not [path for path in (folder / "cache").rglob("*") if path.is_file()]


def test_a_terminal_is_told_once_that_loops_are_compiled(folder):
    terminal = "import sys; sys.stderr = sys.stdout; sys.stdout.isatty = lambda: True"
    assert run(folder, terminal).count("happens once") == 1
    assert run(folder, terminal) == CACHED


def test_a_log_file_is_not_told(folder):
    assert run(folder, "import sys; sys.stderr = sys.stdout") == COMPILED
