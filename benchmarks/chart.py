"""Draw docs/images/speed.png from the tables in docs/speed.md: python benchmarks/chart.py."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
# | problem | data | peer | its time | ours | ratio× | ours at the default tol |
ROW = re.compile(r"^\| ([^|]+) \| ([^|]+) \| ([^|]+) \|[^|]+\|[^|]+\| ([\d.]+)× \|", re.MULTILINE)


def main():
    rows = ROW.findall((DOCS / "speed.md").read_text(encoding="utf-8"))
    half = -(-len(rows) // 2)
    figure = Figure(figsize=(11, 0.26 * half + 0.8), layout="constrained")
    largest = max(float(row[3]) for row in rows)
    for axes, part in zip(figure.subplots(1, 2), (rows[:half], rows[half:]), strict=True):
        ratios = [float(ratio) for *_, ratio in part]
        bars = axes.barh(range(len(part)), [r - 1 for r in ratios], left=1, color="#2b6cb0")
        labels = [f"{ratio}× {peer}" for _, _, peer, ratio in part]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
        axes.set_yticks(range(len(part)), [f"{row[0]}, {row[1]}" for row in part], fontsize=8)
        axes.set(xscale="log", xlim=(1, 12 * largest), ylim=(half - 0.4, -0.6))
        axes.set_xticks([1, 3, 10, 30, 100], ["1×", "3×", "10×", "30×", "100×"], fontsize=8)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("The fastest peer's time over marginfit's, to the same accuracy", fontsize=10)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
