"""The sections of the page: their opening words, their pictures' names and their short tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from marginfit._stored import Storable
from marginfit.estimators.families.base import RATIOS
from marginfit.insight.drawing import MOST_BARS
from marginfit.insight.findings import Findings, first, strongest
from marginfit.insight.words import describe_prior, name, number, quoted, when
from marginfit.tables.messages import count

_MOST_ROWS, _LEVEL = 10, 0.05
_COLUMNS_TITLE = "Which columns matter"
_HEADINGS = {
    **{key: key.replace("_", " ") for key in RATIOS},
    "alpha": "multiplier α",
    "slack": "slack ξ",
    "p_value": "p-value",
    "freed": "if freed",
    "leading_column": "led by",
    "share": "share kept",
}


@dataclass(frozen=True)
class Table(Storable):
    caption: str
    headings: list[str]
    is_text: list[bool]
    lines: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section(Storable):
    """``key`` finds its note."""

    key: str
    title: str
    lead: str
    pictures: tuple[str, ...] = ()
    table: Table | None = None
    more_tables: tuple[Table, ...] = ()


def sections(found: Findings) -> Iterator[Section]:
    if found.coefficients is not None:
        yield _coefficients(found, found.coefficients)
    if found.brier_score is not None:
        yield _horizon(found.brier_score)
    if found.proportional_hazards is not None:
        yield _proportional_hazards(found, found.proportional_hazards)
    if found.thresholds is not None:
        yield _thresholds(found, found.thresholds)
    if found.margins is not None:
        yield _margins(found, found.margins)
    if found.coefficients is None:
        yield Section("coefficients", _COLUMNS_TITLE, "")
    if "shrinkage" in found.notes:
        yield _shrinkage(found)
    yield Section("tuning", "How the penalty's strength matters", "", ("path", "validation_curve"))
    yield Section("prior", "The prior that the penalty implies", _prior(found), ("prior",))
    yield _certificate(found)


def _coefficients(found: Findings, table: pd.DataFrame) -> Section:
    ratios = [key for key in table if key in RATIOS]
    top = strongest(table, table["effect"], MOST_BARS)[["weight", "effect", *ratios]]
    if top.empty:
        lead = "No column has any effect: the model is a constant. Try a weaker penalty."
        return Section("coefficients", _COLUMNS_TITLE, lead)
    which = when(len(top) < (table["effect"] != 0.0).sum(), f"The {len(top)} largest effects. ")
    caption = f"{which}An effect is the weight times the column's standard deviation."
    if np.allclose(top["weight"], top["effect"], rtol=1e-3, atol=0.0):
        caption = f"{which}These columns are standardised, so each weight is also its effect."
        top = top.drop(columns="effect")
    for key in ratios:
        caption += f" One unit more of a column multiplies the {RATIOS[key]} by its ratio."
    return Section("coefficients", _COLUMNS_TITLE, "", ("weights",), _table(found, top, caption))


def _horizon(brier: dict[str, float]) -> Section:
    lead = (
        f"For an event within a time of {brier['horizon']:g} from a row's start, the Brier score "
        f"is {number(brier['model'])}, and that of one chance for all rows is "
        f"{number(brier['baseline'])}. It is the mean squared error of the chances, with "
        "allowance for censoring, so lower is better."
    )
    return Section("horizon", "How good its chances of an event are", lead, ("calibration",))


def _proportional_hazards(found: Findings, table: pd.DataFrame) -> Section:
    table, title = table.dropna(), "Whether the hazards are proportional"
    if table.empty:
        return Section("proportional_hazards", title, "There are too few events to tell.")
    n_changing = int((table["p_value"] < _LEVEL / len(table)).sum())
    lead = (
        f"The model takes each weight to be the same at all times. Of {count(len(table), 'column')}"
        f", {n_changing or 'none'} {'change' if n_changing > 1 else 'changes'} beyond chance, at "
        f"{_LEVEL:.0%} for all of them together."
    )
    cure = " Such a weight is a mean over time. Make strata of its column, or fit periods apart."
    top = strongest(table, table["chi_squared"], _MOST_ROWS)[["weight", "change", "p_value"]]
    caption = "The clearest changes of a weight, from the first event to the last."
    shown = _table(found, top, caption)
    return Section("proportional_hazards", title, lead + when(n_changing, cure), (), shown)


def _shrinkage(found: Findings) -> Section:
    table, title = found.shrinkage, "What the L2 penalty shrank"
    if table is None:
        return Section("shrinkage", title, "")
    freedom = found.degrees_of_freedom
    about = _about(found, freedom)
    table = table.loc[next(iter(freedom))] if about else table
    lead = (
        f"It leaves the weights{about} with {number(first(freedom))} effective degrees of freedom."
    )
    half = _MOST_ROWS // 2
    which, shown = "The directions", table
    if len(table) > _MOST_ROWS:
        which = f"The first and last of these {len(table):,} directions"
        shown = pd.concat([table[:half], table[-half:]])
    shown = shown.assign(share=shown["share"].map("{:.1%}".format))
    caption = f"{which}, each with the column that counts most in it."
    pictures = "eigenvalues", "shares", "before_and_after"
    columns = ["leading_column", "eigenvalue", "share"]
    return Section(
        "shrinkage", title, lead, pictures, _table(found, shown[columns], caption, ["share"])
    )


def _thresholds(found: Findings, table: pd.DataFrame) -> Section:
    dropped, noun = int(table["dropped"].sum()), "column" if table.index.nlevels == 1 else "weight"
    lead = f"It dropped {dropped:,} of {count(len(table), noun)}."
    pictures, shown = ("soft_threshold", "nearness"), None
    if table["freed"].notna().any():
        closeness = table["freed"] / table["threshold"]
        kept = strongest(table, (1.0 / closeness).where(~table["dropped"]), _MOST_ROWS // 2)
        near = strongest(table, table["nearness"], _MOST_ROWS - len(kept))
        lines = pd.concat([kept.iloc[::-1], near])[["freed", "threshold", "weight"]]
        caption = (
            "The closest calls on either side. A column is kept if its weight when freed is "
            "larger in size than its threshold, λ / Hⱼⱼ."
        )
        shown = _table(found, lines, caption)
    return Section("thresholds", "What the L1 penalty dropped", lead, pictures, shown)


def _margins(found: Findings, table: pd.DataFrame) -> Section:
    lead = f"{(table['alpha'] > 0.0).sum():,} of {count(len(table), 'row')} are support vectors"
    if "problem" in table:
        lead += ". It is several two-class problems, and each row is shown in its hardest one."
    else:
        lead += ": the model depends on those alone."
    top = strongest(table, table["slack"], _MOST_ROWS).drop(columns="cost")
    what = "labels" if "label" in table else "targets" if "target" in table else "values"
    caption = (
        "The rows with the most slack, whose multipliers are largest for their weight. "
        f"Check their {what} first.{when(found._setting.counts_rows, ' Rows count from 0.')}"
    )
    shown = _table(found, top, caption)
    return Section("margins", "Which rows hold the model", lead, ("margins", "multipliers"), shown)


def _prior(found: Findings) -> str:
    prior, noise = first(found.prior), first(found.noise_std)
    if prior is None:
        return when(noise == 0.0, "The fit is perfect, which leaves no noise to measure it by.")
    if found.coefficients is None:
        return (
            f"The penalty is {describe_prior(prior)} on the weights in feature space: a Gaussian "
            "process whose covariance is C times the kernel."
        )
    about = _about(found, found.prior)
    given = "" if noise is None else f", given noise of standard deviation {number(noise)}"
    cut = when(getattr(found._setting.model, "positive", False), " It is cut off below zero.")
    cut = " It is cut off at the bounds." if found._setting.has_bounds else cut
    return f"These weights{about} are the most probable under {describe_prior(prior)}{given}.{cut}"


def _certificate(found: Findings) -> Section:
    certificate = found.certificate
    lead = (
        "The fit is certified"
        if certificate.converged
        else "The fit stopped short of its tolerance, so read this page with care"
    )
    gap = certificate.relative_gap
    lead += when(
        certificate.problem == "relaxed", ". It blends an L1 fit with its refit. For those"
    )
    lead += ": no other weights" + when(certificate.problem == "landmarks", " on these landmarks")
    lead += " can lower the objective"
    lead += when(gap > 0.0, f" by more than {number(gap, 2)} of its value")
    lead += (
        ". That speaks for the solver, not for accuracy on new data. It does not show that the "
        "data is free of leaks, or that a column causes what it predicts."
    )
    lines = [
        ("objective reached", number(certificate.primal, 9)),
        ("proven lower bound", number(certificate.dual, 9)),
        ("relative gap", number(gap, 2)),
        ("tolerance", number(found._setting.model.tol, 2)),
    ]
    summed = when(certificate.parts, f" Summed over {len(certificate.parts):,} problems.")
    table = Table(f"Solved by {name(certificate.solver)}.{summed}", [], [True, False], lines)
    return Section("certificate", "How near the optimum it is", lead, (), table)


def _about(found: Findings, value: Any) -> str:
    """Words for the first output, if the value is given for each."""
    if not isinstance(value, dict):
        return ""
    return f" for the {found._setting.output_kind} {quoted(next(iter(value)))}"


def _cell(value: Any, column: Any) -> str:
    if column.name in RATIOS:  # with the digits that the command line prints
        return format(value, ".4g")
    return number(value) if column.dtype.kind == "f" else name(value)


def _table(found: Findings, frame: pd.DataFrame, caption: str, written: Any = ()) -> Table | None:
    """``written`` lists columns of numbers that are text already."""
    if frame.empty:
        return None
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)][::-1]
    values = [frame[key] for key in frame]
    is_text = [True] * len(levels)
    is_text += [each.name not in written and each.dtype.kind != "f" for each in values]
    columns = [*levels, *values]
    cells = [[_cell(value, column) for value in column] for column in columns]
    renamed = _HEADINGS | {"output": found._setting.output_kind}
    headings = [renamed.get(each.name, each.name) for each in columns]
    return Table(caption, headings, is_text, list(zip(*cells, strict=True)))
