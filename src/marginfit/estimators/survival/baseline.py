"""The baseline hazard of each stratum, summed over time."""

from typing import NamedTuple

import numpy as np

from marginfit.runtime.arrays import Floats, Indices


class Baseline(NamedTuple):
    """Event times in order of stratum and then of time, each with the logarithm of its hazard."""

    times: Floats
    strata: Indices
    logs: Floats

    def log_cumulative(self, strata: Indices, times: Floats) -> Floats:
        """For each row's stratum, up to and at some times: the same for all, or a line for each."""
        result = np.empty((len(strata), times.shape[-1]))
        order = strata.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            own = slice(*self.strata.searchsorted([strata[rows[0]], strata[rows[0]] + 1]))
            sums = np.append(-np.inf, np.logaddexp.accumulate(self.logs[own]))
            wanted = times if times.ndim == 1 else times[rows]
            result[rows] = sums[self.times[own].searchsorted(wanted, "right")]
        return result
