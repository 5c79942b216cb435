import lzma
import re
import unicodedata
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
from widemargin.preprocessing import characters, text, tokenizer
from widemargin.preprocessing.hashed_tokens import hash_tokens
from widemargin.preprocessing.text import TextEncoder, fit_text
from widemargin.preprocessing.tokenizer import Tokenizer

corpora = st.lists(st.none() | st.text("abAÉ1_ \t\n!£好吃饭。", max_size=12), max_size=8)


def series(texts):
    return pl.Series(texts, dtype=pl.String)


def reference_tokens(document):
    """The tokeniser's rule, written without its optimisations."""
    document = (document or "").lower()
    unigrams = re.findall(r"[^\W好吃饭]+|\S", document)
    return unigrams + re.findall(r"(?=([好吃饭]{2}))", document)


def assert_same_bits(first, second):
    assert first.shape == second.shape
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(first, part), getattr(second, part))


@given(corpora, corpora)
def test_features_equal_scikit_learns_on_the_same_tokens(train, test):
    train = [*train, "a"]
    test = [*test, None]
    reference = TfidfVectorizer(analyzer=reference_tokens, sublinear_tf=True).fit(train)
    encoder, features = fit_text(series(train))

    assert encoder.tokens == tuple(reference.get_feature_names_out())
    for ours, texts in [(features, train), (encoder.transform(series(test)), test)]:
        np.testing.assert_allclose(ours.toarray(), reference.transform(texts).toarray(), rtol=1e-6)
        assert ours.has_canonical_format
        assert (ours.dtype, ours.indices.dtype) == (np.float32, np.int32)


@given(corpora)
def test_a_row_gets_the_same_features_alone_as_in_a_batch(texts):
    texts = [*texts, "a"]
    encoder, features = fit_text(series(texts))
    for row, document in enumerate(texts):
        assert_same_bits(encoder.transform(series([document])), features[[row]])


def test_chunking_changes_nothing(monkeypatch):
    texts = series([None] * 20 + [f"w{i % 7} w{i % 11}, 好吃{i}" for i in range(60)])
    whole, features = fit_text(texts)
    monkeypatch.setattr(tokenizer, "_CHUNK_BYTES", 10)
    chunked, chunked_features = fit_text(texts)

    assert len(tokenizer.count_tokens(texts)) > 50
    assert chunked.tokens == whole.tokens
    assert_same_bits(chunked_features, features)


def test_the_rarest_tokens_are_dropped_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(text, "MAX_VOCABULARY", 2)
    encoder, features = fit_text(series(["a b c", "a c d", "c"]))
    assert encoder.tokens == ("a", "c")
    np.testing.assert_allclose((features * features).sum(axis=1), 1, rtol=1e-6)


def test_japanese_is_tokenised_like_chinese():
    encoder, _ = fit_text(series(["猫がok"]))
    assert Counter(encoder.tokens) == Counter(["猫", "が", "猫が", "ok"])


def test_no_texts_give_no_rows():
    encoder, _ = fit_text(series(["a b"]))
    assert encoder.transform(series([])).shape == (0, 2)


@pytest.mark.parametrize("texts", [[], [None], ["", " \t"]])
def test_texts_without_tokens_are_refused(texts):
    with pytest.raises(InputError, match="no words"):
        fit_text(series(texts))


@pytest.mark.parametrize(
    ("tokens", "idf"),
    [((), []), ("ba", [1, 1]), ("aa", [1, 1]), ("ab", [1]), ("a", [np.nan]), ("a", [1e300])],
)
def test_an_invalid_vocabulary_is_refused(tokens, idf):
    with pytest.raises(ValueError, match="needs"):
        TextEncoder(tuple(tokens), np.array(idf, float))


def test_chinese_headlines_are_classified_well(data_file):
    def read(part):
        content = lzma.decompress(data_file(f"text/thucnews_titles_{part}.tsv.xz").read_bytes())
        return pl.read_csv(content, separator="\t", quote_char=None, has_header=False)

    train, labels = read("dev")
    test, truth = read("test")
    encoder, features = fit_text(train)
    model = LinearSVC(random_state=0).fit(features, labels)
    assert model.score(encoder.transform(test), truth) >= 0.86


def ngram_ranges(least):
    return st.lists(st.integers(least, 5), min_size=2, max_size=2).map(sorted).map(tuple)


AWKWARD = "aB_1,.'* \t\n\x0b\x1c\x00éJ\u030c\u0338Σ吃饭\u00a0\uff26\u200b\ufb01😀\U00020000ก"
tokenizers = st.builds(
    Tokenizer,
    ngram_ranges(1),
    ngram_ranges(1),
    st.none() | ngram_ranges(2),
    st.sampled_from(["NFC", "NFKC"]),
    st.booleans(),
    st.sampled_from([tokenizer.UNSPACED_SCRIPTS, ("Han", *tokenizer.EMBEDDED_SCRIPTS)]),
)


@pytest.mark.parametrize("is_compiled", [False, True])
@given(st.lists(st.text(AWKWARD, max_size=30), min_size=1, max_size=5), tokenizers)
def test_a_batch_has_the_terms_of_each_text_alone(is_compiled, texts, settings):
    with mock.patch.object(tokenizer, "_is_worth_compiled_code", return_value=is_compiled):
        ((terms, counts),) = tokenizer.count_tokens(pl.Series(texts), settings)
    for document, row in zip(texts, counts.toarray(), strict=True):
        found = {term: count for term, count in zip(terms, row, strict=True) if count}
        assert found == Counter(settings.terms(document))


def test_character_ngrams_are_scikit_learns():
    theirs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5)).build_analyzer()("naïvely")
    ours = Tokenizer(char_ngram_range=(3, 5)).char_ngrams("naïvely")
    assert [f" {gram} ".replace(" *", "").replace("* ", "") for gram in ours] == theirs


@pytest.mark.parametrize(
    "disguised", ["\uff26\uff32\uff25\uff25", "f\u200br\u00ade\u2060e", "𝐅𝐫𝐞𝐞"]
)
def test_compatibility_forms_and_invisible_characters_do_not_hide_a_word(disguised):
    encoder, features = fit_text(series(["free", "lunch"]))
    assert_same_bits(encoder.transform(series([disguised])), features[[0]])


@pytest.mark.parametrize(
    "characters",
    [
        [chr(code) for code in range(0x20, 0x7F)] + list("\t\n\r"),
        list("éßñøłžαωжяאبक£€§—…“”，。！😀"),
        list("吃饭猫がカกข"),
    ],
)
def test_the_hashers_fixed_ranges_classify_common_characters_as_the_tokeniser_does(characters):
    # Between two letters, each class of character gives a different number of distinct tokens.
    texts = series([f"x{character * 2}y" for character in characters if not character.isdigit()])
    ((_, counts),) = tokenizer.count_tokens(texts, Tokenizer(normalization="NFC"))
    assert (
        np.diff(hash_tokens(texts, 0, 22, tokenizer.UNSPACED_SCRIPTS).indptr).tolist()
        == np.diff(counts.indptr).tolist()
    )


def test_the_characters_that_skip_normalisation_need_none():
    every = "".join(map(chr, range(0xD800)))
    skipped = re.findall(f"[{characters._ALWAYS_NORMAL}]", every)
    pairs = (unicodedata.decomposition(character).split() for character in every)
    seconds = {chr(int(pair[1], 16)) for pair in pairs if len(pair) == 2 and pair[0][0] != "<"}
    assert not seconds.intersection(skipped)
    for character in skipped:
        assert characters.normalize_text(character, "NFKC", lowercase=False) == character
        assert not unicodedata.combining(character)
