"""What a practitioner would write to classify text with scikit-learn, or with fastText."""

import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import fasttext
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from widemargin.numerics.threads import count_workers

_HAN = "\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_HAN}]+|\S")
_LONG_TEXT = 500
_AUTOTUNED = ("lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket")


def train_script(rows: pl.DataFrame) -> Any:
    """Return the best of a few n-gram features, each made once and tuned over four values of C."""
    texts = rows["text"].to_list()
    labels = rows["label"].to_numpy()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    models = [
        make_pipeline(
            features, GridSearchCV(LinearSVC(), {"C": [0.25, 1, 4, 16]}, cv=folds, n_jobs=-1)
        )
        for features in _features_to_try(rows["text"])
    ]
    return max((model.fit(texts, labels) for model in models), key=lambda m: m[-1].best_score_)


def _features_to_try(texts: pl.Series) -> Sequence[Any]:
    """Return the counterparts of our own choices of terms."""

    def ngrams(analyzer: str, low: int, high: int) -> TfidfVectorizer:
        return TfidfVectorizer(analyzer=analyzer, ngram_range=(low, high), sublinear_tf=True)

    if texts.str.contains(f"[{_HAN}]").mean() > 0.5:
        return [ngrams("char", 1, 2), ngrams("char", 1, 3)]
    features = [ngrams("word", 1, 1), ngrams("word", 1, 2)]
    if texts.str.len_bytes().mean() > _LONG_TEXT:
        return features
    return [*features, make_union(ngrams("word", 1, 2), ngrams("char_wb", 3, 5))]


def write_fasttext(rows: pl.DataFrame, path: Path) -> str:
    """Write shuffled, lower-cased lines, with spaces around symbols and Chinese characters."""
    lines = [
        f"__label__{label} {' '.join(_TOKEN.findall(text.lower()))}\n"
        for label, text in rows.select("label", "text").iter_rows()
    ]
    random.Random(0).shuffle(lines)
    path.write_text("".join(lines), encoding="utf-8")
    return str(path)


def train_fasttext(path: str, **settings: Any) -> Any:
    """Return fastText's model, trained on all cores."""
    return fasttext.train_supervised(path, thread=count_workers(None), verbose=0, **settings)


def autotune_fasttext(rows: pl.DataFrame, folder: Path, seconds: int) -> Callable[[str], Any]:
    """Tune on a tenth of the rows for some seconds. Return what trains with the best settings."""
    is_held_out = pl.int_range(pl.len()) % 10 == 0
    tuned = train_fasttext(
        write_fasttext(rows.filter(~is_held_out), folder / "fit.txt"),
        autotuneValidationFile=write_fasttext(rows.filter(is_held_out), folder / "held_out.txt"),
        autotuneDuration=seconds,
    )
    settings = {name: getattr(tuned.f.getArgs(), name) for name in _AUTOTUNED}
    return lambda path: train_fasttext(path, **settings)
