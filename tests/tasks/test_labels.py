import string

import polars as pl
import pytest

from widemargin import InputError
from widemargin.tasks.labels import MISSING, UNKNOWN, find_labels


def labels_of(values, renamed=None, typed=False):
    return find_labels(pl.Series("y", values), renamed or {}, typed=typed)


@pytest.mark.parametrize(
    ("values", "names", "as_values"),
    [
        (["10", "9", "9.0", "9"], ("9", "10"), [9, 10]),
        (["Yes", "no", "yes", "Yes", "NO", "no"], ("no", "Yes"), ["no", "Yes"]),
        (["é", "e\u0301", "é", "a"], ("a", "é"), ["a", "é"]),
        (["TRUE", "FALSE"], ("FALSE", "TRUE"), [False, True]),
        (["good", "ｇｏｏｄ", "good", "bad"], ("bad", "good"), ["bad", "good"]),
        ([True, False], ("false", "true"), [False, True]),
        ([0.5, 1.0], ("0.5", "1.0"), [0.5, 1.0]),
        (["1.10", "2", "1.1", "2.0", "2"], ("1.1", "1.10", "2"), ["1.1", "1.10", "2"]),
        (["0.50", ".50", "0.50", "1.5"], ("0.50", "1.5"), [0.5, 1.5]),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
        (["1" * 30, "1" * 29 + "2"], ("1" * 30, "1" * 29 + "2"), ["1" * 30, "1" * 29 + "2"]),
    ],
)
def test_spellings_become_classes(values, names, as_values):
    labels = labels_of(values)
    assert (labels.names, labels.values.tolist()) == (names, as_values)


def test_both_cases_of_an_alphabet_are_classes():
    assert len(labels_of(list(string.ascii_letters) * 2).names) == 52


def test_a_frames_strings_stay_strings():
    assert labels_of(["01", "02"], typed=True).values.tolist() == ["01", "02"]


def test_new_data_may_spell_a_number_another_way():
    labels = labels_of(["-1.0", "1.0"])
    codes = labels.encode(pl.Series(["-1", "+1", None, "2"]), {})
    assert codes.tolist() == [0, 1, MISSING, UNKNOWN]
    assert labels.encode(pl.Series([1, -1]), {}).tolist() == [1, 0]


def test_new_data_finds_a_fraction_by_its_value_unless_the_labels_are_codes():
    cells = pl.Series(["1.1", "1.10", "2.10"])
    assert labels_of(["1.1", "2.1"]).encode(cells, {}, by_value=True).tolist() == [0, 0, 1]
    codes = labels_of(["1.1", "1.10", "2.1"])
    assert codes.encode(cells, {}, by_value=True).tolist() == [0, 1, UNKNOWN]
    assert labels_of(["0.50", "1.50"]).encode(pl.Series([1.5, 0.5]), {}).tolist() == [1, 0]


def test_a_stream_takes_a_new_code_as_a_new_class():
    labels = labels_of(["1.1", "2.1"])
    assert labels.encode(pl.Series(["1.10"]), {}).tolist() == [UNKNOWN]
    assert labels.including("1.10").values.tolist() == ["1.1", "1.10", "2.1"]


def test_a_label_map_tells_codes_apart():
    assert labels_of(["1.1", "1.10", "2"], {"1.10": "ten"}).names == ("1.1", "2", "ten")
    assert labels_of(["1.1", "1.10", "2"], {"1.10": "1.1"}).names == ("1.1", "2")
    assert labels_of(["1.0", "1.00"], {"1.0": "a", "1.00": "b"}).names == ("a", "b")


def test_the_respellings_of_training_hold_for_new_data():
    labels = labels_of(["late", "lost", "paid", "open"], {"LATE": "bad", "lost": "bad", "open": ""})
    assert labels.names == ("bad", "paid")
    codes = labels.encode(pl.Series(["lost", "bad", "open", "ok"]), {"ok": "paid"})
    assert codes.tolist() == [0, 0, MISSING, 1]


def test_labels_may_be_swapped():
    labels = labels_of(["0", "1"], {"0": "1", "1": "0"})
    assert labels.encode(pl.Series(["0", "1"]), {}).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("values", "renamed", "message"),
    [
        (["a", "A"], {}, "only one class"),
        (["ham", "ham.", "spam"], {}, "both 'ham' and 'ham.'"),
        ([None, None], {}, "empty in every row"),
        (list(range(47_000)) * 2, {}, "47,000 distinct.*regression"),
        (["a", "b"], {"c": "a"}, "no row has the label 'c'"),
    ],
)
def test_a_target_that_is_not_classes_is_refused(values, renamed, message):
    with pytest.raises(InputError, match=message):
        labels_of(values, renamed)
