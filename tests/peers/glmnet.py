"""The data for the page's glmnet lines. ``python -m peers.glmnet`` stores R's answers for them.

Run it from ``tests/`` when a line changes. It needs ``Rscript`` with glmnet (r-cran-glmnet).
"""

import json
import subprocess
from pathlib import Path

import numpy as np
from peers.page import table
from sklearn.datasets import load_diabetes

STORED = Path(__file__).with_name("glmnet.json")
FITS, PATHS = table("glmnet(x, y, lambda = lam, ...)"), table("glmnet")
SHOWN = 12  # rows, which are more than the weights


def variables(line):
    X, amount = (each[:150] for each in load_diabetes(return_X_y=True, scaled=False))
    X = (X - X.min(axis=0)) / X.std(axis=0) * np.linspace(0.5, 2.0, X.shape[1])
    rows = np.arange(len(X))
    targets = {
        "mgaussian": np.column_stack([amount / 30, np.log(amount)]),
        "binomial": (amount > 140).astype(int),
        "multinomial": np.digitize(amount, [100, 180]),
        "poisson": amount // 50,
        "cox": np.column_stack([amount + rows / 1000, rows % 4 > 0]),
    }
    y = next((y for family, y in targets.items() if family in line), amount / 30)
    return {
        "X": X,
        "y": y,
        "n": len(X),
        "d": X.shape[1],
        "std_y": y.std(),
        "lam": 0.03,
        "share": 0.3,
        "row_weights": 1.0 + rows % 3,
        "offsets": np.cos(rows),
        "factors": np.arange(X.shape[1]) % 4,
        "grid": np.geomspace(2.0, 0.002, 25),
        "folds": 1 + rows % 5,
    }


def in_r(code, line):
    def literal(value):
        numbers = f"c({', '.join(map(str, np.ravel(value).tolist()))})"
        return f"matrix({numbers}, {len(value)}, byrow = TRUE)" if np.ndim(value) == 2 else numbers

    program = [
        "suppressMessages(library(glmnet))",
        "glmnet.control(epsnr = 1e-14, mxitnr = 1000)",
        *(
            f"{name.lower()} <- {literal(value)}".replace(",", ",\n")
            for name, value in variables(line).items()
        ),
        'colnames(y) <- c("time", "status")' * ("cox" in line),
        f"cat(format({code}, digits = 10))",
    ]
    printed = subprocess.check_output(["Rscript", "-"], input="\n".join(program), text=True)
    return list(map(float, printed.split()))


def main():
    settings = "thresh = 1e-22, maxit = 1e7, standardize = FALSE"
    answers = {}
    for line, _ in FITS:
        own = settings.removesuffix(", standardize = FALSE") if "standardize" in line else settings
        fit = f"glmnet(x, y, lambda = lam, {line}, {own})"
        kind = "link" if "cox" in line else "response"
        predicted = f'predict({fit}, x[1:{SHOWN}, ], type = "{kind}", newoffset = rep(0, {SHOWN}))'
        answers[line] = in_r(predicted, line)
    for line, _ in PATHS:
        answers[line] = in_r(line.replace("(x, y", f"(x, y, {settings}"), line)[:SHOWN]
    lines = (f" {json.dumps(line)}: {json.dumps(values)}" for line, values in answers.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
