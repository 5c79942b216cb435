"""`learn` on texts: its accuracy beside Vowpal Wabbit and `train`, and the effect of feedback."""

import io
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from xopen import xopen

import widemargin
from benchmarks import commands, data

N_FIRST = 500
N_REPORTED = 20
N_NEW_CLASS = 261


def run() -> None:
    with TemporaryDirectory() as folder:
        for name, (rows, test) in _data_sets().items():
            print(f"\n### Learning from feedback: {name}\n")
            path = Path(folder, f"{name}.wm")
            trained = widemargin.train(rows, "y")
            _compare_accuracy(trained, rows, test, path)
            _report_mistakes(trained, test, path)
            if len(trained.classes_) > 2:
                _add_class(trained.classes_[0], rows, test, path)


def _data_sets() -> dict[str, tuple[pl.DataFrame, pl.DataFrame]]:
    """Return the training and test rows. Without a test file, every fifth row is for testing."""

    def read(name: str, columns: list[str], **options: object) -> pl.DataFrame:
        with xopen(data.PUBLIC / "text" / name, "rb") as file:
            content = io.BytesIO(file.read())
        return pl.read_csv(
            content, has_header=False, new_columns=columns, infer_schema=False, **options
        )

    def split(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        is_test = np.arange(len(rows)) % 5 == 4
        return rows.filter(~is_test), rows.filter(is_test)

    tabs = {"separator": "\t", "quote_char": None}
    news = read("ag_news_test.csv.xz", ["y", "title", "body"])
    dev, test = (
        read(f"thucnews_titles_{part}.tsv.xz", ["text", "y"], **tabs) for part in ("dev", "test")
    )
    return {
        "SMS": split(read("SMSSpamCollection.xz", ["y", "text"], **tabs)),
        "AG News": split(news.select("y", text=pl.concat_str("title", "body", separator=" "))),
        "THUCNews": (dev.sample(fraction=1, shuffle=True, seed=0), test),
    }


def _compare_accuracy(
    trained: widemargin.TrainedModel, rows: pl.DataFrame, test: pl.DataFrame, path: Path
) -> None:
    def show(title: str) -> None:
        accuracy = widemargin.load(path).evaluate(test).accuracy
        print(f"- {title}: {accuracy:.4f}, in {path.stat().st_size / 1e6:.1f} MB")

    widemargin.learn(path, rows, "y")
    show("learn")
    widemargin.save(widemargin.train(rows[:N_FIRST], "y"), path)
    widemargin.learn(path, rows[N_FIRST:])
    show(f"train on {N_FIRST}, and learn the rest")
    widemargin.save(trained, path)
    show("train")
    for loss in ("squared", "hinge", "logistic"):
        print(f"- Vowpal Wabbit, {loss}: {_vowpal_wabbit(rows, test, loss, path.parent):.4f}")


def _vowpal_wabbit(rows: pl.DataFrame, test: pl.DataFrame, loss: str, folder: Path) -> float:
    """Return its accuracy after one pass. It gets words, or Chinese characters and their pairs."""
    codes = {label: code for code, label in enumerate(sorted(set(rows["y"])), 1)}

    def features(text: str) -> str:
        tokens = re.findall(r"[^\W\u4e00-\u9fff]+|[^\s|:]", text.lower())
        return " ".join(tokens + re.findall(r"(?=([\u4e00-\u9fff]{2}))", text))

    lines = [f"{codes[y]} | {features(text)}\n" for text, y in rows.select("text", "y").rows()]
    lines += [f"| {features(text)}\n" for text in test["text"]]
    source, output = folder / "rows.vw", folder / "predictions"
    source.write_text("".join(lines))
    commands.vowpal_wabbit(
        f"--oaa {len(codes)} -b 22 --loss_function {loss} -d {source} -p {output}"
    )
    predicted = np.fromfile(output, sep="\n")[len(rows) :]
    return float(np.mean(predicted == test["y"].replace_strict(codes).to_numpy()))


def _report_mistakes(trained: widemargin.TrainedModel, test: pl.DataFrame, path: Path) -> None:
    """Report each of the first missed test rows to its own copy of the model, until it is right."""
    is_missed = trained.predict(test) != test["y"].to_numpy()
    n_reports = []
    falls = []
    for row in test.filter(is_missed)[:N_REPORTED].iter_slices(1):
        widemargin.save(trained, path)
        n_reports.append(0)
        while widemargin.load(path).predict(row)[0] != row["y"][0] and n_reports[-1] < 100:
            widemargin.learn(path, row)
            n_reports[-1] += 1
        falls.append(1 - is_missed.mean() - widemargin.load(path).evaluate(test).accuracy)
    print(
        f"- Missed rows take at most {max(n_reports)} reports. Accuracy falls by "
        f"{np.mean(falls):.4f} on average, and at most {max(falls):.4f}"
    )


def _add_class(label: str, rows: pl.DataFrame, test: pl.DataFrame, path: Path) -> None:
    old, new = rows.filter(pl.col("y") != label), rows.filter(y=label)[:N_NEW_CLASS]
    widemargin.save(widemargin.train(old, "y"), path)
    widemargin.learn(path, new)
    retrained = widemargin.train(pl.concat([old, new]), "y")
    for title, model in (("learnt", widemargin.load(path)), ("retrained", retrained)):
        recall = np.mean(model.predict(test.filter(y=label)) == label)
        accuracy = model.evaluate(test).accuracy
        print(f"- A new class, {title}: recall {recall:.3f}, accuracy {accuracy:.3f}")
