"""A summary in words and columns, for a person."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from marginfit.estimators.families.base import RATIOS
from marginfit.tables.messages import count
from marginfit.tables.results.wording import (
    baseline_words,
    class_table,
    feature_table,
    level_remarks,
    remarks,
    score_table,
    step_table,
    verdict,
)

Summary = dict[str, Any]

_MARGIN = 13
_WIDTH = 100
_CERTIFIED = {"landmarks": " on the landmarks", "relaxed": " for the L1 fit plus its refit"}
_LISTED = 12
_NAME_WIDTH = 37


def describe_fit(summary: Summary) -> str:
    blocks = [
        _verdict(summary.get("held_out", {})),
        _data(summary["data"]) if "data" in summary else (),
        _model(summary),
        _scores(summary["held_out"], "Held out") if "held_out" in summary else (),
        _features(summary) if summary.get("features") else (),
        _ending(summary),
    ]
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def describe_evaluation(result: Summary) -> str:
    scores = _scores(result | {"method": count(result["rows"], "row")}, "Scored")
    return "\n".join([*_verdict(result), *scores])


def _verdict(result: Summary) -> Iterator[str]:
    if not result.get("beats_baseline", True):
        yield _line("Verdict", f"{verdict(result)} Do not rely on it.")


def _data(data: Summary) -> Iterator[str]:
    yield _line("Data", f"{data['file']}: {count(data['rows'], 'row')}; {data['layout']}")
    classes = data["classes"] or {}
    sizes = _listing(f"{label} ({count(size, 'row')})" for label, size in classes.items())
    task = "the time until the event" if "event" in data else data["task"]
    into = f" into {sizes}" if classes else ""
    yield _line("Target", f"{data['target'] or 'none'}: {task}{into}")
    if data["weight"]:
        yield _line("Trials" if "trials" in data else "Weights", data["weight"])
    for role in ("exposure", "offset", "event", "start", "strata"):
        if role in data:
            label = f" = {data['event_label']}" if f"{role}_label" in data else ""
            yield _line(role.capitalize(), data[role] + label)
    scaling = "; scaled" if data["scaled"] else "; not scaled"
    if data["numeric"]:
        yield _line("Numbers", _listing(data["numeric"]) + scaling)
    elif not (data["categorical"] or data.get("dates") or data.get("text")):
        yield _line("Numbers", count(data["columns"], "feature") + scaling)
    if data["filled"]:
        gaps = _listing(f"{name} ({count(size, 'row')})" for name, size in data["filled"].items())
        yield _line("Filled", f"{gaps}, with the median")
    if data["categorical"]:
        levels = (f"{name} ({size:,})" for name, size in data["categorical"].items())
        yield _line("Categories", _listing(levels))
    if dates := data.get("dates"):
        parts = (f"{name} ({', '.join(each)})" for name, each in dates.items())
        yield _line("Dates", _listing(parts))
    if texts := data.get("text"):
        words = (f"{name} (TF-IDF of {count(size, 'word')})" for name, size in texts.items())
        yield _line("Text", _listing(words))
    for number, (name, reason) in enumerate(list(data["set_aside"].items())[:_LISTED]):
        yield _line("" if number else "Set aside", f"{name}: {reason}")
    if len(data["set_aside"]) > _LISTED:
        yield _line("", f"and {len(data['set_aside']) - _LISTED:,} more, which --json lists")


def _model(summary: Summary) -> Iterator[str]:
    model = summary["model"]
    settings = ", ".join(f"{key}={_value(value)}" for key, value in model["parameters"].items())
    yield _line("Model", f"{model['estimator']}({settings})")
    if terms := summary.get("terms"):
        yield from _terms(terms)
    if tuning := summary.get("tuning"):
        n_short = tuning.get("not_converged", 0)
        short = f"; {count(n_short, 'fit')} did not converge" if n_short else ""
        yield _line(
            "Tuned",
            f"{', '.join(tuning['tuned'])}: the best {tuning['metric']} of {tuning['trials']:,} "
            f"settings, over {tuning['folds']} folds of {tuning['rows']:,} rows{short}",
        )
    if "weights" in model:
        yield _line("Kept", f"{model['weights_kept']:,} of {count(model['weights'], 'weight')}")
    if "support_vectors" in model:
        yield _line("Kept", count(model["support_vectors"], "support vector"))
    if "landmarks" in model:
        yield _line("Kept", count(model["landmarks"], "landmark"))


def _terms(terms: Summary) -> Iterator[str]:
    if "steps" not in terms:  # none but linear ones were tried
        return
    words = f"{count(len(terms['curves']), 'curve')} and {count(len(terms['pairs']), 'pair')}"
    if terms["kind"] == "linear":
        cause = "won by a standard error" if terms["steps"] else "stands out from noise"
        words = f"linear, since no curve or pair {cause}"
    yield _line("Terms", words)
    if terms["steps"]:
        yield from _table(step_table(terms))


def _scores(result: Summary, title: str) -> Iterator[str]:
    yield _line(title, f"{result['method']}; the baseline {baseline_words(result)}")
    yield from _table(score_table(result))
    yield from (_line("", remark) for remark in remarks(result))
    if "classes" not in result:
        return
    words = "each against the rest"
    if label := result.get("positive_class"):
        words = f"the positive one is {label}"
        if result["threshold"] is not None:
            words += f", predicted from a probability of {result['threshold']:.4g}"
    yield _line("Classes", words)
    yield from _table(class_table(result))


def _features(summary: Summary) -> Iterator[str]:
    features, classes = summary["features"], summary.get("data", {}).get("classes") or ()
    what = "the prediction" if "data" in summary and not classes else "the score"
    for ratio in RATIOS.keys() & features[0].keys():
        what = f"the logarithm of the {RATIOS[ratio]}"
    if "weight" in features[0]:
        of_class = f" of {list(classes)[1]}" if len(classes) == 2 else ""
        yield _line("Strongest", f"what each adds to {what}{of_class}")
    elif "support_vectors" in summary["model"] or "landmarks" in summary["model"]:
        yield _line("Strongest", "by how far the score moves when the feature is shuffled")
    else:
        yield _line("Strongest", "by the standard deviation of what each adds to the score")
    yield from _table(feature_table(features))
    yield from (_line("", remark) for remark in level_remarks(summary))


def _ending(summary: Summary) -> Iterator[str]:
    if proof := summary.get("certificate"):
        outcome = "converged" if proof["converged"] else "NOT converged"
        where = _CERTIFIED.get(proof.get("problem"), "")
        yield _line("Certificate", f"{outcome}{where}: {_bounds(proof)}")
    if exact := summary.get("exact_certificate"):
        yield _line("Exact gap", f"with every row in the kernel: {_bounds(exact)}")
    elif "exact_certificate" in summary:
        yield _line("Exact gap", "not computed: it would take far longer than the fit")
    if seconds := summary.get("seconds"):
        steps = {step.replace("_", " "): time for step, time in seconds.items() if step != "total"}
        parts = ", ".join(f"{step} {time:.2g}" for step, time in steps.items())
        yield _line("Time", f"{seconds['total']:.1f} s ({parts})")
    if saved := summary.get("saved"):
        yield _line("Saved", ", ".join(saved))


def _bounds(proof: Summary) -> str:
    return (
        f"{proof['dual']:.8g} <= optimum <= {proof['primal']:.8g}, "
        f"relative gap {proof['relative_gap']:.1e}"
    )


def _line(title: str, text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=title.ljust(_MARGIN),
        subsequent_indent=" " * _MARGIN,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _table(rows: list[list[str]]) -> Iterator[str]:
    rows = [list(map(_short, row)) for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        aligned = (cell.rjust(width + 3) for cell, width in zip(cells, others, strict=True))
        yield " " * _MARGIN + name.ljust(first) + "".join(aligned)


def _listing(items: Iterable[str]) -> str:
    items = list(items)
    shown = ", ".join(items[:_LISTED])
    return f"{shown} and {len(items) - _LISTED:,} more" if len(items) > _LISTED else shown


def _short(name: str) -> str:
    shown = " ".join(name[:_NAME_WIDTH].split())
    return f"{shown}..." if len(name) > _NAME_WIDTH else shown


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
