"""Costs, limits on false positives, and the metrics that judge them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, binomtest
from sklearn import metrics as reference

import widemargin
from widemargin import InputError, train
from widemargin.metrics.intervals import SampleDesign, auc_and_variance
from widemargin.tasks.decision import fit_limit

CLASSIFIERS = ["linear-svm", "logistic", "sgd", "svm", "perceptron", "winnow", "adaboost", "knn"]


def overlapping(n_samples, seed=0, classes=2):
    random = np.random.default_rng(seed)
    codes = np.minimum(random.geometric(0.7, n_samples) - 1, classes - 1)
    return pl.DataFrame(
        {
            "x": codes + 0.7 * random.standard_normal(n_samples),
            "sex": random.choice(["f", "F ", "m"], n_samples),
            "y": np.array(["good", "bad", "worse"])[codes],
        }
    )


@pytest.mark.parametrize("learner", [*CLASSIFIERS, "network"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_decision_has_the_least_expected_cost(learner, classes, tmp_path):
    rows = overlapping(200, classes=classes)
    plain = train(rows, "y", model=learner)
    chances = plain.predict_proba(rows)
    assert_array_equal(plain.predict(rows), plain.classes_[chances.argmax(axis=1)])
    widemargin.save(plain.with_cost({"BAD": 5}), tmp_path / "m.wm")
    class_costs = np.where(plain.classes_ == "bad", 5, 1)
    expected = plain.classes_[
        (chances @ (class_costs[:, None] * (1 - np.eye(classes)))).argmin(axis=1)
    ]
    assert_array_equal(widemargin.load(tmp_path / "m.wm").predict(rows), expected)


@pytest.mark.parametrize(
    ("name", "target", "bad", "most"),
    [
        ("german_credit.csv", "default", 2, 0.65),
        ("UCI_Credit_Card.csv.xz", "default.payment.next.month", 1, 0.58),
    ],
)
def test_the_cost_of_lending(data_file, fifths, name, target, bad, most):
    training, test = fifths(data_file(f"credit/{name}"), header=True)
    assert train(training, target, cost={bad: 5}).evaluate(test).mean_cost <= most


@pytest.mark.parametrize("learner", ["linear-svm", "knn", "adaboost"])
def test_a_false_positive_limit_holds_on_new_rows_and_is_mostly_used(learner):
    model = train(overlapping(6000), "y", model=learner, max_false_positives=0.02)
    new = overlapping(40_000, seed=1)
    assert 0.005 < model.evaluate(new).per_label[0].false_positive_rate <= 0.02
    assert model.with_cost({"bad": 100}).evaluate(new).per_label[0].false_positive_rate <= 0.02


def test_the_threshold_is_the_last_order_statistic_that_keeps_the_guarantee(caplog):
    limit = fit_limit("spam", 0.05, np.arange(1000.0), SampleDesign.independent(1000))
    passing = int((np.arange(1000.0) > limit.threshold).sum())
    assert binom.cdf(passing, 1000, 0.05) <= 0.05 < binom.cdf(passing + 1, 1000, 0.05)
    assert fit_limit("spam", 0.01, np.arange(10.0), SampleDesign.independent(10)).threshold > 9
    assert "takes 299 independent held-out rows" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": {"awful": 5}}, "no label 'awful'"),
        ({"cost": {"bad": 0}}, "positive number"),
        ({"cost": {"bad": "five"}}, "positive number"),
        ({"max_false_positives": 5}, "between 0 and 1"),
        ({"max_false_positives": {"bad": 0.1, "good": 0.1}}, "one label"),
        ({"target": "x", "cost": {"bad": 5}}, "is for classification"),
    ],
)
def test_a_bad_rule_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(overlapping(50), **{"target": "y", **options})


def test_a_stream_keeps_its_costs(tmp_path):
    rows, said = overlapping(500), []
    widemargin.save(model := train(rows, "y", model="logistic", cost={"bad": 5}), tmp_path / "m.wm")
    widemargin.learn(tmp_path / "m.wm", rows, on_predictions=said.extend)
    assert np.mean(np.array(said) == model.predict(rows)) > 0.95
    assert widemargin.load(tmp_path / "m.wm").task.decision.costs == {"bad": 5}


@pytest.mark.parametrize("classes", [2, 3])
def test_the_metrics_are_scikit_learns(classes):
    model, rows = (
        train(overlapping(300, 0, classes), "y", cost={"bad": 3}),
        overlapping(500, 1, classes),
    )
    found, y, predicted = model.evaluate(rows), rows["y"].to_numpy(), model.predict(rows)
    chances = model.predict_proba(rows)
    chances = chances[:, 1] if classes == 2 else chances
    assert_array_equal(found.confusion, reference.confusion_matrix(y, predicted))
    rates = [(label.precision or 0, label.recall) for label in found.per_label]
    expected = reference.precision_recall_fscore_support(y, predicted, zero_division=0)[:2]
    assert_allclose(np.transpose(rates), expected)
    assert_allclose(found.roc_auc, reference.roc_auc_score(y, chances, multi_class="ovr"))
    assert_allclose(found.brier, reference.brier_score_loss(y, chances, pos_label="good"))
    assert_allclose(found.mean_cost, np.mean((y != predicted) * np.where(y == "bad", 3, 1)))
    wilson = binomtest(int((y == predicted).sum()), len(y)).proportion_ci(method="wilson")
    assert_allclose(found.accuracy_interval, wilson)


def test_the_variance_of_the_auc_is_that_seen_over_samples():
    random, y = np.random.default_rng(0), np.arange(300) < 60
    found = np.array(
        [
            auc_and_variance(y, y + random.standard_normal(300), SampleDesign.independent(300))
            for _ in range(1000)
        ]
    )
    assert_allclose(found[:, 1].mean(), found[:, 0].var(), rtol=0.15)


def test_each_group_is_measured_as_it_would_be_alone(tmp_path):
    rows = overlapping(400)
    model = train(rows, "y", ignore="sex", cost={"bad": 5})
    rows.with_columns(branch=pl.int_range(400) % 2).write_csv(tmp_path / "rows.csv")
    groups = model.evaluate(tmp_path / "rows.csv", by=["Sex", "x", "branch"]).groups
    assert (len(groups["sex"]), list(groups["branch"])) == (2, ["0", "1"])
    assert groups["sex"]["m"] == model.evaluate(rows.filter(sex="m"))
    assert [group.rows for group in groups["x"].values()] == [80] * 5
    with pytest.raises(InputError, match="no column 'age'"):
        model.evaluate(rows, by="age")


def test_a_perfect_ranking_of_few_rows_is_not_certain():
    table = pl.DataFrame({"x": [*range(10), *range(50, 60)], "y": ["a"] * 10 + ["b"] * 10})
    assert train(table, "y").evaluate(table).roc_auc_interval == pytest.approx(
        (0.7225, 1), abs=1e-4
    )
