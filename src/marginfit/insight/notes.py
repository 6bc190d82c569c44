"""For each part of a report, whether it is exact for this model, and if not, why not."""

from marginfit.estimators.bayes.base import MAPModel
from marginfit.estimators.kernel.base import KernelModel
from marginfit.insight.diagnostics.shrinkage import Spectrum
from marginfit.insight.outputs import SETTLING_EXPONENT, Output, is_svm
from marginfit.insight.words import when
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.losses.tweedie import TweedieLoss

_SHARED_OUT = (
    " A group's penalty is shared out among its weights as it acts on them at this fit, so the "
    "weights of a dropped group all have its nearness."
)


def notes_on(model: object, output: Output, spectrum: Spectrum | None) -> dict[str, str]:
    """Each begins with "Exact", "Approximate" or "Not available", and a colon."""
    notes = {"prior": _prior(model, output)}
    if output.weights is None:
        notes["coefficients"] = (
            "Not available: the weights of a kernel model lie in the kernel's feature space, "
            "not on the columns. scikit-learn's permutation_importance can rank those."
        )
    else:
        notes["coefficients"] = "Exact: these are the fitted weights."
        if output.weights.penalty.l2.any():
            notes["shrinkage"] = _shrinkage(output, spectrum)
        if output.weights.penalty.l1.any():
            notes["thresholds"] = _thresholds(output) + when(output.weights.is_grouped, _SHARED_OUT)
    if is_svm(model, output):
        notes["margins"] = _margins(model, output)
    return notes


def _shrinkage(output: Output, spectrum: Spectrum | None) -> str:
    if output.curvature is None:
        return "Not available: at p = 1 the loss has no curvature to weigh the penalty against."
    if spectrum is None or output.weights is None:
        return "Not available: no penalised weight acts on the loss."
    penalty, width = output.weights.penalty, len(output.weights.coef)
    if output.is_least_squares:
        verdict, reasons = "Exact", ["least squares has the same Hessian everywhere."]
    else:
        verdict = "Approximate"
        reasons = [
            "the loss is treated as quadratic, with its curvature at the fitted weights, so "
            "“before” is one Newton step towards having no L2 penalty."
        ]
    if output.loss.score_shape and not output.is_least_squares:
        reasons.append("Each class is taken with the weights of the others held still.")
    if not spectrum.is_complete:
        verdict = "Approximate"
        reasons.append(
            f"The spectrum is truncated to the leading {len(spectrum.eigenvalues)} directions "
            f"among {len(spectrum.columns):,} columns. Their eigenvalues are estimated from "
            "below, and the degrees of freedom by random probes."
        )
    elif len(spectrum.eigenvalues) < len(spectrum.columns):
        reasons.append(
            f"The data settles only {len(spectrum.eigenvalues):,} of {len(spectrum.columns):,} "
            "directions, so “before” is the solution of least norm."
        )
    if output.weights.is_grouped:
        verdict = "Approximate"
        reasons.append("The slope of each group's penalty is held as it is at the fitted weights.")
    if not penalty.is_smooth:
        reasons.append("Weights at zero or on a bound stay there, and the others keep their signs.")
    if len(set(penalty.l2[:width].tolist())) > 1:
        reasons.append("Columns are rescaled to bear the same penalty; free ones are left out.")
    return f"{verdict}: {' '.join(reasons)}"


def _thresholds(output: Output) -> str:
    if output.curvature is None:
        return (
            "Exact: nearness comes from the dual solution. At p = 1 the loss has no curvature, "
            "so there are no thresholds, and another dual solution may be as good."
        )
    if output.is_least_squares:
        return (
            "Exact: each column is freed alone, with the other weights held still. With "
            "correlated columns, that differs from its weight in a fit with no penalty."
        )
    return (
        "Approximate: which columns are dropped, and their nearness, is exact. Thresholds and "
        "freed weights treat the loss as quadratic, with its curvature at the fitted weights."
    )


def _margins(model: object, output: Output) -> str:
    if isinstance(model, KernelModel):
        return "Exact: each multiplier α is the model's own, as accurate as its certificate."
    if isinstance(output.loss, PowerLoss) and output.loss.p < SETTLING_EXPONENT:
        return "Exact: each multiplier α is from the dual solution, found again from the weights."
    return "Exact: each multiplier α is computed from its row's slack ξ, by the formula drawn."


def _prior(model: object, output: Output) -> str:
    if output.weights is not None:
        penalty = output.weights.penalty
        if not (penalty.l1.any() or penalty.l2.any()):
            return "Not available: a model with no penalty has a flat prior."
        if output.weights.is_grouped:
            return "Not available: a penalty on groups is not a prior on each weight alone."
    if isinstance(model, MAPModel):
        return "Exact: this is the model's own prior."
    if output.weights is not None and output.is_least_squares:
        return (
            "Approximate: the penalty fixes only how the prior's width relates to the noise, "
            "and the noise is estimated from the residuals."
        )
    if isinstance(output.loss, PowerLoss):
        return (
            "Approximate: this loss is not a normalised likelihood. This is the prior if "
            "the loss is read as one, and no posterior follows from it."
        )
    if isinstance(output.loss, TweedieLoss) and output.loss.power > 1.0:
        return (
            "Approximate: half the deviance is a negative log-likelihood at a dispersion of 1. "
            "At another dispersion, the prior's log-density is divided by it."
        )
    return "Exact: the loss is a negative log-likelihood."
