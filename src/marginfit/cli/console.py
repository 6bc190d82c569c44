"""Results go to standard output; warnings, errors and progress to standard error."""

import io
import json
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Whatever could move the cursor or recolour the terminal if a file's text were printed as it is.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MESSAGE_LINES = 2
_WARNINGS_SHOWN = 20


def never_fail_on_a_character() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(result: dict[str, Any], describe: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    if as_json:
        print(json.dumps(_finite(result), indent=2, allow_nan=False))
    else:
        print(_printable(describe(result)))


def tell(kind: str, message: str) -> None:
    lines = [line for line in message.splitlines() if line.strip()][:_MESSAGE_LINES]
    wipe = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar may be on the line
    print(wipe + _printable(f"{kind}: " + "\n".join(lines)), file=sys.stderr, flush=True)


@contextmanager
def showing_warnings() -> Iterator[list[str]]:
    """Print each distinct warning as it comes, and collect them."""
    topics: set[str] = set()
    messages: list[str] = []

    def on_warning(*details: Any, **_: Any) -> None:
        warning = details[0]
        topic = getattr(warning, "topic", str(warning))
        if topic not in topics:
            topics.add(topic)
            messages.append(str(warning))
            if len(messages) <= _WARNINGS_SHOWN:
                tell("warning", str(warning))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = on_warning
        yield messages
    if len(messages) > _WARNINGS_SHOWN:
        tell("warning", f"{len(messages) - _WARNINGS_SHOWN:,} more warnings were not shown.")


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
