"""Users' text inside messages, the warning about a guess made on their data, and flags in Python.

A message names a setting by its flag. Within `naming_parameters`, it names the parameter instead.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SHOWN_CHARACTERS = 40
IN_PYTHON = ContextVar("in_python", default=False)
# Any other flag is the parameter of its name.
_PYTHON_WORDS = {
    "--target (by default the last column)": "`y`",
    "--target": "`y`",
    "--weight": "`sample_weight`",
    "pass --task classification": "use TableClassifier",
    "pass --task regression": "use TableRegressor",
    "--task classification": "use TableClassifier",
    "--task regression": "use TableRegressor",
    "--task": "the choice of TableClassifier or TableRegressor",
    "--independent-rows": "`independent_rows=True`",
    "--exact-text": "`exact_text=True`",
    "--no-scale": "`scale=False`",
    "'predict --probabilities'": "`predict_proba`",
    "--probabilities": "`predict_proba`",
    "--survival-at": "`predict_survival`",
    "--interval": "`predict_interval`",
    "--delimiter": "how X was read",
    "name its encoding, as in --encoding cp1251": "save it as UTF-8",
    ", or name its encoding, as in --encoding cp1250": "",
    "Say which with --decimal comma or --decimal point": "Convert the column to numbers",
    "a LIBSVM file; if this is one, pass --format libsvm": "the matrix that `read_libsvm` returns",
}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_FLAG = r"(?<![\w-])(?:--[a-z][a-z0-9]+(?:-[a-z]+)*|-[pC])(?![\w-])"
# After a flag, a value is quoted or like WORD or status=dead; after these flags, also a name.
_NAME = r"(?:(?<=--model )|(?<=--penalty )|(?<=--kernel ))(?!(?:is|or|and|in|does)\b)[\w-]+"
_MENTION = re.compile(
    rf"(?P<words>{'|'.join(map(re.escape, _PYTHON_WORDS))})(?![\w-])"
    rf"|(?P<flag>{_FLAG})(?: (?P<quoted>{_QUOTED})| (?P<bare>WORD|\w+=\w+|{_NAME}))?"
    rf"|{_QUOTED}"
)


class DataWarning(UserWarning):
    """Something in the data was worked around. Warnings on one ``topic`` need be shown once."""

    def __init__(self, message: str, topic: str = "") -> None:
        super().__init__(message)
        self.topic = topic or message


def warn(message: str, topic: str = "") -> None:
    warnings.warn(DataWarning(for_caller(message), topic), stacklevel=2)


@contextmanager
def naming_parameters() -> Iterator[None]:
    """Around what Python programs call, and the shell does not."""
    token = IN_PYTHON.set(True)
    try:
        yield
    except ValueError as error:
        if type(error) is ValueError:
            error.args = (for_caller(str(error)),)
        raise
    finally:
        IN_PYTHON.reset(token)


def for_caller(message: str) -> str:
    return _MENTION.sub(_in_python, message) if IN_PYTHON.get() else message


def _in_python(mention: re.Match[str]) -> str:
    if mention["words"]:
        return _PYTHON_WORDS[mention["words"]]
    if not mention["flag"]:  # the user's own text
        return mention[0]
    parameter = mention["flag"].lstrip("-").replace("-", "_")
    value = repr(mention["bare"]) if mention["bare"] else mention["quoted"]
    return f"`{parameter}={value}`" if value else f"`{parameter}`"


def quote(value: object) -> str:
    """A name or a cell on one short line, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def flag_of(setting: str) -> str:
    return f"-{setting}" if len(setting) == 1 else f"--{setting.replace('_', '-')}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
