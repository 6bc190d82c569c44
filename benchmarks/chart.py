"""Draw docs/images/speed.png from the table in docs/speed.md: python benchmarks/chart.py."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
# | problem | data | peer | seconds | ratio× | seconds at the default tol |
ROW = re.compile(r"^\| ([^|]+) \| ([^|]+) \| ([^|]+) \|[^|]+\| ([^|]+)× \|", re.MULTILINE)
TICKS = [1, 3, 10, 30, 100, 300]


def draw(axes, title, rows):
    ratios = [float(row[3].removeprefix("over ")) for row in rows]
    colours = ["#2b6cb0" if ratio >= 1 else "#c53030" for ratio in ratios]
    bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio}× {peer}" for *_, peer, ratio in rows], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [f"{row[0]}, {row[1]}" for row in rows], fontsize=8)
    axes.set(xscale="log", xlim=(min(1, *ratios), 20 * TICKS[-1]), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xticks(TICKS, [f"{tick}×" for tick in TICKS], fontsize=8)
    axes.set_title(title, fontsize=9, loc="left")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def main():
    sections = (DOCS / "speed.md").read_text(encoding="utf-8").split("\n| **")[1:]
    tables = [(section.partition("**")[0], ROW.findall(section)) for section in sections]
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    for column, part in zip(figure.subfigures(1, 2), (tables[:2], tables[2:]), strict=True):
        panels = column.subplots(len(part), height_ratios=[len(rows) for _, rows in part])
        for axes, table in zip(panels, part, strict=True):
            draw(axes, *table)
    figure.suptitle("The fastest peer's time over marginfit's, to the same accuracy", fontsize=10)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
