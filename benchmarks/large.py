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
from benchmarks.race import Contender, race

PARTS, PART_ROWS, TEST_ROWS = 10, 440_000, 100_000
C = 32
STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
LEARNING_RATES = (2, 4, 8, 16)

_OPTIONS = "--model", "logistic", "--memory", "500MB"


def run() -> None:
    warnings.simplefilter("ignore")
    with TemporaryDirectory(dir=data.SCRATCH) as folder:
        _scale(Path(folder, "model.wm"))
        _race_vowpal_wabbit(Path(folder))
    with _client(1) as one, _client(2) as two:
        _race_workers(one, two, "tenth", {})
        _race_workers(one, two, "whole", {"C": C})
        with two.as_current(), dask.config.set(scheduler=two):
            _count_rounds(two)
            _race_dask_ml(two)


def _scale(model: Path) -> None:
    print(f"\n### `widemargin train {' '.join(_OPTIONS)} --set tol=1e-3`\n")
    print("| GB | Rows | C | Seconds | Peak MB | Gap |\n| --- | --- | --- | --- | --- | --- |")
    commands.widemargin("train", _documents("test"), "--memory", "50MB", "-o", model)  # compiles
    for size, fixed in (("tenth", C), ("whole", C), ("tenth", None)):
        settings = ["--set=tol=1e-3"] + [f"--set=C={fixed}"] * bool(fixed)
        path, started = _documents(size), time.perf_counter()
        facts, peak = commands.widemargin("train", path, *_OPTIONS, *settings, "-o", model)
        print(
            f"| {path.stat().st_size / 1e9:.2f} | {facts['rows']:,} | {fixed or 'tuned'} "
            f"| {time.perf_counter() - started:.1f} | {peak:.0f} "
            f"| {facts['certificate']['gap']:.0e} |",
            flush=True,
        )


def _race_vowpal_wabbit(folder: Path) -> None:
    """Each gets a good setting at no charge: we our C, and it the best rate on the tenth."""
    model, scores, signs = folder / "model", folder / "scores", _generate("test", 0)[1]

    def ours(tol: float) -> None:
        settings = f"--set=C={C}", f"--set=tol={tol}"
        commands.widemargin("train", _documents("whole"), *_OPTIONS, *settings, "-o", model)

    def our_loss() -> float:
        chances = widemargin.load(model).predict_proba(_documents("test"))
        return float(-np.log(np.where(signs > 0, chances[:, 1], chances[:, 0])).mean())

    def theirs(size: str, rate: float, passes: int) -> None:
        again = f"--passes {passes} --holdout_off -k --cache_file {folder / 'cache'}" * (passes > 1)
        rows = _documents(size, ".vw")
        commands.vowpal_wabbit(f"--loss_function logistic -l {rate} {again} -d {rows} -f {model}")

    def their_loss() -> float:
        commands.vowpal_wabbit(f"-t -i {model} -d {_documents('test', '.vw')} -r {scores}")
        return float(np.logaddexp(0, -signs * np.loadtxt(scores)).mean())

    def show(name: str, train: Callable[[], object], judge: Callable[[], float]) -> float:
        seconds = timeit.timeit(train, number=1)
        print(f"| {name} | {seconds:.1f} | {(loss := judge()):.4f} |", flush=True)
        return loss

    def loss_on_tenth(rate: float) -> float:
        theirs("tenth", rate, 3)
        return their_loss()

    rate = min(LEARNING_RATES, key=loss_on_tenth)
    print("\n### The whole file: time against test loss\n")
    print("| Contender | Seconds | Log loss |\n| --- | --- | --- |")
    least = min(show(f"widemargin, tol {tol}", partial(ours, tol), our_loss) for tol in (0.5, 1e-3))
    for passes in (1, 4, 16):
        name = f"Vowpal Wabbit, learning rate {rate}, passes {passes}"
        if show(name, partial(theirs, "whole", rate, passes), their_loss) <= least:
            break


def _race_workers(one: Any, two: Any, size: str, fixed: dict[str, float]) -> None:
    def train(client: Any) -> Any:
        return widemargin.train(_documents(size), parameters=fixed, cluster=client)

    race(
        f"The {size} on single-threaded workers, squared hinge, C {fixed.get('C', 'tuned')}",
        [Contender("Two workers", lambda _: train(two)), Contender("One", lambda _: train(one))],
        lambda model: (str(model.certificate_), model.certificate_.converged),
    )


