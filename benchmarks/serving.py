"""Time ``predict`` on one row, beside scikit-learn: ``python benchmarks/serving.py``."""

import timeit

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model, svm

import marginfit as mf


def main():
    random = np.random.default_rng(0)
    dense = random.normal(size=(600, 30))
    text = sp.random_array((600, 170_000), density=1e-3, format="csr", rng=0)
    for storage, X in (("dense", dense), ("sparse", text)):
        for name, library, n_classes in (
            ("LogisticRegression", linear_model, 2),
            ("LogisticRegression", linear_model, 20),
            ("Ridge", linear_model, 2),
            ("SVC", svm, 2),
        ):
            y, row, times = np.arange(600) % n_classes, X[:1], []
            for source in (mf, library):
                model = getattr(source, name)(tol=0.1).fit(X, y)
                model.predict(row)
                times.append(min(timeit.repeat(lambda: model.predict(row), number=30)) / 30)  # noqa: B023
            ours, theirs = (1e6 * each for each in times)
            print(f"{name}, {n_classes} classes, {storage}: {ours:.0f} µs against {theirs:.0f} µs")


if __name__ == "__main__":
    main()
