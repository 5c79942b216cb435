"""The transformers under frame output, and with one value spelt in several ways."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from widemargin import LinearSVC, TableFeatures, TextFeatures

TEXTS = ["win cash now", "see you soon", "win a prize", "see you at six"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("kind", [TextFeatures, TableFeatures])
def test_sparse_features_become_a_frame_on_request(kind, library):
    X = pd.DataFrame({"note": TEXTS}, index=[5, 6, 7, 8])
    expected = kind().fit_transform(X).toarray()
    with config_context(transform_output=library):
        model = make_pipeline(kind(), LinearSVC()).fit(X, [1, 0, 1, 0])
        assert model.predict(X).tolist() == [1, 0, 1, 0]
        frame = model[0].transform(X)
    assert list(frame.columns) == model[0].get_feature_names_out().tolist()
    assert_array_equal(frame.to_numpy(), expected)
    assert library == "polars" or frame.index.equals(X.index)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        ([True, False, None], [True, False]),
        ([True, False, None], [1, 0]),
        ([True, False], ["True", "false"]),
        (["True", "False"], [True, False]),
        (["1", "02", "x"], [1, 2]),
        ([1, 2, 3], ["1", "2"]),
    ],
)
def test_a_value_may_be_spelt_otherwise_than_in_training(frame, fitted, new, caplog):
    transformer = TableFeatures()
    expected = transformer.fit_transform(frame({"c": fitted}))[:2]
    assert_array_equal(transformer.transform(frame({"c": new})), expected)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["^c$", "*"])
@pytest.mark.parametrize("values", [[1.0, 2.0, None, 4.0], ["a", "b", "a", None], TEXTS])
def test_a_name_is_no_pattern(name, values):
    X = pd.DataFrame({name: values, "c": [1, 2, 2, 5]})
    plain = TableFeatures().fit_transform(X.rename(columns={name: "d"}))
    assert (TableFeatures().fit(X).transform(X) != plain).sum() == 0


@pytest.mark.parametrize("wrap", [list, np.array, lambda texts: pd.Series(texts, dtype=object)])
@pytest.mark.parametrize("other", ["see you", None])
def test_a_lone_surrogate_is_an_unknown_character(wrap, other):
    assert "win" in TextFeatures().fit(wrap(["win \ud83d", other])).get_feature_names_out()


def test_features_follow_the_trend_of_a_regression_and_warn(caplog):
    area = np.linspace(50, 200, 151)[:, None]
    model = make_pipeline(TableFeatures(), LinearRegression()).fit(area, 3000 * area[:, 0])
    assert_allclose(model.predict([[400]]), 1_200_000, rtol=1e-3)
    assert "1 row has a value far outside the training range (400)" in caplog.text
    assert TableFeatures().fit(area, area[:, 0] > 99).transform([[400]]).max() == 1
