"""Convert the bins of the training rows to and from the file schema."""

import numpy as np

from widemargin.drift.columns import NumberBins, WordBins
from widemargin.drift.reference import DriftReference
from widemargin.drift.scores import ScoreBins
from widemargin.serialization import file_schema as fs


def dump_reference(reference: DriftReference | None) -> fs.DriftReference | None:
    if reference is None:
        return None
    numbers = reference.numbers
    score = reference.score
    return fs.DriftReference(
        numbers=None if numbers is None else _dump_numbers(numbers),
        texts=tuple(map(_dump_words, reference.texts)),
        score=None if score is None else fs.ScoreBins(score.labels, score.edges, score.expected),
    )


def load_reference(saved: fs.DriftReference | None) -> DriftReference | None:
    if saved is None:
        return None
    numbers = saved.numbers
    score = saved.score
    return DriftReference(
        numbers=None if numbers is None else _load_numbers(numbers),
        texts=tuple(map(_load_words, saved.texts)),
        score=None if score is None else ScoreBins(score.labels, score.edges, score.counts),
    )


def _dump_numbers(bins: NumberBins) -> fs.NumberBins:
    return fs.NumberBins(bins.names, bins.edges, bins.expected.astype(np.uint32))


def _load_numbers(saved: fs.NumberBins) -> NumberBins:
    return NumberBins(saved.columns, saved.edges, saved.counts.astype(np.float64))


def _dump_words(bins: WordBins) -> fs.WordBins:
    return fs.WordBins(
        column=bins.name,
        words=bins.words,
        words_per_text=bins.words_per_text,
        unspaced_scripts=bins.unspaced_scripts,
        counts=bins.expected,
    )


def _load_words(saved: fs.WordBins) -> WordBins:
    return WordBins(
        name=saved.column,
        words=saved.words,
        words_per_text=saved.words_per_text,
        unspaced_scripts=saved.unspaced_scripts,
        expected=saved.counts,
    )
