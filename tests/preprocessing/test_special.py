import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin
from widemargin import InputError, TableFeatures
from widemargin.cli.parsing import parse_special
from widemargin.preprocessing.table_fit import fit_table, plan_table

SPECIAL = {"lates": (96.0, 98.0)}


@pytest.fixture(scope="module")
def coded_loans():
    """The code 96 is risky and 98 is safe, whatever the trend of the counts."""
    random = np.random.default_rng(0)
    lates = random.choice([0, 1, 2, 3, 96, 98, np.nan], 700)
    risk = np.select([lates == 96, lates == 98, np.isnan(lates)], [9, -9, 0], lates - 1.5)
    columns = {
        "age": random.uniform(20, 70, 700),
        "lates": pl.Series(lates, nan_to_null=True),
        "home": random.choice(["own", "rent"], 700),
        "bad": risk + random.logistic(size=700) > 0,
    }
    return pl.DataFrame(columns)


@pytest.mark.parametrize(
    ("numbers", "amounts", "missing"),
    [
        ("ramps", [[0, 0], [1, 0], [1, 0], [1, 0], [1, 1]], [[0], [0], [0], [1], [0]]),
        ("scaled", [[0], [0.25], [0.25], [0.25], [1]], [[0], [0], [0], [1], [0]]),
        ("raw", [[0], [1], [1], [np.nan], [4]], [[]] * 5),
    ],
)
def test_a_code_is_the_median_and_an_indicator(numbers, amounts, missing):
    frame = pl.DataFrame({"lates": [0.0, 96, 98, None, 4, 1]})
    encoder, features = fit_table(frame, numbers=numbers, special=SPECIAL, extrapolate=True)
    codes = [[0, 0], [1, 0], [0, 1], [0, 0], [0, 0]]
    assert_array_equal(features[:5], np.hstack([amounts, codes, missing]))
    assert len(encoder.feature_names()) == encoder.n_features
    assert encoder.feature_names()[len(amounts[0])] == "lates = 96"
    assert encoder.numbers.quantiles.max() == encoder.numbers.knots.max() == 4
    assert encoder.numbers.missing_rates.tolist() == [1 / 6]


def test_a_code_is_not_far_out_but_its_neighbour_is(coded_loans):
    encoder, _ = fit_table(coded_loans["lates", "age"], special=SPECIAL)
    (unseen,) = encoder.count_unseen(pl.DataFrame({"lates": [96.0, 97, 98], "age": 30.0}), None)
    assert unseen == ("lates", "number", ("97",))


def test_a_median_that_equals_a_code_is_not_that_code():
    encoder, _ = fit_table(pl.DataFrame({"x": [-1.0, 0, 1]}), special={"x": [0.0]})
    assert encoder.reference_features().tolist() == [[0.5, 0]]


def test_blocks_count_the_codes_that_the_sample_lacks(coded_loans):
    frame = coded_loans["age", "lates"]
    sample = frame.filter(pl.col("lates") < 98)
    plan = plan_table(sample, special=SPECIAL)
    numbers = plan.fit(sample, plan.statistics(frame.iter_slices(300))).numbers
    counts = [(frame["lates"] == code).sum() for code in (96, 98)]
    assert_allclose(numbers.special.rates[1], np.divide(counts, 700))
    assert numbers.missing_rates.tolist() == [0, frame["lates"].null_count() / 700]


@pytest.mark.parametrize("learner", ["logistic", "adaboost", "knn"])
def test_each_encoding_learns_saves_and_lists_the_codes(coded_loans, learner, tmp_path):
    model = widemargin.train(coded_loans, "bad", model=learner, special={"LATES": [98, 96]})
    widemargin.save(model, tmp_path / "model.wm")
    loaded = widemargin.load(tmp_path / "model.wm")
    assert_array_equal(loaded.predict_proba(coded_loans), model.predict_proba(coded_loans))
    new = pl.DataFrame({"age": 40.0, "lates": [96, 98], "home": "own"})
    assert loaded.predict(new).tolist() == [True, False]
    assert "Special codes: lates (96, 98)" in loaded.encoder.describe()
    card = loaded.explain().filter(column="lates")
    assert {"special code 96", "special code 98"} <= set(card["value"])


def test_stumps_give_a_code_the_points_that_the_scorecard_lists(coded_loans):
    model = widemargin.train(coded_loans, "bad", model="adaboost", special={"lates": [0, 96]})
    card = dict(model.explain().filter(column="lates")["value", "points"].rows())
    reasons = model.explain(pl.DataFrame({"age": 40.0, "lates": [0, 96], "home": "own"}))
    expected = [card["special code 0"], card["special code 96"]]
    assert_allclose(reasons.filter(column="lates")["points"], expected)


def test_the_transformer_takes_codes(coded_loans, tmp_path):
    features = TableFeatures(special={"lates": 96}).fit(coded_loans["age", "lates"])
    widemargin.save(features, tmp_path / "features.wm")
    names = widemargin.load(tmp_path / "features.wm").get_feature_names_out()
    assert names[-2:].tolist() == ["lates = 96", "lates is missing"]


@pytest.mark.parametrize("flag", ["lates=96,98", "lates=96%,98%"])
def test_a_code_is_given_as_the_file_writes_it(coded_loans, flag, caplog):
    frame = coded_loans.with_columns(pl.col("lates").cast(pl.String) + "%")
    model = widemargin.train(frame, "bad", special=parse_special([flag]))
    assert "never occurs" not in caplog.text
    assert model.encoder.numbers.special.codes_of(1).tolist() == [0.96, 0.98]


def test_a_code_that_never_occurs_is_warned_of_once(coded_loans, caplog):
    widemargin.train(coded_loans, "bad", special={2: [96, 97]})
    assert caplog.text.count("never occurs") == 1
    assert "Column 'lates': the special code 97 never occurs" in caplog.text


@pytest.mark.parametrize(
    ("special", "message"),
    [
        ({"late": [96]}, "names 'late', which is not a column .* Did you mean 'lates'"),
        ({"bad": [1]}, "names 'bad', which is not a column to learn from"),
        ({"home": [1]}, "is for numbers, and 'home' is not read as one"),
        ({"lates": ["n/a"]}, "which are numbers, but 'lates' has 'n/a'"),
        ({"lates": [float("nan")]}, "'lates' has nan"),
        ({"lates": []}, "'lates' has none"),
        (["lates"], "give a dict"),
        ({"lates": [0, 1, 2, 3, 96, 98]}, "'lates' has too few values besides its special codes"),
    ],
)
def test_a_mistake_is_named(coded_loans, special, message):
    with pytest.raises(InputError, match=message):
        widemargin.train(coded_loans, "bad", special=special)


def test_a_libsvm_file_has_no_codes(tmp_path):
    (tmp_path / "rows").write_text("1 1:1\n-1 1:96\n" * 9, "utf-8")
    with pytest.raises(InputError, match="special= is for a table"):
        widemargin.train(tmp_path / "rows", special={1: 96})


@pytest.mark.parametrize("text", ["lates", "lates=", "lates=96;98"])
def test_a_malformed_flag_shows_the_form(text):
    with pytest.raises(InputError, match="COLUMN=96,98"):
        parse_special([text])
