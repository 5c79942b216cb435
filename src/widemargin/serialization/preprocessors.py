"""Convert encoders and scalings to and from the file schema.

A file states its tokeniser's settings. The encoders implement one value of some, so any other is
refused, and never replaced by the default.
"""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from widemargin.preprocessing.bands import Axis, CategoryAxis, NumberAxis
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.pairs import PairTerms
from widemargin.preprocessing.scaling import Scaling
from widemargin.preprocessing.special import SpecialCodes
from widemargin.preprocessing.table import LeftOutColumn, TableEncoder
from widemargin.preprocessing.text import TextEncoder, TextTerm
from widemargin.preprocessing.tokenizer import Tokenizer
from widemargin.serialization import file_schema as fs

if TYPE_CHECKING:
    from widemargin.preprocessing.hashing import HashEncoder

_VOCABULARY_TOKENIZER = fs.Tokenizer(
    normalization="NFC",
    lowercase=True,
    tokens="words_and_symbols",
    character_classes="unicode",
    word_ngram_range=(1, 1),
    unspaced_ngram_range=(1, 2),
    unspaced_scripts=(),  # each encoder has its own
    char_ngram_range=None,
    digit_shapes=False,
)


def dump_table(encoder: TableEncoder) -> fs.TablePreprocessor:
    return fs.TablePreprocessor(
        numbers=_dump_numbers(encoder.numbers),
        categories=_dump_categories(encoder.categories),
        pairs=_dump_pairs(encoder.pairs),
        texts=tuple(
            fs.TextTerm(text.name, dump_vectorizer(text.encoder)) for text in encoder.texts
        ),
        hashed_texts=dump_hashing(encoder.hashed) if encoder.hashed else None,
        dropped=tuple(fs.DroppedColumn(column.name, column.reason) for column in encoder.left_out),
    )


def load_table(saved: fs.TablePreprocessor) -> TableEncoder:
    numbers = _load_numbers(saved.numbers)
    categories = _load_categories(saved.categories)
    return TableEncoder(
        numbers=numbers,
        categories=categories,
        pairs=_load_pairs(saved.pairs, numbers, categories),
        texts=tuple(
            TextTerm(text.column, load_vectorizer(text.vectorizer)) for text in saved.texts
        ),
        left_out=tuple(LeftOutColumn(column.name, column.reason) for column in saved.dropped),
        hashed=load_hashing(saved.hashed_texts) if saved.hashed_texts else None,
    )


def _dump_numbers(terms: NumericTerms) -> fs.NumericTerms:
    return fs.NumericTerms(
        columns=terms.names,
        encoding="raw" if terms.is_raw else "piecewise_linear",
        knots=terms.knots,
        n_knots=terms.n_knots,
        medians=terms.medians,
        missing_rates=terms.missing_rates,
        quantiles=terms.quantiles,
        tails=terms.tails,
        special_codes=terms.special.codes,
        special_rates=terms.special.rates,
        extrapolation="trend" if terms.extrapolates else "flat",
    )


def _load_numbers(saved: fs.NumericTerms) -> NumericTerms:
    return NumericTerms(
        names=saved.columns,
        knots=saved.knots,
        n_knots=saved.n_knots,
        medians=saved.medians,
        missing_rates=saved.missing_rates,
        quantiles=saved.quantiles,
        tails=saved.tails,
        special=SpecialCodes(saved.special_codes, saved.special_rates),
        is_raw=saved.encoding == "raw",
        extrapolates=saved.extrapolation == "trend",
    )


def _dump_categories(terms: CategoricalTerms) -> fs.OneHotTerms:
    return fs.OneHotTerms(
        columns=terms.names,
        categories=terms.levels,
        n_categories=terms.n_levels,
        counts=terms.counts,
        matching=terms.matching,
    )


def _load_categories(saved: fs.OneHotTerms) -> CategoricalTerms:
    return CategoricalTerms(
        names=saved.columns,
        levels=saved.categories,
        n_levels=saved.n_categories,
        counts=saved.counts,
        matching=saved.matching,
    )


def _dump_pairs(terms: PairTerms) -> tuple[fs.PairTerm, ...]:
    def dump_axis(axis: Axis) -> fs.NumberAxis | fs.CategoryAxis:
        if isinstance(axis, NumberAxis):
            return fs.NumberAxis(axis.column, axis.cuts.astype(np.float64))
        return fs.CategoryAxis(axis.column, axis.groups.astype(np.int64))

    return tuple(
        fs.PairTerm(dump_axis(first), dump_axis(second), terms[term].counts)
        for term, (first, second) in enumerate(terms.axes)
    )


