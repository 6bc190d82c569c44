"""The installed command as a process: pipes, terminals, signals, and its report in a browser."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from html.parser import HTMLParser

import pytest
from fixtures.orchard import orchard, run

COMMAND = shutil.which("marginfit", path=sysconfig.get_path("scripts"))
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def marginfit(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, **options)


def test_fit_and_predict_through_pipes_in_an_ascii_locale(trees, tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = {"input": gzip.compress(trees.read_bytes()), "env": ascii_only}
    fitted = marginfit("fit", "-", "-t", "soil", "-p", 2, "-o", tmp_path / "m", **options)
    assert fitted.returncode == 0, fitted.stderr
    assert b"converged" in fitted.stdout
    predicted = marginfit("predict", tmp_path / "m", "-", "--keep", "soil", **options)
    assert (predicted.returncode, predicted.stderr) == (0, b"")
    kept = [line.split(",")[0] for line in predicted.stdout.decode().splitlines()]
    assert kept == ["soil", *orchard().soil]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "marginfit", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


def test_an_error_is_one_line_and_a_failing_status(trees):
    result = marginfit("inspect", trees, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1


@posix_only
def test_a_closed_pipe_ends_the_command_quietly(model, trees):
    reading, writing = os.pipe()
    os.close(reading)
    command = [COMMAND, "predict", model, trees]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


@posix_only
def test_progress_shows_on_a_terminal_and_ctrl_c_leaves_nothing(write, tmp_path):
    import termios

    path, scratch = write(orchard(4000)), tmp_path / "scratch"
    scratch.mkdir()
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    child = subprocess.Popen(
        [COMMAND, "fit", path, "--kernel", "rbf", "--folds", "500", "-o", scratch / "m"],
        stderr=terminal,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    try:
        shown = b""
        while b"Tuning" not in shown:
            shown += os.read(screen, 4096)
        child.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(screen, 4096)
        assert child.wait() == 130
    finally:
        child.kill()
        os.close(screen)
    assert b"Traceback" not in shown
    assert not list(scratch.iterdir())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_markup_in_names_stays_text_in_a_browser(write, tmp_path):
    column = "<script>document.body.id='ran'</script>"
    target, label = "</title><b id=ran>$x$", "<img src=x onerror=\"this.id='ran'\">"
    frame = orchard().replace({"yes": label}).rename(columns={"girth": column, "bears": target})
    report = tmp_path / "report.html"
    outcome = run("fit", write(frame), "-p", 1, "--penalty", "l1", "--report", report, "--json")
    assert json.loads(outcome.out)["warnings"] == []
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", report.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, check=True).stdout.decode())
    assert all(text in page.text for text in (column, target, label, "soil = clay"))
    assert not any(tag == "script" or given.get("id") == "ran" for tag, given in page.tags)
    assert all(given.get("src", "data:").startswith("data:") for _, given in page.tags)
    assert any(tag in ("svg", "img") for tag, _ in page.tags)
