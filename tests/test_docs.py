"""The examples in the manual run, and its links lead somewhere."""

import io
import json
import mailbox
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def given(tmp_path, monkeypatch, loans, noisy):
    """Make the files, and return the variables, that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    table = loans.with_row_index("id").with_columns(
        default=pl.col("outcome").replace({"bad": "yes", "good": "no"}),
        sex=np.where(loans["age"] % 2, "female", "male"),
    )
    table = table.drop("outcome")
    for name in ("loans", "last-year", "recent", "applications"):
        table.write_csv(f"{name}.csv")
    opened = pl.date(2020, 1, 1) + pl.duration(days=pl.col("id"))
    book = table.with_columns(customer=pl.col("id") // 2, exposure="age", opened=opened)
    book.write_csv("book.csv")
    model = widemargin.train(table, "default")
    widemargin.save(model, "loans.wm")

    X, y = noisy()
    Path("clicks").mkdir()
    Path("mail").mkdir()
    for name in ("clicks/1.libsvm", "clicks/2.libsvm", "today.libsvm"):
        dump_svmlight_file(X, y, name)
    dump_svmlight_file(X, y, "rows.libsvm", zero_based=False)
    texts = {"ham": "see you at lunch on day {}", "spam": "win a prize of {} pounds now"}
    for name, label in [*zip(texts, texts, strict=True), ("inbox", "ham")]:
        for path in [f"{name}.mbox"] + [f"mail/{name}.mbox"] * (name == label):
            box = mailbox.mbox(path)
            for k in range(10):
                box.add(f"Subject: Hello\n\n{texts[label].format(k)}")
            box.close()
    return {
        "widemargin": widemargin,
        "model": model,
        "X": X,
        "y": y,
        "queries": X[:5],
        "prices": X.sum(axis=1),
        "frame": table.drop("default"),
        "defaulted": table["default"],
        "messages": [*texts.values()] * 5,
        "labels": [*texts] * 5,
    }


@each([page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))])
def test_its_examples_run(page, given):
    for language, example in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(example, given)
        for command in re.findall(r"^widemargin (?!compile)(.*)", example, re.MULTILINE):
            assert run(shlex.split(command, comments=True)) == 0, command


def test_the_web_handler_answers(given):
    page = (ROOT / "docs" / "production.md").read_text("utf-8")
    for _, example in EXAMPLE.findall(page.partition("## Through a pipe")[0]):
        exec(example, given)

    def post(row):
        body, started = json.dumps(row).encode(), []
        environ = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        (answer,) = given["application"](environ, lambda status, _: started.append(status))
        return *started, json.loads(answer)

    applicant = given["applicant"]
    assert post(applicant) == ("200 OK", given["model"].predict_proba_one(applicant))
    assert post({"debt": 1})[0] == post([])[0] == "400 Bad Request"


@each(PAGES)
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_api_reference_has_every_public_name():
    listed = re.findall(
        r"^::: widemargin\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(dir(widemargin))
