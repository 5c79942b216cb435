from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from widemargin.core.exceptions import InputError
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.knots import fit_numeric

numbers = st.floats(-1e300, 1e300)
columns = st.lists(numbers, min_size=2, max_size=40, unique=True)


def statistics(values):
    return NumericStats.of(values.to_frame(), [values.name])


def fit(values, encoding, **options):
    return fit_numeric(values.to_frame(), [values.name], statistics(values), encoding, **options)


def encode(term, values):
    return term.transform_sparse(pl.Series(*term.names, values, pl.Float64).to_frame()).toarray()


@given(columns, st.lists(numbers, min_size=1), st.sampled_from(["ramps", "scaled"]))
def test_features_are_monotone_and_within_0_and_1(train, test, encoding):
    assume(statistics(pl.Series(train)).varies[0])
    features = encode(fit(pl.Series(train), encoding), sorted(test))
    assert np.all((features >= 0) & (features <= 1))
    assert np.all(np.diff(features, axis=0) >= 0)


def test_features_span_the_piecewise_linear_functions():
    random = np.random.default_rng(0)
    term = fit(pl.Series(random.lognormal(size=500)), "ramps")
    heights = random.normal(size=len(term.knots))
    x = np.linspace(-5, 50, 300)
    curve = heights[0] + encode(term, x) @ np.diff(heights)
    np.testing.assert_allclose(curve, np.interp(x, term.knots, heights), atol=1e-6)


def test_a_mostly_zero_column_keeps_its_knots():
    term = fit(pl.Series([0.0] * 1000 + list(range(1, 81))), "ramps")
    assert term.knots[0] == 0
    assert len(term.knots) == 13
    assert np.diff(term.knots).max() <= 8


def test_each_frequent_count_has_a_knot():
    counts = np.arange(20.0).repeat([94000, 3500, 1000, 450, 200, 90, 50, 25, *[3] * 12])
    assert set(range(7)) <= set(fit(pl.Series(counts), "ramps").knots)


def test_a_long_tail_has_knots_where_its_rows_are():
    values = np.concatenate([np.linspace(0, 1, 9700), np.linspace(1.01, 2, 290), [50708] * 10])
    knots = fit(pl.Series(values), "ramps").knots
    assert 1.5 < knots[-2] < 2
    assert len(fit(pl.Series(values[:9700]), "ramps").knots) == 9


@pytest.mark.parametrize("close", [(1298, 1300), (0, 1), (4999, 5000)])
def test_knots_do_not_nearly_coincide(close):
    amounts = np.concatenate([np.linspace(0, 5000, 801), np.repeat(close, 300)])
    knots = fit(pl.Series(amounts), "ramps").knots
    assert knots[[0, -1]].tolist() == [0, 5000]
    assert np.diff(knots).min() > 100


def test_each_of_a_few_codes_is_a_knot():
    codes = [1, 2, 500, 1000, 2000, 9999]
    assert (
        fit(pl.Series(np.repeat(codes, [900, 1, 5, 1, 90, 2]) * 1.0), "ramps").knots.tolist()
        == codes
    )


def test_two_values_give_one_feature():
    assert fit(pl.Series("sex", [1.0, 2.0] * 4), "ramps").n_features == 1


def test_a_large_offset_loses_no_precision():
    times = pl.Series(1.7e9 + np.arange(5.0))
    assert encode(fit(times, "scaled"), times).ravel().tolist() == [0, 0.25, 0.5, 0.75, 1]


def test_a_missing_value_is_the_median_even_if_training_had_none():
    term = fit(pl.Series([0.0, 1.0, 3.0, 8.0]), "scaled")
    assert encode(term, [None]).tolist() == [[0.25]]


def test_one_value_and_nulls_give_only_the_missing_indicator():
    values = pl.Series([7.0, None])
    assert encode(fit(values, "ramps"), values).tolist() == [[0], [1]]


def test_numbers_whose_range_overflows_are_refused():
    with pytest.raises(InputError, match="'x' holds a number beyond"):
        fit(pl.Series("x", [-1e308, 1e308]), "ramps")


@pytest.mark.parametrize(
    ("knots", "median"),
    [
        ([], 0),
        ([0], 0),
        ([1, 0], 0),
        ([0, 0], 0),
        ([0, np.inf], 0),
        ([0, 1], np.nan),
    ],
)
def test_invalid_knots_are_refused(knots, median):
    valid = fit(pl.Series("x", [0.0, 1.0]), "ramps")
    changes = {"n_knots": np.array([len(knots)]), "medians": np.array([median], float)}
    with pytest.raises(ValueError, match="'x'"):
        replace(valid, knots=np.array(knots, float), **changes)


@pytest.mark.parametrize("n_zeros", [0, 5000])
@pytest.mark.parametrize("outliers", [[9999999], [-9999999, 9999999], [9999999] * 4])
def test_outliers_cannot_flatten_a_scaled_column(outliers, n_zeros):
    term = fit(pl.Series("x", [*range(101), *outliers] + [0] * n_zeros, pl.Float64), "scaled")
    assert np.ptp(encode(term, [0, 100])) > 0.66
    assert term.describe(0, encode(term, [50])[0].astype(float)) == "x 50"
    assert float(term.describe(0, encode(term, [9999999])[0])[2:]) == pytest.approx(1e7, 1e-5)


def test_a_column_without_outliers_is_min_max_scaled():
    assert fit(pl.Series(np.random.default_rng(0).normal(size=5000)), "scaled").tails[2] == 1


def test_rounding_noise_beside_missing_values_gives_only_the_indicator():
    assert fit(pl.Series([0.3, 0.1 + 0.2, None]), "scaled").n_features == 1


@given(columns, st.lists(numbers, min_size=1))
def test_extrapolated_features_are_finite(train, test):
    assume(statistics(pl.Series(train)).varies[0])
    term = fit(pl.Series(train), "ramps", extrapolate=True)
    assert np.isfinite(encode(term, test)).all()
