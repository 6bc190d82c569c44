"""What a report on a table model says before it turns to the penalty."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.axes import Axes

from marginfit.insight.page.sections import Section, Table


@dataclass(frozen=True)
class Overview:
    title: str
    verdict: str
    is_useful: bool
    facts: dict[str, str]
    warnings: list[str]
    tables: list[Table]
    sections: list[Section]
    pictures: dict[str, Callable[[Axes], str]]  # each returns the sentence to go under it
