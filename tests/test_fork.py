"""A model that is loaded before a fork, as by a web server."""

import os
import pickle
import subprocess
import sys

import polars as pl
import pytest

import widemargin

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROGRAM = """
import os, pickle, signal, widemargin

model = widemargin.load("model.wm")
words = widemargin.load("words.wm")
pickle.loads(open("model.pickle", "rb").read())
uses = [lambda: len(model.predict("rows.csv")), lambda: words.transform(["late"]).nnz]
{in_parent}
for use in uses:
    if not os.fork():
        signal.alarm(60)
        try:
            print(use(), flush=True)
        except RuntimeError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize(
    ("in_parent", "expected"), [("", ["20", "1"]), ("uses[0]()", ["True", "True"])]
)
def test_a_forked_child_predicts_or_says_why_not(in_parent, expected, tmp_path):
    notes = ["paid on time as always", "late once again this year"] * 10
    rows = pl.DataFrame({"x": range(20), "home": ["a", "b"] * 10, "note": notes, "y": [0, 1] * 10})
    rows.write_csv(tmp_path / "rows.csv")
    model = widemargin.train(rows, "y")
    model.predict(rows)
    widemargin.save(model, tmp_path / "model.wm")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    widemargin.save(widemargin.TextFeatures().fit(notes), tmp_path / "words.wm")
    command = [sys.executable, "-c", PROGRAM.format(in_parent=in_parent)]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == expected
