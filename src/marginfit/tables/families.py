"""The values of ``--model`` that stand for a family, and their estimators."""

from typing import Any

import marginfit
from marginfit.estimators.families.base import Family, family_of
from marginfit.tables.choices import FAMILIES


def family_estimator(model: Any) -> tuple[Any, dict[str, Any]]:
    """With the settings that only it takes. A class may stand for a name that is not listed."""
    if isinstance(model, type):
        return model(), {}
    name, own = FAMILIES[model]
    return getattr(marginfit, name)(**own), own


def family_of_model(model: Any) -> Family | None:
    """None for the models of least squares, the SVMs and logistic regression."""
    if isinstance(model, type) or model in FAMILIES:
        return family_of(family_estimator(model)[0])
    return None
