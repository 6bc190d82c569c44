"""Numbers and names as a page writes them."""

import math
from typing import Any

import numpy as np

from marginfit.insight.drawing import printable
from marginfit.problem.prior import GaussianLaplace, Prior
from marginfit.tables.messages import count

_LONGEST_NAME = 80


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "–"
    is_large = 10 ** (digits - 1) <= abs(value) < 1e9
    text = f"{value:,.0f}" if is_large else f"{value + 0.0:.{digits}g}"
    return text.replace("e-0", "e-").replace("e+", "e").replace("-", "−")


def when(condition: Any, text: str) -> str:
    return text if condition else ""


def name(value: Any) -> str:
    text = printable(value)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def quoted(value: Any) -> str:
    return f"“{name(value)}”"


def describe_prior(prior: Prior) -> str:
    if isinstance(prior, GaussianLaplace):
        return f"{describe_prior(prior.gaussian)} times {describe_prior(prior.laplace)}"
    scales = np.atleast_1d(prior.scale)
    finite = scales[np.isfinite(scales)]
    ends = " to ".join(dict.fromkeys(number(end) for end in (finite.min(), finite.max())))
    n_free = len(scales) - len(finite)
    free = when(n_free, f" ({count(n_free, 'column')} left free)")
    return f"a {type(prior).__name__} prior of scale {ends}{free}"