def _count_rounds(client: Any) -> None:
    """Bytes are all that crossed the loopback interface, so each of them counts for every hop."""
    X, y = _generate("tenth", 0)
    rows = da.from_array(X, (len(y) // 8, -1), asarray=False, name=False).persist(scheduler=client)
    distributed.wait(rows)
    print(f"\n### Rounds on two workers: {X.shape[0]:,} × {X.shape[1]:,}, C 1\n")
    print("| Loss | Rounds to a gap of 1e-3 | To 1e-4 | MB a round | ms a round |")
    print("| --- | --- | --- | --- | --- |")
    for model in (
        widemargin.LogisticRegression(),
        widemargin.LogisticRegression(l1_ratio=0.5),
        widemargin.LinearSVC(),
        widemargin.LinearRegressor(),
        widemargin.LinearSVC(loss="hinge"),
    ):
        before, started = _loopback_bytes(), time.perf_counter()
        history = model.fit(rows, y).history_
        rough, rounds = (
            next(s["passes"] for s in history if s["gap"] <= 1e-3),
            history[-1]["passes"],
        )
        print(
            f"| `{model}` | {rough} | {rounds} | {(_loopback_bytes() - before) / rounds / 1e6:.1f} "
            f"| {1000 * (time.perf_counter() - started) / rounds:.0f} |",
            flush=True,
        )


def _race_dask_ml(client: Any) -> None:
    """It takes only dense rows, and would penalise an intercept, so there is none."""
    random = np.random.default_rng(0)
    mixing = np.eye(100) + 0.1 * random.standard_normal((100, 100))
    X = random.standard_normal((2_000_000, 100)) @ mixing
    y = (X @ random.normal(0, 0.2, 100) + random.logistic(size=len(X)) > 0).astype(np.float64)
    ours = widemargin.LogisticRegression(fit_intercept=False)
    optimum = ours.set_params(tol=1e-8).fit(X, y).certificate_.lower_bound

    def judge(model: Any) -> tuple[str, bool]:
        w = np.ravel(model.coef_)
        excess = (np.logaddexp(0, (1 - 2 * y) * (X @ w)).sum() + w @ w / 2) / optimum - 1
        return f"{excess:.3%} above the optimum", excess <= 1e-3

    def prove(steps: int | None) -> Any:
        return ours.set_params(tol=1e-3, max_iter=steps).fit(*both)

    def theirs(solver: str) -> Contender:
        def fit(steps: int) -> Any:
            return LogisticRegression(solver=solver, max_iter=steps, fit_intercept=False).fit(*both)

        return Contender(f"dask-ml, {solver}", fit, STEPS, "max_iter")

    both = client.persist([da.from_array(array, (125_000, -1)[: array.ndim]) for array in (X, y)])
    distributed.wait(both)
    race(
        "Logistic regression on a Dask array of 2,000,000 × 100, on two workers",
        [
            Contender("widemargin", prove, STEPS, "max_iter"),
            Contender("widemargin, with proof", prove),
            *map(theirs, ("lbfgs", "newton", "admm")),
        ],
        judge,
        3,
    )


def _client(workers: int) -> Any:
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
    height, seed = (TEST_ROWS, PARTS + 1) if name == "test" else (PART_ROWS, part + 1)
    return data.generate_documents(height, np.random.default_rng(0), np.random.default_rng(seed))


def _documents(name: str, suffix: str = ".libsvm") -> Path:
    """Return the "whole", its first "tenth" or the "test" rows, in either program's format."""
    ours, theirs = (data.SCRATCH / f"documents-{name}{s}" for s in (".libsvm", ".vw"))
    if not ours.exists():
        with (unfinished := ours.with_suffix("")).open("wb") as plain, theirs.open("wb") as barred:
            for part in range(PARTS if name == "whole" else 1):
                lines = _spell(*_generate(name, part))
                for file, between in ((plain, " "), (barred, " | ")):
                    lines.select(pl.concat_str(pl.all(), separator=between)).write_csv(
                        file, include_header=False, quote_style="never"
                    )
        unfinished.rename(ours)
    return ours.with_suffix(suffix)


def _spell(X: Any, y: Any) -> pl.DataFrame:
    rows = np.arange(len(y)).repeat(np.diff(X.indptr))
    cells = pl.DataFrame({"row": rows, "index": X.indices + 1, "value": X.data.round(6)})
    lines = cells.group_by("row", maintain_order=True).agg(
        cells=pl.format("{}:{}", "index", "value").str.join(" ")
    )
    return pl.DataFrame({"label": y.astype(np.int8), "cells": lines["cells"]})
