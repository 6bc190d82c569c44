"""What the ν machines share."""

from dataclasses import field
from typing import Any, ClassVar

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor


def check_nu(nu: Any) -> float:
    if not (parameters.is_number(nu) and 0.0 < nu <= 1.0):
        raise ValueError(f"nu={nu!r} is not a share of the rows, above 0 and at most 1. Try 0.5.")
    return float(nu)


@with_constructor
class NuMachine:
    """It has ``nu``, but no choice of slack exponent, no landmarks and no warm start."""

    nu: float = 0.5
    p: float = field(default=1, init=False)
    n_landmarks: int | None = field(default=None, init=False)
    warm_start: bool = field(default=False, init=False)

    _solves_on_features: ClassVar[bool] = False
