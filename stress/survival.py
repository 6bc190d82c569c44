"""Survival times for the unkind problems, and Cox's loss from its definition."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from stress.audit import exp, extended, log
from stress.problems import BLOCKS


def make_survival(rng, problem):
    y, params = problem.y, problem.params
    times = rng.exponential(np.exp(rng.choice([0.3, 1.0, 5.0]) * (y - y.mean()) / (y.std() or 1)))
    if rng.random() < 0.5:
        times = times.argsort().argsort() // rng.integers(2, 6)
        problem.traits.append("ties")
    events = rng.random(len(y)) < rng.choice([0.1, 0.6, 1.0])
    problem.y = np.column_stack([1.0 + times, events])
    problem.y[0], problem.model = (0.5, 1.0), "CoxRegression"  # an event that all others outlast
    problem.storage = "csr" if problem.storage in BLOCKS else problem.storage
    params.pop("fit_intercept", None)
    if "penalty_factor" in params:  # an unpenalised column can leave no minimum
        params["penalty_factor"][params["penalty_factor"] == 0.0] = 1.0


def add_starts_and_strata(rng, problem):
    """A start is an earlier row's stop, or 0. The first row's event keeps one rival."""
    stops, rival = problem.y[:, 0], np.flatnonzero(problem.weights)[-1]
    problem.params["ties"] = str(rng.choice(["breslow", "efron"]))
    if rng.random() < 0.75:
        earlier = np.append(0.0, ordered := np.unique(stops))
        back = rng.geometric(rng.choice([0.5, 0.1, 0.02]), len(stops)) - 1
        starts = earlier[np.maximum(ordered.searchsorted(stops) - back, 0)]
        starts[rival] = 0.0
        problem.y = np.column_stack([starts, problem.y])
        problem.traits.append("starts")
    if rng.random() < 0.6:
        problem.strata = rng.integers(rng.choice([2, 5, len(stops) // 2]), size=len(stops))
        problem.strata[rival] = problem.strata[0]
        problem.traits.append("strata")


class PartialLikelihood:
    """Σₖ dₖ log(Σᵢ aₖᵢ exp zᵢ) − Σ eᵢzᵢ over the rows that have weight, with a k for each term."""

    def __init__(self, problem):
        kept = problem.weights > 0
        y, weights = problem.y[kept], problem.weights[kept]
        strata = np.zeros(len(y)) if problem.strata is None else problem.strata[kept]
        starts, stops = y[:, 0] if y.shape[1] == 3 else -np.inf, y[:, -2]
        copies = np.ones(len(y)) if (weights % 1).any() else weights
        shares, deaths, factors = extended(weights) / weights.sum(), [], []
        self._events = shares * y[:, -1]
        for stratum, time in np.unique(np.column_stack([strata, stops])[y[:, -1] == 1], axis=0):
            at_risk = (strata == stratum) & (starts < time) & (time <= stops)
            tied = at_risk & (stops == time) & (y[:, -1] == 1)
            count = int(copies[tied].sum()) if problem.params.get("ties") == "efron" else 1
            for gone in range(count):
                deaths.append(shares[tied].sum() / count)
                left = shares[tied].sum() * (count - gone)
                factors.append(shares * (count * at_risk - gone * tied) / left)
        self._deaths, self._factors = np.array(deaths), np.array(factors)

    def value(self, scores):
        return self._deaths @ log(self._factors @ exp(scores)) - self._events @ scores

    def conic(self, scores):
        """The loss, and the constraints on its logarithms."""
        factors, logs = sp.coo_array(self._factors.astype(float)), cp.Variable(len(self._deaths))
        shares = cp.exp(scores[factors.col] + np.log(factors.data) - logs[factors.row])
        sums = sp.eye_array(factors.shape[0], format="csc")[:, factors.row] @ shares
        return self._deaths.astype(float) @ logs - self._events.astype(float) @ scores, [sums <= 1]
