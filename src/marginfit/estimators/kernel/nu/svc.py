"""ν-support vector classification."""

from dataclasses import field, replace

import numpy as np

from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.kernel import pairs
from marginfit.estimators.kernel.base import Equivalent
from marginfit.estimators.kernel.nu.base import NuMachine
from marginfit.estimators.kernel.svc import SVC
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.kernel.equalities import FixedSums
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.runtime.arrays import Floats


@with_constructor
class NuSVC(NuMachine, SVC):
    """A kernel SVM that minimises ``‖w‖²/2 - nu S ρ + Σ sᵢ max(0, ρ - yᵢzᵢ)``.

    The margin ``ρ`` is a variable, ``z`` holds the scores, and ``S`` is the sum of the weights
    ``s``. As in LIBSVM, the fitted model is divided by ``ρ``; it is then that of ``SVC(C=1/ρ)``.
    The other parameters and the attributes are those of ``SVC``.

    Parameters
    ----------
    nu : float
        At most this share of the rows has slack, and at least this share are support vectors.
        It cannot exceed twice the smaller class's share of the weight of any pair of classes.
    {kernel_parameters}
    """

    C: float = field(default=1.0, init=False)

    _path_parameter = "nu"

    def _parts(self, task: KernelTask) -> list[Part]:
        nu, parts = self._checked_nu(), super()._parts(task)
        limits = [_largest_nu(part) for part in parts]
        if nu > (largest := min(limits)) * (1.0 + 1e-12):
            shown = np.format_float_positional(_rounded_down(largest), trim="-")
            raise ValueError(
                f"nu={self.nu!r} is infeasible: it cannot exceed twice the smaller class's share "
                f"of the weight of any pair of classes. The largest feasible nu is {shown}. "
                "Lower nu, or use class_weight='balanced'."
            )
        for k, (part, limit) in enumerate(zip(parts, limits, strict=True)):
            is_negative = np.isinf(part.loss.lower)
            lower, upper = np.where(is_negative, -np.inf, 0.0), np.where(is_negative, 0.0, np.inf)
            total = min(nu / limit, 1.0) * np.bincount(is_negative, part.loss.cost).min()
            loss = replace(part.loss, lower=lower, upper=upper)
            parts[k] = Part(part.rows, loss, 0.0, FixedSums(float(total)))
        return parts

    def _in_stored_form(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> tuple[list[Part], list[KernelSolution]]:
        margins = [float(np.diff(each.intercepts)[0]) / 2.0 for each in solutions]
        margins = [margin if margin > 1e-150 else 1.0 for margin in margins]
        scaled = [each.divided_by(margin) for each, margin in zip(solutions, margins, strict=True)]
        return self._at_margins(task, margins), scaled

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        parts = self._parts(task)
        sums = [float(np.abs(duals).sum()) for duals in self._fitted_duals(task, parts)]
        margins = [2.0 * p.equalities.totals[0] / s for p, s in zip(parts, sums, strict=True)]
        found = zip(self._at_margins(task, margins), margins, sums, strict=True)
        return [Equivalent(part, margin**2, -total * margin**2) for part, margin, total in found]

    def _at_margins(self, task: KernelTask, margins: list[float]) -> list[Part]:
        """The problems of SVC that have the same solutions."""
        parts = pairs.pair_problems(task.targets, task.row_weights, len(self.classes_), 1.0, 1.0)
        return [
            part._replace(loss=replace(part.loss, cost=part.loss.cost / margin))
            for part, margin in zip(parts, margins, strict=True)
        ]

    def _default_grid(self, task: KernelTask, n_points: int) -> Floats:
        largest = min(_largest_nu(part) for part in super()._parts(task))
        return largest * np.geomspace(0.9, 0.15, n_points)

    def _stall_advice(self, task: KernelTask, rounding: float, tol: float) -> str:
        return (
            "The best model is nearly zero, as when nu is below the share of rows that this kernel "
            "must get wrong. Raise nu or gamma, or scale the columns, for example with "
            "StandardScaler."
        )


def _largest_nu(part: Part) -> float:
    sums = np.bincount(np.isinf(part.loss.lower), part.loss.cost)
    return float(2.0 * sums.min() / sums.sum())


def _rounded_down(number: float) -> float:
    unit = 10.0 ** (np.floor(np.log10(number)) - 3.0)
    return float(f"{np.floor(number / unit * (1.0 + 1e-13)) * unit:.4g}")
