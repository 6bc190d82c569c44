"""The route to kernels on many rows, as the manual gives it."""

import numpy as np
import pytest
from fixtures.blocks import assert_same_optimum, dense
from sklearn.datasets import make_circles
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import marginfit as mf

X, y = make_circles(2000, noise=0.12, factor=0.5, random_state=0)


def test_with_every_row_a_landmark_the_optimum_is_the_exact_kernels():
    rows, labels = X[:80], y[:80]
    route = make_pipeline(Nystroem(gamma=8.0, n_components=80), mf.LinearSVC(p=1.5))
    exact = mf.SVC(gamma=8.0, p=1.5, tol=1e-8).fit(rows, labels)
    primal = route.fit(rows, labels)[-1].certificate_.primal
    assert primal == pytest.approx(exact.certificate_.primal, rel=1e-6)


def test_the_certificate_is_for_the_approximated_kernel():
    features = Nystroem(gamma=8.0, n_components=15, random_state=0).fit_transform(X[:300])
    ours = mf.LinearSVC(p=2).fit(features, y[:300]).certificate_
    approximated = mf.SVC(kernel="precomputed", p=2, tol=1e-8).fit(features @ features.T, y[:300])
    assert ours.primal == pytest.approx(approximated.certificate_.primal, rel=1e-6)
    assert mf.SVC(gamma=8.0, p=2).fit(X[:300], y[:300]).certificate_.primal < 0.95 * ours.dual


def test_features_of_a_sample_are_mapped_over_blocks_that_are_not_held(memory_for):
    memory_for(0)
    blocks = dense(X, (500, 700, 800))
    nystroem = Nystroem(gamma=2.0, n_components=40, random_state=0).fit(blocks[::10].compute())
    chunks = blocks.chunks[0], nystroem.n_components
    features = blocks.map_blocks(nystroem.transform, chunks=chunks, meta=np.empty((0, 0)))
    model = mf.LinearSVC().fit(features, y)
    assert_same_optimum(model, nystroem.transform(X), y)
    assert model.score(features, y) > mf.SVC(gamma=2.0).fit(X, y).score(X, y) - 0.01
