"""A linear model as a table: a row for each feature, with its weights in the user's own units."""

import io
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from marginfit.io.data_files.writer import write_parquet, write_text
from marginfit.io.export.predictor import Exported, Predictor
from marginfit.runtime.arrays import Floats
from marginfit.tables.messages import quote


def to_weights(model: Predictor, path: Path) -> Exported:
    weights, intercept = model.scaling.fold(*model.linear_weights())
    offsets = _offset_names(model)
    rows = np.column_stack([intercept, weights])
    rows, headers = _by_pair(model, rows) if model.has_pairs else _by_score(model, rows)
    rows = np.hstack([rows, np.full((len(rows), len(offsets)), _offset_weight(model))])
    names = model.names or [f"feature {number}" for number in range(1, model.width + 1)]
    columns = [pa.array(["(intercept)", *names, *offsets]), *(rows + 0.0)]  # no −0
    headers = ["feature", *headers]
    beside = {} if np.isnan(model.scaling.fill).all() else {"if_missing": model.scaling.fill}
    notes = _on_labels(model)
    if (limits := _limits(model)) is not None:
        beside["lowest"], beside["highest"] = np.where(np.isfinite(limits), limits, np.nan)
        notes.append("Hold each number between its lowest and its highest before weighing it.")
    for header, values in beside.items():
        cells = np.concatenate([[np.nan], values, np.full(len(offsets), np.nan)])
        columns, headers = [*columns, pa.array(cells, from_pandas=True)], [*headers, header]
    table, file, suffix = pa.table(columns, names=headers), io.BytesIO(), path.suffix.lower()
    if suffix == ".parquet":
        write_parquet(iter([table]), file)
    else:
        write_text([table], file, "\t" if suffix == ".tsv" else ",")
    return Exported({path: file.getvalue()}, notes)


def _limits(model: Predictor) -> Floats | None:
    """The lowest and the highest value that each feature counts with, in the user's units."""
    if model.table is None or model.table._limits is None:
        return None
    limits = np.tile([[-np.inf], [np.inf]], model.width)
    sources, first = np.unique(model.table._sources, return_index=True)  # a flag comes later
    limits[:, first] = model.table._limits[:, sources]
    return limits if np.isfinite(limits).any() else None


def _by_score(model: Predictor, rows: Floats) -> tuple[Floats, list[str]]:
    """The weights of the decision function, or of a regressor's score."""
    if (decision := model.decision) is None:
        numbers = range(1, len(rows) + 1)
        return rows, ["weight"] if len(rows) == 1 else [f"weight_{k}" for k in numbers]
    rows[:, 0] += decision.scores.bias
    if decision.is_binary:
        return _signed_slope(model) * rows, [f"weight_{decision.classes[decision.order[1]]}"]
    labels = decision.classes[decision.order]
    return decision.scores.slope * rows[decision.order], [f"weight_{label}" for label in labels]


def _by_pair(model: Predictor, rows: Floats) -> tuple[Floats, list[str]]:
    assert model.decision is not None
    pairs = combinations(model.decision.classes, 2)
    return rows, [f"weight_{first}_against_{second}" for first, second in pairs]


def _signed_slope(model: Predictor) -> float:
    assert model.decision is not None
    return model.decision.scores.slope * (1.0 if model.decision.order[1] else -1.0)


def _offset_weight(model: Predictor) -> float:
    return 1.0 if model.decision is None else _signed_slope(model)


def _offset_names(model: Predictor) -> list[str]:
    if model.table is None:
        return ["(offset)"] if model.takes_offset else []
    exposure, offset = model.table._auxiliary.exposure, model.table._auxiliary.offset
    return [name for name in (exposure and f"log({exposure})", offset) if name]


def _on_labels(model: Predictor) -> list[str]:
    """Unless the label is that of the highest score."""
    if (decision := model.decision) is None:
        return []
    extra = decision.winner.bias - decision.scores.bias
    if decision.is_binary and extra.any():
        label, least = decision.classes[decision.order[1]], -extra[0] * _signed_slope(model)
        return [f"The model predicts {quote(label)} where the score is above {least}, not above 0."]
    if np.ptp(extra) or (model.has_pairs and decision.scores.bias.any()):
        return ["The model favours rare or weighted classes, which the table does not show."]
    if model.has_pairs and model.estimator.probA_.size:
        return ["The table holds the SVM's weights, without the calibration that decides labels."]
    return []
