"""What a report on a table model says before it turns to the penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from marginfit._stored import Storable
from marginfit.insight import held_out_pictures, term_pictures
from marginfit.insight.page.sections import Section, Table


@dataclass(frozen=True)
class Picture(Storable):
    """A function that draws, by its name, and what it takes before the axes."""

    name: str
    arguments: tuple[Any, ...]

    def __call__(self, ax: Axes) -> str:
        draw = getattr(held_out_pictures, self.name, None) or getattr(term_pictures, self.name)
        return str(draw(*self.arguments, ax))


@dataclass(frozen=True)
class Overview(Storable):
    title: str
    verdict: str
    is_useful: bool
    facts: dict[str, str]
    warnings: list[str]
    tables: list[Table]
    sections: list[Section]
    pictures: dict[str, Callable[[Axes], str]]  # each returns the sentence to go under it
