"""The estimate that `train` prints holds on new rows, whatever the rows have in common."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

from widemargin import InputError, load, save, train

IN_MEMORY_OR_NOT = pytest.mark.parametrize("memory", [None, "1MB"])


def coin_flips(n_samples, n_features=6, seed=0):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.standard_normal((n_samples, n_features)))
    return frame.with_columns(y=random.integers(0, 2, n_samples))


def with_signal(n_samples, seed=0, offset=0.0):
    rows = coin_flips(n_samples, 4, seed)
    noise = np.random.default_rng(seed + 1000).logistic(size=n_samples)
    return rows.with_columns(y=(pl.col("column_0") * 1.5 + noise > offset).cast(pl.Int64))


def random_texts(n_samples):
    random = np.random.default_rng(0)
    texts = [" ".join(f"word{k}" for k in random.integers(0, 5000, 20)) for _ in range(n_samples)]
    return pl.DataFrame({"text": texts, "y": random.integers(0, 2, n_samples)})


def train_file(rows, folder, memory, **options):
    rows.write_csv(folder / "rows.csv")
    model = train(folder / "rows.csv", "y", memory=memory, **options)
    assert ("passes" in model.training.history[0]) == (memory is not None)
    return model


@IN_MEMORY_OR_NOT
def test_copies_of_a_text_stay_in_one_fold(memory, tmp_path):
    texts = random_texts(500)
    shouted = texts.with_columns(pl.col("text").str.to_uppercase())
    training = train_file(pl.concat([texts, shouted]), tmp_path, memory).training
    low, high = training.estimate.accuracy_interval
    assert training.estimate.accuracy < 0.6
    assert high - low > 0.085  # as for 500 rows, and not 1,000
    assert "copies of a row" in training.validation


@pytest.mark.parametrize("model", ["svm", "knn", "adaboost", "auto"])
def test_copies_of_numbers_stay_in_one_fold(model):
    rows = pl.concat([coin_flips(150)] * 3).with_row_index("id")
    assert train(rows, "y", model=model).training.estimate.accuracy < 0.68


@IN_MEMORY_OR_NOT
def test_copies_in_a_libsvm_file_stay_in_one_fold(memory, tmp_path):
    rows = pl.concat([coin_flips(200, 150)] * 3)
    dump_svmlight_file(rows.drop("y").to_numpy(), rows["y"].to_numpy(), str(tmp_path / "rows"))
    assert train(tmp_path / "rows", memory=memory).training.estimate.accuracy < 0.65


@IN_MEMORY_OR_NOT
def test_oversampling_changes_neither_the_estimate_nor_the_probabilities(memory, tmp_path):
    rows = with_signal(1500, offset=3)
    oversampled = pl.concat([rows, *[rows.filter(y=1)] * 7])
    model = train_file(oversampled, tmp_path, memory)
    new = with_signal(20_000, seed=1, offset=3)
    assert model.training.estimate.accuracy == pytest.approx(model.evaluate(new).accuracy, abs=0.03)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(new["y"].mean(), abs=0.03)


@pytest.mark.parametrize("n_levels", [3, 60])
def test_rows_that_are_equal_by_chance_are_independent(n_levels):
    level = np.random.default_rng(0).integers(0, n_levels, 1200)
    rows = pl.DataFrame({"kind": [f"kind{k}" for k in level], "y": level % 2})
    training = train(rows, "y").training
    assert training.estimate.accuracy == 1.0
    assert "one fold" not in training.validation
    assert ("under 30 distinct rows" in training.validation) == (n_levels < 30)


def customers():
    loans = pl.concat([coin_flips(300).with_row_index("customer_id")] * 4)
    noise = np.random.default_rng(1).normal(0, 0.02, (1200, 6))
    return loans.with_columns(pl.col(f"column_{j}") + noise[:, j] for j in range(6))


@IN_MEMORY_OR_NOT
def test_a_repeating_identifier_is_a_group_and_no_feature(memory, tmp_path):
    model = train_file(customers(), tmp_path, memory)
    assert "customer_id" not in model.columns
    assert "rows with the same 'customer_id'" in model.training.validation
    assert model.training.estimate.roc_auc < 0.62


@pytest.mark.parametrize("model", ["knn", "svm"])
def test_near_copies_stay_in_one_fold(model):
    training = train(customers().drop("customer_id"), "y", model=model).training
    assert training.estimate.accuracy < 0.63
    assert "near-copies" in training.validation


def test_near_copies_in_blocks_are_pointed_out(tmp_path, caplog):
    train_file(customers().drop("customer_id"), tmp_path, "1MB")
    assert "group='COLUMN'" in caplog.text


@pytest.mark.parametrize("n_features", [1, 2, 4])
def test_independent_rows_are_not_near_copies(n_features):
    rows = with_signal(2000).select(*(f"column_{j}" for j in range(n_features)), "y")
    assert train(rows, "y").training.validation == "cross-validation"


@pytest.mark.parametrize("model", ["knn", "kernel-regression", "svm"])
def test_a_regression_is_tuned_by_groups(model):
    effects = np.tile(np.random.default_rng(2).standard_normal(300), 4)
    rows = customers().rename({"customer_id": "site"}).with_columns(y=effects)
    estimate = train(rows, "y", model=model, group="site").training.estimate
    assert estimate.rmse == pytest.approx(estimate.baseline_rmse, rel=0.1)


@IN_MEMORY_OR_NOT
def test_few_groups_give_a_wide_interval(memory, tmp_path):
    rows = with_signal(3000).with_columns(site=pl.int_range(3000) % 4)
    rows = rows.with_columns(y=pl.when(site=0).then(1 - pl.col("y")).otherwise("y"))
    low, high = train_file(rows, tmp_path, memory, group="site").training.estimate.accuracy_interval
    assert high - low > 0.2
    with pytest.raises(InputError, match="too few groups"):
        train_file(rows.with_columns(site=0), tmp_path, memory, group="site")


@IN_MEMORY_OR_NOT
def test_the_estimate_is_out_of_time(memory, tmp_path):
    rows = with_signal(3000).with_columns(
        day=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(3000) // 3)
    )
    is_late = pl.int_range(3000) >= 1500
    drifted = rows.with_columns(y=pl.when(is_late).then(1 - pl.col("y")).otherwise("y"))
    model = train_file(
        drifted.sample(fraction=1, shuffle=True, seed=0), tmp_path, memory, time="day"
    )
    assert model.training.estimate.roc_auc < 0.45
    save(model, tmp_path / "m.wm")
    assert "later values of 'day'" in load(tmp_path / "m.wm").training.validation
    assert len(model.predict(rows.drop("day"))) == 3000
    with pytest.raises(InputError, match="same time"):
        train_file(rows.with_columns(day=1), tmp_path, memory, time="day")


@IN_MEMORY_OR_NOT
def test_later_rows_of_one_class_are_refused(memory, tmp_path):
    rows = with_signal(3000, offset=-1).sort("y").with_row_index("day")
    with pytest.raises(InputError, match="time=: the earlier and the later rows"):
        train_file(rows, tmp_path, memory, time="day")


def test_a_panel_is_validated_on_later_rows_of_other_groups():
    rows = with_signal(600).with_columns(month=pl.int_range(600) // 30, firm=pl.int_range(600) % 30)
    estimate = train(rows, "y", time="month", group="firm").training.estimate
    assert estimate.rows == 300
    assert estimate.roc_auc > 0.7


@IN_MEMORY_OR_NOT
def test_weights_reach_the_fit_the_calibration_and_the_estimate(memory, tmp_path):
    rows = with_signal(3000).with_columns(w=1 + 8 * pl.col("y"))
    # Rows of weight zero, which contradict the others, count for nothing.
    rows = pl.concat([rows, rows.with_columns(y=2, w=0).cast(rows.schema)])
    model = train_file(rows, tmp_path, memory, weight="w")
    assert model.classes_.tolist() == [0, 1]
    assert model.training.estimate.baseline_accuracy == pytest.approx(0.9, abs=0.02)
    assert model.predict_proba(rows.drop("w"))[:, 1].mean() > 0.8
    scaled = train_file(rows.with_columns(w=pl.col("w") * 1e6), tmp_path, memory, weight="w")
    assert scaled.certificate_.objective == pytest.approx(model.certificate_.objective, rel=1e-3)


@pytest.mark.parametrize("target", ["y", "column_1"])
def test_evaluating_with_weights_is_evaluating_with_copies(target):
    rows = with_signal(400).with_columns(w=pl.int_range(400) % 4, half=pl.int_range(400) // 200)
    model = train(rows, target, ignore=["w", "half"])
    weighted = model.evaluate(rows, weight="w", by="half")
    copied = model.evaluate(rows[np.arange(400).repeat(rows["w"].to_numpy())], by="half")
    assert weighted.groups.keys() == {"half"}
    for ours, theirs in [
        (weighted, copied),
        (weighted.groups["half"]["1"], copied.groups["half"]["1"]),
    ]:
        for name in ("accuracy", "roc_auc", "brier", "baseline_brier", "rmse", "baseline_rmse"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    if target == "y":
        assert weighted.per_label[1].precision == pytest.approx(copied.per_label[1].precision)


def test_nearest_neighbours_refuse_weights_by_name():
    with pytest.raises(InputError, match="model='knn' does not take weight="):
        train(with_signal(50).with_columns(w=1), "y", model="knn", weight="w")


def test_the_auc_of_two_positives_has_a_wide_interval():
    def covers_chance(seed):
        rows = coin_flips(200, seed=seed).with_columns(y=pl.int_range(200) < 2)
        low, high = train(rows, "y").training.estimate.roc_auc_interval
        return low < 0.5 < high

    assert sum(map(covers_chance, range(20))) >= 17


@pytest.mark.parametrize("model", [None, "logistic", "svm", "sgd"])
def test_a_class_of_weight_zero_leaves_the_others_apart(model):
    x = np.random.default_rng(0).uniform(0, 3, 300)
    rows = pl.DataFrame({"x": x, "y": np.array(["a", "b", "c"])[x.astype(int)]})
    trained = train(rows, "y", model=model, parameters={"class_weight": {"c": 0}})
    assert trained.evaluate(rows.filter(pl.col("y") != "c")).accuracy > 0.9


def test_a_value_that_rules_one_class_out_is_leakage():
    rows = with_signal(1300, offset=-2)
    spending = np.random.default_rng(3).gamma(2, 100, 1300) * (np.arange(1300) % 40 > 0)
    rows = rows.with_columns(expenditure=pl.col("y") * spending)
    assert train(rows, "y").training.leaky_columns == ("expenditure",)
