"""Training over blocks on disk gives what training in memory does."""

import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin import InputError, train
from widemargin.distributed.partitions import assign_partitions, partition_source
from widemargin.io.options import DEFAULT_READ_OPTIONS
from widemargin.linear.sharded.newton import ShardedFitter


@pytest.fixture
def rows(noisy, tmp_path):
    """A LIBSVM file of many blocks, sorted by label."""
    X, y = noisy(6000, 12, 3)
    dump_svmlight_file(X[y.argsort()], np.sort(y), str(tmp_path / "rows"), zero_based=False)
    return tmp_path / "rows"


@pytest.fixture
def table(loans, tmp_path):
    """Several files, with what only later rows show."""
    rows = pl.concat([loans] * 12).sort("outcome").with_row_index("id")
    number, is_late = pl.col("id"), pl.col("id") > 3000
    rows = rows.with_columns(
        late=pl.when(is_late).then(pl.col("debt") * 2),
        flag=pl.when(number == 3599).then(pl.lit("b")).otherwise(pl.lit("a")),
        note=pl.format("the note of a {} loan of {}", "home", number % 50),
        outcome=pl.when(number != 7).then("outcome"),
    )
    for k, part in enumerate(rows.iter_slices(1000)):
        part.write_csv(tmp_path / f"loans-{k}.csv")
    return tmp_path / "loans-*.csv"


@pytest.fixture
def assert_agree(assert_bounds_overlap):
    def check(large, small):
        assert large.certificate_.converged
        assert "passes" in large.training.history[0]
        assert_bounds_overlap(large.certificate_, small.certificate_)
        assert large.schema.n_features == small.schema.n_features
        assert large.training.rows == small.training.rows

    return check


@pytest.mark.parametrize(
    "options",
    [
        {"parameters": {"C": 1}},
        {"parameters": {"C": 1, "loss": "hinge", "class_weight": "balanced"}},
        {"parameters": {"C": 1, "l1_ratio": 0.5}, "model": "logistic"},
        {"parameters": {"C": 1}, "model": "linear-regression"},
    ],
)
def test_a_libsvm_file(rows, options, assert_agree):
    large, small = train(rows, memory="1MB", **options), train(rows, **options)
    assert_agree(large, small)
    assert np.isclose(large.predict(rows), small.predict(rows), atol=0.01).mean() > 0.99


@pytest.mark.parametrize("target", ["outcome", "age"])
def test_a_table_gets_the_features_that_it_would_in_memory(table, tmp_path, target, assert_agree):
    plain = {"C": 0.1, "terms": "words", "weighting": "idf"}
    large, small = (train(table, target, parameters=plain, memory=m) for m in ("1MB", None))
    assert_agree(large, small)
    assert large.encoder.feature_names() == small.encoder.feature_names()
    assert large.schema.columns == small.schema.columns
    widemargin.save(large, tmp_path / "m.wm")
    assert len(widemargin.load(tmp_path / "m.wm").explain(table, top=1)) == 3 * 3600


def test_what_the_sample_misses_is_still_counted(table, monkeypatch):
    monkeypatch.setattr("widemargin.pipeline.sharded._SAMPLE_BYTES", 20_000)
    large, small = train(table, "outcome", memory="1MB"), train(table, "outcome")
    assert large.encoder.describe() == small.encoder.describe()
    for ours, theirs in zip(large.encoder.numbers, small.encoder.numbers, strict=True):
        assert_allclose(
            [*ours.knots[[0, -1]], *ours.missing_rates],
            [*theirs.knots[[0, -1]], *theirs.missing_rates],
        )
    assert_allclose(large.encoder.texts[0].encoder.idf, small.encoder.texts[0].encoder.idf)


def test_c_is_tuned_and_it_goes_out_of_core_by_itself(rows, monkeypatch):
    small = train(rows, cost={0: 3})
    monkeypatch.setattr("widemargin.pipeline.train.free_bytes", lambda: 1000)
    large = train(rows, cost={0: 3})
    assert "passes" in large.training.history[0]
    assert large.training.estimate.brier == pytest.approx(small.training.estimate.brier, rel=0.01)
    assert train(rows, model="perceptron").training.learner == "perceptron"


def test_ranges_hold_each_line_once(rows, monkeypatch):
    monkeypatch.setattr("widemargin.distributed.partitions._MIN_RANGE_BYTES", 1)
    schema, text = train(rows, parameters={"C": 1}).schema, rows.read_bytes()

    def read(workers):
        partitions = sorted(
            (
                p
                for share in assign_partitions(rows, schema, DEFAULT_READ_OPTIONS, workers)
                for p in share
            ),
            key=lambda p: p.order,
        )
        return [
            b.inputs.sum(axis=1)
            for p in partitions
            for _, b in p.read(schema, (), DEFAULT_READ_OPTIONS)
        ]

    assert np.concatenate(read(7)).tolist() == np.concatenate(read(1)).tolist()
    rows.write_bytes(text + b"1 2:x\n")
    with pytest.raises(InputError, match="line 6001:"):
        read(7)


