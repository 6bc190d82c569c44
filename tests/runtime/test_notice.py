"""A long compilation is announced once, and only where someone is watching."""

import sys
import threading
from types import SimpleNamespace

import pytest

from marginfit.runtime import notice
from marginfit.runtime.elementary import exp

OURS = SimpleNamespace(data={"dispatcher": exp})


@pytest.fixture
def timers(monkeypatch):
    started = []
    monkeypatch.setattr(threading.Timer, "start", lambda timer: started.append(timer.function))
    return started


def test_a_terminal_is_told_once(timers, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    listener = notice.CompileNotice()
    listener.on_start(OURS)
    timers.pop()()
    listener.on_start(OURS)
    assert not timers
    assert capsys.readouterr().err.count("happens once") == 1


def test_a_short_compilation_is_not_announced(timers, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    listener = notice.CompileNotice()
    listener.on_start(OURS)
    listener.on_end(OURS)
    timers.pop()()
    assert capsys.readouterr().err == ""


def test_a_log_file_is_not_written_to(timers, capsys):
    notice.CompileNotice().on_start(OURS)
    assert not timers
