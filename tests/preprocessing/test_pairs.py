import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.bands import CategoryAxis, NumberAxis
from widemargin.preprocessing.pairs import fit_pairs

NEW = pl.DataFrame(
    {
        "age": [29.9, 30, 50, None, -400, 900],
        "lates": [0.0, 1, 96, None, 97, 50],
        "home": ["OWN ", "rent", "let", "own", "boat", None],
    }
)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    lates = pl.Series(random.choice([0, 1, 2, 96, np.nan], 300), nan_to_null=True)
    home = random.choice(["let", "own", "rent"], 300, p=[0.1, 0.6, 0.3])
    age = random.uniform(20, 60, 300)
    return pl.DataFrame({"age": age, "lates": lates, "home": home, "y": random.normal(size=300)})


@pytest.fixture(scope="module")
def model(rows):
    """A regression with 150 knots of age, two pairs and random weights."""
    trained = widemargin.train(rows, "y", special={"lates": [96, 97]})
    encoder = trained.encoder
    knots = np.append(np.linspace(20, 60, 150), [0, 1, 2])
    numbers = encoder.numbers.with_knots(knots, np.array([150, 3]))
    age = NumberAxis(numbers[0], np.array([30.0, 50]))
    lates = NumberAxis(numbers[1], np.array([0.5]))
    home = CategoryAxis(encoder.categories[0], np.array([1, 0, 1]))
    encoder = replace(encoder, numbers=numbers, pairs=fit_pairs(rows, [(age, home), (lates, age)]))
    coef = np.random.default_rng(1).normal(size=(1, encoder.n_features))
    predictor = LinearModel(coef, np.array([3.0]))
    training = replace(trained.training, bands=None)
    return replace(
        trained, encoder=encoder, predictor=predictor, training=training, online_state=None
    )


def test_bands_follow_each_columns_own_rules(model):
    (age, home), (lates, _) = model.encoder.pairs.axes
    assert age.labels() == ["under 30", "30 to under 50", "50 or more"]
    assert age.bands(NEW).tolist() == [0, 1, 2, 1, 0, 2]
    assert lates.labels() == ["under 0.5", "0.5 or more", "special code 96", "missing"]
    assert lates.bands(NEW).tolist() == [0, 1, 2, 3, 1, 1]
    assert home.labels() == ["own", "let, rent"]
    assert home.bands(NEW).tolist() == [0, 1, 1, 0, -1, -1]


def test_a_row_has_the_feature_of_its_cell_or_none(model, rows):
    pair = model.encoder.pairs[0]
    assert_array_equal(pair.transform_sparse(NEW).toarray(), np.eye(7)[[0, 3, 5, 2, 6, 6], :6])
    assert pair.feature_names()[3] == "age 30 to under 50 × home let, rent"
    assert pair.counts[0] == len(rows.filter(pl.col("age") < 30, home="own"))


def test_scores_by_lookup_are_those_of_the_features(model, rows):
    frame = pl.concat([NEW, rows.drop("y")], how="vertical_relaxed")
    (batch,) = model.score_batches(frame)
    assert batch.features is None
    expected = model.predictor.scores(model.encoder.transform(frame))
    assert_allclose(batch.scores, expected, rtol=1e-6, atol=1e-9)


def test_other_knots_give_the_curve_through_them(model, rows):
    numbers = model.encoder.numbers[0]
    steps = np.random.default_rng(2).normal(size=(149, 2))
    expected = np.interp(rows["age"], numbers.knots, np.append(0, steps[:, 1].cumsum()))
    assert_allclose(numbers.linear_scores(rows, steps)[0, :, 1], expected, atol=1e-6)


def test_a_pair_is_explained_under_both_names_with_both_values(model, assert_reasons_add_up):
    reasons = model.explain(NEW)
    assert_reasons_add_up(reasons, atol=1e-9)
    pair = reasons.filter(column="age × home")
    assert pair["value"][[1, 3]].to_list() == ["30 × rent", "missing × own"]
    card = model.explain().filter(column="age × home")
    (points,) = card.filter(value="30 to under 50 × let, rent")["points"]
    assert pair["points"][1] == pytest.approx(points)


def test_pairs_survive_saving_and_pickling(model, tmp_path):
    widemargin.save(model, tmp_path / "model.wm")
    for copy in widemargin.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(NEW), model.predict(NEW))
        assert copy.explain().equals(model.explain())


def test_invalid_axes_are_refused(model, rows):
    (age, home), _ = model.encoder.pairs.axes
    with pytest.raises(ValueError, match="increasing cut points"):
        replace(age, cuts=np.array([2.0, 1.0]))
    with pytest.raises(ValueError, match="needs a band"):
        replace(home, groups=np.array([0, 2, 2]))
    with pytest.raises(ValueError, match="two different columns"):
        fit_pairs(rows, [(age, age)])
