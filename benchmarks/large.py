"""Out of core against Vowpal Wabbit, and on Dask workers against dask-ml. All rows are generated.

The files take 12 GB in the benchmarks' cache folder, and are kept for the next run.
"""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
import polars as pl
import psutil
from dask_ml.linear_model import LogisticRegression

import widemargin
from benchmarks import commands, data
from benchmarks.harness import Contender, benchmark

PARTS = 10
PART_ROWS = 440_000
TEST_ROWS = 100_000
C = 32
STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
LEARNING_RATES = (2, 4, 8, 16)

_OPTIONS = "--model", "logistic", "--memory", "500MB"


def run() -> None:
    warnings.simplefilter("ignore")
    with TemporaryDirectory(dir=data.SCRATCH) as folder:
        _measure_scaling(Path(folder, "model.wm"))
        _compare_with_vowpal_wabbit(Path(folder))
    with _client(1) as one, _client(2) as two:
        _compare_worker_counts(one, two, "tenth", {})
        _compare_worker_counts(one, two, "whole", {"C": C})
        with two.as_current(), dask.config.set(scheduler=two):
            _count_passes(two)
            _compare_with_dask_ml(two)


def _measure_scaling(model: Path) -> None:
    print(f"\n### `widemargin train {' '.join(_OPTIONS)} --set tol=1e-3`\n")
    print("| GB | Rows | C | Seconds | Peak MB | Gap |\n| --- | --- | --- | --- | --- | --- |")
    commands.widemargin("train", _documents("test"), "--memory", "50MB", "-o", model)  # compiles
    for size, fixed in (("tenth", C), ("whole", C), ("tenth", None)):
        settings = ["--set=tol=1e-3"] + ([f"--set=C={fixed}"] if fixed else [])
        path = _documents(size)
        started = time.perf_counter()
        facts, peak = commands.widemargin("train", path, *_OPTIONS, *settings, "-o", model)
        print(
            f"| {path.stat().st_size / 1e9:.2f} | {facts['rows']:,} | {fixed or 'tuned'} "
            f"| {time.perf_counter() - started:.1f} | {peak:.0f} "
            f"| {facts['certificate']['gap']:.0e} |",
            flush=True,
        )


def _compare_with_vowpal_wabbit(folder: Path) -> None:
    """Tuning is not timed: we get a fixed C, and it the best learning rate on a tenth.

    Our model is calibrated and its is not, so both sets of test scores get the same Platt scaling.
    """
    model = folder / "model"
    scores = folder / "scores"
    signs = _generate("test", 0)[1]

    def calibrated_loss(log_odds: np.ndarray) -> float:
        platt = widemargin.LogisticRegression(C=1e6).fit(log_odds[:, None], signs)
        return float(np.logaddexp(0, -signs * platt.decision_function(log_odds[:, None])).mean())

    def ours(tol: float) -> None:
        settings = f"--set=C={C}", f"--set=tol={tol}"
        commands.widemargin("train", _documents("whole"), *_OPTIONS, *settings, "-o", model)

    def our_loss() -> float:
        probabilities = widemargin.load(model).predict_proba(_documents("test"))
        return calibrated_loss(np.diff(np.log(probabilities))[:, 0])

    def theirs(size: str, rate: float, passes: int) -> None:
        multi_pass = ""
        if passes > 1:
            multi_pass = f"--passes {passes} --holdout_off -k --cache_file {folder / 'cache'}"
        rows = _documents(size, ".vw")
        commands.vowpal_wabbit(
            f"--loss_function logistic -l {rate} {multi_pass} -d {rows} -f {model}"
        )

    def their_loss() -> float:
        commands.vowpal_wabbit(f"-t -i {model} -d {_documents('test', '.vw')} -r {scores}")
        return calibrated_loss(np.loadtxt(scores))

    def show(name: str, train: Callable[[], object], judge: Callable[[], float]) -> float:
        seconds = timeit.timeit(train, number=1)
        loss = judge()
        print(f"| {name} | {seconds:.1f} | {loss:.4f} |", flush=True)
        return loss

    def loss_on_tenth(rate: float) -> float:
        theirs("tenth", rate, 3)
        return their_loss()

    rate = min(LEARNING_RATES, key=loss_on_tenth)
    print("\n### The whole file: time against test loss\n")
    print("| Contender | Seconds | Log loss |\n| --- | --- | --- |")
    best_loss = min(
        show(f"widemargin, tol {tol}", partial(ours, tol), our_loss) for tol in (0.5, 1e-3)
    )
    for passes in (1, 4, 16):
        name = f"Vowpal Wabbit, learning rate {rate}, passes {passes}"
        if show(name, partial(theirs, "whole", rate, passes), their_loss) <= best_loss:
            break


def _compare_worker_counts(
    one: distributed.Client, two: distributed.Client, size: str, fixed: dict[str, float]
) -> None:
    def contender(name: str, client: distributed.Client) -> Contender:
        train = partial(widemargin.train, parameters=fixed, cluster=client)
        warm_up = partial(train, _documents("test"))
        return Contender(name, lambda _: train(_documents(size)), warm_up=warm_up)

    benchmark(
        f"The {size} on single-threaded workers, squared hinge, C {fixed.get('C', 'tuned')}",
        [contender("Two workers", two), contender("One", one)],
        lambda model: (str(model.certificate_), model.certificate_.converged),
    )


