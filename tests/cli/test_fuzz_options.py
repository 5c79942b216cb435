"""Any text as an option's value gives a result or a message, and never a traceback.

For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import random

import pytest

from widemargin import InputError, save, train
from widemargin.cli.main import run
from widemargin.cli.parsing import parse_parameters

NUMBERS = [
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e-320",
    "1e308",
    "1e999",
    "nan",
    "inf",
    "9" * 400,
    "٣",
    "²",
]
LITERALS = ["True", "None", "1j", "b'x'", "...", "[1]", "(1,)", "{}", "{1}", "{'bad':2}", "1if"]
WORDS = ["", " ", "bad", "debt", "home", "outcome", "*", "auto", "up", "date", "^.*$", "%s{0}"]
ODD = ["=", ",", ":", "%", "'", "\\", "\n", "\x1b", "\udcff", "1" * 5000, "-" * 5000 + "1"]
PIECES = NUMBERS + LITERALS + WORDS + ODD

TRAIN = "train loans.csv --target outcome -o new.wm"
PREDICT = "predict loans.wm loans.csv -o out.csv"
LEARN = "learn {new}.wm loans.csv --target outcome"
FORMS = [
    (TRAIN, "--points", ["{}:50:20", "600:{}:20", "600:50:{}"]),
    (TRAIN, "--special", ["debt={}", "{}=1", "age=1,{}"]),
    (TRAIN, "--monotone", ["debt={}", "{}=up"]),
    (TRAIN, "--pairs", ["{}"]),
    (TRAIN, "--set", ["C={}", "{}=1", "class_weight={}", "class_weight={{'bad':{}}}"]),
    (TRAIN, "--set", ["tol={}", "max_iter={}", "max_time={}", "random_state={}", "device={}"]),
    (TRAIN, "--cost", ["bad={}", "{}=2"]),
    (TRAIN, "--max-false-positives", ["{}", "{}%", "bad={}", "{}=0.1"]),
    (TRAIN, "--positive", ["{}"]),
    (TRAIN, "--type", ["home={}", "{}=category"]),
    (TRAIN, "--map-label", ["bad={}", "{}=good"]),
    (TRAIN, "--memory", ["{}", "{}GB"]),
    *((TRAIN, flag, ["{}"]) for flag in ("--group", "--time", "--weight", "--ignore", "--task")),
    *((PREDICT, flag, ["{}"]) for flag in ("--top", "--min-probability", "--reasons", "--keep")),
    ("evaluate loans.wm loans.csv --json", "--cost", ["bad={}"]),
    ("evaluate loans.wm loans.csv", "--by", ["{}"]),
    (LEARN, "--set", ["prior_variance={}", "fit_intercept={}"]),
    (LEARN, "--checkpoint", ["{}"]),
]


@pytest.mark.filterwarnings("default")  # as it is for a user
def test_any_value_gives_a_result_or_a_message(fuzz_seed, loans, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans[:40].write_csv("loans.csv")
    save(train("loans.csv", "outcome"), "loans.wm")
    rng = random.Random(fuzz_seed)
    for number, (command, flag, forms) in enumerate(2 * FORMS):
        value = rng.choice(forms).format("".join(rng.choices(PIECES, k=rng.choice([1, 1, 1, 2]))))
        try:
            status = run([*command.format(new=number).split(), f"{flag}={value}"])
        except SystemExit as stop:  # the value is not of the flag's type
            status = stop.code
        assert status == 0 or "Error" in capsys.readouterr().err, (flag, value)
        capsys.readouterr()


@pytest.mark.parametrize("text", ["9" * 400, "-" * 5000 + "1", "1j", "b'x'", "{1}", "[...]", "1if"])
def test_a_literal_that_no_parameter_takes_stays_text(text):
    assert parse_parameters([f"C={text}"]) == {"C": text}


@pytest.mark.parametrize("name", ["cost", "types", "parameters", "map_label"])
@pytest.mark.parametrize("value", [5, "bad=5"])
def test_an_option_that_takes_a_dict_says_so(name, value, loans):
    with pytest.raises(InputError, match=f"{name}= takes a dict"):
        train(loans, "outcome", **{name: value})
