"""The one rule that chooses among solvers."""

from collections.abc import Sequence

from marginfit.solvers.base import Kind, Solver


def ranked(
    solvers: Sequence[Solver[Kind]], problem: Kind, only: str | None = None
) -> list[Solver[Kind]]:
    """The cheapest solver, then each next cheapest that is more robust than all before it.

    Of two that cost the same, the earlier runs first. A test can ask for ``only`` one, by name.
    """
    candidates = [solver for solver in solvers if solver.accepts(problem)]
    chosen: list[Solver[Kind]] = []
    for solver in sorted(candidates, key=lambda each: each.cost(problem)):
        is_wanted = only is None or solver.name == only
        if is_wanted and not (chosen and solver.robustness <= chosen[-1].robustness):
            chosen.append(solver)
    if not chosen:
        raise ValueError(f"No solver{f' named {only!r}' if only else ''} accepts this problem.")
    return chosen
