"""What paths and searches ask of a model."""

from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

from marginfit.runtime.arrays import Floats


@runtime_checkable
class PathModel(Protocol):
    """A scikit-learn estimator that can be solved at one strength of its penalty after another.

    It also has ``n_jobs``, ``verbose`` and, once fitted, ``certificate_``.
    """

    # The parameter that sets the strength. ``grid.STRENGTHS`` says in which direction.
    _path_parameter: ClassVar[str]

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """Check the data once, and return it as a task, which also keeps what solves can share.

        A model with ``_takes_offset`` also takes ``offset``.
        """

    def _default_grid(self, task: Any, n_points: int) -> Floats | None:
        """From the strongest penalty to the weakest; None to derive them from ``_problems``."""

    def _solve_path(self, task: Any, values: Floats, *, quiet: bool) -> Iterator[Self]:
        """A fitted copy for each value, which come strongest first. If ``quiet``, none warns."""
