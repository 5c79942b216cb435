import lzma
import re
from collections import Counter
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from widemargin.core.exceptions import InputError
from widemargin.preprocessing import text, tokenizer
from widemargin.preprocessing.text import TextEncoder, fit_text

corpora = st.lists(st.none() | st.text("abAÉ1_ \t\n!£好吃饭。", max_size=12), max_size=8)


def series(texts):
    return pl.Series(texts, dtype=pl.String)


def plain_terms(document):
    """The recipe, spelled out without any of the short cuts."""
    document = (document or "").lower()
    singles = re.findall(r"[^\W好吃饭]+|\S", document)
    return singles + re.findall(r"(?=([好吃饭]{2}))", document)


def assert_same_bits(first, second):
    assert first.shape == second.shape
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(first, part), getattr(second, part))


@given(corpora, corpora)
def test_features_equal_scikit_learns_on_the_same_terms(train, test):
    train, test = [*train, "a"], [*test, None]
    peer = TfidfVectorizer(analyzer=plain_terms, sublinear_tf=True).fit(train)
    encoder, features = fit_text(series(train))

    assert encoder.terms == tuple(peer.get_feature_names_out())
    for ours, texts in [(features, train), (encoder.transform(series(test)), test)]:
        np.testing.assert_allclose(ours.toarray(), peer.transform(texts).toarray(), rtol=1e-6)
        assert ours.has_canonical_format
        assert (ours.dtype, ours.indices.dtype) == (np.float32, np.int32)


@given(corpora)
def test_one_row_has_the_bits_that_it_has_among_many(texts):
    texts = [*texts, "a"]
    encoder, features = fit_text(series(texts))
    for row, document in enumerate(texts):
        assert_same_bits(encoder.transform(series([document])), features[[row]])


def test_slicing_changes_nothing(monkeypatch):
    texts = series([None] * 20 + [f"w{i % 7} w{i % 11}, 好吃{i}" for i in range(60)])
    whole, features = fit_text(texts)
    monkeypatch.setattr(tokenizer, "_SLICE_BYTES", 10)
    sliced, sliced_features = fit_text(texts)

    assert len(tokenizer.count_terms(texts)) > 50
    assert sliced.terms == whole.terms
    assert_same_bits(sliced_features, features)


def test_the_rarest_terms_give_way_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(text, "MAX_TERMS", 2)
    encoder, features = fit_text(series(["a b c", "a c d", "c"]))
    assert encoder.terms == ("a", "c")
    np.testing.assert_allclose((features * features).sum(axis=1), 1, rtol=1e-6)


def test_japanese_is_cut_like_chinese():
    encoder, _ = fit_text(series(["猫がok"]))
    assert Counter(encoder.terms) == Counter(["猫", "が", "猫が", "ok"])


def test_no_texts_give_no_rows():
    encoder, _ = fit_text(series(["a b"]))
    assert encoder.transform(series([])).shape == (0, 2)


@pytest.mark.parametrize("texts", [[], [None], ["", " \t"]])
def test_texts_without_terms_are_refused(texts):
    with pytest.raises(InputError, match="no words"):
        fit_text(series(texts))


@pytest.mark.parametrize(
    ("terms", "idf"),
    [((), []), ("ba", [1, 1]), ("aa", [1, 1]), ("ab", [1]), ("a", [np.nan]), ("a", [1e300])],
)
def test_an_unsound_encoder_cannot_be_built(terms, idf):
    with pytest.raises(ValueError, match="needs"):
        TextEncoder(tuple(terms), np.array(idf, float))


def test_chinese_headlines_are_sorted_well(data_file):
    def read(part):
        content = lzma.decompress(data_file(f"text/thucnews_titles_{part}.tsv.xz").read_bytes())
        return pl.read_csv(content, separator="\t", quote_char=None, has_header=False)

    (train, labels), (test, truth) = read("dev"), read("test")
    encoder, features = fit_text(train)
    assert LinearSVC().fit(features, labels).score(encoder.transform(test), truth) >= 0.86


@given(
    st.lists(
        st.text("aB_1,.'= \t\n\x0b\x1c\x00éJ\u030c\u0338Σ吃饭\u00a0", max_size=30),
        min_size=1,
        max_size=5,
    )
)
def test_long_texts_get_the_same_terms_as_short_ones(texts):
    ((terms, counts),) = tokenizer.count_terms(pl.Series(texts))
    with mock.patch.object(tokenizer, "_WORTH_COMPILED_CODE", 0):
        ((same_terms, same_counts),) = tokenizer.count_terms(pl.Series(texts))
    assert terms.to_list() == same_terms.to_list()
    assert counts.toarray().tolist() == same_counts.toarray().tolist()
