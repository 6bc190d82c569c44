"""Many labels on text, beside scikit-learn's one-against-rest on the same cores.

python benchmarks/labels.py [--file FILE] [--labels N] [MODEL ...]
"""

import argparse
import time

import numpy as np
from linear_cases import text
from sklearn import linear_model, svm
from sklearn.datasets import load_svmlight_file
from sklearn.multiclass import OneVsRestClassifier

import marginfit

PEERS = {
    "LinearSVC": svm.LinearSVC,
    "LogisticRegression": linear_model.LogisticRegression,
    "RidgeClassifier": linear_model.RidgeClassifier,
}


def draw_labels(X, n_labels):
    """Each follows a tenth of the words, with noise. The k-th is in 30% / k^0.8 of the rows."""
    rng = np.random.default_rng(0)
    shape = X.shape[1], n_labels
    scores = X @ (rng.normal(size=shape) * (rng.random(shape) < 0.1))
    scores += 0.3 * scores.std(axis=0) * rng.normal(size=scores.shape)
    shares = 0.3 / np.arange(1, n_labels + 1) ** 0.8
    return 1 * (scores.argsort(axis=0).argsort(axis=0) >= (1 - shares) * X.shape[0])


def seconds(model, X, Y):
    """After a fit on a few rows, which compiles our loops and starts their workers."""
    few = np.union1d(np.arange(1500), Y.argmax(axis=0))
    model.fit(X[few], Y[few])
    started = time.perf_counter()
    model.fit(X, Y)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(PEERS), metavar="MODEL")
    parser.add_argument("--file", help="rows in LIBSVM's format; by default, generated text")
    parser.add_argument("--labels", type=int, default=100)
    options = parser.parse_args()
    X = load_svmlight_file(options.file)[0] if options.file else text()[0]
    X = type(X)((X.data, X.indices, X.indptr), X.shape)  # 32-bit, as LIBLINEAR needs
    Y = draw_labels(X, options.labels)
    for name in options.models:
        model, peer = getattr(marginfit, name)(), OneVsRestClassifier(PEERS[name](), n_jobs=-1)
        ours, theirs = seconds(model, X, Y), seconds(peer, X, Y)
        same = np.mean(model.predict(X) == peer.predict(X))
        print(
            f"{name}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f} times as fast; "
            f"gap {model.certificate_.relative_gap:.0e}; {same:.3%} of the predictions agree"
        )


if __name__ == "__main__":
    main()
