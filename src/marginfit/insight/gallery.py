"""Which pictures a report has."""

from marginfit.insight import pictures, tuning_pictures
from marginfit.insight.findings import Findings, first
from marginfit.insight.pictures import Picture


def gallery(found: Findings) -> dict[str, Picture]:
    """Those with something to show, by the names that ``Report.plot`` takes."""
    coefficients, thresholds, drawn = found.coefficients, found.thresholds, []
    if coefficients is not None and coefficients["effect"].any():
        drawn.append(pictures.weights)
    if found.shrinkage is not None:
        drawn += [pictures.eigenvalues, pictures.shares, pictures.before_and_after]
    if thresholds is not None and thresholds["freed"].notna().any():
        drawn.append(pictures.soft_threshold)
    if thresholds is not None and (thresholds["nearness"] > 0.0).any():
        drawn.append(pictures.nearness)
    if found.margins is not None:
        drawn += [pictures.margins, pictures.multipliers]
    if found.calibration is not None:
        drawn.append(pictures.calibration)
    if found._setting.path is not None:
        drawn.append(tuning_pictures.path)
    if found._setting.curve is not None:
        drawn.append(tuning_pictures.validation_curve)
    if coefficients is not None and first(found.prior) is not None:
        drawn.append(pictures.prior)
    # These names are public, and a test holds them.
    return {picture.__name__: picture for picture in drawn}
