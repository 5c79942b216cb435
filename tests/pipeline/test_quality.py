"""What the default reaches on public data, tuned on the training rows alone."""

import pytest

from widemargin import train


@pytest.mark.parametrize(
    ("name", "target", "metric", "least"),
    [
        ("credit/crx.data", None, "roc_auc", 0.915),
        ("credit/german_credit.csv", "default", "roc_auc", 0.765),
        ("credit/UCI_Credit_Card.csv.xz", "default.payment.next.month", "roc_auc", 0.772),
        ("credit/cs-training.csv.xz", "SeriousDlqin2yrs", "roc_auc", 0.853),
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
        ("credit/adult.data.xz", "credit/adult.test.xz", "roc_auc", 0.911),
        ("text/20news_train.tsv.xz", "text/20news_test.tsv.xz", "accuracy", 0.862),
        ("text/thucnews_titles_dev.tsv.xz", "text/thucnews_titles_test.tsv.xz", "accuracy", 0.860),
        ("libsvm/a9a.xz", "libsvm/a9a.t.xz", "accuracy", 0.845),
    ],
)
def test_an_official_test_set(data_file, training, test, metric, least):
    joins = {"<=50K.": "<=50K", ">50K.": ">50K"} if "adult" in test else None
    metrics = train(data_file(training)).evaluate(data_file(test), map_label=joins)
    assert getattr(metrics, metric) >= least
