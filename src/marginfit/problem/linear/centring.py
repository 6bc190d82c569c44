"""Between the intercept of the centred data and that of the data as the user gave it."""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats
from marginfit.runtime.compensated import product_terms, sum_in_two_parts


def add_origin(
    design: Design, target_offset: float, coef: Floats, intercept: Floats
) -> tuple[Floats, Floats]:
    """intercept + target_offset − offsets · coef, in two parts: its terms can be huge."""
    offsets = design.matrix.offsets
    moved = (offsets != 0.0).nonzero()[0]
    moved = moved[coef[moved].any(axis=tuple(range(1, coef.ndim)))]
    ends = np.empty((2, *coef.shape[1:]))
    ends[0], ends[1] = intercept, target_offset
    left = -offsets[moved].reshape(-1, *[1] * (coef.ndim - 1))
    return sum_in_two_parts(np.concatenate([ends, product_terms(left, coef[moved])]))
