import json
import signal
import subprocess
import sys
import time

import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import balanced_accuracy_score

from widemargin import InputError, learn, load, save, train
from widemargin.preprocessing.hashed_tokens import hash_tokens
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.tokenizer import count_tokens

LINES = {
    "table": ["size,note,y\n", *(f'{k % 7},"word{k % 3} here",c{k % 3}\n' for k in range(60))],
    "libsvm": [f"{k % 3} {1 + k % 3}:1 {4 + k}:0.5\n" for k in range(61)],
}


def start_learn(path, *options):
    command = [sys.executable, "-m", "widemargin", "learn", path, "-", *options]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def online_state_bytes(model):
    return msgspec.msgpack.encode(model.online_state.saved, enc_hook=np.ndarray.tobytes)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_sms(data_file, tmp_path):
    result = learn(tmp_path / "model.wm", data_file("text/SMSSpamCollection.xz"))
    assert result.rows == 5574
    assert result.accuracy >= 0.975


@pytest.mark.parametrize("learner", ["sgd", "perceptron", "winnow"])
@pytest.mark.parametrize("stop", [1, 40, 170])
def test_stopping_and_resuming_gives_the_same_bytes(loans, tmp_path, learner, stop):
    late = loans[:50].with_columns(outcome=pl.lit("awful"))
    rows = pl.concat([loans[:100], late, loans[100:]])
    whole = learn(tmp_path / "whole.wm", rows, "outcome", model=learner, bits=12)
    parts = [
        learn(tmp_path / "parts.wm", part, "outcome", model=learner, bits=12)
        for part in (rows[:stop], rows[stop:])
    ]
    one, two = load(tmp_path / "whole.wm"), load(tmp_path / "parts.wm")
    assert_array_equal(one.predict_proba(loans), two.predict_proba(loans))
    assert online_state_bytes(one) == online_state_bytes(two)
    assert (whole.rows, whole.mistakes) == (350, parts[0].mistakes + parts[1].mistakes)


def test_each_row_is_predicted_by_the_model_of_the_rows_before_it(loans, tmp_path):
    predictions = []
    result = learn(
        tmp_path / "all.wm", loans[:40], "outcome", bits=10, on_predictions=predictions.extend
    )
    learn(tmp_path / "one.wm", loans[:10], "outcome", bits=10)
    for i in range(10, 40):
        assert load(tmp_path / "one.wm").predict(loans[i])[0] == predictions[i]
        learn(tmp_path / "one.wm", loans[i])
    assert result.mistakes == 1 + (loans["outcome"][:40] != pl.Series(predictions)).sum()


def test_a_stream_sorted_by_label_is_about_as_good_as_a_shuffled_one(noisy, tmp_path):
    X, y = noisy(12_000, 8)
    table = pl.DataFrame(X).with_columns(y=y)
    learn(tmp_path / "shuffled.wm", table[:10_000], "y")
    learn(tmp_path / "sorted.wm", table[:10_000].sort("y"), "y")
    shuffled, ordered = (
        load(tmp_path / f"{name}.wm").evaluate(table[10_000:]) for name in ("shuffled", "sorted")
    )
    assert ordered.accuracy > shuffled.accuracy - 0.04 > shuffled.baseline_accuracy


@pytest.mark.parametrize("learner", ["linear-svm", "sgd", "perceptron", "winnow"])
def test_a_trained_model_continues_learning(loans, tmp_path, learner):
    trained = train(loans[:150], "outcome", model=learner)
    save(trained, tmp_path / "model.wm")
    assert learn(tmp_path / "model.wm", loans[150:]).accuracy > 0.85
    later = load(tmp_path / "model.wm")
    assert later.training.rows == 300
    assert not np.array_equal(later.predictor.coef, trained.predictor.coef)


@pytest.mark.parametrize("learner", ["svm", "network"])
def test_other_models_are_saved_but_cannot_continue_learning(loans, tmp_path, learner):
    save(train(loans, "outcome", model=learner), tmp_path / "model.wm")
    assert load(tmp_path / "model.wm").evaluate(loans).accuracy > 0.85
    with pytest.raises(InputError, match="Only a linear model"):
        learn(tmp_path / "model.wm", loans)


@pytest.mark.parametrize(
    ("file_format", "line"),
    [
        ("table", b"1,2,3,4,5\n"),
        ("table", b"many,words,c1\n"),
        ("table", b'1,"a"b,c1\n'),
        ("table", b"1,\xff\xfe,c1\n"),
        ("libsvm", b"1 3:x\n"),
    ],
)
def test_a_bad_line_is_named_and_the_rows_before_it_are_kept(tmp_path, file_format, line):
    lines = [text.encode() for text in LINES[file_format]]
    (tmp_path / "rows").write_bytes(b"".join([*lines[:41], line, *lines[41:]]))
    with pytest.raises(InputError, match="line 42"):
        learn(
            tmp_path / "model.wm",
            tmp_path / "rows",
            "y" if file_format == "table" else None,
            encoding="utf-8",
        )
    assert load(tmp_path / "model.wm").training.rows == 41 - (file_format == "table")


def test_a_libsvm_stream_may_gain_features(tmp_path):
    for name, part in (("first", slice(20)), ("second", slice(20, None))):
        (tmp_path / name).write_text("".join(LINES["libsvm"][part]))
        learn(tmp_path / "model.wm", tmp_path / name)
    model = load(tmp_path / "model.wm")
    assert (model.predictor.n_features, model.evaluate(tmp_path / "first").accuracy) == (65, 1)


