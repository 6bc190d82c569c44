"""The ν machines, in which a share of the rows takes the place of C or epsilon."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from marginfit.estimators import inputs, parameters
from marginfit.estimators.kernel import pairs
from marginfit.estimators.kernel.base import Equivalent, KernelModel
from marginfit.estimators.kernel.inputs import check_kernel_name, check_rows, count_rows
from marginfit.estimators.kernel.svc import SVC
from marginfit.estimators.kernel.svr import SVR
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.equalities import FixedSums
from marginfit.problem.kernel import KernelSolution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Array, Floats, to_dense

_LOW_NU = (
    "The best model is nearly zero, as when nu is below the share of rows that this kernel must "
    "get wrong. Raise nu or gamma, or scale the columns, for example with StandardScaler."
)


def _check_nu(nu: Any) -> float:
    if not (parameters.is_number(nu) and 0.0 < nu <= 1.0):
        raise ValueError(f"nu={nu!r} is not a share of the rows, above 0 and at most 1. Try 0.5.")
    return float(nu)


class _NuMachine:
    """What KernelModel reads of the parameters that these lack."""

    p: float = 1
    warm_start = False
    _solves_on_features: ClassVar[bool] = False


class NuSVC(_NuMachine, SVC):
    """A kernel SVM that minimises ``‖w‖²/2 - nu S ρ + Σ sᵢ max(0, ρ - yᵢ f(xᵢ))``.

    The margin ``ρ`` is a variable, and ``S`` is the sum of the weights ``s``. As in LIBSVM, the
    fitted model is divided by ``ρ``; it is then that of ``SVC(C=1/ρ)``. The other parameters and
    the attributes are those of ``SVC``.

    Parameters
    ----------
    nu : float
        At most this share of the rows has slack, and at least this share are support vectors.
        It cannot exceed twice the smaller class's share of the weight of any pair of classes.
    {kernel_parameters}
    """

    C, _path_parameter = 1.0, "nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        shrinking: bool = True,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.class_weight = class_weight
        self.probability = probability
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.shrinking = shrinking

    def _parts(self, task: KernelTask) -> list[Part]:
        nu, parts = _check_nu(self.nu), super()._parts(task)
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

    def _rescaled(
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
        parts = pairs.pair_problems(task.targets, len(self.classes_), task.row_weights, 1.0)
        return [
            part._replace(loss=replace(part.loss, cost=part.loss.cost / margin))
            for part, margin in zip(parts, margins, strict=True)
        ]

    def _default_grid(self, task: KernelTask, n_points: int) -> Floats:
        largest = min(_largest_nu(part) for part in super()._parts(task))
        return largest * np.geomspace(0.9, 0.15, n_points)

    def _stall_advice(self, task: KernelTask, rounding: float, tol: float) -> str:
        return _LOW_NU


def _largest_nu(part: Part) -> float:
    sums = np.bincount(np.isinf(part.loss.lower), part.loss.cost)
    return float(2.0 * sums.min() / sums.sum())


def _rounded_down(number: float) -> float:
    unit = 10.0 ** (np.floor(np.log10(number)) - 3.0)
    return float(f"{np.floor(number / unit * (1.0 + 1e-13)) * unit:.4g}")


class NuSVR(_NuMachine, SVR):
    """Kernel regression that minimises ``‖w‖²/2 + C (nu S ε + Σ sᵢ max(0, |yᵢ - f(xᵢ)| - ε))``.

    The tube's half-width ``ε`` is a variable, and ``S`` is the sum of the sample weights ``s``.

    Parameters
    ----------
    nu : float
        At most this share of the rows lies outside the tube, and at least this share on or
        outside it.
    C : float
        The weight of the loss; a smaller C gives a smoother model.
    {kernel_parameters}

    Attributes
    ----------
    epsilon_ : float
        The half-width found. The other attributes are those of ``SVR``.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        verbose: bool = False,
        shrinking: bool = True,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.shrinking = shrinking

    def _parts(self, task: KernelTask) -> list[Part]:
        """Each row comes twice, once for each edge of the tube."""
        nu, (rows, tube, origin, _) = _check_nu(self.nu), (whole := self._tube(task, 0.0))
        if not tube.extent:  # a constant target is fitted perfectly
            return [whole]
        far = np.full(len(rows), np.inf)
        lower, upper = np.append(tube.lower, -far), np.append(far, tube.upper)
        loss, total = PowerLoss(lower, upper, np.tile(tube.cost, 2), 1.0), nu * tube.total_cost / 2
        return [Part(np.tile(rows, 2), loss, origin, FixedSums(total))]

    def _rescaled(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> tuple[list[Part], list[KernelSolution]]:
        (found,) = solutions
        self.epsilon_ = max(float(found.intercepts[0] - found.intercepts[-1]) / 2.0, 0.0)
        duals = np.bincount(parts[0].rows, found.duals).astype(np.float64)
        return [self._tube(task, self.epsilon_)], [replace(found, duals=duals)]

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        part = self._tube(task, self.epsilon_)
        return [Equivalent(part, 1.0, self.nu * part.loss.total_cost * self.epsilon_)]


class OneClassSVM(_NuMachine, OutlierMixin, KernelModel):
    """Novelty detection that minimises ``‖w‖²/2 - nu S ρ + Σ sᵢ max(0, ρ - w·φ(xᵢ))``.

    The threshold ``ρ`` is a variable, and ``S`` is the sum of the sample weights ``s``.

    Parameters
    ----------
    nu : float
        At most this share of the training rows are outliers, and at least this share are support
        vectors.
    {kernel_parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``ρ``, which is minus ``intercept_``. The other attributes are those of ``SVR``.
    """

    C, _path_parameter = 1.0, "nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        verbose: bool = False,
        shrinking: bool = True,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.shrinking = shrinking

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model and certify it. ``y`` is ignored."""
        return super().fit(X, y, sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """Negative for an outlier."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: Any) -> Floats:
        """``decision_function`` before ``offset_`` is taken off."""
        scores: Floats = self.decision_function(X) + self.offset_
        return scores

    def predict(self, X: Any) -> Array:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0.0, -1, 1)

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> KernelTask:
        check_kernel_name(self.kernel)
        X = check_rows(self, X, reset=True)
        weights = inputs.check_sample_weight(sample_weight, count_rows(X))
        return KernelTask.of(self, X, np.zeros(len(weights)), weights, weights)

    def _parts(self, task: KernelTask) -> list[Part]:
        cost = task.row_weights
        loss = PowerLoss(np.zeros(len(cost)), np.full(len(cost), np.inf), cost, 1.0)
        equalities = FixedSums(_check_nu(self.nu) * loss.total_cost, n_sides=1)
        return [Part(np.arange(len(cost)), loss, 0.0, equalities)]

    def _store(
        self,
        task: KernelTask,
        parts: list[Part],
        solutions: list[KernelSolution],
        n_iter: list[int],
    ) -> None:
        super()._store(task, parts, solutions, n_iter)
        self.offset_ = -self.intercept_

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        total = float(to_dense(self.dual_coef_).sum())
        return [Equivalent(self._parts(task)[0], 1.0, total * float(self.intercept_[0]))]

    def _default_grid(self, task: KernelTask, n_points: int) -> Floats:
        return np.geomspace(0.9, 0.01, n_points)

    def _stall_advice(self, task: KernelTask, rounding: float, tol: float) -> str:
        return (
            "The best model is nearly zero, as when the rows surround the origin of the kernel's "
            "feature space. Use kernel='rbf', or raise nu."
        )
