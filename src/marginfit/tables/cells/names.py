"""Finding a column by a name that may be spelled a little differently."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from marginfit.tables.messages import quote, warn

_SUGGESTIONS = 3
_LISTED = 12


def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces and joining marks."""
    return re.sub(r"[\s_.]+", "", unicodedata.normalize("NFKC", name).casefold())


def numbered_name(position: int) -> str:
    return f"column{position + 1}"


def distinct_names(header: Iterable[str]) -> list[str]:
    """A name for each column. Repeats get ``.1``, ``.2``, as they do in pandas."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header):
        name = written = " ".join(cell.split()) or numbered_name(position)
        while name in names:
            repeats[written] += 1
            name = f"{written}.{repeats[written]}"
        names[name] = None
    for written in repeats:
        warn(f"Several columns are named {quote(written)}; the second is now {written + '.1'!r}.")
    return list(names)


class Names:
    """The columns of one table. Those of an ``index`` have a name but no number."""

    def __init__(self, names: Sequence[str], owner: str, index: Collection[str] = ()) -> None:
        self._names, self._owner = names, owner
        self._counted = [name for name in names if name not in index]
        self._exact = {name: position for position, name in enumerate(names)}
        self._alike = defaultdict(list)
        for position, name in enumerate(names):
            self._alike[name_key(name)].append(position)

    def __contains__(self, name: str) -> bool:
        return name in self._exact or len(self._alike.get(name_key(name), ())) == 1

    def position(self, name: str) -> int:
        if name not in self:
            raise ValueError(f"{self._owner} has no column {quote(name)}. {self._suggest(name)}")
        return self._exact[name] if name in self._exact else self._alike[name_key(name)][0]

    def choose(self, typed: str) -> str:
        """The column that a user means by a name, a number from 1 (or from -1), first or last."""
        number = {"first": "1", "last": "-1"}.get(typed, typed)
        if typed in self or not re.fullmatch(r"-?\d+", number):
            return self._names[self.position(typed)]
        if not 1 <= abs(int(number)) <= len(self._counted):
            raise ValueError(
                f"{self._owner} has no column {typed}. They count from 1 to {len(self._counted)}."
            )
        return self._counted[int(number) - 1 if int(number) > 0 else int(number)]

    def choose_all(self, typed: Iterable[str]) -> list[str]:
        """As `choose`, where each item may also be a list with commas."""
        items = (one for item in typed for one in ([item] if item in self else item.split(",")))
        return list(dict.fromkeys(self.choose(item) for item in items))

    def _suggest(self, name: str) -> str:
        keys = difflib.get_close_matches(name_key(name), self._alike, _SUGGESTIONS)
        if nearest := [self._names[position] for key in keys for position in self._alike[key]]:
            return f"Nearest names: {', '.join(map(quote, nearest))}."
        rest = ", ..." if len(self._names) > _LISTED else "."
        return f"Its columns are {', '.join(map(quote, self._names[:_LISTED]))}{rest}"
