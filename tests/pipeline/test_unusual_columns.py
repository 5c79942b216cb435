"""Outliers, rounding noise, codes and values beyond the training range, from file to prediction."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin import learn, load, save, train


@pytest.fixture
def incomes():
    random = np.random.default_rng(0)
    income = random.uniform(20_000, 100_000, 600).round()
    return pl.DataFrame({"income": income, "age": random.uniform(18, 70, 600), "y": income > 6e4})


@pytest.fixture
def houses():
    area = np.random.default_rng(0).uniform(50, 200, 500)
    return pl.DataFrame({"area": area, "price": 3000 * area})


def as_libsvm(frame, path):
    rows = (" ".join(f"{j + 1}:{x!r}" for j, x in enumerate(row)) for row in frame.drop("y").rows())
    path.write_text("".join(f"{int(y)} {row}\n" for y, row in zip(frame["y"], rows, strict=True)))
    return path


@pytest.mark.parametrize("is_libsvm", [False, True])
@pytest.mark.parametrize("flaw", ["outlier", "float64 noise", "float32 noise"])
def test_distances_survive_outliers_and_rounding_noise(
    incomes, flaw, is_libsvm, tmp_path, reloaded
):
    if flaw == "outlier":
        incomes[0, "income"] = 9999999
    else:
        ulp = 2.0**-52 if flaw == "float64 noise" else 2.0**-23
        noise = 1 + ulp * np.random.default_rng(1).integers(-2, 3, (600, 12))
        incomes = incomes.hstack(pl.DataFrame(noise))
    source = as_libsvm(incomes, tmp_path / "rows") if is_libsvm else incomes
    model = train(source, None if is_libsvm else "y", model="knn")
    assert model.training.estimate.accuracy > 0.94
    assert_array_equal(reloaded(model).predict_proba(source), model.predict_proba(source))


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_regression_follows_its_trend(houses, memory, tmp_path, assert_reasons_add_up, reloaded):
    pl.concat([houses] * 60).write_csv(tmp_path / "houses.csv")
    model = reloaded(train(tmp_path / "houses.csv", "price", memory=memory))
    new = pl.DataFrame({"area": [400.0, 20.0]})
    assert_allclose(model.predict(new), [1_200_000, 60_000], rtol=0.03)
    assert_reasons_add_up(model.explain(new))


def test_a_wrong_target_in_the_last_interval_does_not_set_the_trend(houses):
    houses[houses["area"].arg_max(), "price"] = 3e6
    prediction = train(houses, "price").predict(pl.DataFrame({"area": [400.0]}))
    assert_allclose(prediction, 1_200_000, rtol=0.3)


def test_each_postcode_has_its_own_effect(reloaded):
    random = np.random.default_rng(0)
    area = random.integers(40, size=1000)
    rows = pl.DataFrame(
        {"zip": 10_000 + 37 * area, "customer": np.arange(1000) // 4, "y": area % 2}
    )
    model = reloaded(train(rows, "y"))
    assert model.encoder.identifiers == ("customer",)
    assert_array_equal(model.predict(rows), rows["y"])
    assert model.explain(rows[0])["value"][0] == str(rows["zip"][0])


def test_values_unlike_any_in_training_are_counted(caplog):
    def draw(seed):
        random = np.random.default_rng(seed)
        columns = {
            "age": random.integers(18, 80, 500),
            "ratio": random.beta(2, 5, 500),
            "income": random.lognormal(11, 0.5, 500),
            "balance": random.normal(50, 16, 500),
            "home": random.choice(["own", "rent"], 500),
            "note": random.choice(["paid on time as always!", "late once again this year!"], 500),
            "y": random.integers(2, size=500),
        }
        return pl.DataFrame(columns)

    model = train(draw(0), "y")
    caplog.clear()
    model.predict(draw(1))
    assert caplog.messages == []
    odd = draw(1)[:2].with_columns(
        age=pl.Series([-1, None]),
        ratio=pl.Series([35.0, 20.5]),
        income=pl.Series([80, 80_000]),
        home=pl.Series(["boat", "own"]),
        note=pl.Series(["zu spät!", None]),
    )
    model.predict(odd)
    assert caplog.messages == [
        "Column 'age': 1 row has a value far outside the training range (-1).",
        "Column 'age': 1 row has a missing value, which no training row had.",
        "Column 'ratio': 2 rows have a value far outside the training range (35, 20.5).",
        "Column 'income': 1 row has a value far outside the training range (80).",
        "Column 'home': 1 row has a category not seen in training ('boat').",
        "Column 'note': 1 row has a text with no word seen in training ('zu spät!').",
    ]


@pytest.mark.parametrize("first_letter", "กດကកཀ")
@pytest.mark.parametrize("is_hashed", [False, True])
def test_unspaced_scripts_are_learned(first_letter, is_hashed, tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600)
    texts = [
        "".join(chr(ord(first_letter) + k) for k in random.integers(3, size=20) + 3 * label)
        for label in labels
    ]
    rows = pl.DataFrame({"text": texts, "y": labels})
    if is_hashed:
        learn(tmp_path / "m.wm", rows[:500], "y")
    else:
        save(train(rows[:500], "y"), tmp_path / "m.wm")
    assert load(tmp_path / "m.wm").evaluate(rows[500:]).accuracy > 0.95


def test_an_svm_ranks_a_class_that_is_nowhere_the_likelier(reloaded):
    random = np.random.default_rng(0)
    X = random.uniform(size=(6000, 3))
    rows = pl.DataFrame(X).with_columns(y=random.uniform(size=6000) < 0.4 * X[:, 0] ** 4)
    model = reloaded(train(rows[:1200], "y", model="svm"))
    assert model.evaluate(rows[1200:]).roc_auc > 0.78  # the best possible is 0.86
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(0.08, abs=0.03)
