import re
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin.inference.records import TrainingRecord, Trial
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.bands import CategoryAxis, NumberAxis
from widemargin.preprocessing.pairs import fit_pairs
from widemargin.report.training_plots import plot_training

MARKUP = "</td><img src=x onerror=alert(1)><script>alert(1)</script>$\\x${{7*7}}"


@pytest.fixture
def rows(loans):
    is_bad = (pl.col("outcome") == "bad") ^ (pl.col("age") % 7 == 0)
    return loans.with_columns(
        review=pl.when(is_bad)
        .then(pl.lit("送餐太慢了，很难吃"))
        .otherwise(pl.lit("味道很好，送餐很快")),
        tags=pl.when(is_bad).then(pl.lit("x,y")).otherwise(pl.col("home")),
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a model's report, check that it loads cleanly and fits a phone, and return the page."""

    def open_page(model, source, **options):
        widemargin.write_report(model, source, tmp_path / "report.html", **options)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        problems = []
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda message: problems.append(message))
        page.on(
            "request",
            lambda request: request.resource_type == "document" or problems.append(request),
        )
        page.goto((tmp_path / "report.html").as_uri())
        assert not problems
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    return open_page


def read(path):
    return path.read_text("utf-8")


def titles(page):
    return set(page.locator("figure h3").all_inner_texts())


def test_a_credit_model(open_report, loans):
    model = widemargin.train(loans, "outcome", cost={"bad": 5})
    page = open_report(model, loans, by="home")
    assert titles(page) >= {
        "ROC curve",
        "Calibration",
        "Cost",
        "Convergence",
        "Regularisation path",
        "debt",
        "home",
    }
    for text in (
        f"{model.evaluate(loans).mean_cost:.4f}",
        "lower bound",
        "By home",
        ", predicted ",
        "Score bands",
        "Ratio to the highest",
        "Score PSI",
    ):
        assert text in page.inner_text("body")


def test_pairs_special_codes_skewed_columns_and_long_names(open_report, loans):
    name = "NumberOfTime30-59DaysPastDueNotWorse"
    rows = loans.select(
        (pl.col("debt") / 4).exp().alias(name),
        pl.col("home") + MARKUP,
        "outcome",
        age=pl.when(pl.col("age") > 75).then(999.0).otherwise("age"),
    )
    model = widemargin.train(rows, "outcome", special={"age": 999}, parameters={"C": 1})
    age = NumberAxis(model.encoder.numbers[1], np.array([40.0]))
    home = CategoryAxis(model.encoder.categories[0], np.array([0, 1, 1]))
    encoder = replace(model.encoder, pairs=fit_pairs(rows, [(age, home)]))
    coef = np.zeros((1, encoder.n_features))
    coef[0, -2] = 1  # the special code, with the first home
    predictor = LinearModel(coef, np.zeros(1))
    model = replace(model, encoder=encoder, predictor=predictor, online_state=None)
    page = open_report(model, rows)

    def caption(title):
        return page.locator(f"figure:has(img[alt='{title}']) figcaption").inner_text()

    assert "logarithmic" in caption(name)
    assert "logarithmic" not in caption("age")
    assert "special codes" in caption("age")
    cells = page.locator(".grid tr:has(th[scope=row]) td").all_inner_texts()
    assert np.flatnonzero(np.array(cells, float)).tolist() == [4]
    assert page.locator("script, img[src=x]").count() == 0
    for place in (".bars th", "figure h3"):
        assert page.locator(place, has_text=name).bounding_box()["height"] < 25  # one line


@pytest.mark.parametrize("ignore", [(), "loan_id"])
def test_a_mistake_shows_its_id_if_the_file_has_it(loans, tmp_path, ignore):
    rows = loans.with_columns(loan_id=pl.format("L{}", pl.int_range(pl.len()) + 7001))
    model = widemargin.train(rows, "outcome", ignore=ignore, parameters={"C": 1})
    widemargin.write_report(model, rows, tmp_path / "a.html")
    found = re.findall(r"Row (\d+) \(<bdi>loan_id</bdi> = <bdi>L(\d+)", read(tmp_path / "a.html"))
    assert {int(name) - int(row) for row, name in found} == {7000}
    widemargin.write_report(model, loans, tmp_path / "a.html")
    assert "<bdi>loan_id" not in read(tmp_path / "a.html")


def test_a_model_of_chinese_text(open_report, rows):
    page = open_report(
        widemargin.train(rows["review", "outcome"], "outcome", types={"review": "text"}), rows
    )
    assert "难吃" in page.locator(".bars th").all_inner_texts()


def test_a_regression(open_report, loans):
    assert titles(open_report(widemargin.train(loans, "debt"), loans)) >= {
        "Predictions",
        "Errors",
        "age",
    }


def test_markup_in_the_data_is_escaped(open_report, loans):
    rows = loans.with_columns(pl.col("home", "outcome") + MARKUP).rename(lambda name: name + MARKUP)
    page = open_report(widemargin.train(rows, 4), rows, by=2)
    assert page.locator("script, img[src=x]").count() == 0
    assert f"rent{MARKUP}" in page.locator(".bars th").all_inner_texts()
    assert page.title().startswith(f"outcome{MARKUP}")


@pytest.mark.parametrize(
    ("learner", "target"),
    [
        *((name, "home") for name in ("svm", "knn", "adaboost", "perceptron", "network", "auto")),
        ("kernel-regression", "debt"),
        ("logistic", "tags"),
    ],
)
def test_every_kind_of_model_has_a_page(rows, tmp_path, learner, target):
    rows = rows.drop({"tags"} - {target})
    model = widemargin.train(rows, target, model=learner)
    assert widemargin.write_report(model, rows, tmp_path / "a.html") == model.evaluate(rows)
    assert "Importance of each column" in read(tmp_path / "a.html")


def test_libsvm_and_hashed_models_have_a_page(noisy, loans, tmp_path):
    dump_svmlight_file(*noisy(), str(tmp_path / "rows"), zero_based=False)
    widemargin.learn(tmp_path / "hashed.wm", loans, "outcome")
    cases = [
        (widemargin.train(tmp_path / "rows"), tmp_path / "rows"),
        (widemargin.load(tmp_path / "hashed.wm"), loans[:1]),
    ]
    for model, source in cases:
        assert np.isfinite(widemargin.write_report(model, source, tmp_path / "a.html").brier)
        assert str(tmp_path) not in read(tmp_path / "a.html")


@pytest.mark.parametrize(
    ("grid", "name"),
    [
        ([{}, {}], None),  # a kernel SVM with nothing to tune, on a sample and then on all the rows
        ([{}, {"solver": "low_rank"}], None),
        ([{"C": 1, "rounds": 0}, {"C": 1, "rounds": 1}], "rounds"),
        ([{"weighting": "idf"}, {"weighting": "naive-bayes"}], "weighting"),
    ],
)
def test_the_path_is_drawn_along_a_parameter_that_was_tuned(grid, name):
    trials = tuple(Trial(parameters, 0.5) for parameters in grid)
    plots = plot_training(TrainingRecord("svm", 10, grid[-1], trials, None, None))
    assert [f"for each {name}" in plot.caption for plot in plots] == [True] * bool(name)
