"""What the ν machines share."""

from typing import Any, ClassVar

from marginfit.estimators import parameters


def check_nu(nu: Any) -> float:
    if not (parameters.is_number(nu) and 0.0 < nu <= 1.0):
        raise ValueError(f"nu={nu!r} is not a share of the rows, above 0 and at most 1. Try 0.5.")
    return float(nu)


class NuMachine:
    """What KernelModel reads of the parameters that these lack."""

    p: float = 1
    warm_start = False
    _solves_on_features: ClassVar[bool] = False
