"""A table model's report: its order, and its layout in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from fixtures.business import claims, reviews, takings

import marginfit as mf

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=\"this.id='ran'\">" + "W" * 60
# Frames give exact widths, which a browser's window does not go down to.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    injected: page.querySelectorAll("script, #ran, img:not([src^=data])").length,
    drawn: [...page.images].every(image => image.naturalWidth > 0),
    overview: page.querySelector(".overview").getBoundingClientRect().bottom,
    text: page.body.innerText})))</script>"""


@pytest.fixture(scope="module")
def page():
    frame = reviews()
    X = frame.drop(columns="mood").rename(columns={"review": MARKUP})
    X[MARKUP] += " <script>alert(1)</script>"
    y = frame.mood.replace({"glad": "</td><b id=ran>$x$"}).rename("</title>mood")
    return mf.explain(mf.TableClassifier(p=2).fit(X, y), X, y).to_html()


@pytest.fixture(scope="module")
def page_with_terms():
    random = np.random.default_rng(0)
    X = pd.DataFrame({MARKUP: random.random(900), "day": pd.date_range("2020-01-01", periods=900)})
    X["kind"] = random.choice(["</td><b id=ran>$x$", "b", "c"], 900)
    score = np.sin(6 * X[MARKUP]) + 2 * (X["kind"] == "b") * X[MARKUP] + np.sin(X.index / 100)
    y = pd.Series(random.poisson(np.exp(score)), name="</title>claims")
    model = mf.TableRegressor(model="poisson", terms="pairs", folds=2).fit(X, y)
    return mf.explain(model, X, y).to_html()


def test_a_model_with_curves_is_shown_term_by_term(page_with_terms):
    order = re.findall(r'<section class="([\w-]+)"', page_with_terms)
    assert {"terms", "rating", "actual-expected", "smoothing"} <= set(order)
    assert "coefficients" not in order
    assert re.search(r"keeps [\d.]+ degrees of freedom", page_with_terms)
    assert "add together, beyond their own effects" in page_with_terms


@pytest.mark.parametrize(
    "options",
    [{"event": "ended"}, {"quantile": 0.8}, {"penalty": "l1"}, {"classes": 3}],
    ids=str,
)
def test_each_family_with_curves_has_a_page(options):
    random, options = np.random.default_rng(0), dict(options)
    X = pd.DataFrame({"age": random.random(300), "ended": random.integers(0, 2, 300)})
    y = random.exponential(np.exp(2 * np.sin(6 * X["age"].to_numpy())))
    kind = mf.TableRegressor
    if n_classes := options.pop("classes", None):
        kind, y = mf.TableClassifier, y.argsort().argsort() * n_classes // 300
    page = mf.explain(kind(terms="curves", folds=2, **options).fit(X, y), X, y).to_html()
    for chart in ("effect of age", "actual and expected by age", "smoothing of age"):
        assert f'alt="Chart: {chart}"' in page


def test_the_level_of_missing_cells_is_named_on_the_page():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"kind": random.choice(["a", "b", None], 300), "age": random.random(300)})
    y = random.poisson(np.exp(2 * X["kind"].isna() * X["age"]))
    model = mf.TableRegressor(model="poisson", terms="pairs", folds=2).fit(X, y)
    assert model.summary_["terms"]["pairs"]
    assert ">(missing)" in mf.explain(model, X, y).to_html()


def test_a_column_may_be_named_like_a_pair():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "a × b"])
    y = X["a"] * X["b"] + X["a × b"] + random.normal(0, 0.1, 200)
    model = mf.TableRegressor(terms="pairs", folds=2).fit(X, y)
    assert "a × b" in model.summary_["terms"]["pairs"]
    assert "“a × b” has 65 knots" in mf.explain(model, X, y).to_html()


def test_the_scores_come_first_and_the_certificate_last(page):
    order = re.findall(r'<section class="([\w-]+)"', page)
    assert (order[:2], order[-1]) == (["held-out", "stability"], "certificate")
    charts = re.findall(r'alt="Chart: ([\w ]+)"', page)
    assert charts[:5] == ["roc", "precision and recall", "calibration", "lift", "stability"]
    assert page.index("ROC AUC") < page.index("What drives it") < page.index("<section")


def test_the_drivers_are_those_of_the_positive_class():
    frame = claims(600)[0]
    X, y = frame[["amount"]], frame.verdict
    report = mf.explain(mf.TableClassifier(C=1, threshold=0.1, folds=2).fit(X, y), X, y)
    drivers = report._overview.tables[1]
    assert "fraud" in drivers.caption
    assert drivers.lines[0][1].startswith("+")


def test_a_useless_model_says_so_first():
    shop = takings(100)
    X, y = shop[["staff"]], shop.takings.to_numpy()[::-1]
    with pytest.warns(UserWarning, match="no better than the baseline"):
        model = mf.TableRegressor().fit(X, y)
    page = mf.explain(model, X, y).to_html()
    assert re.search(r"</h1>\s*<p[^>]*>The model does no better than the baseline", page)
    assert 'alt="Chart: residuals"' in page


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
@pytest.mark.parametrize("kind", ["page", "page_with_terms"])
def test_it_fits_wide_and_narrow_screens_and_markup_stays_text(request, kind, tmp_path):
    page = request.getfixturevalue(kind)
    frames = (
        f'<iframe width={w} height=800 srcdoc="{html.escape(page)}"></iframe>' for w in (1280, 360)
    )
    (path := tmp_path / "frames.html").write_text(
        f"<meta charset=utf-8>{MEASURE}{''.join(frames)}", "utf-8"
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    wide, narrow = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.S)[1]))
    for found in (wide, narrow):
        assert (found["overflow"], found["injected"], found["drawn"]) == (0, 0, True)
        assert all(
            text in found["text"] for text in (MARKUP[:35], "</td><b id=ran>$x$", "</title>")
        )
    assert wide["overview"] < 800
