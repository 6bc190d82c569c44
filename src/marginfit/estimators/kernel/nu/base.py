"""What the ν machines share."""

from dataclasses import field
from typing import ClassVar

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor


@with_constructor
class NuMachine:
    """It has ``nu``, but no choice of slack exponent, no landmarks and no warm start."""

    nu: float = 0.5
    p: float = field(default=1, init=False)
    n_landmarks: int | None = field(default=None, init=False)
    warm_start: bool = field(default=False, init=False)

    _solves_on_features: ClassVar[bool] = False

    def _checked_nu(self) -> float:
        return parameters.check_share("nu", self.nu, "Try 0.5.")
