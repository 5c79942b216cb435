"""Any row or text gets the result of a batch, or an `InputError` from both.

Run this with NUMBA_BOUNDSCHECK=1. For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import datetime
import enum
import random
import uuid
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.reader import read_batches
from widemargin.io.row import RowReader
from widemargin.io.schema import Column, Schema
from widemargin.preprocessing.characters import character_classes, normalize_text, normalize_texts
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.term_counting import count_terms
from widemargin.preprocessing.text import fit_text
from widemargin.preprocessing.tokenizer import EMBEDDED_SCRIPTS, UNSPACED_SCRIPTS, Tokenizer

OF_NUMBERS = [
    *"0123456789" * 3,
    *".,.,-+eE%$€()' :/_−１٣²\u00a0\u202f\t\n\0\x1f\x85\ud83dſK",
    *("000", "km", "days", " day, ", "R$", "h", "m", "s", "PT", " PM", "inf", "nan", "NA", "Gone"),
    *("true", "FALSE", "1e308", "9" * 30, ":30", "2024-", "07-", "年", "Q3", "\x1b[1m"),
]
OF_TEXTS = [
    *"aAbB1_ *.!\n\r\t\0\x1c\x85\u00a0\u00ad\u200b\u200d\u2028\u3000\ufeff\uffff\U0010ffff",
    *"éΣςσİıßẞǅﬁﷺ㍿Ｆｶﾞ好吃のーก\u0e33\u0301\u0316\u0345\u1100\u1161\u11a8𐐀𝒳😀🏽\ufe0f。",
    *("  ", "own", "rent", "a" * 40),
]
if pl.__version__.startswith("1."):  # which does not know that Σ ends a word of ASCII letters
    OF_TEXTS.remove("Σ")


class Home(enum.StrEnum):
    OWN = "own"


class Count(enum.IntEnum):
    THREE = 3


OBJECTS = [
    *(None, True, False, 0, 7, -0.0, 0.1, 1.234, 1e-320, 1e16, 1e308, -1.7e308, np.inf, np.nan),
    *(2**53 + 1, 2**63, -(2**63), 10**400, 10**5000, 1j, Fraction(1, 3), Fraction(10**400)),
    *map(Decimal, ["1", "1.250", "1e3", "1e400", "NaN", "sNaN", "-Infinity"]),
    *(np.float16(0.1), np.float32("inf"), np.longdouble(2), np.uint64(2**64 - 1), np.True_),
    *(np.str_("7"), np.array(3), np.ma.masked, np.datetime64("NaT", "s"), np.datetime64("2024-07")),
    *(np.datetime64(10**5, "Y"), np.timedelta64(3, "M"), np.timedelta64(5, "ns"), pd.NA, pd.NaT),
    *(pd.Timestamp("2024-07-02", tz="UTC"), pd.Timedelta(90, "s"), pd.Period("2024Q3")),
    *(datetime.date.max, datetime.time(9, 30), datetime.timedelta.max, Home.OWN, Count.THREE),
    *(b"7", [], {}, {1}, (1, 2), range(2), uuid.UUID(int=1), pl.Series([1]), pd.Series([1, 2])),
    *("1" * 100_000 + "x", "1d" + " " * 100_000 + "x"),  # on which a pattern might backtrack
]
COLUMNS = [
    Column("x", "number"),
    Column("x", "number", magnitudes=(1, 1)),
    Column("x", "number", magnitudes=(5000, 90000), words=("gone",)),
    *(Column("x", "number", percent=kind) for kind in ("signed", "fraction", "percentage")),
    *(Column("x", "number", unit=unit) for unit in ("km", "days", "R$", "h:mm", "m:ss")),
    Column("x", "string", spellings=("007",)),
    Column("x", "string", is_boolean=True),
    Column("x", "string", type="date-dmy"),
]


def joined(rng, fragments, most):
    return "".join(rng.choices(fragments, k=rng.randint(0, most)))


def any_value(rng, fragments):
    return rng.choice(OBJECTS) if rng.random() < 0.3 else joined(rng, fragments, 5)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except InputError:
        return "refused"


def in_a_batch(row, schema, names):
    (batch,) = read_batches([row], schema, columns=names)
    return list(batch.inputs.row(0))


def test_a_value_is_read_as_in_a_batch(fuzz_seed):
    rng = random.Random(fuzz_seed)
    n_read = 0
    for _ in range(200):
        column, other = rng.choice(COLUMNS), Column("other", "number")
        columns = (Column("y", "string"), column, other)
        schema = Schema("frame", "y", columns, decimal=rng.choice(".,"))
        reader = RowReader(schema, [*column.input_names, "other"])
        row = {"x": any_value(rng, OF_NUMBERS), "other": rng.choice([1, 1.5, "1.5", "1,5", None])}
        expected = outcome(in_a_batch, row, schema, reader.names)
        assert outcome(reader.read, row) == expected, (row, schema)
        n_read += expected != "refused"
    assert n_read > 60


@cache
def trained():
    rng = random.Random(0)
    rows = [
        {
            "amount": rng.expovariate(0.1),
            "branch": rng.choice([0, 1, 7]),
            "home": rng.choice(["own", "rent", "ΟΔΟΣ", "好吃", None]),
            "note": joined(rng, OF_TEXTS, 20),
            "y": rng.choice("ab"),
        }
        for _ in range(60)
    ]
    types = {"branch": "category", "note": "text"}
    parameters = {"C": 1, "terms": "characters", "weighting": "idf"}
    return widemargin.train(rows, "y", model="logistic", types=types, parameters=parameters)


def test_a_row_is_scored_as_in_a_batch(fuzz_seed):
    rng, model = random.Random(fuzz_seed), trained()
    n_scored = 0
    for _ in range(60):
        row = {"amount": 3.0, "branch": 1, "home": "own", "note": "rent"}
        name = rng.choice([*row, 1, None, "\ud83d", "NOTE"])
        row[name] = any_value(rng, OF_NUMBERS if name in ("amount", "branch") else OF_TEXTS)
        expected = outcome(lambda row: model.predict_proba([row])[0, 1], row)
        found = outcome(lambda row: model.predict_proba_one(row)["b"], row)
        assert found == pytest.approx(expected, abs=1e-6), row
        n_scored += expected != "refused"
    assert n_scored > 30


def any_tokenizer(rng):
    def sizes(least):
        return tuple(sorted(rng.choices(range(least, 9), k=2)))

    is_embedded = rng.random() < 0.2
    return Tokenizer(
        word_ngram_range=rng.choice([(1, 1), sizes(1)]),
        unspaced_ngram_range=sizes(1),
        char_ngram_range=None if is_embedded else rng.choice([None, sizes(2)]),
        normalization=rng.choice(["NFC", "NFKC"]),
        lowercase=rng.random() < 0.7,
        unspaced_scripts=UNSPACED_SCRIPTS + EMBEDDED_SCRIPTS * is_embedded,
    )


def test_the_compiled_tokenizer_follows_its_definition(fuzz_seed):
    rng = random.Random(fuzz_seed)
    for _ in range(15):
        tokenizer = any_tokenizer(rng)
        texts = pl.Series([joined(rng, OF_TEXTS, 30) for _ in range(20)])
        terms, counts = count_terms(
            normalize_texts(texts, tokenizer.normalization, lowercase=tokenizer.lowercase),
            character_classes(tokenizer.unspaced_scripts),
            tokenizer.word_ngram_range,
            tokenizer.unspaced_ngram_range,
            tokenizer.char_ngram_range,
        )
        encoder, _ = fit_text(texts[::2].append(pl.Series(["好" * 8 + " a" * 8])), tokenizer)
        lookup, features = encoder.lookup(), encoder.transform(texts).toarray()
        for text, own, expected in zip(texts, counts.toarray(), features, strict=True):
            found = dict(zip(terms.filter(own > 0), own[own > 0], strict=True))
            assert found == Counter(tokenizer.terms(text)), (text, tokenizer)
            alone = np.bincount(*lookup.encode(text), minlength=encoder.n_features)
            np.testing.assert_allclose(alone, expected, atol=1e-7, err_msg=repr(text))


def test_a_long_run_of_combining_marks_has_the_normal_form_of_a_batch(fuzz_seed):
    rng = random.Random(fuzz_seed)
    marks = "\u0301\u0316\u0323\u0345\u0344\u0f73\u0f71\uff9e"
    texts = [joined(rng, [*marks * 40, *OF_TEXTS], 3000) for _ in range(10)]
    texts.append("a" + "\u0301\u0316" * 100_000)  # a quadratic sort would take a minute
    for form in ("NFC", "NFKC"):
        expected = normalize_texts(pl.Series(texts), form, lowercase=False).to_list()
        assert [normalize_text(text, form, lowercase=False) for text in texts] == expected


def test_one_text_is_hashed_as_in_a_batch(fuzz_seed):
    rng = random.Random(fuzz_seed)
    texts = [joined(rng, rng.choice([OF_TEXTS, OF_NUMBERS[:40]]), 8) for _ in range(100)]
    for is_normalized in (True, False):
        encoder = HashEncoder((), ("x",), 8, undecided=("x",), is_normalized=is_normalized)
        features = encoder.transform(pl.DataFrame({"x": texts})).toarray()
        for text, expected in zip(texts, features, strict=True):
            found = sum(encoder.hash_row({"x": text})).toarray()[0]
            np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=repr(text))
