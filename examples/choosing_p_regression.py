"""Which p should I use for a quantity? Test R² of SVR by slack exponent.

    python examples/choosing_p_regression.py [--splits 15] [FILE ...]

It uses Friedman's first function under three kinds of noise, scikit-learn's diabetes data, and any
files in LIBSVM format. Every p sees the same splits and folds.
"""

import argparse
from pathlib import Path

import numpy as np
from choosing_p import C_GRID, EXPONENTS, FOLDS, TEST_SHARE, mean_and_error
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, scale

from marginfit import SVR, PathCV
from marginfit.io import read_libsvm

MOST_ROWS, EPSILONS = 1000, [0.05, 0.4]
# Each has variance 1.
NOISES = {
    "uniform": lambda random, n: random.uniform(-np.sqrt(3.0), np.sqrt(3.0), n),
    "Gaussian": lambda random, n: random.normal(size=n),
    "Student's t, 3 degrees": lambda random, n: random.standard_t(3, n) / np.sqrt(3.0),
}


def generated(noise):
    """Splits whose test rows have no noise."""

    def split(seed):
        X, y = datasets.make_friedman1(MOST_ROWS, 5, random_state=seed)
        X_train, X_test, y_train, y_test = train_test_split(
            X, scale(y), test_size=TEST_SHARE, random_state=seed
        )
        y_train += 0.5 * noise(np.random.default_rng(seed), len(y_train))
        return X_train, X_test, y_train, y_test

    return split


def real(X, y):
    def split(seed):
        rows = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
        return train_test_split(X[rows], scale(y)[rows], test_size=TEST_SHARE, random_state=seed)

    return split


def scores_of(split, n_splits):
    """R² in percent, of shape (exponents, splits)."""
    scores = np.empty((len(EXPONENTS), n_splits))
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = split(seed)
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        for row, p in enumerate(EXPONENTS):
            model = SVR(p=p, tol=1e-3, n_jobs=1)
            search = PathCV(model, {"C": C_GRID, "epsilon": EPSILONS}, cv=FOLDS)
            scores[row, seed] = 100.0 * search.fit(X_train, y_train).score(X_test, y_test)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--splits", type=int, default=15)
    options = parser.parse_args()
    splits = {f"generated, {name}": generated(noise) for name, noise in NOISES.items()}
    splits["diabetes"] = real(*datasets.load_diabetes(return_X_y=True))
    for path in options.files:
        X, y = read_libsvm(path)
        splits[path.name] = real(X.toarray(), y)
    print("| data | R² at p = 1, % | p = 1.5 | p = 2 | p = 3 |", "| --- " * 5 + "|", sep="\n")
    for name, split in splits.items():
        scores = scores_of(split, options.splits)
        cells = ["{:.1f} ± {:.1f}".format(*mean_and_error(scores[0]))]
        cells += ["{:+.1f} ± {:.1f}".format(*mean_and_error(row - scores[0])) for row in scores[1:]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
