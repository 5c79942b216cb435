"""What thresholds for each label, and the list of disputed rows, reach on public data."""

import lzma
from dataclasses import replace

import numpy as np
import polars as pl
from xopen import xopen

from widemargin import train


def test_thresholds_raise_macro_f1_on_reuters_and_keep_micro_f1(data_file, tmp_path):
    """The usual task: the 90 labels that both parts have, and the stories that have one of them."""
    parts = {}
    for name in ("train", "test"):
        with xopen(data_file(f"text/reuters_modapte_{name}.tsv.xz")) as file:
            parts[name] = [
                (set(labels.split(",")), text)
                for labels, text in (line.split("\t", 1) for line in file)
            ]
    shared = set.intersection(*(set().union(*(t for t, _ in part)) for part in parts.values())) - {
        ""
    }
    for name, part in parts.items():
        lines = (",".join(sorted(t & shared)) + "\t" + text for t, text in part if t & shared)
        (tmp_path / name).write_text("".join(lines), encoding="utf-8")
    model = train(tmp_path / "train")
    metrics = model.evaluate(tmp_path / "test")
    assert (len(model.classes_), model.training.rows, metrics.rows) == (90, 7770, 3019)
    at_half = replace(model, task=replace(model.task, thresholds=())).evaluate(tmp_path / "test")
    assert metrics.macro_f1 > at_half.macro_f1 + 0.05
    assert metrics.micro_f1 >= max(at_half.micro_f1, 0.875)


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
