"""Time contenders in turn, on the same data and cores, at equal quality."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

ENOUGH_SECONDS = 8
"""A contender that has been timed for this long in all is not run again."""
LONG_SECONDS = 20
"""After a run this long, no stricter setting is tried."""


@dataclass
class Contender:
    """A way to do the job, with settings to try from the cheapest to the most exact."""

    name: str
    run: Callable[[Any], Any]
    settings: Sequence[Any] = (None,)
    parameter: str = ""
    judge: Callable[[Any], tuple[str, bool]] | None = None
    """For a contender whose job differs from the benchmark's."""
    warm_up: Callable[[], object] | None = None
    """A small job through the same code. It lets a first run of minutes count as a timed one."""
    seconds: list[float] = field(default_factory=list)


def benchmark(
    title: str,
    contenders: Sequence[Contender],
    judge: Callable[[Any], tuple[str, bool]],
    repeats: int = 7,
) -> dict[str, float]:
    """Print a table, and return each contender's median time. The first contender is ours.

    ``judge`` describes a result's quality and says whether it is enough. Each contender is timed at
    the first of its settings that is enough; finding that setting also warms it up, so no
    contender is timed cold.
    """
    entries = [
        (contender, *_qualify(contender, contender.judge or judge)) for contender in contenders
    ]
    for _ in range(repeats):
        for contender, setting, _, _ in entries:
            if sum(contender.seconds) < ENOUGH_SECONDS:
                gc.collect()
                started = time.perf_counter()
                contender.run(setting)
                contender.seconds.append(time.perf_counter() - started)

    times = {contender.name: median(contender.seconds) for contender in contenders}
    print(f"\n### {title}\n")
    print("| Contender | Seconds | Against ours | Extra MB | Quality |")
    print("| --- | --- | --- | --- | --- |")
    for contender, setting, quality, megabytes in entries:
        name = contender.name + (
            f", {contender.parameter} {setting:g}" if contender.parameter else ""
        )
        seconds = times[contender.name]
        ratio = seconds / times[contenders[0].name]
        print(f"| {name} | {seconds:.3g} | {ratio:.1f}× | {megabytes} | {quality} |", flush=True)
    return times


def close_to_best(
    name: str, measure: Callable[[Any], float], tolerance: float
) -> Callable[[Any], tuple[str, bool]]:
    """Return a judge for which a score must be within ``tolerance`` of the best so far.

    Contenders are judged in order, so it also says when ours, the first, has been beaten.
    """
    scores: list[float] = []

    def judge(result: Any) -> tuple[str, bool]:
        scores.append(score := measure(result))
        remark = ": **better than ours**" if score > scores[0] + tolerance else ""
        return f"{name} {score:.4f}{remark}", score >= max(scores) - tolerance

    return judge


def _qualify(
    contender: Contender, judge: Callable[[Any], tuple[str, bool]]
) -> tuple[Any, str, str]:
    if contender.warm_up:
        contender.warm_up()
    for setting in contender.settings:
        gc.collect()
        started = time.perf_counter()
        result, megabytes = with_peak_memory(contender.run, setting)
        seconds = time.perf_counter() - started
        quality, enough = judge(result)
        if enough or seconds > LONG_SECONDS:
            break
    is_warm = contender.warm_up or setting != contender.settings[0]
    if is_warm and seconds > ENOUGH_SECONDS:
        contender.seconds.append(seconds)
    return setting, quality if enough else f"{quality}: **not enough**", megabytes


def with_peak_memory(run: Callable[[Any], Any], setting: Any) -> tuple[Any, str]:
    """Also return how far resident memory rose during the run, where Linux can tell."""
    status = Path("/proc/self/status")
    if not status.exists():
        return run(setting), ""

    def megabytes(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    result = run(setting)
    return result, f"{megabytes('VmHWM') - before:.0f}"
