"""What the user says about the columns, the model and its tuning, as one plain value."""

from dataclasses import dataclass
from typing import Any

from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.target import Task

LEAST_SQUARES = {"l2": "ridge", "l1": "lasso", "elasticnet": "elasticnet", "none": "ridge"}


@dataclass(frozen=True, kw_only=True)
class Settings(ColumnOptions):
    """Named as the flags of ``marginfit fit``. None leaves a point to the recipe.

    A list of one value fixes a setting, and a longer one gives its candidates.
    """

    model: Any = None  # a name, or the class of a linear estimator that has a family
    terms: str = "auto"
    kernel: str | None = None
    penalty: str | None = None
    p: list[float] | None = None
    C: list[float] | None = None
    alpha: list[float] | None = None
    l1_ratio: list[float] | None = None
    gamma: list[float] | None = None
    degree: list[int] | None = None
    coef0: list[float] | None = None
    landmarks: int | None = None
    epsilon: list[float] | None = None
    power: float | None = None
    quantile: float | None = None
    ties: str | None = None
    horizon: float | None = None
    nu: float | None = None
    prior: str | None = None
    prior_scale: list[float] | None = None
    noise_std: float | None = None
    class_weight: Any = None  # "balanced", like "yes=5,no=1", or a dict
    threshold: float | str | None = None  # a probability, or like "recall=0.8" or "cost=10"
    positive_class: Any = None
    positive: bool = False
    group_levels: bool = False
    relax: bool = False
    scale: bool = True
    tol: float | None = None
    folds: int = 5
    metric: str | None = None
    tune_rows: int | None = None
    seed: int = 0
    jobs: int | None = None
    device: str | None = None
    top: int = 10  # features to list in the summary

    @property
    def has_kernel(self) -> bool:
        return self.kernel not in (None, "linear") or self.model == "one-class"

    @property
    def named_model(self) -> Any:
        """``model``, or else the only one that takes a given setting."""
        if self.model:
            return self.model
        if self.quantile:
            return "quantile"
        return "tweedie" if self.power else super().named_model

    @property
    def implied_task(self) -> Task | None:
        if self.model == "logistic" or self.class_weight or self.threshold:
            return "classification"
        for_quantities = self.alpha or self.epsilon or self.noise_std or self.family
        if for_quantities or self.model in LEAST_SQUARES.values():
            return "regression"
        return super().implied_task
