"""What an L1 penalty does: it subtracts λ/Hⱼⱼ from each weight, and cuts off at zero."""

import numpy as np
import pandas as pd

from marginfit.insight.outputs import Output


def threshold_table(output: Output, names: pd.Index) -> pd.DataFrame | None:
    """None without an L1 penalty. A loss without curvature has only the ``nearness``."""
    if output.weights is None or not output.weights.penalty.l1.any():
        return None
    coef, penalty = output.weights.coef, output.weights.penalty
    l1, l2 = penalty.l1[: len(coef)], penalty.l2[: len(coef)]
    descent = output.weights.design.matrix.rmatvec(output.duals)
    curvature = output.column_curvatures()
    push = np.abs(descent)
    if penalty.bounds is not None:
        lower, upper = penalty.bounds[:, : len(coef)]
        push *= np.where(descent > 0.0, upper > 0.0, lower < 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "weight": coef,
            "freed": np.where(curvature == 0.0, coef, coef + descent / curvature),
            "threshold": np.where(l1 > 0.0, l1 / curvature, 0.0),
            "share": np.where(l2 > 0.0, curvature / (curvature + l2), 1.0),
            "dropped": coef == 0.0,
            "nearness": np.where(coef == 0.0, push / l1, np.nan),
        }
    return pd.DataFrame(columns, index=names)
