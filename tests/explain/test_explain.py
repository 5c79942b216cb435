import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin import InputError, train

ADDITIVE = ["linear-svm", "logistic", "sgd", "perceptron", "winnow", "adaboost"]
POINTS = 20 / np.log(2)


@pytest.fixture
def rows(loans):
    """With missing values, a text, and targets of each kind."""
    debt = pl.col("debt")
    is_bad = pl.col("outcome") == "bad"
    note = pl.when(is_bad ^ (pl.col("age") % 5 == 0)).then(pl.lit("was late 欠款"))
    return loans.with_columns(
        age=pl.col("age").cast(pl.Float64).replace(30, None),
        note=pl.format("the customer {} in the year {}", note.otherwise(pl.lit("paid")), "age"),
        band=pl.when(debt < 12)
        .then(pl.lit("a"))
        .when(debt < 25)
        .then(pl.lit("b"))
        .otherwise(pl.lit("c")),
        loss=debt * 100 + is_bad * 500,
        tags=pl.when(is_bad).then(pl.lit("x,y")).when(debt < 9).then(None).otherwise(pl.lit("x")),
    )


def fit(rows, target, learner=None, text=True, **options):
    columns = ["debt", "home", "age", *["note"] * text, target]
    return train(rows.select(columns), target, model=learner, **options)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("learner", "target"),
    [
        *(
            (name, target)
            for name in [*ADDITIVE, "svm", "knn", "network"]
            for target in ("outcome", "band")
        ),
        *((name, "loss") for name in ("linear-regression", "svm", "knn", "kernel-regression")),
        ("linear-svm", "tags"),
    ],
)
def test_reasons_add_up_to_the_score(rows, learner, target, text, assert_reasons_add_up):
    model = fit(rows, target, learner, text)
    for top in (None, 2):
        reasons = model.explain(rows[:40], top=top)
        assert_reasons_add_up(reasons, rtol=1e-9, atol=1e-9)
    outputs = reasons.unique(["row", "prediction"], keep="first", maintain_order=True)
    if target == "loss":
        assert_allclose(outputs["score"], model.predict(rows[:40]))
    elif target != "tags":
        assert outputs["prediction"].to_list() == model.predict(rows[:40]).tolist()
        probabilities = model.predict_proba(rows[:40])
        if target == "outcome":  # bad, the event, against good
            other, favoured = probabilities[:, ::-1].T
        else:
            other, favoured = np.sort(probabilities)[:, -2:].T
        share = expit(outputs["score"].to_numpy() / POINTS)
        assert_allclose(share, favoured / (favoured + other), atol=1e-12)
    assert {"debt", "home", "age", "(base)"} <= set(model.explain()["column"])


@pytest.mark.parametrize("learner", ["linear-svm", "adaboost"])
def test_the_scorecard_scores_a_row_by_hand(rows, learner):
    model = fit(rows, "outcome", learner, text=False)
    card = model.explain()
    points_of = {
        name: dict(section.select("value", "points").rows())
        for (name,), section in card.group_by("column")
    }
    assert (card["label"][0], card["column"][1]) == ("bad", "debt")

    def look_up(column, value):
        if value is None:
            return points_of[column]["missing"]
        known = {name: points for name, points in points_of[column].items() if name != "missing"}
        if learner == "linear-svm":
            return np.interp(value, list(map(float, known)), list(known.values()))
        upper_bounds = [
            float(name.split("up to ")[1]) if "up to" in name else np.inf for name in known
        ]
        return list(known.values())[np.searchsorted(upper_bounds, value)]

    by_hand = [
        points_of["(base)"][None]
        + points_of["home"][home]
        + look_up("debt", debt)
        + look_up("age", age)
        for debt, home, age in rows.select("debt", "home", "age").rows()
    ]
    log_odds = np.diff(np.log(model.predict_proba(rows)))[:, 0]
    assert_allclose(by_hand, -POINTS * log_odds, atol=1e-3)


def test_reasons_name_the_input_columns_and_values(rows):
    model = fit(rows, "outcome")
    row = pl.DataFrame({"debt": [80], "home": ["RENT"], "age": [None], "note": ["Late 欠款!"]})
    reasons = model.explain(row)
    assert reasons.select("prediction", "column", "value").row(0) == ("bad", "debt", "80")
    named = set(reasons.select("column", "value").rows())
    assert {("home", "RENT"), ("age", "missing"), ("note", "late"), ("note", "欠款")} <= named
    with pytest.raises(InputError, match="top= takes a whole number"):
        model.explain(top=2.5)
    with pytest.raises(InputError, match="separator= is for reading a file"):
        model.explain(separator=";")
    assert model.explain(top=1).filter(column="note")["value"][0] in (
        "was",
        "late",
        "欠",
        "款",
        "欠款",
    )


@pytest.mark.parametrize("learner", ["knn", "svm"])
@pytest.mark.parametrize("target", ["outcome", "band"])
def test_influential_examples_are_rows_of_the_training_file(rows, learner, target):
    rows = rows.with_columns(rows[target].clone().scatter([0, 1, 7], None))
    reasons = fit(rows, target, learner, text=False).explain(rows[50:60], top=3)
    examples = reasons.drop_nulls("training_row")
    assert len(examples) >= 10
    for number, description in examples.select("training_row", "value").rows():
        row = rows.row(number - 1, named=True)
        assert description.startswith(f"{target} {row[target]}, debt {row['debt']:g}, ")
        assert description.endswith(f"home {row['home']}")


@pytest.mark.parametrize(("learner", "target"), [("knn", "band"), ("kernel-regression", "loss")])
def test_neighbour_models_have_no_base_points(rows, learner, target):
    reasons = fit(rows, target, learner, text=False).explain(rows[:9])
    assert_allclose(reasons.filter(column="(base)")["points"], 0, atol=1e-4)


def test_the_base_of_a_kernel_svm_is_its_constant_intercept(rows):
    reasons = fit(rows, "outcome", "svm", text=False).explain(rows[:30])
    assert np.ptp(reasons.filter(column="(base)")["points"].abs().to_numpy()) < 1e-6


@pytest.mark.parametrize("learner", ["linear-svm", "adaboost", "svm", "knn", "network"])
def test_a_libsvm_file(noisy, tmp_path, learner, assert_reasons_add_up):
    dump_svmlight_file(*noisy(), str(tmp_path / "rows"), zero_based=False)
    (tmp_path / "new").write_text("1 2:0.5 9:1\n0\n")
    model = train(tmp_path / "rows", model=learner)
    reasons = model.explain(tmp_path / "new")
    assert_reasons_add_up(reasons, atol=1e-9)
    assert learner in ("svm", "knn") or ("feature 2", "0.5") in reasons["column", "value"].rows()
    assert model.explain()["column"].str.starts_with("feature ").any()


def test_a_hashed_model_names_a_rows_words(rows, tmp_path, assert_reasons_add_up):
    widemargin.learn(tmp_path / "m.wm", rows["debt", "note", "outcome"], "outcome")
    model = widemargin.load(tmp_path / "m.wm")
    reasons = model.explain(rows)
    assert_reasons_add_up(reasons, atol=1e-9)
    assert {"late", "欠款", "欠", str(rows["debt"][0])} <= set(reasons["value"])
    with pytest.raises(InputError, match="Give a file"):
        model.explain()
