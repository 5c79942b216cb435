import json
import signal
import subprocess
import sys
import time
import tracemalloc

import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from widemargin import InputError, ModelFileError, learn, load, save, train
from widemargin.online.model import OnlineModel
from widemargin.preprocessing.hashed_tokens import hash_tokens
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.tokenizer import count_tokens

LINES = {
    "table": ["size,note,y\n", *(f'{k % 7},"word{k % 3} here",c{k % 3}\n' for k in range(60))],
    "libsvm": [f"{k % 3} {1 + k % 3}:1 {4 + k}:0.5\n" for k in range(61)],
}

# A child inherits the signals that are ignored under nohup, or in a shell's background job.
DEFAULT_SIGNALS = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
"""
SECOND_SAVE_STALLS = """
import os, sys, time
os.fsync = lambda _: time.sleep(120 if os.path.exists(sys.argv[2]) else 0)
"""


def start_learn(path, *options, prelude=""):
    program = f"{prelude}\nfrom widemargin.cli.main import main; main()"
    command = [sys.executable, "-c", program, "learn", path, "-", *options]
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


@pytest.mark.parametrize("learner", [None, "sgd", "perceptron", "winnow"])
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


@pytest.mark.parametrize("learner", [None, "linear-svm", "sgd", "perceptron", "winnow"])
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
    with pytest.raises(InputError, match=r"Only a linear model.*model='linear-svm'"):
        learn(tmp_path / "model.wm", loans)


def test_a_multilabel_model_is_refused_with_what_to_do(tmp_path):
    rows = pl.DataFrame({"x": range(30), "tags": ["a,b", "b", "a,c"] * 10})
    save(train(rows, "tags", task="multilabel"), tmp_path / "model.wm")
    with pytest.raises(InputError, match=r"several labels.*train it again"):
        learn(tmp_path / "model.wm", rows)


def test_a_new_model_announces_each_of_its_classes(tmp_path, caplog):
    caplog.set_level("INFO", "widemargin")
    learn(tmp_path / "model.wm", pl.DataFrame({"x": [1, 2, 3], "y": ["b", "a", "c"]}), "y")
    announced = [line for line in caplog.messages if line.startswith("A new class")]
    assert announced == [f"A new class: {name!r}" for name in "bac"]


def test_a_label_is_given_to_every_row_if_the_model_has_it(tmp_path):
    path, reports = tmp_path / "model.wm", tmp_path / "reports.txt"
    rows = pl.DataFrame({"text": ["win cash", "see you"] * 5, "y": ["spam", "ham"] * 5})
    with pytest.raises(InputError, match="label= is for a classifier that exists already"):
        learn(path, rows, "y", label="spam")
    learn(path, rows, "y")
    reports.write_text("see,parcel fee\n" * 5)
    with pytest.raises(InputError, match="there is no label 'spma', only 'ham', 'spam'"):
        learn(path, reports, label="spma")
    assert learn(path, reports, label="spam").rows == 5
    assert load(path).classes_.tolist() == ["ham", "spam"]
    assert load(path).predict_one("see,parcel fee") == "spam"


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


def test_arguments_of_the_wrong_kind_are_refused_with_the_fix(loans, tmp_path):
    path = tmp_path / "model.wm"
    learn(path, loans, "outcome", bits=8)
    with pytest.raises(InputError, match="takes the path of a model file, not a TrainedModel"):
        learn(load(path), loans)
    with pytest.raises(ModelFileError, match="model comes before the path"):
        save(path, load(path))
    with pytest.raises(InputError, match="name or position, not a Series"):
        train(loans.drop("outcome"), loans["outcome"])


def test_a_source_without_labels_is_told_which_column_they_go_in(loans, tmp_path):
    learn(tmp_path / "model.wm", loans, "outcome", bits=8)
    with pytest.raises(InputError, match=r"no labels to learn from.*heading 'outcome'"):
        learn(tmp_path / "model.wm", loans.drop("outcome"))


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
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_the_rows_read_from_an_open_pipe(tmp_path, name):
    signal_number = signal.Signals[name]
    options = "--target", "y", "-o", tmp_path / "out.csv"
    with start_learn(tmp_path / "model.wm", *options, prelude=DEFAULT_SIGNALS) as process:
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
    options = "--target", "y", "--checkpoint", "0.01"
    with start_learn(path, *options, prelude=SECOND_SAVE_STALLS) as process:
        print(*LINES["table"], sep="", end="", file=process.stdin, flush=True)
        wait_for(path.exists)

        def is_saving():
            print(LINES["table"][1], end="", file=process.stdin, flush=True)
            return list(tmp_path.glob("*.part"))

        wait_for(is_saving)
        process.kill()
    assert list(tmp_path.glob("*.part"))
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
def test_a_sorted_stream_does_not_favour_its_last_class(noisy, tmp_path, n_classes):
    losses = []
    excesses = []
    for seed in range(10):
        X, y = noisy(3000, 4, n_classes, seed)
        X += 3  # so that the intercept matters
        order = np.argsort(y, stable=True)
        dump_svmlight_file(X[order], y[order], str(tmp_path / "sorted"))
        dump_svmlight_file(X, y, str(tmp_path / "shuffled"))
        predicted = {}
        for name in ("sorted", "shuffled"):
            learn(path := tmp_path / f"{name}{seed}.wm", tmp_path / name)
            predicted[name] = load(path).predict(tmp_path / "shuffled")
        losses.append(np.mean(predicted["shuffled"] == y) - np.mean(predicted["sorted"] == y))
        excesses.append(np.mean(predicted["sorted"] == y.max()) - np.mean(y == y.max()))
    assert np.mean(losses) < 0.02
    assert abs(np.mean(excesses)) < 0.15


def test_a_target_that_is_not_classes_is_refused(loans, tmp_path):
    with pytest.raises(InputError, match="regression, so leave out model="):
        learn(tmp_path / "model.wm", loans, "debt", model="perceptron")
    with pytest.raises(InputError, match="amounts or classes"):
        learn(tmp_path / "model.wm", loans, "age")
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


def test_a_second_learner_is_refused_until_the_first_has_ended(loans, tmp_path):
    path = tmp_path / "model.wm"
    with start_learn(path, "--target", "outcome", "--checkpoint", "0.01") as process:
        print(loans.write_csv(), end="", file=process.stdin, flush=True)
        wait_for(path.exists)
        with pytest.raises(InputError, match="Another learn or train is writing"):
            learn(path, loans)
        process.kill()
    assert learn(path, loans).rows == 300
    assert [file.name for file in tmp_path.iterdir()] == ["model.wm"]


def many_classes(n_classes, n_samples):
    random = np.random.default_rng(0)
    y = random.integers(0, n_classes, n_samples)
    words = [f"word{label} also{other}" for label, other in zip(y, random.permuted(y), strict=True)]
    return pl.DataFrame({"note": words, "y": [f"class {label}" for label in y]})


def test_memory_and_the_file_follow_the_features_seen(tmp_path):
    rows = many_classes(100, 1000)
    learn(tmp_path / "first.wm", rows[:5], "y")  # so that compiling is not counted
    tracemalloc.start()
    learn(tmp_path / "model.wm", rows, "y")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # a weight for every feature would take 1.5 GB
    assert (tmp_path / "model.wm").stat().st_size < 1e6
    model = load(tmp_path / "model.wm")
    assert model.evaluate(rows).accuracy > 0.8
    assert model.explain(rows[:2], top=1).height


@pytest.mark.parametrize(
    ("learner", "parameters"),
    [("perceptron", {}), ("winnow", {}), ("sgd", {"penalty": "elasticnet", "average": True})],
)
def test_storing_only_the_features_seen_changes_no_bit(tmp_path, monkeypatch, learner, parameters):
    rows = many_classes(6, 600).sort("y")
    options = {"model": learner, "parameters": parameters, "bits": 10}
    learn(tmp_path / "compact.wm", rows, "y", **options)
    monkeypatch.setattr(OnlineModel, "trained_features", lambda own: np.arange(own.n_features))
    learn(tmp_path / "full.wm", rows, "y", **options)
    compact, full = (load(tmp_path / name) for name in ("compact.wm", "full.wm"))
    assert len(compact.predictor.features) < 50 < len(full.predictor.features)
    assert_array_equal(compact.predict_proba(rows), full.predict_proba(rows))


@pytest.fixture(scope="module")
def rare():
    random = np.random.default_rng(0)
    x = random.standard_normal(12_000)
    is_rare = x + random.standard_normal(len(x)) > 2.2
    return pl.DataFrame({"x": x, "y": np.where(is_rare, "rare", "usual")})


@pytest.mark.parametrize("learner", ["linear-svm", "logistic", "sgd"])
def test_the_class_weights_of_train_are_kept(rare, tmp_path, learner):
    trained = train(rare[:1000], "y", model=learner, parameters={"class_weight": "balanced"})
    save(trained, tmp_path / "model.wm")
    learn(tmp_path / "model.wm", rare[1000:])
    assert 0.15 < np.mean(load(tmp_path / "model.wm").predict(rare) == "rare") < 0.4


def test_a_class_of_weight_zero_stays_unpredicted(loans, tmp_path):
    save(train(loans, "home", parameters={"class_weight": {"own": 0}}), tmp_path / "model.wm")
    predictions = []
    learn(tmp_path / "model.wm", loans, on_predictions=predictions.extend)
    assert {*predictions, *load(tmp_path / "model.wm").predict(loans)} == {"free", "rent"}


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_is_honoured_in_the_first_run_and_in_later_ones(
    loans, tmp_path, monkeypatch, n_jobs
):
    workers = []
    take_steps = OnlineModel.learn

    def spy(model, data, order, pool):
        workers.append(pool.workers)
        return take_steps(model, data, order, pool)

    monkeypatch.setattr(OnlineModel, "learn", spy)
    learn(
        tmp_path / "model.wm",
        loans,
        "home",
        model="perceptron",
        bits=8,
        parameters={"n_jobs": n_jobs},
    )
    learn(tmp_path / "model.wm", loans)
    assert set(workers) == {n_jobs}
    learn(tmp_path / "model.wm", loans, parameters={"n_jobs": 5})
    assert workers[-1] == 5


def test_an_unmatched_label_map_is_refused_before_a_file_is_learnt(loans, tmp_path):
    path = tmp_path / "model.wm"
    with pytest.raises(InputError, match="no row has the label 'bda'"):
        learn(path, loans, "outcome", map_label={"bda": "late"})
    assert not path.exists()
    learn(path, loans, "outcome", map_label={"bad": "late"})
    assert learn(path, loans.filter(outcome="good"), map_label={"bad": "late"}).rows


def test_an_unmatched_label_map_is_refused_after_a_pipe_is_saved(loans, tmp_path):
    path = tmp_path / "model.wm"
    with start_learn(path, "--target", "outcome", "--map-label", "bda=late") as process:
        assert "no row has the label 'bda'" in process.communicate(loans.write_csv())[1]
    assert (process.returncode, load(path).training.rows) == (1, 300)


def test_row_weights_scale_the_steps_and_the_running_error(rare, tmp_path):
    rows = rare.with_columns(w=np.where(rare["y"] == "rare", 15.0, 1.0))
    predictions = []
    options = {"model": "sgd", "parameters": {"average": True}, "weight": "w", "bits": 12}
    score = learn(tmp_path / "one.wm", rows, "y", on_predictions=predictions.extend, **options)
    is_right = (pl.Series(predictions) == rows["y"]).scatter(0, False)
    assert score.accuracy == pytest.approx(np.average(is_right, weights=rows["w"]))
    assert np.mean(load(tmp_path / "one.wm").predict(rare) == "rare") > 0.15

    # Neither their unit, nor a stop, nor a row of weight zero changes anything.
    rows = rows.with_columns(w=1024 * pl.col("w"))
    weightless = rows[:3].with_columns(y=pl.lit("never"), w=0.0)
    for part in (rows[:300], pl.concat([weightless, rows[300:]])):
        learn(tmp_path / "two.wm", part, "y", **options)
    one, two = (load(tmp_path / name).predict_proba(rare) for name in ("one.wm", "two.wm"))
    assert_array_equal(one, two)


def test_a_model_trained_with_a_group_a_time_and_weights_needs_none_of_them(loans, tmp_path):
    path = tmp_path / "model.wm"
    rows = loans.with_columns(who=pl.int_range(300) // 3, day=pl.int_range(300), w=pl.col("age"))
    save(train(rows, "outcome", group="who", time="day", weight="w"), path)
    rows.write_csv(tmp_path / "with.csv")
    loans.write_csv(tmp_path / "without.csv")
    for name, weight in (("with.csv", None), ("with.csv", "w"), ("without.csv", None)):
        assert learn(path, tmp_path / name, weight=weight).accuracy > 0.8
    with pytest.raises(InputError, match="another weight="):
        learn(path, rows, weight="debt")