@pytest.mark.parametrize(("row", "n_ranges"), [(b"1 1:2 3:4\n", 3), (b"1:2 3:4\n", 1)])
def test_a_comment_is_not_taken_for_a_label(rows, monkeypatch, row, n_ranges):
    monkeypatch.setattr("widemargin.distributed.partitions._MIN_RANGE_BYTES", 1)
    schema = train(rows, parameters={"C": 1}).schema
    rows.write_bytes(b"# a comment\n" + 9 * row)
    assert len(partition_source(rows, schema, DEFAULT_READ_OPTIONS, 40)) == n_ranges


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "svm"}, "model='svm' needs all the rows"),
        ({"model": "auto"}, "model='auto' needs all the rows"),
        ({"parameters": {"penalty": "l1"}}, "pure L1"),
        ({"memory": "lots"}, "such as 500MB"),
        ({"source": pl.DataFrame({"x": [1]})}, "need files"),
    ],
)
def test_what_cannot_be_done_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        train(**{"source": rows, "memory": "1MB", **options})


def test_an_interrupted_fit_resumes(rows, tmp_path, monkeypatch, assert_agree):
    passes, total, stop = [], ShardedFitter.total, None

    def counting(fitter, job):
        passes.append(job)
        if len(passes) == stop:
            raise KeyboardInterrupt
        return total(fitter, job)

    monkeypatch.setattr(ShardedFitter, "total", counting)
    options = {"memory": "1MB", "checkpoint": tmp_path / "progress"}
    whole, count = train(rows, **options), len(passes)
    stop = count + int(0.8 * count)
    with pytest.raises(KeyboardInterrupt):
        train(rows, **options)
    resumed = train(rows, **options)
    assert len(passes) - stop < 0.4 * count
    assert resumed.training.parameters == whole.training.parameters
    assert_agree(resumed, whole)
    assert not (tmp_path / "progress").exists()


def command(prelude, rows, folder):
    program = f"{prelude}\nfrom widemargin.cli.main import main; main()"
    python = [sys.executable, "-B"]  # a limit on file size could leave truncated .pyc files
    return [*python, "-c", program, "train", rows, "--memory", "1MB", "-o", folder / "m.wm"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_killed_command_resumes_and_leaves_no_cache(rows, tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setenv("TMPDIR", str(cache))
    eager = "from widemargin.serialization import checkpoint as c; c.SECONDS_BETWEEN_SAVES = 0"
    with subprocess.Popen(command(eager, rows, tmp_path), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "m.wm.checkpoint").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not [*cache.iterdir(), *tmp_path.glob("m.wm")]
    again = subprocess.run(command("", rows, tmp_path), capture_output=True, text=True, check=True)
    assert "Resuming" in again.stderr
    assert [path.name for path in tmp_path.glob("m.wm*")] == ["m.wm"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_is_named_and_leaves_no_model(rows, tmp_path):
    small_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)"
    run = subprocess.run(
        command(small_disk, rows, tmp_path), capture_output=True, text=True, check=False
    )
    assert (run.returncode, list(tmp_path.glob("m.wm*"))) == (1, [])
    assert "Cannot write the cache" in run.stderr


@pytest.fixture
def long_table(tmp_path, monkeypatch):
    """Write a table whose last line lies far beyond the block that its schema is guessed from."""
    monkeypatch.setattr("widemargin.io.csv.format.BLOCK_BYTES", 200_000)

    def write(last, name="table.tsv"):
        rows = "".join(f"n{k % 7}\t{k % 50}\t{k % 50 + k % 3}\n" for k in range(70_000))
        (tmp_path / name).write_text(f"name\ta\ty\n{rows}{last}")
        return tmp_path / name

    return write


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_row_of_totals_is_refused_in_any_file(long_table, memory):
    sound, summed = long_table(""), long_table("Total\t9\t9\n", "second.tsv")
    for source in (summed, [sound, summed]):
        with pytest.raises(InputError, match=r"second\.tsv, line 70002: this is a row of totals"):
            train(source, "y", ignore="name", memory=memory)


def test_a_late_decimal_comma_is_remembered(long_table):
    model = train(long_table("n1\t1,5\t2\n"), "y", memory="8MB", parameters={"C": 1e-4})
    assert "passes" in model.training.history[0]
    assert model.schema.decimal == ","
