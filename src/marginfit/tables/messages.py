"""Users' text inside messages, and the warning about a guess made on their data."""

import warnings

_SHOWN_CHARACTERS = 40


class DataWarning(UserWarning):
    """Something in the data was worked around. Warnings on one ``topic`` need be shown once."""

    def __init__(self, message: str, topic: str = "") -> None:
        super().__init__(message)
        self.topic = topic or message


def warn(message: str, topic: str = "") -> None:
    warnings.warn(DataWarning(message, topic), stacklevel=2)


def quote(value: object) -> str:
    """A name or a cell on one short line, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def flag_of(setting: str) -> str:
    return f"-{setting}" if len(setting) == 1 else f"--{setting.replace('_', '-')}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
