"""The command line. Only the chosen command is imported, so ``--help`` loads nothing heavy."""

import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from marginfit.cli import console
from marginfit.cli.arguments import build_parser
from marginfit.runtime.cuda import DeviceMemoryError

_FAILED = 1
_SIGNALLED = 128
_SIGPIPE = 13
_OBJECTS_PER_COLLECTION = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    console.never_fail_on_a_character()
    options = build_parser().parse_args(arguments)
    if arguments is None:
        _own_the_process()
    try:
        with console.showing_warnings() as options.warnings:
            importlib.import_module(f"marginfit.cli.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        console.tell("interrupted", "no unfinished file was left behind.")
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNALLED + _SIGPIPE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        console.tell("error", _describe(error))
        return _FAILED
    return 0


def _own_the_process() -> None:
    # Unwinding on SIGTERM removes scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
    # Searching the libraries' objects for garbage, while they load and at exit, takes a second.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ValueError | OSError | DeviceMemoryError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Memory ran out. Use fewer rows, or pass wide columns to --ignore."
    return (
        f"{type(error).__name__}: {' '.join(str(error).split())}\n"
        "This is a fault in marginfit. To see where, run again with PYTHONDEVMODE=1."
    )
