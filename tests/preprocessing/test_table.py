import lzma
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import issparse
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from widemargin.core.exceptions import InputError
from widemargin.preprocessing.categorical import CategoryColumn
from widemargin.preprocessing.table import fit_table

MIXED = pl.DataFrame(
    {
        "ID": [1.0, 2.0, 3.0, 4.0],
        "note": ["paid on time", "late again!", None, "moved house"],
        "home": ["Own", "own", "For rent", None],
        "age": [20.0, None, 60.0, 30.0],
        "opened": ["2024-01-05", "2024-02-11", "2023-12-30", None],
        "reply": ["很好吃", "太难吃了", "送餐很快", None],
        "bank": ["a"] * 4,
    }
)
PLAIN = MIXED.select("home", "age")


def dense(features):
    return features.toarray() if issparse(features) else features


def test_each_column_is_accounted_for():
    encoder, features = fit_table(MIXED)
    assert encoder.describe() == [
        "Numbers: age",
        "Categories: home",
        "Text: note, reply",
        "Left out as ids or row numbers: ID",
        "Left out as dates: opened",
        "Left out as constant: bank",
    ]
    assert encoder.columns == ("age", "home", "note", "reply")
    assert features.shape == (4, encoder.n_features)


def test_names_line_up_with_features():
    encoder, features = fit_table(MIXED)
    names = np.array(encoder.feature_names())
    assert names[dense(features)[1] > 0].tolist()[:7] == [
        "age from 20 to 30",
        "age is missing",
        "home = Own",
        "note has !",
        "note has again",
        "note has late",
        "reply has 了",
    ]


def test_the_layout_is_what_solvers_take_without_a_copy():
    assert fit_table(PLAIN)[1].flags.c_contiguous
    sparse = fit_table(MIXED)[1]
    assert (sparse.format, sparse.dtype, sparse.indices.dtype) == ("csr", np.float32, np.int32)
    assert sparse.has_canonical_format


@pytest.mark.parametrize("frame", [MIXED, PLAIN])
def test_one_row_is_transformed_as_among_many(frame):
    encoder, features = fit_table(frame)
    encoder = pickle.loads(pickle.dumps(encoder))
    shuffled = frame.select(*reversed(encoder.columns), extra=0)
    for row in range(frame.height):
        alone = encoder.transform(shuffled[row])
        assert issparse(alone) == issparse(features)
        np.testing.assert_array_equal(dense(alone), dense(features)[[row]])
    assert encoder.transform(frame.clear()).shape == (0, encoder.n_features)


def test_each_column_is_encoded_on_its_own():
    encoder, features = fit_table(MIXED)
    parts = [dense(fit_table(MIXED.select(name))[1]) for name in encoder.columns]
    np.testing.assert_array_equal(dense(features), np.hstack(parts))


def test_case_and_spaces_are_forgiven_and_unseen_values_counted():
    encoder, _ = fit_table(MIXED.select("home"))
    new = pl.DataFrame({"home": ["FOR  RENT", "forrent", "boat", None]})
    assert encoder.transform(new).tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert encoder.count_unseen(new) == {"home": 1}
    assert encoder.count_unseen(MIXED) == {}


def test_many_levels_stay_sparse():
    encoder, features = fit_table(pl.DataFrame({"shop": [f"s{i // 2}" for i in range(200_000)]}))
    assert (features.shape, features.nnz) == ((200_000, 100_000), 200_000)
    assert np.diff(encoder.transform(pl.DataFrame({"shop": ["?", "S7"]})).indptr).tolist() == [0, 1]


def test_a_wide_table_is_described_briefly():
    encoder, _ = fit_table(pl.DataFrame({f"p{i}": [0.0, 1.0] for i in range(1000)}))
    assert encoder.describe() == ["Numbers: p0, p1, p2, p3, p4, p5, p6, p7 and 992 more"]


def test_a_column_of_nulls_may_have_either_type():
    encoder, _ = fit_table(PLAIN, numbers="scaled")
    blank = pl.DataFrame([(None, None)], {"age": pl.String, "home": pl.Float64}, orient="row")
    assert encoder.transform(blank).tolist() == [[0.25, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN.drop("age"), "'age' is missing"),
        (PLAIN.with_columns(age=pl.lit("old")), "'age' held numbers .* 'old'"),
        (PLAIN.with_columns(home=1.0), "'home' held words"),
    ],
)
def test_a_frame_unlike_the_training_one_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        fit_table(PLAIN)[0].transform(frame)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (MIXED.select("ID", "bank"), r"row numbers: ID\. .* constant: bank"),
        (pl.DataFrame(), "none"),
    ],
)
def test_a_table_with_nothing_usable_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        fit_table(frame)


def test_an_unknown_recipe_is_refused():
    with pytest.raises(InputError, match="'bins'"):
        fit_table(PLAIN, numbers="bins")


@pytest.mark.parametrize("levels", [(), ("b", "a"), ("A", "a")])
def test_unsound_levels_cannot_be_built(levels):
    with pytest.raises(ValueError, match="sorted and distinct"):
        CategoryColumn("home", levels, np.ones(len(levels), int))


def test_a_column_cannot_be_used_twice():
    encoder, _ = fit_table(PLAIN)
    with pytest.raises(ValueError, match="a name of its own"):
        replace(encoder, numbers=encoder.numbers * 2)


def test_a_dense_table_needs_no_slow_import():
    script = (
        "import sys, polars; from widemargin.preprocessing.table import fit_table;"
        "fit_table(polars.DataFrame({'x': [1.0, 2.0], 'c': ['a', 'b']}));"
        "print(*{'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_ramps_rank_credit_risks_well(data_file):
    content = lzma.decompress(data_file("credit/UCI_Credit_Card.csv.xz").read_bytes())
    table = pl.read_csv(content, infer_schema=False).cast(pl.Float64)
    labels = table.drop_in_place("default.payment.next.month").to_numpy()
    held = np.arange(table.height) % 5 == 4
    encoder, features = fit_table(table.filter(~held))
    model = LinearSVC(C=0.02).fit(features, labels[~held])

    assert "ID" not in encoder.columns
    scores = model.decision_function(encoder.transform(table.filter(held)))
    assert roc_auc_score(labels[held], scores) >= 0.772
