import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from widemargin import InputError, LinearSVC, train


def test_a_file_and_a_frame_give_one_model(loans, tmp_path):
    loans.write_csv(tmp_path / "loans.csv")
    from_file, from_frame = train(tmp_path / "loans.csv", "outcome"), train(loans, "outcome")
    assert_array_equal(from_file.predict_proba(loans), from_frame.predict_proba(loans))
    assert from_file.certificate_.converged
    assert from_file.training.estimate.accuracy > 0.85


def test_evaluate_agrees_with_the_predictions(loans):
    model, new = train(loans[:200], "outcome"), loans[200:]
    metrics, probabilities = model.evaluate(new), model.predict_proba(new)
    assert_array_equal(model.predict(new), model.classes_[probabilities.argmax(axis=1)])
    assert metrics.rows == 100
    assert metrics.accuracy == (model.predict(new) == new["outcome"].to_numpy()).mean()
    assert metrics.roc_auc == pytest.approx(roc_auc_score(new["outcome"], probabilities[:, 1]))
    assert metrics.baseline_accuracy == (new["outcome"] == "good").mean()


def test_tuning_brackets_its_choice(loans):
    training = train(loans, "outcome", model="linear-svm").training
    tried = [trial.parameters["C"] for trial in training.trials]
    assert min(tried) < training.parameters["C"] < max(tried)


def test_tuning_waits_for_small_columns_beside_a_large_one(noisy, tmp_path):
    X, y = noisy(400)
    X = np.column_stack([X, np.random.default_rng(0).normal(0, 1e5, 400)])
    dump_svmlight_file(X, y, str(tmp_path / "train"))
    assert train(tmp_path / "train").training.estimate.roc_auc > 0.8


def test_a_set_parameter_gives_the_estimators_own_fit(noisy, tmp_path):
    X, y = noisy()
    dump_svmlight_file(X, y, str(tmp_path / "train"), zero_based=False)
    model = train(tmp_path / "train", parameters={"C": 3, "loss": "hinge"})
    expected = LinearSVC(C=3, loss="hinge").fit(X, y).certificate_.objective
    assert model.certificate_.objective == pytest.approx(expected, rel=2e-4)


def test_a_class_weight_moves_the_decisions(loans):
    plain = train(loans, "outcome").predict(loans)
    wary = train(loans, "outcome", parameters={"class_weight": {"BAD": 20}}).predict(loans)
    assert (wary == "bad").sum() > (plain == "bad").sum() + 20


@pytest.mark.parametrize("sizes", [(2, 2), (4, 4, 4), (5, 1, 5)])
def test_tiny_classes_get_probabilities_that_match_their_labels(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    frame = pl.DataFrame({"x": 10.0 * y + np.arange(len(y)) / 10, "y": y})
    model = train(frame, "y")
    probabilities = model.predict_proba(frame)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.predict(frame), probabilities.argmax(axis=1))
    assert model.predict(frame)[[0, -1]].tolist() == [0, len(sizes) - 1]


def test_one_row_a_class_is_too_few():
    with pytest.raises(InputError, match="too few rows"):
        train(pl.DataFrame({"x": [1, 2], "y": ["a", "b"]}), "y")


def test_rows_without_a_label_are_left_out_and_counted(loans, caplog):
    unlabelled = loans[:7].with_columns(outcome=pl.lit(None, pl.String))
    model = train(pl.concat([unlabelled, loans]), "outcome")
    assert_array_equal(model.predict_proba(loans), train(loans, "outcome").predict_proba(loans))
    assert "no label: 7" in caplog.text
    assert model.evaluate(pl.concat([unlabelled, loans])).rows == 300


def test_an_ignored_column_is_not_needed_later(loans):
    model = train(loans, "outcome", ignore="age")
    assert len(model.predict(loans.select("home", "debt"))) == 300
    with pytest.raises(InputError, match="is the target"):
        train(loans, "outcome", ignore="outcome")


def test_an_unseen_category_is_counted(loans, caplog):
    train(loans, "outcome").predict(loans[:3].with_columns(home=pl.lit("boat")))
    assert "Column 'home': 3 rows have a category" in caplog.text


def test_unseen_labels_get_the_option_that_joins_them(loans):
    model, dotted = train(loans, "outcome"), loans.with_columns(pl.col("outcome") + ".")
    with pytest.raises(InputError, match=r"map_label=\{'good\.': 'good', 'bad\.': 'bad'\}"):
        model.evaluate(dotted)
    joined = model.evaluate(dotted, map_label={"good.": "good", "bad.": "bad"})
    assert joined == model.evaluate(loans)


def test_a_rare_new_class_counts_as_mistakes(caplog):
    frame = pl.DataFrame({"x": list("abc") * 20, "y": list("pqr") * 20})
    metrics = train(frame, "y").evaluate(pl.concat([frame, pl.DataFrame({"x": "a", "y": "new"})]))
    assert (metrics.rows, metrics.accuracy) == (61, 60 / 61)
    assert "count as mistakes" in caplog.text


def test_libsvm_files_are_read_in_the_light_of_training(tmp_path):
    (tmp_path / "train").write_text("-1.0 0:1\n1.0 2:1\n" * 5)
    (tmp_path / "test").write_text("1 2:1\n-1 0:1\n")
    (tmp_path / "only").write_text("1 2:1\n")
    (tmp_path / "wide").write_text("1 2:1 9:5\n-1 0:1\n")
    model = train(tmp_path / "train")
    assert model.evaluate(tmp_path / "test").accuracy == 1
    expected = model.predict_proba(tmp_path / "test")
    assert_array_equal(model.predict_proba(tmp_path / "only"), expected[:1])
    assert_array_equal(model.predict_proba(tmp_path / "wide"), expected)
