"""What the default reaches on public data, tuned on the training rows alone."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from widemargin import train


@pytest.mark.parametrize(
    ("name", "target", "metric", "least"),
    [
        ("credit/crx.data", None, "roc_auc", 0.915),
        ("credit/german_credit.csv", "default", "roc_auc", 0.765),
        ("credit/UCI_Credit_Card.csv.xz", "default.payment.next.month", "roc_auc", 0.787),
        ("credit/cs-training.csv.xz", "SeriousDlqin2yrs", "roc_auc", 0.860),
        ("text/SMSSpamCollection.xz", None, "accuracy", 0.980),
        ("text/waimai_10k.csv.xz", "label", "accuracy", 0.890),
    ],
)
def test_every_fifth_row_held_out(data_file, fifths, name, target, metric, least):
    training, test = fifths(data_file(name), header=bool(target))
    metrics = train(training, target).evaluate(test)
    assert getattr(metrics, metric) >= least


@pytest.mark.parametrize(
    ("training", "test", "metric", "least"),
    [
        ("credit/adult.data.xz", "credit/adult.test.xz", "roc_auc", 0.926),
        ("text/20news_train.tsv.xz", "text/20news_test.tsv.xz", "accuracy", 0.862),
        ("text/thucnews_titles_dev.tsv.xz", "text/thucnews_titles_test.tsv.xz", "accuracy", 0.860),
        ("libsvm/a9a.xz", "libsvm/a9a.t.xz", "accuracy", 0.845),
    ],
)
def test_an_official_test_set(data_file, training, test, metric, least):
    joins = {"<=50K.": "<=50K", ">50K.": ">50K"} if "adult" in test else None
    metrics = train(data_file(training)).evaluate(data_file(test), map_label=joins)
    assert getattr(metrics, metric) >= least


def test_house_prices_gain_from_a_table_of_places(data_file, fifths):
    training, test = fifths(data_file("dense/california_housing.csv.xz"), header=True)
    model = train(training, "median_house_value")
    assert "longitude × latitude" in model.encoder.pairs.names
    assert model.evaluate(test).rmse <= 52_000


@pytest.mark.parametrize("is_monotone", [False, True])
def test_each_tenth_of_borrowers_has_its_default_rate(data_file, fifths, is_monotone):
    training, test = fifths(data_file("credit/cs-training.csv.xz"), header=True)
    rows = pl.read_csv(test, infer_schema=False)
    special = {name: (96, 98) for name in rows.columns if "Days" in name}
    options = {"monotone": "auto", "special": special} if is_monotone else {}
    model = train(training, "SeriousDlqin2yrs", **options)
    assert model.evaluate(test).roc_auc >= 0.852
    probabilities = model.predict_proba(test)[:, 1]
    defaulted = (rows["SeriousDlqin2yrs"] == "1").to_numpy()
    for tenth in np.array_split(probabilities.argsort(), 10):
        mean = probabilities[tenth].mean()
        low, high = binomtest(int(defaulted[tenth].sum()), len(tenth)).proportion_ci()
        assert 1 / 1.5 <= mean / defaulted[tenth].mean() <= 1.5 or low <= mean <= high
