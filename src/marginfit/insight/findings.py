"""The numbers of a report, from which its pictures and words are made."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from marginfit._stored import Storable
from marginfit.problem.certificate import Certificate
from marginfit.selection.path import Path
from marginfit.selection.plots import path_and_curve
from marginfit.selection.search.curve import ValidationCurve


@dataclass(frozen=True)
class Setting(Storable):
    """What the pictures and words need besides the tables."""

    model: Any
    shape: tuple[int, int]
    classes: list[str] | None
    columns: pd.Index
    counts_rows: bool  # from 0, since they have no labels of their own
    p: float | None
    strengths: dict[str, float]  # λ, for each output that has a spectrum
    path: Path | None
    curve: ValidationCurve | None

    def __setstate__(self, state: Any) -> None:
        if "tuning" in state:  # up to 0.2.0, the search itself
            state["path"], state["curve"] = path_and_curve(state.pop("tuning"))
        super().__setstate__(state)

    @property
    def has_bounds(self) -> bool:
        sides = (getattr(self.model, name, None) for name in ("lower_bounds", "upper_bounds"))
        return any(side is not None for side in sides)

    @property
    def output_kind(self) -> str:
        if self.classes is None:
            return "target"
        return "pair" if hasattr(self.model, "support_") else "class"


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Storable):
    coefficients: pd.DataFrame | None
    shrinkage: pd.DataFrame | None
    directions: pd.DataFrame | None
    degrees_of_freedom: Any
    thresholds: pd.DataFrame | None
    margins: pd.DataFrame | None
    prior: Any
    noise_std: Any
    certificate: Certificate
    notes: dict[str, str]
    _setting: Setting
    _overview: Any = None  # an `Overview`, for a table model
    brier_score: dict[str, float] | None = None
    calibration: pd.DataFrame | None = None
    proportional_hazards: pd.DataFrame | None = None


def first(value: Any) -> Any:
    """A value that may be given for each output, for the first of them."""
    return next(iter(value.values())) if isinstance(value, dict) else value


def strongest(table: pd.DataFrame, sizes: pd.Series, count: int) -> pd.DataFrame:
    """The lines whose size is largest, leaving out zeros. Names need not be unique."""
    order = sizes.abs().reset_index(drop=True).nlargest(count)
    return table.iloc[order.index[order > 0.0]]
