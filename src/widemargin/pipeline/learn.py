"""Learn from a file or a pipe of any length, and keep what was learnt whatever ends the run."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.inference.model import Columns, as_columns, label_map
from widemargin.io.atomic import check_writable
from widemargin.io.infer import ColumnRoles
from widemargin.io.live import prefetched
from widemargin.io.options import ReadOptions
from widemargin.io.reader import read_batches, read_stream
from widemargin.io.schema import Batch
from widemargin.io.sources import Source, name_of
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline.initial_model import Request, blank_model
from widemargin.pipeline.progressive import ProgressiveValidation
from widemargin.serialization.persistence import load_trained, save

_REPORT_FACTOR = 2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tally:
    """Of the labelled rows of one run, each predicted before it was learnt from."""

    rows: int
    mistakes: int

    @property
    def accuracy(self) -> float:
        return 1 - self.mistakes / self.rows


def learn(
    path: str | os.PathLike[str],
    source: Source,
    target: str | int | None = None,
    *,
    model: str | None = None,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    ignore: Columns = (),
    bits: int | None = None,
    map_label: Mapping[Any, Any] | None = None,
    checkpoint: float = 60.0,
    on_predictions: Callable[[pl.Series], None] | None = None,
    **read_options: Any,
) -> Tally:
    """Predict each row of a source, learn from it, and save the model at ``path``.

    If there is a model at ``path`` it goes on learning; otherwise one is started. It is saved every
    ``checkpoint`` seconds, and at the end: also when that is Ctrl-C or a bad line, which are then
    raised. ``source`` may be "-" for standard input.

    ``target``, ``model`` ("sgd", "perceptron" or "winnow"), ``parameters``, ``ignore`` and ``bits``
    (2 to this power is the number of hashed features) set up a new model. Later runs may repeat
    them, but not change them. A target that looks like a quantity or a list of topics is refused,
    unless ``task`` is "classification". Other keywords override guesses about the file, as in
    `train`.
    """
    path, renamed = Path(path).expanduser(), label_map(map_label)
    check_writable(path)
    if not checkpoint > 0:
        raise InputError(f"--checkpoint must be a positive number of seconds, not {checkpoint}.")
    request = Request(target, model, dict(parameters or {}), tuple(as_columns(ignore)), bits, task)
    given = ReadOptions(**read_options)

    def begin() -> tuple[ProgressiveValidation, Iterator[Batch]]:
        if path.exists():
            old = load_trained(path)
            request.check_against(old, path)
            batches = read_batches(
                source, old.schema, columns=old.columns, read_options=given, live=True
            )
            return ProgressiveValidation(old, is_blank=False), batches
        schema, sample, batches = read_stream(source, ColumnRoles(target, request.ignore), given)
        return ProgressiveValidation(
            blank_model(request, schema, sample, renamed), is_blank=True
        ), batches

    run = _Run(path, renamed, on_predictions)
    tally = run.until_the_end(begin, checkpoint)
    if not tally.rows and on_predictions is None:
        raise InputError(f"{name_of(source)} has no labels to learn from.")
    if not tally.rows:
        _log.warning("%s has no labels, so its rows were only predicted", name_of(source))
    return tally


def _made_ahead(
    follower: ProgressiveValidation, batches: Iterator[Batch]
) -> Iterator[tuple[Any, pl.Series | None]]:
    """Reading, hashing and learning each have a thread."""
    return prefetched(
        (follower.make_features(batch), batch.labels) for batch in prefetched(batches)
    )


class _Run:
    """Learning has a thread of its own, so a signal never lands in the middle of an update."""

    def __init__(
        self,
        path: Path,
        renamed: dict[str, str],
        on_predictions: Callable[[pl.Series], None] | None,
    ) -> None:
        self._path, self._renamed, self._on_predictions = path, renamed, on_predictions
        self._between_batches, self._stopped = threading.Lock(), False
        self._follower: ProgressiveValidation | None = None
        self._saved = 0

    def until_the_end(
        self, begin: Callable[[], tuple[ProgressiveValidation, Iterator[Batch]]], checkpoint: float
    ) -> Tally:
        ended = Future[None]()

        def work() -> None:
            try:
                self._follow(*begin())
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        # A daemon, since it may be waiting for input that never comes.
        threading.Thread(target=work, daemon=True).start()
        try:
            while not wait([ended], min(checkpoint, threading.TIMEOUT_MAX)).done:
                self._save()
            ended.result()
        except BaseException:
            self._stopped = True
            self._save()
            if self._saved:
                _log.info(
                    "Saved %s, with the %s rows learnt so far", self._path, f"{self._saved:,}"
                )
            wait([ended], 0.5)
            raise
        self._save()
        assert self._follower is not None
        return Tally(self._follower.rows, self._follower.mistakes)

    def _follow(self, follower: ProgressiveValidation, batches: Iterator[Batch]) -> None:
        self._follower, reported = follower, Tally(0, 0)
        for features, labels in _made_ahead(follower, batches):
            with self._between_batches, thread_pool(None) as pool:
                if self._stopped:
                    return
                predictions = follower.follow(features, labels, self._renamed, pool)
                if self._on_predictions:
                    self._on_predictions(predictions)
            if follower.rows > _REPORT_FACTOR * reported.rows:
                now = Tally(follower.rows, follower.mistakes)
                lately = Tally(now.rows - reported.rows, now.mistakes - reported.mistakes)
                _log.info(
                    "%s rows: error %.4f, lately %.4f",
                    f"{now.rows:,}",
                    1 - now.accuracy,
                    1 - lately.accuracy,
                )
                reported = now

    def _save(self) -> None:
        with self._between_batches:
            if self._follower and self._follower.rows > self._saved:
                save(self._follower.model(), self._path)
                self._saved = self._follower.rows
