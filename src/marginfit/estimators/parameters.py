"""Checks of constructor parameters. Each error names the cause and the cure."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

_DEFAULT_MAX_ITER = 1000
_EXTREME = 1e150  # its square is still finite


def is_number(value: object) -> bool:
    return isinstance(value, (float, Real)) and not isinstance(value, bool)


def check_exponent(p: Any) -> float:
    if not (is_number(p) and 1.0 <= p < math.inf):  # this way round, NaN fails too
        raise ValueError(
            f"p={p!r} is not a finite number of at least 1, which a convex loss needs. "
            "Use p=1, the choice least swayed by outliers, or p=2 for squared slacks."
        )
    return float(p)


def check_positive(name: str, value: Any, cure: str) -> float:
    if not (is_number(value) and 0.0 < value < math.inf):
        raise ValueError(f"{name}={value!r} is not a finite number above 0. {cure}")
    return float(value)


def check_not_negative(name: str, value: Any, cure: str) -> float:
    if not (is_number(value) and 0.0 <= value < math.inf):
        raise ValueError(f"{name}={value!r} is not a finite number of at least 0. {cure}")
    return float(value)


def check_share(name: str, value: Any, cure: str) -> float:
    if not (is_number(value) and 0.0 < value <= 1.0):
        raise ValueError(f"{name}={value!r} is not a share, above 0 and at most 1. {cure}")
    return float(value)


def check_count(name: str, value: Any, cure: str) -> int:
    if not (isinstance(value, Integral) and is_number(value) and int(value) >= 1):
        raise ValueError(f"{name}={value!r} is not a whole number of at least 1. {cure}")
    return int(value)


def check_cost(C: Any) -> float:
    cure = "Use a small C for a strong penalty, a large one for a weak one."
    if not 1.0 / _EXTREME <= check_positive("C", C, cure) <= _EXTREME:
        raise ValueError(f"C={C!r} is too extreme for float64. Keep it from 1e-150 to 1e150.")
    return float(C)


def check_alpha(alpha: Any) -> float:
    cure = "Use 0 for no penalty, and a larger alpha for a stronger one."
    return check_not_negative("alpha", alpha, cure)


def check_epsilon(epsilon: Any) -> float:
    return check_not_negative("epsilon", epsilon, "Give the size of the errors to be ignored.")


def check_l1_ratio(l1_ratio: Any) -> float:
    if not (is_number(l1_ratio) and 0.0 <= l1_ratio <= 1.0):
        raise ValueError(
            f"l1_ratio={l1_ratio!r} is not a number from 0 to 1. "
            "Use 0 for an L2 penalty, 1 for L1, or a share in between."
        )
    return float(l1_ratio)


def check_choice(name: str, value: Any, choices: Sequence[object]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name}={value!r} is unknown. Use {' or '.join(map(repr, choices))}.")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r} is not a truth value. Use True or False.")
    return bool(value)


def check_tol(tol: Any) -> float:
    return check_not_negative("tol", tol, "It is the relative duality gap to reach, such as 1e-6.")


def check_max_iter(max_iter: Any) -> int:
    """None and −1, which scikit-learn takes for no limit, give the default."""
    if max_iter is None or (is_number(max_iter) and max_iter == -1):
        return _DEFAULT_MAX_ITER
    if not (is_number(max_iter) and 0 <= max_iter < math.inf and max_iter == int(max_iter)):
        raise ValueError(
            f"max_iter={max_iter!r} is not a whole number of iterations. "
            "Leave it out: the default is enough."
        )
    return int(max_iter)


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs={n_jobs!r} is not a number of cores. Use None or -1 for all, or 1 or more."
        )
    return None if n_jobs is None else int(n_jobs)


def l1_share(penalty: Any, l1_ratio: Any) -> float:
    check_choice("penalty", penalty, ["l2", "l1", "elasticnet"])
    return check_l1_ratio(l1_ratio) if penalty == "elasticnet" else float(penalty == "l1")
