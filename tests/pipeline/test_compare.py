"""What `train` notices about columns, and how it chooses among learners."""

import numpy as np
import polars as pl
import pytest

import widemargin
from widemargin import InputError, train
from widemargin.pipeline.dataset import InMemoryDataset


def test_the_simplest_learner_within_noise_is_kept(loans, tmp_path):
    widemargin.save(train(loans, "outcome", model="auto"), tmp_path / "m.wm")
    training = widemargin.load(tmp_path / "m.wm").training
    losses = {ranked.learner: ranked.loss for ranked in training.ranking}
    assert losses.keys() == {"linear-svm", "logistic", "additive", "adaboost", "knn", "svm"}
    assert list(losses.values()) == sorted(losses.values())
    good = {
        ranked.learner for ranked in training.ranking if ranked.is_close_to(training.ranking[0])
    }
    assert training.learner == next(n for n in ("linear-svm", "logistic", "additive") if n in good)


@pytest.mark.parametrize("is_regression", [False, True])
def test_an_interaction_needs_more_than_a_sum_of_curves(is_regression):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 400))
    rows = pl.DataFrame({"a": a, "b": b, "y": a * b if is_regression else a * b > 0})
    model = train(rows, "y", model="auto")
    assert model.training.learner in ("knn", "kernel-regression", "svm") or model.encoder.pairs
    corners = pl.DataFrame({"a": [0.5, 0.5, -0.5, -0.5], "b": [0.5, -0.5, 0.5, -0.5]})
    assert (model.predict(corners) > 0).tolist() == [True, False, False, True]


def test_features_are_fitted_inside_each_fold(monkeypatch):
    sizes = []
    encode = InMemoryDataset.encode

    def counting(dataset, numbers):
        sizes.append(len(dataset.y))
        return encode(dataset, numbers)

    monkeypatch.setattr(InMemoryDataset, "encode", counting)
    texts = [f"this is text {k} of kind {k % 2}" for k in range(50)]
    model = train(pl.DataFrame({"text": texts, "y": np.arange(50) % 2}), "y", model="auto")
    assert {ranked.learner for ranked in model.training.ranking} == {"linear-svm", "logistic"}
    assert sizes[-5:] == [40] * 5


def test_auto_takes_the_fewest_rows_and_no_settings():
    rows = pl.DataFrame({"x": [1, 2, 3, 7, 8, 9], "y": list("aaabbb")})
    assert train(rows, "y", model="auto").predict(rows).tolist() == list("aaabbb")
    with pytest.raises(InputError, match="parameters="):
        train(rows, "y", model="auto", parameters={"C": 1})


def test_target_leakage_is_pointed_out(loans, caplog):
    is_bad = pl.col("outcome") == "bad"
    rows = loans.sort("outcome").with_columns(
        fee=is_bad * pl.col("age") * 1.5,
        agency=pl.when(is_bad).then(pl.lit("yes")),
        rare=pl.col("age") == 30,
    )
    assert train(rows, "outcome").training.leaky_columns == ("fee", "agency")
    assert "target leakage: the column 'fee'" in caplog.text
    assert not train(rows, "outcome", ignore=["fee", "agency"]).training.leaky_columns
    assert train(loans.with_columns(log=pl.col("debt").log1p()), "debt").training.leaky_columns == (
        "log",
    )


def test_a_type_overrides_the_guess(loans):
    rows = loans.with_columns(id=pl.int_range(300), on=pl.date(2000 + pl.col("age"), 1, 1))
    assert "Left out as dates: on" in train(rows, "outcome").encoder.describe()
    types = {"age": "category", "home": "text", "id": "number", "on": "date"}
    model = train(rows, "outcome", types=types)
    assert model.encoder.describe() == ["Numbers: debt, id, on", "Categories: age", "Text: home"]
    assert model.evaluate(rows).accuracy > 0.85
    with pytest.raises(InputError, match=r"row 1: the column 'home' holds numbers"):
        train(rows, "outcome", types={"home": "number"})
