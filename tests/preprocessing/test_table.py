import lzma
import pickle
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from scipy.sparse import issparse
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from widemargin.core.exceptions import InputError
from widemargin.preprocessing import tokenizer
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.table_fit import fit_table, plan_table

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


def test_describe_lists_every_column():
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


def test_feature_names_match_the_features():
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


def test_case_and_spaces_are_ignored_and_unseen_values_counted():
    encoder, _ = fit_table(MIXED.select("home"))
    new = pl.DataFrame({"home": ["FOR  RENT", "forrent", "boat", None]})
    assert encoder.transform(new).tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert encoder.count_unseen(new, encoder.transform(new)) == {
        ("home", "category", ("'boat'",)): 1
    }
    assert encoder.count_unseen(MIXED, encoder.transform(MIXED)) == {}


def test_many_levels_stay_sparse():
    shops = pl.DataFrame({"shop": [f"s{i // 2}" for i in range(200_000)]})
    encoder, features = fit_table(shops, kinds={"shop": "category"})
    assert (features.shape, features.nnz) == ((200_000, 100_000), 200_000)
    assert np.diff(encoder.transform(pl.DataFrame({"shop": ["?", "S7"]})).indptr).tolist() == [0, 1]


def test_a_wide_table_is_described_in_full():
    encoder, _ = fit_table(pl.DataFrame({f"p{i}": [0.0, 1.0] for i in range(1000)}))
    assert encoder.describe() == ["Numbers: " + ", ".join(f"p{i}" for i in range(1000))]


def test_a_column_of_nulls_may_have_either_type():
    encoder, _ = fit_table(PLAIN, numbers="scaled")
    blank = pl.DataFrame([(None, None)], {"age": pl.String, "home": pl.Float64}, orient="row")
    assert encoder.transform(blank).tolist() == [[0.25, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN.drop("age"), "'age' is missing"),
        (PLAIN.with_columns(age=pl.lit("old")), "'age' held numbers .* 'old'"),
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


def test_an_unknown_number_encoding_is_refused():
    with pytest.raises(InputError, match="'bins'"):
        fit_table(PLAIN, numbers="bins")


@pytest.mark.parametrize("levels", [(), ("a", "a")])
def test_invalid_levels_are_refused(levels):
    with pytest.raises(ValueError, match="distinct levels"):
        CategoricalTerms(("home",), levels, np.array([len(levels)]), np.ones(len(levels), int))


def test_terms_need_distinct_names():
    encoder, _ = fit_table(PLAIN)
    with pytest.raises(ValueError, match="distinct names"):
        replace(encoder, numbers=encoder.numbers[np.array([0, 0])])


@pytest.mark.parametrize("numbers", ["ramps", "scaled", "raw"])
@pytest.mark.parametrize("n_copies", [1, 30])  # 30 gives enough blocks to force a merge of counts
def test_a_fit_over_blocks_equals_the_fit_in_memory(numbers, n_copies):
    frame = pl.concat([MIXED] * n_copies)
    kinds = {"note": "text", "reply": "text"}
    expected, features = fit_table(frame, numbers=numbers, kinds=kinds)

    plan = pickle.loads(pickle.dumps(plan_table(frame, kinds)))
    workers = [[], [frame.clear(), frame[:1]], frame[1:].iter_slices(1), []]
    parts = [pickle.loads(pickle.dumps(plan.statistics(blocks))) for blocks in workers]
    encoder = plan.fit(frame, sum(parts[1:], parts[0]), numbers)

    assert encoder.describe() == expected.describe()
    assert encoder.feature_names() == expected.feature_names()
    np.testing.assert_array_equal(encoder.categories[0].counts, expected.categories[0].counts)
    np.testing.assert_array_equal(dense(encoder.transform(frame)), dense(features))


def test_statistics_cover_the_rows_outside_the_sample():
    frame = pl.DataFrame(
        {
            "range": [2.5, 3.5, -1.0, 9.0, None],
            "late": [None, None, None, 1.5, 1.5],
            "same": [4.0] * 5,
            "rare": ["a", "a", "a", "a", "b"],
            "bank": ["a", "a", "A", "a", "a"],
            "note": [None, None, "new words", None, None],
            "blank": pl.Series([None] * 5, dtype=pl.String),
        }
    )
    plan = plan_table(frame[:2], {"note": "text", "blank": "text"})
    encoder = plan.fit(frame[:2], plan.statistics([frame]))
    assert encoder.describe() == [
        "Numbers: range, late",
        "Categories: rare",
        "Text: note",
        "Left out as constant: same, bank",
        "Left out as empty: blank",
    ]
    assert encoder.numbers[0].knots.tolist() == [-1, 2.5, 3.5, 9]
    assert encoder.numbers.missing_rates.tolist() == [0.2, 0.6]


def test_a_constant_column_is_left_out_even_if_given_as_text():
    encoder, _ = fit_table(MIXED, kinds={"bank": "text"})
    assert "bank" not in encoder.columns


def test_a_fit_tokenises_each_text_column_once():
    with mock.patch.object(tokenizer, "_count_chunk", wraps=tokenizer._count_chunk) as count:
        encoder, _ = fit_table(MIXED)
    assert count.call_count == len(encoder.texts)


def test_a_dense_table_needs_no_slow_import():
    script = (
        "import sys, polars; from widemargin.preprocessing.table_fit import fit_table;"
        "fit_table(polars.DataFrame({'x': [1.0, 2.0], 'c': ['a', 'b']}));"
        "print(*{'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_piecewise_linear_features_rank_credit_risks_well(data_file):
    content = lzma.decompress(data_file("credit/UCI_Credit_Card.csv.xz").read_bytes())
    table = pl.read_csv(content, infer_schema=False).cast(pl.Float64)
    labels = table.drop_in_place("default.payment.next.month").to_numpy()
    held_out = np.arange(table.height) % 5 == 4
    encoder, features = fit_table(table.filter(~held_out))
    model = LinearSVC(C=0.02, random_state=0).fit(features, labels[~held_out])

    assert "ID" not in encoder.columns
    scores = model.decision_function(encoder.transform(table.filter(held_out)))
    assert roc_auc_score(labels[held_out], scores) >= 0.772


def test_a_table_of_ids_is_refused_with_the_fix():
    with pytest.raises(InputError, match=r"ids or row numbers: c\. To use it, give .*'c': 'text'"):
        fit_table(pl.DataFrame({"c": [f"k{i}" for i in range(30)]}))
