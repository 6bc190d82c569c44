"""Which p should I use? Test error of SVC by slack exponent, on clean and on flipped labels.

    python examples/choosing_p.py [--splits 15] [--picture docs/images/choosing-p.png] [FILE ...]

Without files it uses three datasets that scikit-learn bundles. A file is in LIBSVM format.
Every p sees the same splits, flips and folds, so differences between them are paired.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler

from marginfit import SVC
from marginfit.io import read_libsvm

EXPONENTS = (1.0, 1.5, 2.0, 3.0)
FLIPPED_SHARES = (0.0, 0.2)
C_GRID = np.geomspace(0.01, 100.0, 5)
FOLDS, TEST_SHARE = 3, 0.3


def bundled():
    X, digit = datasets.load_digits(return_X_y=True)
    return {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "digits, odd or even": (X, digit % 2),
    }


def flip(y, share, random):
    """The labels, with a share of them changed to another class at random."""
    classes, codes = np.unique(y, return_inverse=True)
    rows = random.choice(len(y), round(share * len(y)), replace=False)
    codes[rows] += random.integers(1, len(classes), len(rows))
    return classes[codes % len(classes)]


def tuned(p, X, y, seed):
    """An RBF SVC with the C that cross-validates best on the labels as given, flips and all."""
    accuracy = np.zeros(len(C_GRID))
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(X, y):
        model = SVC(p=p, tol=1e-3, warm_start=True, n_jobs=1)
        for index, C in enumerate(C_GRID):
            accuracy[index] += model.set_params(C=C).fit(X[train], y[train]).score(X[test], y[test])
    return SVC(p=p, C=C_GRID[accuracy.argmax()]).fit(X, y)


def errors_of(X, y, n_splits):
    """Percent of true test labels missed, of shape (flipped shares, exponents, splits)."""
    errors = np.empty((len(FLIPPED_SHARES), len(EXPONENTS), n_splits))
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=TEST_SHARE, stratify=y, random_state=seed
        )
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        for row, share in enumerate(FLIPPED_SHARES):
            labels = flip(y_train, share, np.random.default_rng(seed))
            for column, p in enumerate(EXPONENTS):
                model = tuned(p, X_train, labels, seed)
                errors[row, column, seed] = 100.0 * (1.0 - model.score(X_test, y_test))
    return errors


def mean_and_error(values):
    return values.mean(axis=-1), values.std(axis=-1, ddof=1) / np.sqrt(values.shape[-1])


def table_rows(name, errors):
    """The error at p = 1, then how much each other p adds to it, with standard errors."""
    for share, block in zip(FLIPPED_SHARES, errors, strict=True):
        cells = ["{:.2f} ± {:.2f}".format(*mean_and_error(block[0]))]
        cells += ["{:+.2f} ± {:.2f}".format(*mean_and_error(row - block[0])) for row in block[1:]]
        yield f"| {name} | {share:.0%} | {' | '.join(cells)} |"


def draw(results, path):
    figure = Figure(figsize=(3.2 * len(results), 3.3), layout="constrained")
    axes = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (name, errors) in zip(axes, results.items(), strict=True):
        for share, block, marker in zip(FLIPPED_SHARES, errors, "os", strict=True):
            label = f"{share:.0%} of training labels flipped" if share else "clean labels"
            panel.errorbar(EXPONENTS, *mean_and_error(block), marker=marker, capsize=3, label=label)
        panel.set(title=name, xlabel="slack exponent p", xticks=EXPONENTS, ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("test error, % (± standard error)")
    labelled = axes[0].get_legend_handles_labels()
    figure.legend(*labelled, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--splits", type=int, default=15)
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    data = {path.name: read_libsvm(path) for path in options.files} or bundled()
    print(
        "| data | flipped | error at p = 1, % | p = 1.5 | p = 2 | p = 3 |",
        "| --- " * 6 + "|",
        sep="\n",
    )
    results = {}
    for name, (X, y) in data.items():
        results[name] = errors_of(X.toarray() if options.files else X, y, options.splits)
        print(*table_rows(name, results[name]), sep="\n", flush=True)
    if options.picture:
        draw(results, options.picture)


if __name__ == "__main__":
    main()
