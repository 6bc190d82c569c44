"""What ``explain`` returns."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from marginfit.insight.findings import Findings
from marginfit.insight.gallery import gallery
from marginfit.insight.page.render import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Report(Findings):
    """What the penalty did to one fitted model. A part that does not apply is None.

    With several classes or targets, the tables of columns and directions have an outer index
    level, ``output``, and a number that differs between outputs is a dict.

    Attributes
    ----------
    coefficients : DataFrame
        By column: ``weight``; ``effect``, which is the weight times the column's standard
        deviation; and under an L2 penalty with a complete spectrum, the weight ``before`` it.
        exp(weight) is given as a ``rate_ratio``, ``odds_ratio`` or ``hazard_ratio`` where it is
        one. A relaxed model also has its ``penalised`` weight.
    shrinkage : DataFrame
        By eigenvector of the loss's Hessian: its ``eigenvalue`` Λ, the ``share`` Λ/(Λ + λ) that
        it keeps, the weights' component ``before`` and ``after``, and its ``leading_column``.
    directions : DataFrame
        The eigenvectors, such that ``directions @ shrinkage.after`` are the weights.
    degrees_of_freedom : float
        The sum of all shares.
    thresholds : DataFrame
        By column: ``weight``; ``freed``, its best value with no penalty while the other weights
        keep their fitted values; ``threshold``, λ/Hⱼⱼ; the ``share`` that an L2 part then keeps;
        whether it was ``dropped``, and if so its ``nearness`` to entering, from 0 to 1.
    margins : DataFrame
        By row of an SVM: ``label`` and ``margin``, or ``target`` and ``residual``; ``slack``;
        ``alpha``; and ``cost``, which is C times the row's weight. With several classes, these
        are of the ``problem`` in which the row has its least margin.
    prior : Gaussian, Laplace or their product
        That under which the fitted weights are the most probable.
    noise_std : float
        For least squares, the noise that goes with ``prior``.
    brier_score : dict
        For Cox's model, the ``horizon``, and the mean squared error of the chance of an event
        by then, for the ``model`` and for a ``baseline`` that gives all rows one chance.
    calibration : DataFrame
        By group of rows, that chance as ``predicted`` and as ``observed``.
    proportional_hazards : DataFrame
        By column in use, for up to 300: the ``change`` of its ``weight`` from the first event to
        the last, and the ``chi_squared`` and ``p_value`` of a test that there is none.
    certificate : Certificate
    notes : dict of str
        For each part, whether it is exact or approximate for this model, and why.
    """

    def __repr__(self) -> str:
        parts = ("coefficients", "shrinkage", "thresholds", "margins", "prior")
        present = ", ".join(part for part in parts if getattr(self, part) is not None)
        return f"<Report on {type(self._setting.model).__name__}: {present}>"

    @property
    def plots(self) -> list[str]:
        """The names that ``plot`` takes for this model."""
        return list(gallery(self))

    def plot(self, name: str, ax: Axes | None = None) -> Axes:
        """Draw one of ``plots`` on matplotlib axes, by default those of a new figure."""
        pictures = gallery(self)
        if name not in pictures:
            raise ValueError(f"This report has no plot {name!r}. Use one of {list(pictures)}.")
        if ax is None:
            from matplotlib import pyplot  # it picks a backend, which a page has no need of

            ax = pyplot.figure(layout="constrained").add_subplot()
        pictures[name](self, ax)
        return ax

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str | None = None
    ) -> str:
        """One self-contained page, which is also written to ``path`` if that is given."""
        page = render(self, "page.html", title)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return render(self, "report.html", None)