@pytest.mark.parametrize(
    "change",
    [
        {"target": "home"},
        {"model": "winnow"},
        {"bits": 5},
        {"ignore": ["age"]},
        {"parameters": {"alpha": 1}},
    ],
)
def test_an_option_that_an_existing_model_cannot_honour_is_refused(loans, tmp_path, change):
    learn(tmp_path / "model.wm", loans, "outcome", bits=8)
    with pytest.raises(InputError, match="was started with another"):
        learn(tmp_path / "model.wm", loans, **change)


def test_hashes_never_change():
    row = pl.DataFrame({"age": [42.0], "note": ["Hello, hello 12"]})
    assert HashEncoder(("age",), ("note",), 18).transform(row).indices.tolist() == [
        1501,
        159743,
        85219,
        103986,
        107603,
        7888,
        34820,
        195149,
        46425,
    ]


def test_hashed_terms_are_those_of_a_vocabulary():
    texts = pl.Series(["Don't, DON'T stop_it! Größe £x", "很好吃，好吃 ok😀", None, " "])
    hashed = hash_tokens(texts, 0, 24, ("Han", "Hiragana", "Katakana", "Thai"))
    counted = count_tokens(texts)[0].matrix
    for row in range(len(texts)):
        expected = (1 + np.log(counted[[row]].data)) / 4
        assert np.sort(hashed[[row]].data) == pytest.approx(np.sort(expected))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_rows_read_from_an_open_pipe(tmp_path, signal_number):
    with start_learn(tmp_path / "model.wm", "--target", "y", "-o", tmp_path / "out.csv") as process:
        for count, lines in ((31, LINES["table"][:31]), (32, LINES["table"][31:32])):
            print(*lines, sep="", end="", file=process.stdin, flush=True)
            wait_for(
                lambda n=count: (
                    (tmp_path / "out.csv").exists()
                    and (tmp_path / "out.csv").read_text().count("\n") == n
                )
            )
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
        assert "Traceback" not in process.stderr.read()
    assert load(tmp_path / "model.wm").training.rows == 31


def test_a_kill_during_a_save_leaves_a_model_that_loads(tmp_path):
    path = tmp_path / "model.wm"
    with start_learn(path, "--target", "y", "--bits", "21", "--checkpoint", "0.01") as process:
        print(*LINES["table"], sep="", end="", file=process.stdin, flush=True)
        wait_for(path.exists)

        def is_saving():
            print(LINES["table"][1], end="", file=process.stdin, flush=True)
            return list(tmp_path.glob("*.part"))

        wait_for(is_saving)
        process.kill()
    assert load(path).training.rows >= 60
    with start_learn(path, "--json") as process:
        assert json.loads(process.communicate("".join(LINES["table"]))[0])["rows"] == 60


def test_a_few_more_rows_barely_change_a_trained_model(data_file, tmp_path):
    table = pl.read_csv(data_file("credit/german_credit.csv"))
    trained = train(table, "default")
    save(trained, tmp_path / "model.wm")
    for part in (table[:50], table[50:200], table[200:700]):
        learn(tmp_path / "model.wm", part)
        drift = load(tmp_path / "model.wm").predict_proba(table) - trained.predict_proba(table)
        assert np.abs(drift).mean() < 0.03


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(10))
def test_a_sorted_stream_does_not_erase_the_earlier_classes(noisy, tmp_path, n_classes, seed):
    """Balanced accuracy does not depend on the size of the last class, which is over-predicted.

    Without the replay buffer only that class is predicted, and the score is exactly chance.
    """
    X, y = noisy(3000, 4, n_classes, seed)
    X += 3  # so that the intercept matters
    order = np.argsort(y, stable=True)
    dump_svmlight_file(X[order], y[order], str(tmp_path / "sorted"))
    dump_svmlight_file(X, y, str(tmp_path / "shuffled"))
    scores = {}
    for name in ("sorted", "shuffled"):
        learn(tmp_path / f"{name}.wm", tmp_path / name)
        predicted = load(tmp_path / f"{name}.wm").predict(tmp_path / "shuffled")
        scores[name] = balanced_accuracy_score(y, np.asarray(predicted).astype(int))
    chance = 1 / n_classes
    assert scores["sorted"] > scores["shuffled"] - 0.1
    assert scores["sorted"] - chance > 0.5 * (scores["shuffled"] - chance)


def test_a_target_that_is_not_classes_is_refused(loans, tmp_path):
    with pytest.raises(InputError, match="regression, which needs train"):
        learn(tmp_path / "model.wm", loans, "debt")
    learn(tmp_path / "model.wm", loans[:2], "outcome", bits=4)
    with pytest.raises(InputError, match="too many to be classes"):
        learn(tmp_path / "model.wm", loans.with_columns(outcome=pl.int_range(300).cast(pl.String)))
    assert load(tmp_path / "model.wm").training.rows == 2


def test_a_column_that_is_empty_at_first_may_prove_to_be_numbers(tmp_path):
    (tmp_path / "first").write_text("age,income,y\n30,,a\n")
    learn(tmp_path / "model.wm", tmp_path / "first", "y")
    incomes = np.random.default_rng(0).integers(1000, 9000, 2000)
    rows = pl.DataFrame({"age": 30, "income": incomes, "y": np.where(incomes > 5000, "a", "b")})
    assert learn(tmp_path / "model.wm", rows).accuracy > 0.95
