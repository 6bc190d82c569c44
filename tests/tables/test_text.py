"""Free text as features."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.business import reviews
from fixtures.orchard import run
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import marginfit as mf


def test_text_is_scikit_learns_tf_idf_and_stays_sparse(tmp_path):
    frame = reviews()
    frame.to_csv(tmp_path / "reviews", index=False)
    outcome = run("fit", tmp_path / "reviews", "-p", 2, "-o", tmp_path / "m")
    assert "review (TF-IDF of 15 words)" in outcome.out
    model = mf.load(tmp_path / "m")
    X = model.transform(frame)
    assert sp.issparse(X)
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(frame.review)
    assert_allclose(X[:, 1:].toarray(), expected.toarray())
    new = pd.DataFrame({"review": ["So NOISY!", "Spotless.", None], "nights": 2})
    assert list(model.predict(new)[:2]) == ["cross", "glad"]
    assert model.reasons(new, 1).reason_1_value[:2].tolist() == ["noisy", "spotless"]
    assert len(model.predict(new[2:])) == 1


@pytest.mark.parametrize("word", ["NULL", " n/a", "NaN", "not given"])
def test_a_word_for_missing_is_an_empty_text(word):
    frame = reviews()
    y, absent = frame.pop("mood"), np.arange(len(frame)) % 4 == 0
    frame.loc[[1, 2], "review"] = "a null result was not given"
    worded, empty = (frame.assign(review=frame.review.mask(absent, gap)) for gap in (word, None))
    one, other = (
        mf.TableClassifier(p=2, C=1, missing="not given").fit(each, y).model_
        for each in (worded, empty)
    )
    assert "review: “null”" in one.get_feature_names_out()
    assert_allclose(one.transform(worded).toarray(), other.transform(empty).toarray())