def _count_passes(client: distributed.Client) -> None:
    """Bytes are all that crossed the loopback interface, so each of them counts for every hop."""
    X, y = _generate("tenth", 0)
    rows = da.from_array(X, (len(y) // 8, -1), asarray=False, name=False).persist(scheduler=client)
    distributed.wait(rows)
    print(f"\n### Passes on two workers: {X.shape[0]:,} × {X.shape[1]:,}, C 1\n")
    print("| Loss | Passes to a gap of 1e-3 | To 1e-4 | MB a pass | ms a pass |")
    print("| --- | --- | --- | --- | --- |")
    for model in (
        widemargin.LogisticRegression(),
        widemargin.LogisticRegression(l1_ratio=0.5),
        widemargin.LinearSVC(),
        widemargin.LinearRegressor(),
        widemargin.LinearSVC(loss="hinge"),
    ):
        before = _loopback_bytes()
        started = time.perf_counter()
        history = model.fit(rows, y).history_
        passes_to_1e3 = next(step["passes"] for step in history if step["gap"] <= 1e-3)
        passes = history[-1]["passes"]
        megabytes = (_loopback_bytes() - before) / 1e6
        print(
            f"| `{model}` | {passes_to_1e3} | {passes} | {megabytes / passes:.1f} "
            f"| {1000 * (time.perf_counter() - started) / passes:.0f} |",
            flush=True,
        )


def _compare_with_dask_ml(client: distributed.Client) -> None:
    """dask-ml takes only dense rows, and would penalise an intercept, so there is none."""
    random = np.random.default_rng(0)
    mixing = np.eye(100) + 0.1 * random.standard_normal((100, 100))
    X = random.standard_normal((2_000_000, 100)) @ mixing
    y = (X @ random.normal(0, 0.2, 100) + random.logistic(size=len(X)) > 0).astype(np.float64)
    ours = widemargin.LogisticRegression(fit_intercept=False)
    optimum = ours.set_params(tol=1e-8).fit(X, y).certificate_.lower_bound

    def judge(model: Any) -> tuple[str, bool]:
        coef = np.ravel(model.coef_)
        excess = (np.logaddexp(0, (1 - 2 * y) * (X @ coef)).sum() + coef @ coef / 2) / optimum - 1
        return f"{excess:.3%} above the optimum", excess <= 1e-3

    def theirs(solver: str) -> Contender:
        def fit(steps: int) -> Any:
            return LogisticRegression(solver=solver, max_iter=steps, fit_intercept=False).fit(
                *arrays
            )

        return Contender(f"dask-ml, {solver}", fit, STEPS, "max_iter")

    arrays = client.persist([da.from_array(array, (125_000, -1)[: array.ndim]) for array in (X, y)])
    distributed.wait(arrays)
    benchmark(
        "Logistic regression on a Dask array of 2,000,000 × 100, on two workers",
        [
            Contender("widemargin", lambda _: ours.set_params(tol=1e-3).fit(*arrays)),
            *map(theirs, ("lbfgs", "newton", "admm")),
        ],
        judge,
        3,
    )


def _client(workers: int) -> distributed.Client:
    return distributed.Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        set_as_default=False,
    )


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _generate(name: str, part: int) -> data.Labelled:
    n_samples = TEST_ROWS if name == "test" else PART_ROWS
    seed = PARTS + 1 if name == "test" else part + 1
    return data.generate_documents(n_samples, np.random.default_rng(0), np.random.default_rng(seed))


def _documents(name: str, suffix: str = ".libsvm") -> Path:
    """Return the "whole", its first "tenth" or the "test" rows, in either program's format."""
    ours, theirs = (data.SCRATCH / f"documents-{name}{s}" for s in (".libsvm", ".vw"))
    if not ours.exists():
        unfinished = ours.with_suffix("")
        with unfinished.open("wb") as libsvm_file, theirs.open("wb") as vw_file:
            for part in range(PARTS if name == "whole" else 1):
                lines = _format_rows(*_generate(name, part))
                for file, separator in ((libsvm_file, " "), (vw_file, " | ")):
                    lines.select(pl.concat_str(pl.all(), separator=separator)).write_csv(
                        file, include_header=False, quote_style="never"
                    )
        unfinished.rename(ours)
    return ours.with_suffix(suffix)


def _format_rows(X: Any, y: Any) -> pl.DataFrame:
    rows = np.arange(len(y)).repeat(np.diff(X.indptr))
    cells = pl.DataFrame({"row": rows, "index": X.indices + 1, "value": X.data.round(6)})
    lines = cells.group_by("row", maintain_order=True).agg(
        cells=pl.format("{}:{}", "index", "value").str.join(" ")
    )
    return pl.DataFrame({"label": y.astype(np.int8), "cells": lines["cells"]})
