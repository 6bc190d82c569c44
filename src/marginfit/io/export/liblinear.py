"""LIBLINEAR's model file. Scaling, calibration and thresholds are all folded into the weights."""

from pathlib import Path

import numpy as np

from marginfit.io.export.decision import Decision
from marginfit.io.export.numbering import Numbering, line
from marginfit.io.export.predictor import Exported, Predictor
from marginfit.runtime.arrays import Floats

# LIBLINEAR normalises the sigmoids of several scores, and far below 0 a sigmoid is an exponential.
# With all scores lowered this much it computes our softmax, and exp(−score) is still finite.
_SOFTMAX_SHIFT = 600.0


def to_liblinear(model: Predictor, path: Path) -> Exported:
    numbering, decision = Numbering.of(model), model.decision
    table = np.column_stack(model.scaling.fold(*model.linear_weights()))
    if decision is None:
        header = line("solver_type L2R_L2LOSS_SVR") + line("nr_class 2")
    else:
        solver, table = _classifier(decision, table)
        # Of two labels, a positive score speaks for the first.
        labels = numbering.labels[::-1] if decision.is_binary else numbering.labels
        header = line("solver_type", solver) + line("nr_class", len(labels)) + line("label", labels)
    header += line("nr_feature", numbering.indices[-1]) + line("bias 1") + line("w")
    # Every index has a line, and the bias has the last.
    unused = line([0] * len(table))
    skipped = [*(np.diff(numbering.indices, prepend=0) - 1), 0]
    lines = (unused * int(gap) + line(row) for gap, row in zip(skipped, table.T, strict=True))
    # As in LIBLINEAR's own files. Its ports to Java, C# and Go end a weight only at a space.
    weights = "".join(lines).replace("\n", " \n")
    return Exported({path: (header + weights).encode()}, numbering.notes)


def _classifier(decision: Decision, table: Floats) -> tuple[str, Floats]:
    """In prediction, the solver's name says only whether the scores give probabilities."""
    table[:, -1] += decision.winner.bias
    if decision.log_odds is None or not decision.names_the_likeliest:
        return "L2R_L2LOSS_SVC", table
    table *= decision.log_odds.slope
    if not decision.is_binary:
        table -= table.mean(axis=0)  # so that the highest score is not below 0
        table[:, -1] -= _SOFTMAX_SHIFT
    return "L2R_LR", table
