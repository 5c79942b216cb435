"""The tutorials and the README print what they show, apart from the values of numbers."""

import doctest
import lzma
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from widemargin.cli.main import run

ROOT = Path(__file__).parents[1]
TUTORIALS = ROOT / "docs" / "tutorials"
NUMBER = re.compile(r"[-+]?\d[\d,.]*(e[-+]?\d+)?")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def shape(line):
    """Return a line without what rounding may change: its numbers, and so its alignment."""
    return " ".join(NUMBER.sub("0", line).split())


def shows(shown, printed):
    """Return whether the lines that are shown were printed, in that order."""
    remaining = map(shape, printed.splitlines())
    return all(shape(line) in remaining for line in shown.splitlines() if line != "...")


def check_commands(page, capfd):
    for block in blocks(page, "console"):
        for session in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, _, shown = session.partition("\n")
            program, *arguments = shlex.split(command)
            if program == "widemargin":
                assert run(arguments) == 0, command
            elif program == "python":
                subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
            else:
                subprocess.run(command, shell=True, check=True)
            printed = capfd.readouterr().out
            assert shows(shown, printed), f"{command}\n{printed}"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [ROOT / "README.md", TUTORIALS / "credit.md"])
def test_a_page_that_makes_its_data(page, capfd):
    check_commands(page, capfd)


def test_spam(data_file, capfd):
    messages = lzma.decompress(data_file("text/SMSSpamCollection.xz").read_bytes())
    Path("SMSSpamCollection").write_bytes(messages)
    check_commands(TUTORIALS / "spam.md", capfd)


def test_scikit_learn(capsys):
    names = {}
    source = "".join(blocks(TUTORIALS / "scikit-learn.md", "pycon"))
    for example in doctest.DocTestParser().get_examples(source):
        exec(compile(example.source, "tutorial", "single"), names)
        assert shows(example.want, capsys.readouterr().out), example.source
