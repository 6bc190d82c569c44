"""What a model does to its columns before it scores them, as one fill, centre and scale each."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.encoder import SparseEncoder
from marginfit.tables.terms.encoder import TermEncoder


@dataclass(frozen=True)
class Scaling:
    """The estimator sees ``(x − centre) / scale``. A missing x is ``fill``, which may be NaN."""

    centre: Floats
    scale: Floats
    fill: Floats

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.zeros(width), np.ones(width), np.full(width, np.nan))

    @classmethod
    def of_encoder(cls, encoder: Any, width: int) -> Self:
        """For all of a table's encoded columns. Those after the plain ones are left as they are."""
        scaling, encoder = cls.none(width), getattr(encoder, "encoder_", encoder)
        if isinstance(encoder, TermEncoder):
            return scaling
        plain = slice(len(encoder.scale_))
        scaling.scale[plain] = encoder.scale_
        if not isinstance(encoder, SparseEncoder):
            scaling.centre[plain], scaling.fill[plain] = encoder.centre_, encoder.fill_
        return scaling

    @classmethod
    def of_steps(cls, steps: Sequence[Any], width: int) -> Self:
        scaling = cls.none(1)  # a step that is refused may change the width
        for step in steps:
            scaling = scaling._then(step)
        return cls(*(np.broadcast_to(each, width) for each in astuple(scaling)))

    @property
    def changes_values(self) -> bool:
        return bool(self.centre.any() or (self.scale != 1.0).any())

    def fold(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """The weights and intercepts that give the same scores on unscaled columns."""
        weights = coef / self.scale
        return weights, intercept - weights @ self.centre

    def _then(self, step: Any) -> Self:
        if _only_fills(step):
            filled = self.centre + self.scale * step.statistics_.astype(np.float64)
            return replace(self, fill=np.where(np.isnan(self.fill), filled, self.fill))
        centre, scale = _centre_and_scale(step)
        return replace(self, centre=self.centre + self.scale * centre, scale=self.scale * scale)


def _only_fills(step: Any) -> bool:
    if type(step) is not SimpleImputer or step.add_indicator:
        return False
    is_for_nan = isinstance(step.missing_values, float) and np.isnan(step.missing_values)
    return bool(is_for_nan and len(step.get_feature_names_out()) == step.n_features_in_)


def _centre_and_scale(step: Any) -> tuple[Any, Any]:
    kind = type(step)
    if kind is StandardScaler:
        return step.mean_ if step.with_mean else 0.0, step.scale_ if step.with_std else 1.0
    if kind is RobustScaler:
        centre = step.center_ if step.with_centering else 0.0
        return centre, step.scale_ if step.with_scaling else 1.0
    if kind is MaxAbsScaler and not step.clip:
        return 0.0, step.scale_
    if kind is MinMaxScaler and not step.clip:
        scale = 1.0 / step.scale_.astype(np.float64)
        return -step.min_ * scale, scale
    raise ValueError(
        f"The pipeline's {kind.__name__} cannot be exported: a step may only scale each column "
        "or fill its NaN.\nCall marginfit.register_skl2onnx() and convert the pipeline with "
        "skl2onnx, or export its last step alone."
    )
