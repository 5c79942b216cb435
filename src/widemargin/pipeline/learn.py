"""`learn`: online learning from a file or a pipe of any length, saved however the run ends."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.inference.model import Columns
from widemargin.io.atomic import check_writable
from widemargin.io.live import prefetched
from widemargin.io.reader import read_batches, read_stream
from widemargin.io.schema import Batch
from widemargin.io.sources import Source, name_of
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.initial_model import check_resumable, check_streaming, start_model
from widemargin.pipeline.progressive import ProgressiveValidation
from widemargin.serialization.persistence import load_trained, save

_REPORT_FACTOR = 2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProgressiveScore:
    """The labelled rows of one run, each of which was predicted before it was learnt."""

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
    parameters: Mapping[str, object] | None = None,
    ignore: Columns = (),
    types: Mapping[str | int, str] | None = None,
    bits: int | None = None,
    map_label: Mapping[Any, Any] | None = None,
    checkpoint: float = 60.0,
    on_predictions: Callable[[pl.Series], None] | None = None,
    **read_options: Any,
) -> ProgressiveScore:
    """Predict each row of a source, learn from it, and save the model at ``path``.

    A model that is already at ``path`` goes on learning; otherwise one is started. The options that
    set up a new model may be repeated in later runs, but not changed.

    Parameters
    ----------
    path : path
        The model file.
    source : path, list of paths, or pandas or Polars frame
        The rows. "-" is standard input.
    target, task, parameters, ignore, types, map_label
        As in `train`. A target that looks like one for regression or multilabel classification is
        refused, unless ``task`` is "classification".
    model : "perceptron", "sgd" or "winnow"
        The learner of a new model.
    bits : int
        A new model hashes a table into 2 to this power features.
    checkpoint : float
        The seconds between saves. The model is also saved at the end, even if that is Ctrl-C or a
        bad line, which are then raised.
    on_predictions : callable
        Receives each batch's predictions as they are made.
    **read_options
        Override guesses about a file, as in `train`.

    Returns
    -------
    ProgressiveScore
        The ``rows``, ``mistakes`` and ``accuracy`` of this run.
    """
    model_path = Path(path).expanduser()
    check_writable(model_path)
    if not (isinstance(checkpoint, Real) and checkpoint > 0):
        raise InputError(
            f"{option('checkpoint')} must be a positive number of seconds, not {checkpoint!r}."
        )
    config = TrainConfig.from_arguments(
        target,
        model=model,
        task=task,
        parameters=parameters,
        ignore=ignore,
        types=types,
        map_label=map_label,
        **read_options,
    )
    check_streaming(config)

    def open_stream() -> tuple[ProgressiveValidation, Iterator[Batch]]:
        if not model_path.exists():
            schema, sample, batches = read_stream(source, config.roles, config.read_options)
            initial = start_model(config, bits, schema, sample)
            return ProgressiveValidation(initial, is_untrained=True), batches
        saved = load_trained(model_path)
        check_resumable(saved, model_path, config, bits)
        batches = read_batches(
            source, saved.schema, columns=saved.columns, read_options=config.read_options, live=True
        )
        return ProgressiveValidation(saved, is_untrained=False), batches

    score = _Run(model_path, config.map_label, on_predictions).run(open_stream, checkpoint)
    if not score.rows:
        if on_predictions is None:
            raise InputError(f"{name_of(source)} has no labels to learn from.")
        _log.warning("%s has no labels, so its rows were only predicted", name_of(source))
    return score


class _Run:
    """One call of `learn`. Learning has its own thread, so that no signal interrupts an update."""

    def __init__(
        self,
        path: Path,
        map_label: dict[str, str],
        on_predictions: Callable[[pl.Series], None] | None,
    ) -> None:
        self._path = path
        self._map_label = map_label
        self._on_predictions = on_predictions
        self._between_batches = threading.Lock()
        self._is_stopped = False
        self._learner: ProgressiveValidation | None = None
        self._n_saved = 0

    def run(
        self,
        open_stream: Callable[[], tuple[ProgressiveValidation, Iterator[Batch]]],
        checkpoint: float,
    ) -> ProgressiveScore:
        ended = Future[None]()

        def work() -> None:
            try:
                self._learn(*open_stream())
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
            self._is_stopped = True
            self._save()
            if self._n_saved:
                rows = f"{self._n_saved:,}"
                _log.info("Saved %s, with the %s rows learnt so far", self._path, rows)
            wait([ended], 0.5)
            raise
        self._save()
        assert self._learner is not None
        return ProgressiveScore(self._learner.n_samples, self._learner.n_mistakes)

    def _learn(self, learner: ProgressiveValidation, batches: Iterator[Batch]) -> None:
        self._learner = learner
        reported = ProgressiveScore(0, 0)
        # Reading, hashing and learning each have a thread.
        encoded = ((learner.transform(batch), batch.labels) for batch in prefetched(batches))
        for features, labels in prefetched(encoded):
            with self._between_batches, thread_pool(None) as pool:
                if self._is_stopped:
                    return
                predictions = learner.predict_and_train(features, labels, self._map_label, pool)
                if self._on_predictions:
                    self._on_predictions(predictions)
            if learner.n_samples > _REPORT_FACTOR * reported.rows:
                now = ProgressiveScore(learner.n_samples, learner.n_mistakes)
                recent = (now.mistakes - reported.mistakes) / (now.rows - reported.rows)
                rows = f"{now.rows:,}"
                _log.info("%s rows: error %.4f, lately %.4f", rows, 1 - now.accuracy, recent)
                reported = now

    def _save(self) -> None:
        with self._between_batches:
            if self._learner and self._learner.n_samples > self._n_saved:
                save(self._learner.snapshot(), self._path)
                self._n_saved = self._learner.n_samples
