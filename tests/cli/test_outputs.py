"""No output is lost, cut short, or written over an input."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from widemargin import InputError, learn, load, save, train, write_report
from widemargin.cli.main import run
from widemargin.io.predictions import escape_formulas

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and limits")

LIMITED = """
import resource
from widemargin.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
main()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, loans):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name in ("rows.csv", "parts/part-0.csv", "parts/part-1.csv"):
        loans.write_csv(name)
    save(train(loans, "outcome", parameters={"C": 1}), "m.wm")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def start(command, program=("-m", "widemargin"), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, *program, *command.split()], **options)


@needs_posix
@pytest.mark.parametrize(
    "command",
    ["train --target outcome", "predict m.wm", "explain m.wm", "report m.wm", "learn m.wm"],
)
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("parts/*.csv", "parts/part-1.csv"),
        ("parts", "parts/part-1.csv"),
        ("parts", "soft"),
        ("parts", "hard"),
        ("soft", "parts/../parts/part-1.csv"),
    ],
)
def test_an_output_that_is_an_input_is_refused(command, source, output, capsys):
    Path("soft").symlink_to("parts/part-1.csv")
    Path("hard").hardlink_to("parts/part-1.csv")
    before = contents()
    assert run([*command.split(), source, "-o", output]) == 1
    assert "is also an input" in capsys.readouterr().err
    assert contents() == before


def test_a_redirected_input_or_output_is_seen():
    before = contents()
    with Path("rows.csv").open("rb") as rows:
        assert b"also an input" in start("predict m.wm - -o rows.csv", stdin=rows).stderr
    with Path("rows.csv").open("ab") as rows:
        assert b"also an input" in start("predict m.wm rows.csv", stdout=rows).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda output: write_report(load("m.wm"), "parts", output),
        lambda output: learn(output, "parts/*", "outcome"),
        lambda output: train("parts/*", "outcome", memory="1MB", checkpoint=output),
    ],
)
def test_the_library_refuses_an_output_that_is_an_input(call):
    with pytest.raises(InputError, match="is also an input"):
        call("parts/part-1.csv")


@needs_posix
@pytest.mark.parametrize(
    ("command", "unbuffered", "name"),
    [
        ("predict m.wm rows.csv", "1", "standard output"),
        ("predict m.wm rows.csv", "", "standard output"),
        ("evaluate m.wm rows.csv --json", "1", "standard output"),
        ("predict m.wm rows.csv -o out.csv", "", "out.csv"),
    ],
)
def test_a_short_write_is_an_error_that_names_its_file(command, unbuffered, name):
    with Path("printed").open("wb") as printed:
        variables = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        # Without -B, the limit could leave truncated .pyc files.
        done = start(command, ["-B", "-c", LIMITED], stdout=printed, env=variables)
    assert done.stderr.decode() == f"Error: Cannot write {name}: file too large.\n"
    assert done.returncode == 1
    assert not Path("out.csv").exists()


def test_a_label_that_standard_output_cannot_encode_is_escaped(loans):
    save(train(loans, "outcome", parameters={"C": 1}, map_label={"bad": "差"}), "m.wm")
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u5dee" in start("evaluate m.wm rows.csv", env=variables).stdout
    assert "差" in start("predict m.wm rows.csv", env=variables).stdout.decode()


def test_learn_replaces_old_predictions_only_if_it_succeeds(loans):
    Path("old.csv").write_text("old")
    Path("ragged.csv").write_text(loans.write_csv() + "1,own,2,good,3,4\n")
    names = contents().keys()
    assert run(["learn", "m.wm", "ragged.csv", "-o", "old.csv"]) == 1
    assert Path("old.csv").read_text() == "old"
    assert run(["learn", "m.wm", "rows.csv", "-o", "old.csv"]) == 0
    assert pl.read_csv("old.csv").height == 300
    assert contents().keys() == names


def test_signed_values_are_copied_and_formulas_are_not():
    values = ["-1,234.50", "-3%", "-1.234,5 €", "-$5", "+44 20 7946 0958", " -.5e-3", "-4 kg", "--"]
    formulas = ["=1", "-2+3", "-A1", "-$A$1", "+SUM(1)", "-1+cmd|' /C x'!A0", "\t@x", "-1\n=2"]
    escaped = escape_formulas(pl.Series(values + formulas)).to_list()
    assert escaped == values + [f"'{formula}" for formula in formulas]
