import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from widemargin import LogisticRegression
from widemargin.core.exceptions import InputError
from widemargin.estimators.preprocessing import TableFeatures

COLUMNS = {
    "age": [20, None, 60, 30],
    "owner": [True, False, True, True],
    "job": ["cook", " Cook ", None, "nurse"],
    "since": [date(2024, 1, day) for day in (1, 2, 3, 4)],
}
NAMES = ["age", "age is missing", "owner", "job is missing", "job = Cook", "job = nurse"]
SCALED = [[0, 0, 1, 0, 1, 0], [0.25, 1, 0, 0, 1, 0], [1, 0, 1, 1, 0, 0], [0.25, 0, 1, 0, 0, 1]]


@estimator_checks.parametrize_with_checks([TableFeatures(), TableFeatures(numbers="scaled")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ],
)
def test_scikit_learns_checks_of_names(check):
    check("TableFeatures", TableFeatures())


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"job": pl.Categorical, "since": pl.Datetime}),
        pd.DataFrame(COLUMNS, index=[7, 7, 2, 0]),
        pd.DataFrame(COLUMNS, dtype=object),
        pd.DataFrame(COLUMNS).astype({"age": "Int64", "job": "category", "since": "datetime64[s]"}),
    ],
)
def test_every_kind_of_frame_gives_the_same_features(frame):
    features = pickle.loads(pickle.dumps(TableFeatures(numbers="scaled").fit(frame)))
    assert features.transform(frame).tolist() == SCALED
    assert [features.transform(frame[i : i + 1])[0].tolist() for i in range(4)] == SCALED
    assert features.get_feature_names_out().tolist() == NAMES


def test_rows_of_mixed_values_are_typed_by_column():
    rows = list(zip(*COLUMNS.values(), strict=True))
    features = TableFeatures(numbers="scaled")
    assert features.fit_transform(rows).tolist() == SCALED
    assert features.get_feature_names_out()[0] == "column 1"
    assert features.get_feature_names_out(list(COLUMNS)).tolist() == NAMES


def test_infinity_is_refused_with_its_row_and_column():
    with pytest.raises(InputError, match=r"row 2.*'x'"):
        TableFeatures().fit(pd.DataFrame({"x": [1, np.inf, 3]}))


def test_a_grid_search_prefers_piecewise_linear_features_for_a_bump():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    pipeline = make_pipeline(TableFeatures(), LogisticRegression(C=100))
    search = GridSearchCV(pipeline, {"tablefeatures__numbers": ["scaled", "ramps"]}, cv=2)
    search.fit(x, abs(x[:, 0]) < 0.5)
    assert search.best_params_ == {"tablefeatures__numbers": "ramps"}
    assert search.best_score_ > 0.9
