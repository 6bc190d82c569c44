"""Regression of counts and costs: the Poisson, Gamma and Tweedie families."""

from typing import Any

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.families.base import Family, Normal
from marginfit.estimators.families.tweedie import Gamma, Poisson, Tweedie
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.deviance import DevianceModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block


class PoissonRegressor(DevianceModel):
    """Regression of counts or rates that minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``.

    ``ℓ = μ - y + y log(y/μ)`` is half the deviance at ``μ = exp(x·w + b + offset)``, ``s`` holds
    the sample weights, and ``R(w) = l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖²/2``. Give the logarithm
    of each row's exposure as ``offset``. ``solver`` is accepted and has no effect.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    l1_ratio : float
        The share of L1, from 0 to 1.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int
    certificate_ : Certificate
    """

    _family = Poisson(1.0)


class GammaRegressor(DevianceModel):
    """Regression of amounts above 0 that minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``.

    ``ℓ = log(μ/y) + y/μ - 1`` is half the deviance at ``μ = exp(x·w + b + offset)``. It has the
    parameters and attributes of ``PoissonRegressor``.
    """

    _family = Gamma(2.0)


@with_constructor
class TweedieRegressor(DevianceModel):
    """Regression of a target whose variance is proportional to a power of its mean.

    It minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``, where ``ℓ`` is half the deviance, and has the
    other parameters and the attributes of ``PoissonRegressor``.

    Parameters
    ----------
    power : float
        0 for least squares, or from 1 (Poisson) to 2 (Gamma). Those in between suit amounts that
        are often exactly 0, such as the total of a policy's claims.
    link : {"auto", "identity", "log"}
        The identity goes with power 0 and the logarithm with the others, as "auto" chooses.
    """

    power: float = 0.0
    link: str = "auto"

    @property
    def _family(self) -> Family:
        power = self._power()
        return Tweedie.of(power) if power else Normal(scorer_name="neg_mean_tweedie_deviance")

    def _power(self) -> float:
        power = self.power
        if not (parameters.is_number(power) and (power == 0.0 or 1.0 <= power <= 2.0)):
            raise ValueError(
                f"power={power!r} gives no convex loss, so no fit could be certified. "
                "Use a power from 1 (Poisson) to 2 (Gamma), or 0 for least squares."
            )
        parameters.check_choice("link", self.link, ["auto", "identity", "log"])
        if self.link not in ("auto", "log" if power else "identity"):
            raise ValueError(
                f"link={self.link!r} with power={power!r} is not supported: the loss is convex for "
                "all weights only with 'identity' at power 0, and 'log' from 1 to 2. "
                "Use link='auto'."
            )
        return float(power)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the null model's deviance that is removed. At power 0 it is R²."""
        if self._power():
            return super().score(X, y, sample_weight, offset=offset)
        return LinearRegressor.score(self, X, y, sample_weight, offset=offset)

    def _centred_loss(self, task: LinearTask) -> tuple[Rows[Block], float]:
        if self._power():
            return super()._centred_loss(task)
        return task.squared_errors(0.5 / task.total_weight)[0]
