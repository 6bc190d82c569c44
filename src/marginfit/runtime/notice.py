"""Tells a user at a terminal or in a notebook why the first fit pauses."""

import sys
import threading
from typing import Any

from numba.core import event

_PATIENCE = 1.0  # seconds
_MESSAGE = (
    "marginfit is compiling its loops for this kind of problem. That happens once, as the result "
    "is kept on disk; `marginfit compile` does it ahead of time."
)


class CompileNotice(event.Listener):  # type: ignore[misc]
    """Speaks at most once, when compilation is still going on a while after it began."""

    def __init__(self) -> None:
        self._running, self._is_waiting, self.has_spoken = 0, False, False

    def on_start(self, compilation: Any) -> None:
        if _is_ours(compilation):
            self._running += 1
            if not (self._is_waiting or self.has_spoken) and _is_watched():
                self._is_waiting, timer = True, threading.Timer(_PATIENCE, self._speak)
                timer.daemon = True
                timer.start()

    def on_end(self, compilation: Any) -> None:
        self._running -= _is_ours(compilation)

    def _speak(self) -> None:
        if self._running:
            self.has_spoken = True
            print(_MESSAGE, file=sys.stderr, flush=True)
        self._is_waiting = False


def _is_ours(compilation: Any) -> bool:
    return bool(compilation.data["dispatcher"].py_func.__module__.startswith("marginfit."))


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


notice = CompileNotice()
event.register("numba:compile", notice)
