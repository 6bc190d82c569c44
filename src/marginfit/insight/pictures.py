"""The pictures of a report. A function draws one, and returns the sentence to go under it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from marginfit.estimators.families.base import RATIOS
from marginfit.estimators.linear.least_squares import Ridge
from marginfit.insight import held_out_pictures
from marginfit.insight.drawing import (
    BLUE,
    GREY,
    MOST_BARS,
    MOST_POINTS,
    ORANGE,
    label_lines,
    legend,
    thinned,
)
from marginfit.insight.findings import Findings, first, strongest
from marginfit.insight.words import number, quoted, when
from marginfit.problem.prior import Gaussian, GaussianLaplace, Laplace, prior_of
from marginfit.tables.messages import count

Picture = Callable[[Findings, Axes], str]

_BINS = 40
# In thresholds. On a wider picture the cut would be too narrow to see.
_WIDEST_CUT = 8.0
_SHAPES = {
    Gaussian: "Its round top favours small weights, but never exact zeros.",
    Laplace: "Its sharp peak is what makes weights exactly zero.",
    GaussianLaplace: "Its sharp peak makes exact zeros, and its thin tails shrink the rest.",
}


def weights(found: Findings, ax: Axes) -> str:
    table, setting = found.coefficients, found._setting
    assert table is not None
    top = strongest(table, table["effect"], MOST_BARS)
    ax.barh(range(len(top)), top["effect"], color=np.where(top["effect"] > 0.0, BLUE, ORANGE))
    ax.axvline(0.0, color=GREY, linewidth=0.8)
    label_lines(ax, top.index)
    ax.set_xlabel("effect")
    if setting.classes is None:
        logarithms = (f"the logarithm of the {RATIOS[key]}" for key in RATIOS if key in table)
        what = next(logarithms, "the prediction")
    elif len(setting.classes) == 2:
        what = f"the score for {quoted(setting.classes[1])} against {quoted(setting.classes[0])}"
    else:
        what = f"the score of the {setting.output_kind} after the arrow"
    return (
        f"Each bar is how far {what} moves when that column rises by one standard deviation "
        "and the others stay put: blue is up and orange is down."
    )


def eigenvalues(found: Findings, ax: Axes) -> str:
    table, strength, about = _first_spectrum(found)
    shown = thinned(table, table.index)
    ax.semilogy(shown.index, shown["eigenvalue"], ".-", color=BLUE, label="eigenvalue Λ")
    ax.axhline(strength, color=ORANGE, linestyle="--", label=f"penalty λ = {number(strength)}")
    ax.set_ylabel("curvature of the loss")
    low, high = np.log10(ax.get_ylim())
    if high - low < 2.0:  # or there might be no power of ten to label
        ax.set_ylim(10.0 ** np.floor(low), 10.0 ** np.ceil(high))
    ax.yaxis.set_major_formatter(lambda value, _: number(value) if value < 1e5 else f"{value:.0e}")
    ax.yaxis.set_minor_formatter("")
    _direction_axis(ax, len(table))
    legend(ax)
    above = int((table["eigenvalue"] > strength).sum())
    return (
        "A direction is a blend of columns, and its eigenvalue says how firmly the data settles "
        f"it. {about}The data outweighs the penalty in {above:,} of these {len(table):,}."
        + when(isinstance(found._setting.model, Ridge), " In Ridge's objective, λ is twice alpha.")
    )


def shares(found: Findings, ax: Axes) -> str:
    table, _, about = _first_spectrum(found)
    shown = thinned(table, table.index)
    if len(table) <= _BINS:
        ax.bar(shown.index, shown["share"], color=BLUE)
    else:
        ax.fill_between(shown.index, shown["share"], color=BLUE, linewidth=0.0)
    ax.set(ylim=(0.0, 1.0), ylabel="share kept, Λ / (Λ + λ)")
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    _direction_axis(ax, len(table))
    return (
        f"The penalty shrinks most where the data says least. {about}The shares of all directions "
        f"add up to {number(first(found.degrees_of_freedom))} effective degrees of freedom."
    )


def before_and_after(found: Findings, ax: Axes) -> str:
    table = found.coefficients
    assert table is not None
    if "before" in table:
        top = strongest(table, table["before"] * table["effect"] / table["weight"], MOST_BARS)
        before, after, names, what = top["before"], top["weight"], top.index, "weight"
        ending = "The whole shrinks, but one weight may grow as it takes over from a similar column"
    else:
        top, _, about = _first_spectrum(found)
        top = top.head(MOST_BARS)
        before, after, what = top["before"], top["after"], "weight along the direction"
        names = [f"direction {each}" for each in top.index]
        ending = f"{about}With so many columns, only the firmest directions are shown"
    lines = np.arange(len(top))
    ax.axvline(0.0, color=GREY, linewidth=0.8)
    ax.hlines(lines, before, after, color=GREY)
    ax.plot(before, lines, "o", color=GREY, markerfacecolor="white", markersize=8, label="before")
    ax.plot(after, lines, "o", color=BLUE, markersize=5, label="after")
    label_lines(ax, names)
    ax.set_xlabel(what)
    legend(ax)
    return f"Rings are the weights without the L2 penalty, and dots the fitted ones. {ending}."


def soft_threshold(found: Findings, ax: Axes) -> str:
    table = found.thresholds
    assert table is not None
    table = table[(table["threshold"] > 0.0) & np.isfinite(table["threshold"])]
    points = table.assign(
        x=table["freed"] / table["threshold"],
        y=table["weight"] / table["share"] / table["threshold"],
    )
    points = points[points["x"].abs() <= _WIDEST_CUT]
    reach = max(2.0, 1.1 * np.abs(points["x"].to_numpy()).max(initial=0.0))
    line = np.array([-reach, -1.0, 1.0, reach])
    floor = 0.0 if found._setting.model.positive else -np.inf
    ax.axvspan(-1.0, 1.0, color=GREY, alpha=0.15, linewidth=0.0)
    ax.plot(line, np.maximum(line - np.sign(line), floor), color=GREY, linewidth=1.0)
    for dropped, colour, name in ((False, BLUE, "kept"), (True, ORANGE, "dropped")):
        group = points[points["dropped"] == dropped]
        shown = thinned(group, group["x"], MOST_POINTS // 2)
        ax.plot(shown["x"], shown["y"], "o", color=colour, markersize=5, alpha=0.8, label=name)
    ax.set(xlabel="weight if freed ÷ threshold", ylabel="fitted weight ÷ threshold")
    legend(ax)
    undone = when("shrinkage" in found.notes, " The L2 part's further shrinking is undone here.")
    far = len(table) - len(points)
    beyond = when(far, f" Off the picture, being far from the cut: {count(far, 'column')}.")
    beyond += when(found._setting.has_bounds, " A weight on one of its bounds lies off the line.")
    return (
        "Each dot is a column. The penalty takes the column's threshold off the weight that it "
        f"would have if freed, so those in the grey band become exactly zero.{undone}{beyond}"
    )


def nearness(found: Findings, ax: Axes) -> str:
    table = found.thresholds
    assert table is not None
    top = strongest(table, table["nearness"], MOST_BARS)
    ax.barh(range(len(top)), top["nearness"], color=ORANGE)
    ax.axvline(1.0, color=GREY, linestyle="--")
    label_lines(ax, top.index)
    ax.set(xlim=(0.0, 1.05), xlabel="nearness to entering", xticks=[0.0, 0.5, 1.0])
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    return (
        "A dropped column enters when the loss's gradient in its weight reaches 100% of the "
        "penalty. One near the line might be kept with other rows or a slightly weaker penalty."
    )


def margins(found: Findings, ax: Axes) -> str:
    table = found.margins
    assert table is not None
    if "margin" in table:
        places, edges = table["margin"].to_numpy(), [1.0]
        ax.axvline(0.0, color="black", linewidth=0.8)
        ax.set_xlabel("margin" + when("problem" in table, " in the row's hardest problem"))
        wrong = count(int((places < 0.0).sum()), "row")
        sentence = (
            "A row's slack is how far it falls short of a margin of 1, the dashed line. Below 0 "
            f"it is on the wrong side of the boundary: {wrong} of {len(table):,}."
        )
        # A long tail of safe rows would squeeze the part that matters.
        end = max(4.0, float(np.quantile(places, 0.9)))
        is_shown = places <= end
        table, places, safe = table[is_shown], places[is_shown], int((~is_shown).sum())
        sentence += when(safe, f" Off the picture, above {number(end, 2)}: {count(safe, 'row')}.")
    elif "decision" in table:
        places, edges = table["decision"].to_numpy(), [0.0]
        ax.set_xlabel("decision value")
        sentence = "A row below 0, the dashed line, is an outlier. Its slack is how far below."
    else:
        model = found._setting.model
        epsilon = model.epsilon_ if hasattr(model, "epsilon_") else model.epsilon
        places, edges = table["residual"].to_numpy(), [-epsilon, epsilon]
        ax.set_xlabel("residual: target less prediction")
        sentence = (
            f"Errors up to epsilon = {number(epsilon)}, marked by dashes, cost nothing. A row's "
            "slack is how far it lies beyond that."
        )
    has_slack = _has_slack(table)
    clear = places[~has_slack]
    clear = np.maximum(clear, edges[0]) if len(edges) == 1 else clear.clip(*edges) * (1.0 - 1e-9)
    groups, names = [places[has_slack], clear], ["with slack", "no slack"]
    ax.hist(groups, _bins(places, edges[-1]), stacked=True, color=[ORANGE, BLUE], label=names)
    for edge in edges:
        ax.axvline(edge, color="black", linestyle="--", linewidth=0.8)
    ax.set_ylabel("rows")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    legend(ax)
    return sentence


def multipliers(found: Findings, ax: Axes) -> str:
    table, p, C = found.margins, found._setting.p, found._setting.model.C
    assert table is not None
    assert p is not None
    points = table.assign(multiplier=table["alpha"] / table["cost"] * C)
    points = points[points["multiplier"] > 0.0]
    shown = thinned(points, points["slack"] + points["multiplier"])
    slacks = np.linspace(0.0, 1.0, 200) ** 2 * (1.05 * table["slack"].max() or 1.0)
    if p == 1.0:
        ax.plot([0.0, 0.0, slacks[-1]], [0.0, C, C], color=GREY, label=f"box α ≤ C = {number(C)}")
        sentence = "At p = 1 no multiplier exceeds C, however far off its row is."
    else:
        curve = C * p * slacks ** (p - 1.0)
        ax.plot(slacks, curve, color=GREY, label=r"$C\,p\,\xi^{\,p-1}$")
        sentence = (
            f"At p = {p:g} the multiplier grows with the slack, so one bad row can count for much."
        )
    ax.plot(
        shown["slack"], shown["multiplier"], "o", color=BLUE, markersize=4, alpha=0.5, label="rows"
    )
    weighted = table["cost"].min() < table["cost"].max() or table["cost"].iloc[0] != C
    ax.set(xlabel="slack ξ", ylabel="multiplier α" + when(weighted, " ÷ row weight"))
    legend(ax)
    sample = when(len(shown) < len(points), f" {len(shown):,} of {len(points):,} are drawn.")
    return f"Each dot is a support vector, whose weight in the model is α. {sentence}{sample}"


def calibration(found: Findings, ax: Axes) -> str:
    table, brier = found.calibration, found.brier_score
    assert table is not None
    assert brier is not None
    curves = {"said": table["predicted"].to_numpy(), "happened": table["observed"].to_numpy()}
    sentence = held_out_pictures.calibration(curves, f"an event within {brier['horizon']:g}", ax)
    return f"{sentence} Observed shares are Kaplan–Meier estimates."


def prior(found: Findings, ax: Axes) -> str:
    table = found.coefficients
    assert table is not None
    if isinstance(found.prior, dict):
        table = table.loc[next(iter(found.prior))]
    fitted, (l1, l2) = table["weight"].to_numpy(), first(found.prior)._rates()
    l1, l2 = (np.resize(rate, len(fitted)) for rate in (l1, l2))
    bound = l1 + np.sqrt(l2) > 0.0
    fitted, l1, l2 = fitted[bound], l1[bound], l2[bound]
    sizes = 1.0 / (l1 + np.sqrt(l2))
    differ = sizes.min() < sizes.max()
    unit = sizes if differ else np.ones(len(sizes))
    density = prior_of(l1[:1] * unit[0], l2[:1] * unit[0] ** 2)
    assert density is not None
    fitted = fitted / unit
    reach = max(3.0 * sizes[0] / unit[0], 1.1 * np.abs(fitted).max())
    line = np.linspace(-reach, reach, 401)
    ax.plot(line, np.exp(density.log_density(line)), color=BLUE, label="prior")
    marks = np.quantile(np.unique(fitted), np.linspace(0.0, 1.0, MOST_POINTS), method="nearest")
    marks = np.unique(marks)
    ax.plot(marks, 0.0 * marks, "|", color=ORANGE, markersize=14, label="fitted weights")
    ax.set(xlabel="weight" + when(differ, " ÷ its prior's scale"), ylabel="density")
    ax.locator_params(nbins=6)
    legend(ax)
    shape = _SHAPES[type(density)]
    return f"The curve is what the penalty believes of a weight before any data is seen. {shape}"


def _first_spectrum(found: Findings) -> tuple[Any, float, str]:
    """Its table, its λ, and words that say which output it is if there are several."""
    table, (name, strength) = found.shrinkage, next(iter(found._setting.strengths.items()))
    assert table is not None
    if table.index.nlevels == 1:
        return table, strength, ""
    about = f"This is for the {found._setting.output_kind} {quoted(name)}. "
    return table.loc[name], strength, about


def _direction_axis(ax: Axes, last: int) -> None:
    ax.set_xlabel("direction, firmest first")
    locator = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
    ticks = np.asarray(locator.tick_values(1, max(last, 2)))
    ax.set_xticks([1, *ticks[(ticks > max(1.0, last / 10)) & (ticks <= last)]])


def _has_slack(table: Any) -> Any:
    """A row that lies on the margin has a slack of the size of the fit's tolerance."""
    slack = table["slack"].to_numpy()
    place = "decision" if "decision" in table else "residual"
    return slack > 1e-3 * (1.0 if "margin" in table else table[place].abs().mean())


def _bins(places: Any, edge: float) -> Any:
    """Bins of equal width, two of which meet at the edge."""
    low, high = min(places.min(), edge), max(places.max(), edge)
    width = (high - low) / _BINS or 1.0
    return edge + width * np.arange(np.floor((low - edge) / width), (high - edge) / width + 1.01)
