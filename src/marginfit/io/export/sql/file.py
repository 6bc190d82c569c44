"""The SQL file that `export` writes: one SELECT over a table named input_rows."""

from collections.abc import Sequence
from pathlib import Path

from marginfit.io.export.predictor import Exported, Predictor
from marginfit.io.export.sql.cells import Cells
from marginfit.io.export.sql.dates import needs_local_clock
from marginfit.io.export.sql.outputs import classify, regress
from marginfit.io.export.sql.syntax import Query, Step, case, column, joined, number
from marginfit.io.export.sql.terms import Lookup
from marginfit.tables import limits
from marginfit.tables.cells.names import numbered_name
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.schema import TableSchema
from marginfit.tables.messages import quote

_SQLITE_COLUMNS = 2_000


def to_sql(model: Predictor, path: Path, keep: Sequence[str] = ()) -> Exported:
    query, schema = Query(), _schema(model)
    if model.takes_offset and "offset" in map(str.lower, schema.columns):
        raise ValueError(
            "The query reads the offset from the column 'offset'. Rename that feature."
        )
    cells = Cells(query, schema, model.table._limits if model.table else None)
    scores = _scores(cells, model)
    decision = model.decision
    outputs = classify(query, scores, decision) if decision else regress(scores, model)
    if cells.unseen:
        is_unseen = case([(joined("OR", cells.unseen), 1)], 0)
        outputs["unseen"] = query.define(Step.SCORES, "unseen", is_unseen)
    if taken := [name for name in keep if name.lower() in map(str.lower, outputs)]:
        raise ValueError(f"{quote(taken[0])} is one of the query's results, so it cannot be kept.")
    kept = {name: query.define(Step.CELLS, "kept", column(name)) for name in keep}
    kept = {name: query.define(Step.SCORES, "kept", own) for name, own in kept.items()}
    return Exported({path: query.select(kept | outputs).encode()}, _notes(query, schema))


def _schema(model: Predictor) -> TableSchema:
    if model.table and isinstance(model.table._schema, TableSchema):
        return model.table._schema
    names = tuple(model.names or map(numbered_name, range(model.width)))
    return TableSchema(names, ((),) * len(names), Spelling())


def _scores(cells: Cells, model: Predictor) -> list[str]:
    """Each is NULL if a cell cannot be read."""
    tables, lookup = model.term_tables(), Lookup(cells)
    if (size := sum(table.values.size for table in tables)) > limits.SQL_NUMBERS:
        raise ValueError(
            f"The model's terms hold {size:,} numbers, and a query holds {limits.SQL_NUMBERS:,}. "
            "Export it as onnx, or fit it with an L1 penalty."
        )
    intercepts = list(map(number, model.linear_weights()[1]))
    sums = list(zip(intercepts, *(lookup.values(*table) for table in tables), strict=True))
    offset = " + ".join(_offsets(cells, model)) or "0"
    offset = case([(joined("AND", cells.checks), offset)]) if cells.checks else offset
    offset = cells.query.define(Step.CELLS, "offset", offset)
    return [cells.query.define(Step.SCORES, "score", joined("+", [offset, *each])) for each in sums]


def _offsets(cells: Cells, model: Predictor) -> list[str]:
    if model.table is None:
        return [cells.number("offset")] if model.takes_offset else []
    auxiliary = model.table._auxiliary
    offsets = [cells.number(auxiliary.offset)] if auxiliary.offset else []
    if auxiliary.exposure:
        exposure = cells.number(auxiliary.exposure)
        offsets.append(case([(f"{exposure} > 0", f"LN({exposure})")]))
    return offsets


def _notes(query: Query, schema: TableSchema) -> list[str]:
    notes = [f"{quote(name)} is an array, which SQLite lacks." for name in schema.lists or ()]
    for name, date in (schema.dates or {}).items():
        if date.format and not date.format.startswith("%Y-%m-%d"):
            notes.append(f"Give {quote(name)} as a date, or like 2024-01-31. Other text gets NULL.")
        if needs_local_clock(date.zone):
            notes.append(
                f"Give {quote(name)} as a clock in {date.zone} shows it. "
                "A time with an offset gets NULL."
            )
    if query.width > _SQLITE_COLUMNS:
        notes.append(f"The query takes {query.width:,} columns; SQLite allows {_SQLITE_COLUMNS:,}.")
    return notes
