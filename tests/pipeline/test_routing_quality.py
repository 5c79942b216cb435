"""What thresholds for each label, and the list of disputed rows, reach on public data."""

import lzma
from dataclasses import replace

import numpy as np
import polars as pl

from widemargin import train


def test_thresholds_raise_macro_f1_on_reuters_and_keep_micro_f1(data_file):
    model = train(data_file("text/reuters_modapte_train.tsv.xz"))
    at_half = replace(model, task=replace(model.task, thresholds=()))
    test = data_file("text/reuters_modapte_test.tsv.xz")
    tuned, plain = model.evaluate(test), at_half.evaluate(test)
    assert tuned.macro_f1 > plain.macro_f1 + 0.05
    assert tuned.micro_f1 >= plain.micro_f1


def test_most_of_the_first_mistakes_are_flipped_labels(data_file, tmp_path):
    content = lzma.decompress(data_file("text/ag_news_test.csv.xz").read_bytes())
    news = pl.read_csv(content, has_header=False, new_columns=["label", "title", "description"])
    random = np.random.default_rng(0)
    labels = news["label"].to_numpy().copy()
    flipped = random.choice(len(labels), round(0.03 * len(labels)), replace=False)
    labels[flipped] = (labels[flipped] - 1 + random.integers(1, 4, len(flipped))) % 4 + 1
    train(news.with_columns(label=labels), "label", mistakes=tmp_path / "found.csv")
    first = pl.read_csv(tmp_path / "found.csv")["row"][:100] - 1
    assert np.isin(first, flipped).sum() >= 50
