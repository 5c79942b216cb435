"""What `evaluate` tells a lender: ranking metrics, score bands, the cut-off and approval rates."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp, norm
from sklearn.metrics import log_loss, roc_auc_score

import widemargin
from widemargin.cli.main import run
from widemargin.metrics.intervals import SampleDesign, ks_and_interval


@pytest.fixture(scope="module")
def book():
    """Loans with few distinct values, so that many scores are tied."""
    random = np.random.default_rng(0)
    lates = random.integers(0, 12, 2000)
    sex = random.choice(["f", "m"], 2000)
    is_bad = random.random(2000) < 0.02 + 0.02 * lates + 0.1 * (sex == "m")
    columns = {"lates": lates, "sex": sex, "outcome": np.where(is_bad, "bad", "good")}
    return pl.DataFrame(columns | {"n": random.integers(0, 4, 2000)})


@pytest.fixture(scope="module")
def model(book):
    return widemargin.train(book.drop("n"), "outcome", cost={"bad": 4}, points="600:50:20")


def test_weights_count_as_copies_in_the_log_loss_ks_and_gini(model, book):
    copies = book[np.arange(len(book)).repeat(book["n"])]
    p = model.predict_proba(copies)[:, 0].round(6)
    is_bad = (copies["outcome"] == "bad").to_numpy()
    for metrics in (model.evaluate(copies), model.evaluate(book, weight="n")):
        assert metrics.log_loss == pytest.approx(log_loss(is_bad, p), abs=1e-5)
        assert metrics.baseline_log_loss == pytest.approx(log_loss(is_bad, 0 * p + is_bad.mean()))
        assert metrics.ks == pytest.approx(ks_2samp(p[is_bad], p[~is_bad]).statistic, abs=1e-3)
        assert metrics.gini == pytest.approx(2 * roc_auc_score(is_bad, p) - 1, abs=1e-3)


@pytest.mark.parametrize("shift", [0, 1.5])
def test_the_interval_of_ks_covers_it_even_without_signal(shift):
    random = np.random.default_rng(0)
    is_positive = np.arange(400) < 80
    design = SampleDesign.independent(400)
    draws = random.normal(shift * is_positive, size=(400, 400))
    low, high = np.transpose([ks_and_interval(is_positive, row, design)[1] for row in draws])
    truth = 2 * norm.cdf(shift / 2) - 1
    assert np.mean((low <= truth) & (truth <= high)) > 0.92
    assert (high - low).max() < 0.35


def test_each_band_says_what_its_cut_off_approves(model, book):
    bands = model.evaluate(book, weight="n").bands
    p = model.predict_proba(book)[:, 0]
    is_bad = (book["outcome"] == "bad").to_numpy()
    weights = book["n"].to_numpy()
    assert 5 <= len(bands) <= 10
    assert sum(band.rows for band in bands) == np.count_nonzero(weights)
    for band in bands:
        approved = p <= band.probability + 1e-12
        assert band.approval_rate == pytest.approx(np.average(approved, weights=weights))
        assert band.approved_event_rate == pytest.approx(
            np.average(is_bad, weights=weights * approved)
        )
        assert band.events_declined == pytest.approx(
            np.average(~approved, weights=weights * is_bad)
        )
        odds = (1 - band.probability) / band.probability
        assert band.score == pytest.approx(600 + 20 * np.log2(odds / 50))


@pytest.mark.parametrize(
    "options",
    [
        {"cost": {"bad": 4}},
        {"cost": {"bad": 4}, "positive": "good"},
        {"max_false_positives": {"bad": 0.2}},
        {"max_false_positives": {"good": 0.5}},
        {"max_false_positives": {"bad": 0.2}, "cost": {"bad": 9}},
        {"max_false_positives": {"good": 0.9}, "cost": {"bad": 9}},
    ],
)
def test_the_threshold_is_where_the_rule_decides(book, options):
    model = widemargin.train(book.drop("n"), "outcome", parameters={"C": 1}, **options)
    metrics = model.evaluate(book)
    p = model.predict_proba(book)[:, model.classes_.tolist().index(metrics.event)]
    assert metrics.event == options.get("positive", "bad")
    assert 0 < metrics.approval_rate < 1
    assert np.array_equal(model.predict(book) == metrics.event, p > metrics.threshold)


def test_approval_rates_are_compared_with_the_highest(model, book):
    approved = model.predict(book) == "good"
    women, men = (approved[book["sex"] == sex].mean() for sex in "fm")
    metrics = model.evaluate(book, by="sex")
    assert metrics.groups["sex"]["m"].approval_rate == pytest.approx(men)
    assert metrics.approval_ratios == {"sex": {"f": 1, "m": pytest.approx(men / women)}}


def test_rows_of_one_label_have_no_ranking(model, book):
    metrics = model.evaluate(book.filter(outcome="good"))
    assert (metrics.ks, metrics.gini, metrics.bands[0].events_declined) == (None, None, None)
    assert metrics.baseline_log_loss == 0


def test_the_command_prints_them_and_names_cost(model, book, tmp_path, capsys):
    book.write_csv(tmp_path / "book.csv")
    widemargin.save(model, tmp_path / "model.wm")
    command = ["evaluate", str(tmp_path / "model.wm"), str(tmp_path / "book.csv"), "--by", "sex"]
    assert run(command) == 0
    text, warnings = capsys.readouterr()
    for expected in ("Gini", "KS", "Log loss", "Score bands", "Ratio to the highest"):
        assert expected in text
    assert "bad above a probability of 0.2, which is below a score of 527.1" in text
    assert not warnings

    assert run([*command, "--cost", "bad=0.1", "--json"]) == 0
    text, warnings = capsys.readouterr()
    assert {"log_loss", "ks", "gini", "bands", "threshold"} <= json.loads(text).keys()
    assert "never gives 'bad'" in warnings
    assert "--cost bad=" in warnings