def _load_pairs(
    saved: tuple[fs.PairTerm, ...], numbers: NumericTerms, categories: CategoricalTerms
) -> PairTerms:
    def load_axis(axis: fs.NumberAxis | fs.CategoryAxis) -> Axis:
        if isinstance(axis, fs.NumberAxis):
            return NumberAxis(numbers[numbers.names.index(axis.column)], axis.cuts)
        return CategoryAxis(categories[categories.names.index(axis.column)], axis.groups)

    if not saved:
        return PairTerms()
    axes = tuple((load_axis(pair.rows), load_axis(pair.columns)) for pair in saved)
    return PairTerms(axes, np.concatenate([pair.counts for pair in saved]))


def dump_vectorizer(encoder: TextEncoder) -> fs.TfidfVectorizer:
    return fs.TfidfVectorizer(
        tokenizer=dump_tokenizer(encoder.tokenizer),
        vocabulary=encoder.tokens,
        idf=encoder.idf,
        tf_form="sublinear",
        idf_form="smooth",
        norm="l2",
    )


def load_vectorizer(saved: fs.TfidfVectorizer) -> TextEncoder:
    return TextEncoder(saved.vocabulary, saved.idf, load_tokenizer(saved.tokenizer))


def dump_tokenizer(tokenizer: Tokenizer) -> fs.Tokenizer:
    return msgspec.structs.replace(_VOCABULARY_TOKENIZER, **vars(tokenizer))


def load_tokenizer(saved: fs.Tokenizer) -> Tokenizer:
    tokenizer = Tokenizer(
        word_ngram_range=saved.word_ngram_range,
        unspaced_ngram_range=saved.unspaced_ngram_range,
        char_ngram_range=saved.char_ngram_range,
        normalization="NFC" if saved.normalization == "NFC" else "NFKC",
        lowercase=saved.lowercase,
        unspaced_scripts=saved.unspaced_scripts,
    )
    _check_tokenizer(saved, dump_tokenizer(tokenizer))
    return tokenizer


def dump_hashing(encoder: "HashEncoder") -> fs.HashingPreprocessor:
    return fs.HashingPreprocessor(
        numeric_columns=encoder.numbers,
        string_columns=encoder.strings,
        untyped_columns=encoder.undecided,
        n_bits=encoder.bits,
        tokenizer=_with_scripts(
            _hashing_tokenizer(encoder.is_normalized), encoder.unspaced_scripts
        ),
        token_hash="fnv1a_crc32_salt",
        token_weight="sublinear_l2" if encoder.is_normalized else "sublinear_over_4",
        number_hash="five_nested_intervals",
        column_scales=dict(encoder.scales),
    )


def load_hashing(saved: fs.HashingPreprocessor) -> "HashEncoder":
    from widemargin.preprocessing.hashing import HashEncoder  # imports the compiler

    is_normalized = saved.token_weight == "sublinear_l2"
    _check_tokenizer(saved.tokenizer, _hashing_tokenizer(is_normalized))
    return HashEncoder(
        numbers=saved.numeric_columns,
        strings=saved.string_columns,
        undecided=saved.untyped_columns,
        bits=saved.n_bits,
        unspaced_scripts=saved.tokenizer.unspaced_scripts,
        is_normalized=is_normalized,
        scales=saved.column_scales,
    )


def _hashing_tokenizer(is_normalized: bool) -> fs.Tokenizer:
    return msgspec.structs.replace(
        _VOCABULARY_TOKENIZER,
        normalization="NFKC" if is_normalized else "none",
        character_classes="fixed_ranges",
        digit_shapes=True,
    )


def dump_scaling(scaling: Scaling) -> fs.ScalingPreprocessor:
    return fs.ScalingPreprocessor(
        features=scaling.columns, factors=scaling.factors, tails=scaling.tails
    )


def load_scaling(saved: fs.ScalingPreprocessor) -> Scaling:
    return Scaling(columns=saved.features, factors=saved.factors, tails=saved.tails)


def _with_scripts(tokenizer: fs.Tokenizer, scripts: tuple[str, ...]) -> fs.Tokenizer:
    return msgspec.structs.replace(tokenizer, unspaced_scripts=scripts)


def _check_tokenizer(saved: fs.Tokenizer, implemented: fs.Tokenizer) -> None:
    expected = msgspec.structs.asdict(_with_scripts(implemented, saved.unspaced_scripts))
    for name, value in msgspec.structs.asdict(saved).items():
        if value != expected[name]:
            raise ValueError(f"this release has no tokeniser with {name}={value!r}")
