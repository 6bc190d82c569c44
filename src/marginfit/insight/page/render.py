"""The report as HTML that needs nothing else: no script, and nothing to fetch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from marginfit.insight.drawing import as_data_url
from marginfit.insight.findings import Findings
from marginfit.insight.gallery import gallery
from marginfit.insight.page.sections import sections
from marginfit.insight.words import name, number
from marginfit.tables.messages import count

_TEMPLATES = Environment(
    loader=PackageLoader("marginfit.insight.page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_SETTINGS = ("alpha", "C", "nu", "epsilon", "scale_factor")


def render(found: Findings, template: str, title: str | None) -> str:
    overview, shown = found._overview, []
    drawn: dict[str, Any] = {key: partial(each, found) for key, each in gallery(found).items()}
    drawn |= overview.pictures if overview else {}
    for section in (*(overview.sections if overview else ()), *sections(found)):
        panels = [_panel(key, drawn[key]) for key in section.pictures if key in drawn]
        verdict, _, reason = found.notes.get(section.key, "").partition(": ")
        if panels or section.lead or verdict:
            shown.append((section, panels, verdict, reason))
    on_penalty = f"{type(found._setting.model).__name__}: what the penalty did"
    return _TEMPLATES.get_template(template).render(
        title=title or (overview.title if overview else on_penalty),
        facts=overview.facts | {"Model": _model(found)} if overview else _facts(found),
        overview=overview,
        warning=found.notes.get("data"),
        sections=shown,
    )


def _panel(key: str, picture: Callable[[Axes], str]) -> dict[str, str]:
    panel = {"name": key.replace("_", " ")}

    def draw(ax: Axes) -> None:
        panel["sentence"] = _unbroken(picture(ax))

    panel["image"] = as_data_url(draw)
    return panel


def _facts(found: Findings) -> dict[str, str]:
    setting, certificate = found._setting, found.certificate
    rows, columns = setting.shape
    sizes = [count(rows, "row"), count(columns, "column")] if columns else [count(rows, "row")]
    if setting.classes is not None:
        sizes.append(f"{len(setting.classes):,} classes")
    facts = {"Model": _model(found), "Data": ", ".join(sizes)}
    if found.coefficients is not None:
        used = np.count_nonzero(found.coefficients["weight"])
        facts["Weights in use"] = f"{used:,} of {len(found.coefficients):,}"
    verdict = "Certified" if certificate.converged else "Not converged"
    return facts | {"Fit": f"{verdict}, gap {number(certificate.relative_gap, 2)}"}


def _model(found: Findings) -> str:
    model = found._setting.model
    given: dict[str, Any] = model.get_params(deep=False)
    if "alpha" in given and "C" in given:  # logistic regression uses one of them
        del given["C" if model._path_parameter == "alpha" else "alpha"]
    settings = {key: getattr(model, f"{key}_", given[key]) for key in _SETTINGS if key in given}
    if found.margins is not None:
        settings["p"] = found._setting.p
    words = [type(model).__name__]
    if "kernel" in given:
        words.append(f"{model._kernel.name} kernel")
        if model._kernel.name in ("rbf", "laplacian", "poly"):
            settings["gamma"] = model._kernel.gamma
        if model._kernel.name == "poly":
            settings["degree"] = model.degree
    elif "thresholds" in found.notes and "shrinkage" in found.notes and "l1_ratio" in given:
        settings["l1_ratio"] = model.l1_ratio
    words += [f"{key} = {_value(value)}" for key, value in settings.items()]
    return _unbroken(", ".join(words))


def _unbroken(text: str) -> str:
    return text.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")


def _value(value: Any) -> str:
    return name(" / ".join(number(float(each)) for each in np.ravel(value)))
