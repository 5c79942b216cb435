"""Convert encoders and scalings to and from the file schema.

A file states its tokeniser's settings. The encoders implement one value of most, so any other is
refused, and never replaced by the default.
"""

from typing import TYPE_CHECKING

import msgspec

from widemargin.preprocessing.categorical import CategoricalTerm
from widemargin.preprocessing.numeric import NumericTerm
from widemargin.preprocessing.outliers import Tails
from widemargin.preprocessing.scaling import Scaling
from widemargin.preprocessing.table import LeftOutColumn, TableEncoder
from widemargin.preprocessing.terms import Term
from widemargin.preprocessing.text import TextEncoder, TextTerm
from widemargin.serialization import file_schema as fs
from widemargin.serialization.container import unsupported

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
    digit_shapes=False,
)
_HASHING_TOKENIZER = msgspec.structs.replace(
    _VOCABULARY_TOKENIZER, normalization="none", character_classes="fixed_ranges", digit_shapes=True
)


def dump_table(encoder: TableEncoder) -> fs.TablePreprocessor:
    return fs.TablePreprocessor(
        terms=tuple(map(_dump_term, encoder.terms)),
        dropped=tuple(fs.DroppedColumn(column.name, column.reason) for column in encoder.left_out),
    )


def load_table(saved: fs.TablePreprocessor) -> TableEncoder:
    return TableEncoder(
        terms=tuple(map(_load_term, saved.terms)),
        left_out=tuple(LeftOutColumn(column.name, column.reason) for column in saved.dropped),
    )


def _dump_term(term: Term) -> fs.Term:
    match term:
        case NumericTerm():
            return fs.NumericTerm(
                columns=(term.name,),
                encoding="raw" if term.is_raw else "piecewise_linear",
                knots=term.knots,
                median=term.median,
                missing_rate=term.missing_rate,
                quantiles=term.quantiles,
                tails=term.tails and fs.Tails(*term.tails),
                extrapolation="trend" if term.extrapolates else "flat",
            )
        case CategoricalTerm():
            return fs.OneHotTerm(
                columns=(term.name,),
                categories=term.levels,
                counts=term.counts,
                matching=term.matching,
            )
        case TextTerm():
            return fs.TextTerm(columns=(term.name,), vectorizer=dump_vectorizer(term.encoder))
    raise unsupported("a term", term)


def _load_term(saved: fs.Term) -> Term:
    (name,) = saved.columns
    match saved:
        case fs.NumericTerm():
            return NumericTerm(
                name=name,
                knots=saved.knots,
                median=saved.median,
                missing_rate=saved.missing_rate,
                quantiles=saved.quantiles,
                is_raw=saved.encoding == "raw",
                tails=Tails(*msgspec.structs.astuple(saved.tails)) if saved.tails else None,
                extrapolates=saved.extrapolation == "trend",
            )
        case fs.OneHotTerm():
            return CategoricalTerm(
                name=name, levels=saved.categories, counts=saved.counts, matching=saved.matching
            )
        case fs.TextTerm():
            return TextTerm(name=name, encoder=load_vectorizer(saved.vectorizer))


def dump_vectorizer(encoder: TextEncoder) -> fs.TfidfVectorizer:
    return fs.TfidfVectorizer(
        tokenizer=_with_scripts(_VOCABULARY_TOKENIZER, encoder.unspaced_scripts),
        vocabulary=encoder.tokens,
        idf=encoder.idf,
        tf_form="sublinear",
        idf_form="smooth",
        norm="l2",
    )


def load_vectorizer(saved: fs.TfidfVectorizer) -> TextEncoder:
    _check_tokenizer(saved.tokenizer, _VOCABULARY_TOKENIZER)
    return TextEncoder(
        tokens=saved.vocabulary, idf=saved.idf, unspaced_scripts=saved.tokenizer.unspaced_scripts
    )


def dump_hashing(encoder: "HashEncoder") -> fs.HashingPreprocessor:
    return fs.HashingPreprocessor(
        numeric_columns=encoder.numbers,
        string_columns=encoder.strings,
        untyped_columns=encoder.undecided,
        n_bits=encoder.bits,
        tokenizer=_with_scripts(_HASHING_TOKENIZER, encoder.unspaced_scripts),
        token_hash="fnv1a_crc32_salt",
        token_weight="sublinear_over_4",
        number_hash="five_nested_intervals",
    )


def load_hashing(saved: fs.HashingPreprocessor) -> "HashEncoder":
    from widemargin.preprocessing.hashing import HashEncoder  # imports the compiler

    _check_tokenizer(saved.tokenizer, _HASHING_TOKENIZER)
    return HashEncoder(
        numbers=saved.numeric_columns,
        strings=saved.string_columns,
        undecided=saved.untyped_columns,
        bits=saved.n_bits,
        unspaced_scripts=saved.tokenizer.unspaced_scripts,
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
