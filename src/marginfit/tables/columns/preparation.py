"""From a user's rows to a `Dataset`: the target, the weights and the role of each column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from marginfit.runtime.arrays import Array
from marginfit.tables import limits
from marginfit.tables.cells.lists import element_names, holds_numbers, usual_length, with_elements
from marginfit.tables.cells.numbers import NumberFormat
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.answers import check_family, read_answers
from marginfit.tables.columns.auxiliary import AuxiliaryColumns
from marginfit.tables.columns.checks import ColumnCounts
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import DENSE_SHARE
from marginfit.tables.columns.identifiers import ROW_NUMBER, check_row_number
from marginfit.tables.columns.leaks import warn_of_leaks
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.related_rows import with_related_rows
from marginfit.tables.columns.roles import Kind, Role, decide_role, time_kind
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.split_columns import SplitColumns
from marginfit.tables.columns.survival import (
    check_time_columns,
    refuse_unnamed_start,
    unless_subject,
)
from marginfit.tables.columns.target import Target, decide_target
from marginfit.tables.messages import count, for_caller, quote, warn

_FEWEST_ROWS = 4


def prepare(rows: RawRows, choices: ColumnOptions) -> Dataset:
    rows, spelling = rows.without_trailing_separator(), choices.spelling
    auxiliary = AuxiliaryColumns.choose(rows, choices)
    target = _choose_target(rows, choices, auxiliary)
    weight = auxiliary.weight_column(choices.weight and rows.names.choose(choices.weight))
    answers = [name for name in (target.name, weight, *auxiliary.names) if name]
    forced = _forced_kinds(rows, choices, answers)
    split_by = SplitColumns.choose(rows, choices.group, choices.time)
    if target.name in (split_by.group, split_by.time):
        raise ValueError(f"{quote(target.name)} is the target. Name another --group or --time.")
    if auxiliary.event and split_by.time and choices.target == "last":
        raise ValueError(
            "The time until the event is the --target; --time only orders rows for holding out. "
            f"Pass --target {quote(split_by.time)} in its place, or name the --target too."
        )
    if auxiliary.event:
        check_time_columns(rows, target.name, auxiliary.start, choices)
    numeric = [name for name in answers if name not in (auxiliary.event, auxiliary.strata)]
    formats = {name: spelling.numbers(rows, name).format for name in numeric}
    usable, y, weights, unlabelled = read_answers(rows, target, weight, auxiliary)
    if unlabelled.any():
        warn(
            f"Left out because the target is missing: {count(unlabelled.sum(), 'row')}; the first "
            f"has {rows.point_at(target.name, unlabelled)}."
        )
    rows = usable
    if weight and not len(y):
        raise ValueError(f"Every weight in {quote(weight)} is zero. Give some rows more.")
    if target.labels:
        present, y = np.unique(y, return_inverse=True)
        target = replace(target, labels=tuple(target.labels[code] for code in present))
    _check_target(rows, target, y)
    check_family(rows, target.name, y, choices.family)
    beside = auxiliary.read(rows, spelling, y)
    auxiliary.check_has_event(beside["events"])
    schema: TableSchema | LibsvmSchema
    if rows.matrix is None:
        lists = _lists(rows, [*answers, split_by.group], forced)
        rows = with_elements(rows, lists)
        roles = _decide_roles(rows, answers, forced, choices, split_by, lists)
        if (starts := beside["starts"]) is not None:
            roles = tuple(
                role if role.name in forced else unless_subject(rows, role, target, starts, y)
                for role in roles
            )
        for name in (role.name for role in roles if role.reason == ROW_NUMBER):
            values = spelling.numbers(rows, name).values
            check_row_number(rows, name, values, y, bool(target.labels))
        schema = replace(_table_schema(rows, roles, target.name, spelling, formats), lists=lists)
        rows = rows.with_formats(schema.formats or {})
    else:
        roles, schema = (), _libsvm_schema(rows)
    X = schema.read(rows)
    if isinstance(schema, TableSchema):
        counts = ColumnCounts(schema)
        counts.add(rows, X)
        counts.refuse_totals()
    groups = split_by.read_groups(rows, spelling)
    times = split_by.read_times(rows, spelling, choices.dates)
    data = Dataset(schema, target, weight, roles, X, y, weights, rows.positions, auxiliary)
    data = replace(data, **beside, split_by=split_by, groups=groups, times=times)
    if roles and auxiliary.event and not auxiliary.start:
        refuse_unnamed_start(data, forced)
    if not choices.independent_rows:
        data = with_related_rows(rows, data)
    if roles:
        warn_of_leaks(data)
    return data


def _choose_target(rows: RawRows, choices: ColumnOptions, auxiliary: AuxiliaryColumns) -> Target:
    if choices.family is None or choices.family.has_target:
        task = choices.task or choices.implied_task
        return decide_target(rows, rows.names.choose(choices.target), choices.spelling, task)
    if choices.target != "last" or auxiliary.names:
        raise ValueError(
            "--model one-class takes no --target, --exposure, --offset or --event. "
            "Pass any column of labels to --ignore."
        )
    return Target("", (), choices.spelling)


def _check_target(rows: RawRows, target: Target, y: Array) -> None:
    if len(y) < _FEWEST_ROWS:
        raise ValueError(
            f"{rows.owner} has {count(len(y), 'row')} with a value of {quote(target.name)}. "
            f"To fit and score a model takes at least {_FEWEST_ROWS}."
        )
    if target.name and y.min() == y.max():
        raise ValueError(
            f"The target {quote(target.name)} is the same in every row, so there is nothing to "
            "learn. Choose another --target, or add rows with other "
            + ("classes." if target.labels else "values.")
        )
    if target.labels and (lone := np.bincount(y)[y] == 1).any():
        cause = f"{rows.point_at(target.name, lone)}, is the only row of its class"
        if len(np.unique(y[~lone])) < 2:
            raise ValueError(f"{rows.owner}: {cause}. Two classes need two rows each.")
        warn(f"{cause}. Check that it is not a typing error.")


def _forced_kinds(rows: RawRows, choices: ColumnOptions, answers: list[str]) -> dict[str, Kind]:
    typed: dict[Kind, Sequence[str]] = {
        "numeric": choices.numeric,
        "categorical": choices.categorical,
        "date": choices.date,
        "text": choices.text,
        "ignored": choices.ignore,
    }
    if rows.matrix is not None and any(typed.values()):
        raise ValueError(
            "A LIBSVM file has no named columns: leave out --numeric, --ignore and their like."
        )
    pairs = [(name, kind) for kind in typed for name in rows.names.choose_all(typed[kind])]
    mentions = Counter(answers + [name for name, _ in pairs])
    if twice := [name for name, times in mentions.items() if times > 1]:
        raise ValueError(
            f"Column {quote(twice[0])} is given two roles. Name it in one of --target (by default "
            "the last column), --weight, --numeric and their like; for the target, see --task."
        )
    return dict(pairs)


def _lists(rows: RawRows, others: list[str | None], forced: dict[str, Kind]) -> dict[str, int]:
    """The features that are lists of numbers, with their lengths."""
    lists = {}
    for name, kind in zip(rows.cells.column_names, rows.cells.schema.types, strict=True):
        is_feature = name not in others and forced.get(name) != "ignored"
        if is_feature and holds_numbers(kind) and (length := usual_length(rows.column(name))):
            if forced.get(name, "numeric") != "numeric":
                raise ValueError(
                    f"Column {quote(name)} holds lists, which count as their numbers. "
                    f"Convert them to text, or leave it out of --{forced[name]}."
                )
            lists[name] = length
    if sum(lists.values()) > limits.ENCODED_COLUMNS:
        raise _too_wide(sum(lists.values()), "Shorten its lists, or pass one to --ignore.")
    for name, length in lists.items():
        if taken := set(element_names(name, length)).intersection(rows.cells.column_names):
            raise ValueError(f"{quote(min(taken))} is also an element of {quote(name)}. Rename it.")
    return lists


def _decide_roles(
    rows: RawRows,
    answers: list[str],
    forced: dict[str, Kind],
    choices: ColumnOptions,
    split_by: SplitColumns,
    lists: dict[str, int],
) -> tuple[Role, ...]:
    features = [name for name in rows.cells.column_names if name not in (*answers, *lists)]
    features += rows.elements
    forced = forced | dict.fromkeys(rows.elements, "numeric")
    if len(features) - len(choices.ignore) > limits.ENCODED_COLUMNS:
        raise _too_wide(len(features), "Wider data can be given in LIBSVM format.")
    spelling, dates = choices.spelling, choices.dates
    if time := split_by.time:
        forced.setdefault(time, time_kind(rows, time, spelling, dates))
    if dates.format and not any(map(dates.has_format_of, map(rows.column, features))):
        raise ValueError(
            f"No column of {rows.owner} fits --date-format {quote(choices.date_format)}. "
            "It must match whole cells, with their time of day if they have one."
        )
    return tuple(
        Role(name, "ignored", reason=for_caller("the --group"))
        if name == split_by.group and name not in forced
        else decide_role(rows, name, spelling, forced.get(name), dates)
        for name in features
    )


def _table_schema(
    rows: RawRows,
    roles: Sequence[Role],
    target: str,
    spelling: Spelling,
    formats: dict[str, NumberFormat],
) -> TableSchema:
    used = [role for role in roles if role.kind != "ignored"]
    if not used:
        reasons = "; ".join(f"{quote(role.name)}: {role.reason}" for role in roles[:3])
        raise ValueError(
            f"{rows.owner} has no column to predict {quote(target)} from ({reasons or 'no other'})."
            "\nSee --numeric, --categorical, --text or, if the columns were not split, --delimiter."
        )
    width = sum(len(role.levels) if len(role.levels) > 2 else 1 for role in used)
    if width > limits.ENCODED_COLUMNS:
        widest = max(used, key=lambda role: len(role.levels))
        raise _too_wide(width, f"Pass {quote(widest.name)}, the widest, to --ignore.")
    everything = tuple(rows.cells.column_names)
    layouts = (everything, tuple(name for name in everything if name != target))
    return TableSchema(
        columns=tuple(role.name for role in used),
        levels=tuple(role.levels for role in used),
        spelling=spelling,
        layouts=() if rows.has_header else layouts,
        formats=formats | {role.name: role.format for role in used if role.format},
        dates={role.name: role.date for role in used if role.date},
        texts={role.name: role.text for role in used if role.text},
    )


def _too_wide(width: int, cure: str) -> ValueError:
    return ValueError(
        f"The table would have {width:,} columns after encoding, and the limit is "
        f"{limits.ENCODED_COLUMNS:,}. {cure}"
    )


def _libsvm_schema(rows: RawRows) -> LibsvmSchema:
    indices = np.unique(rows.matrix.indices).astype(np.intp)
    if not len(indices):
        raise ValueError(f"{rows.owner} holds labels only. Each needs index:value pairs after it.")
    dense = rows.matrix.nnz >= DENSE_SHARE * len(rows) * len(indices)
    return LibsvmSchema(indices, int(indices[0] > 0), bool(dense))
