"""What a fit tells its user: progress bars, and a warning if it stops short."""

import inspect
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from marginfit.problem.certificate import Certificate

Reporter = Callable[[float], None] | None

_SMALLEST_GAP = 1e-16
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


@contextmanager
def gap_bar(name: str, tol: float, n_problems: int, *, shown: bool) -> Iterator[list[Reporter]]:
    """One reporter per problem. The bar fills as the digits of the gap fall from 1 to ``tol``."""
    if not shown:
        yield [None] * n_problems
        return
    from tqdm.auto import tqdm  # only a verbose fit pays for the import

    goal = min(max(tol, _SMALLEST_GAP), 0.5)
    gaps, lock = [1.0] * n_problems, threading.Lock()

    def report(index: int, gap: float) -> None:
        with lock:
            gaps[index] = min(gaps[index], max(gap, 0.0))
            done = sum(math.log(max(each, goal)) / math.log(goal) for each in gaps)
            bar.set_postfix_str(f"gap {max(gaps):.1e}", refresh=False)
            bar.update(min(done, n_problems) - bar.n)

    with tqdm(total=n_problems, desc=name, bar_format=_FORMAT, miniters=0) as bar:
        yield [partial(report, index) for index in range(n_problems)]


@contextmanager
def progress(name: str, total: int, unit: str, *, shown: Any) -> Iterator[Callable[[], None]]:
    """A function that any thread may call to count one more piece of work as done."""
    if not shown:
        yield lambda: None
        return
    from tqdm.auto import tqdm  # only a verbose fit pays for the import

    lock = threading.Lock()

    def advance() -> None:
        with lock:
            bar.update()

    with tqdm(total=total, desc=name, unit=unit) as bar:
        yield advance


def warn_if_short(name: str, certificate: Certificate, tol: float, advice: str) -> None:
    if certificate.converged:
        return
    gap = max(part.relative_gap for part in certificate.parts or [certificate])
    warn_caller(
        f"{name} stopped at a relative duality gap of {gap:.2g}, above tol={tol:g}. {advice}",
        ConvergenceWarning,
    )


def warn_of_short_fits(whose: str, certificates: Sequence[Certificate]) -> None:
    """One warning speaks for all the fits of a search or a calibration."""
    if gaps := [each.relative_gap for each in certificates if not each.converged]:
        warn_caller(
            f"{len(gaps)} of {whose} {len(certificates)} fits stopped short of tol, at relative "
            f"duality gaps of up to {max(gaps):.2g}. Raise max_iter, loosen tol, standardise the "
            "columns or use stronger penalties. A single fit will name the cause.",
            ConvergenceWarning,
        )


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Point at the line that called marginfit, however deep in it the warning arises."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("marginfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
