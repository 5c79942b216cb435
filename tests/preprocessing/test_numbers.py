import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from widemargin.core.exceptions import InputError
from widemargin.preprocessing.numeric import NumberColumn, fit_number

numbers = st.floats(-1e300, 1e300)
columns = st.lists(numbers, min_size=2, max_size=40, unique=True)


@given(columns, st.lists(numbers, min_size=1), st.sampled_from(["ramps", "scaled"]))
def test_features_rise_within_0_and_1(train, test, recipe):
    features = fit_number(pl.Series(train), recipe).dense(pl.Series(sorted(test)))
    assert np.all((features >= 0) & (features <= 1))
    assert np.all(np.diff(features, axis=0) >= 0)


def test_ramps_add_up_to_any_curve_through_the_knots():
    random = np.random.default_rng(0)
    column = fit_number(pl.Series(random.lognormal(size=500)), "ramps")
    heights, x = random.normal(size=len(column.knots)), np.linspace(-5, 50, 300)
    curve = heights[0] + column.dense(pl.Series(x)) @ np.diff(heights)
    np.testing.assert_allclose(curve, np.interp(x, column.knots, heights), atol=1e-6)


def test_a_mostly_zero_column_keeps_its_knots():
    column = fit_number(pl.Series([0.0] * 1000 + list(range(1, 81))), "ramps")
    assert column.knots.tolist() == list(range(0, 81, 10))


def test_two_values_give_one_feature():
    assert fit_number(pl.Series("sex", [1.0, 2.0] * 4), "ramps").n_features == 1


def test_an_offset_costs_no_precision():
    times = pl.Series(1.7e9 + np.arange(5.0))
    assert fit_number(times, "scaled").dense(times).ravel().tolist() == [0, 0.25, 0.5, 0.75, 1]


def test_a_missing_value_is_the_median_even_if_training_had_none():
    column = fit_number(pl.Series([0.0, 1.0, 3.0, 8.0]), "scaled")
    assert column.dense(pl.Series([None], dtype=pl.Float64)).tolist() == [[0.25]]


def test_one_value_and_gaps_give_only_the_flag():
    values = pl.Series([7.0, None])
    assert fit_number(values, "ramps").dense(values).tolist() == [[0], [1]]


def test_numbers_whose_range_overflows_are_refused():
    with pytest.raises(InputError, match="'x' holds a number beyond"):
        fit_number(pl.Series("x", [-1e308, 1e308]), "ramps")


@pytest.mark.parametrize(
    ("knots", "median"),
    [
        ([], 0),
        ([0], 0),
        ([[0, 1]], 0),
        ([1, 0], 0),
        ([0, 0], 0),
        ([0, np.inf], 0),
        ([0, 1], np.nan),
    ],
)
def test_an_unsound_column_cannot_be_built(knots, median):
    with pytest.raises(ValueError, match="'x'"):
        NumberColumn("x", np.array(knots, float), median, missing=0.0, quantiles=np.zeros(1))
