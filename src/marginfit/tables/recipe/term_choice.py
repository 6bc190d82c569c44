"""What ``--terms`` means for a table and the other settings."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import OFTEN_MISSING
from marginfit.tables.columns.schema import LibsvmSchema
from marginfit.tables.columns.text import values_of
from marginfit.tables.recipe.settings import Settings

_OWN_SETTINGS = ("kernel", "penalty", "prior", "C", "alpha", "p", "epsilon")
_OWN_MODELS = ("svm", "ridge", "lasso", "elasticnet")
# Beyond these, auto means linear. Each word of a text counts as a column.
_MOST_COLUMNS, _FEWEST_ROWS_PER_COLUMN, _FEWEST_ROWS, _MOST_CLASSES = 200, 5, 50, 30
_FEWEST_GAPS = 10


def names_penalty(settings: Settings) -> bool:
    """Whether the user has said which penalty or loss is to be tuned."""
    return settings.model in _OWN_MODELS or any(getattr(settings, key) for key in _OWN_SETTINGS)


def terms_to_try(settings: Settings, data: Dataset) -> str:
    """``settings.terms``, but linear where auto means that."""
    obstacle = _obstacle(settings, data)
    if settings.terms == "auto":
        is_linear = obstacle or names_penalty(settings) or not _is_tall_table(data)
        return "linear" if is_linear else "auto"
    if obstacle and settings.terms != "linear":
        raise ValueError(
            f"--terms {settings.terms} does not go with {obstacle}. Leave out --terms."
        )
    return settings.terms


def with_gaps_flagged(data: Dataset, settings: Settings) -> Dataset:
    """The lines that curves must beat have a weight for missing cells, so the linear model does."""
    if settings.terms != "auto" or terms_to_try(settings, data) == "linear":
        return data
    roles = [role for role in data.roles if role.kind != "ignored"]
    gaps = np.isnan(values_of(data.X)).sum(axis=0) * [not role.levels for role in roles]
    gaps = gaps[[role.kind != "text" for role in roles]]  # the encoder leaves texts out
    is_often = gaps >= OFTEN_MISSING * len(data)
    is_rare = ~is_often & (gaps >= _FEWEST_GAPS)
    return replace(data, flagged=np.flatnonzero(is_often | is_rare)) if is_rare.any() else data


def _obstacle(settings: Settings, data: Dataset) -> str | None:
    obstacles = {
        "a kernel, which bends by itself": settings.has_kernel,
        "--positive, since a curve has no one sign": settings.positive,
        "--penalty none, since the penalty is what smooths a curve": settings.penalty == "none",
        "--prior laplace, which cannot drop a whole term": settings.prior == "laplace",
        "--relax, since a curve needs its penalty": settings.relax,
        "--no-scale, since each curve is scaled by its prior": not settings.scale,
        "a sparse LIBSVM file": sp.issparse(data.X),
    }
    return next((name for name, applies in obstacles.items() if applies), None)


def _is_tall_table(data: Dataset) -> bool:
    width = data.X.shape[1] + sum(len(role.text.words) for role in data.roles if role.text)
    return (
        not isinstance(data.schema, LibsvmSchema)
        and width <= _MOST_COLUMNS
        and len(data) >= max(_FEWEST_ROWS, _FEWEST_ROWS_PER_COLUMN * width)
        and len(data.target.labels) <= _MOST_CLASSES
    )
