"""`learn`: online learning from a file or a pipe of any length, saved however the run ends."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.paths import expand_home
from widemargin.core.plurals import counted
from widemargin.core.types import Matrix
from widemargin.inference.arguments import Columns
from widemargin.inference.model import TrainedModel
from widemargin.io.atomic import check_writable, sole_writer
from widemargin.io.live import prefetched
from widemargin.io.overwrite import check_not_input
from widemargin.io.schema import Batch
from widemargin.io.sources import Source, name_of
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import thread_pool
from widemargin.online.confidence_weighted import Confidence
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.initial_model import check_resumable, check_streaming, count_threads
from widemargin.pipeline.progressive import ProgressiveValidation
from widemargin.pipeline.progressive_regression import ProgressiveRegression
from widemargin.pipeline.progressive_score import ProgressiveScore
from widemargin.pipeline.stream import Stream
from widemargin.serialization.online_state import OnlineState
from widemargin.serialization.persistence import load_trained, save
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel
from widemargin.tasks.regression import Regression

_Learner: TypeAlias = ProgressiveValidation | ProgressiveRegression

_REPORT_FACTOR = 2
_MIN_NAME_SIMILARITY = 0.8
_MAX_WAIT_SECONDS = 0.2  # Windows sees Ctrl-C only between waits

_log = logging.getLogger(__name__)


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
    weight: str | int | None = None,
    bits: int | None = None,
    label: object = None,
    map_label: Mapping[Any, Any] | None = None,
    checkpoint: float = 60.0,
    on_predictions: Callable[[pl.Series], None] | None = None,
    **read_options: Any,
) -> ProgressiveScore:
    """Predict each row of a source, learn from it, and save the model at ``path``.

    A model that is already at ``path`` goes on learning; otherwise one is started. The options that
    set up a new model may be repeated in later runs, but not changed. While one call is
    working on a model, another is refused.

    Parameters
    ----------
    path : path
        The model file.
    source : path, list of paths, or pandas or Polars frame
        The rows. "-" is standard input.
    target, task, parameters, ignore, types, map_label
        As in `train`. A target that looks like lists of labels is refused,
        unless ``task`` is "classification". The name of an mbox or a folder adds a class to a saved
        model only if ``map_label`` names it.
    model : "confidence-weighted", "perceptron", "sgd" or "winnow"
        The learner of a new model. Only the first, the default, takes a regression target.
    weight : str or int
        The column of row weights, which scale each row's step and its part in the accuracy. Their
        unit is the mean of the first 1,000.
    bits : int
        A new model hashes a table into 2 to this power features.
    label : optional
        One of a saved classifier's labels, which every row gets in place of any of its own. This is
        how to report a message or a text as spam.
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
        The ``rows``, ``mistakes`` and ``accuracy`` of this run, or in a regression its ``rmse``.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"learn takes the path of a model file, not a {type(path).__name__}. "
            "Save the model, give learn that path, and then load it again."
        )
    model_path = expand_home(path)
    check_writable(model_path)
    check_not_input(model_path, source)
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
        weight=weight,
        map_label=map_label,
        **read_options,
    )
    check_streaming(config)

    with sole_writer(model_path):
        saved = load_trained(model_path) if model_path.exists() else None
        if saved:
            check_resumable(saved, model_path, config, bits)
        else:
            _announce_new_model(model_path)
        run = _Run(model_path, config.map_label, count_threads(config, saved), on_predictions)
        given_label = None if label is None else str(label)
        stream = Stream(source, config, saved, on_predictions is None, given_label)
        score = run.run(stream, bits, checkpoint)
    if not score.rows:
        if on_predictions is None:
            advice = _advice_for_labels(saved) if saved and label is None else ""
            raise InputError(f"{name_of(source)} has no labels to learn from.{advice}")
        _log.warning("%s has no labels, so its rows were only predicted", name_of(source))
    return score


def _advice_for_labels(model: TrainedModel) -> str:
    """Return the sentences, each after a space, that say how to give rows their labels."""
    advice = ""
    if model.schema.header and model.schema.format != "mail":
        advice += f" Put them in a column with the heading {model.schema.target!r}."
    if isinstance(model.task, Classification):
        advice += f" To give every row the same one, add {option('label', 'LABEL')}."
    return advice


def _announce_new_model(path: Path) -> None:
    """Say that no model is continued, which is a surprise if its name was mistyped."""
    names = [file.name for file in path.parent.glob("*") if file.suffix == path.suffix]
    if similar := get_close_matches(path.name, names, 1, _MIN_NAME_SIMILARITY):
        _log.warning(
            "There is no model %s, so a new one is started. Did you mean %s?",
            path,
            path.with_name(similar[0]),
        )
    else:
        _log.info("There is no model %s, so a new one is started", path)


def _start_learner(model: TrainedModel, *, is_untrained: bool) -> _Learner:
    if model.online_state and isinstance(model.predictor, LinearModel | CompactLinearModel):
        state = OnlineState.unpacked(model.online_state)
        if isinstance(model.task, Classification):
            return ProgressiveValidation(model, state, is_untrained=is_untrained)
        if isinstance(model.task, Regression) and isinstance(state.rule, Confidence):
            return ProgressiveRegression(model, state)
    if isinstance(model.predictor, LinearModel) and isinstance(model.task, Regression):
        raise InputError("An earlier release saved this model. Train it again to continue it.")
    if isinstance(model.task, Multilabel):
        raise InputError(
            "This model gives a row several labels, and learn takes only one label or one number "
            "for each row. Add the new rows to the training data, and train it again."
        )
    linear = "linear-svm" if isinstance(model.task, Classification) else "linear-regression"
    raise InputError(
        f"Only a linear model can continue learning, and this is {model.training.learner}. Train "
        f"it again with the new rows. With {option('model', linear)} it can then continue."
    )


def _features(model: TrainedModel, batch: Batch) -> Matrix:
    if model.encoder is None:
        assert not isinstance(batch.inputs, pl.DataFrame)
        return batch.inputs
    assert isinstance(batch.inputs, pl.DataFrame)
    return model.encoder.transform(batch.inputs)


class _Run:
    """One call of `learn`. Learning has its own thread, so that no signal interrupts an update."""

    def __init__(
        self,
        path: Path,
        map_label: dict[str, str],
        n_threads: int,
        on_predictions: Callable[[pl.Series], None] | None,
    ) -> None:
        self._path = path
        self._map_label = map_label
        self._n_threads = n_threads
        self._on_predictions = on_predictions
        self._between_batches = threading.Lock()
        self._is_stopped = False
        self._learner: _Learner | None = None
        self._n_saved = 0

    def run(self, stream: Stream, bits: int | None, checkpoint: float) -> ProgressiveScore:
        ended = Future[None]()

        def work() -> None:
            try:
                model, batches = stream.open(bits)
                learner = _start_learner(model, is_untrained=stream.saved is None)
                self._learn(learner, batches)
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        # A daemon, since it may be waiting for input that never comes.
        threading.Thread(target=work, daemon=True).start()
        try:
            saved_at = time.monotonic()
            while not wait([ended], min(checkpoint, _MAX_WAIT_SECONDS)).done:
                if time.monotonic() - saved_at >= checkpoint:
                    self._save()
                    saved_at = time.monotonic()
            ended.result()
            self._save()
        except BaseException:
            self._is_stopped = True
            self._save()
            if self._n_saved:
                rows = counted(self._n_saved, "row")
                _log.info("Saved %s, with the %s learnt so far", self._path, rows)
            wait([ended], 0.5)
            raise
        assert self._learner is not None
        return self._learner.score

    def _learn(self, learner: _Learner, batches: Iterator[Batch]) -> None:
        self._learner = learner
        reported = ProgressiveScore()
        # Reading, hashing and learning each have a thread, unless only one is allowed.
        ahead = prefetched if self._n_threads > 1 else iter
        encoded = ((_features(learner.initial_model, batch), batch) for batch in ahead(batches))
        for features, batch in ahead(encoded):
            weights = None if batch.weight is None else batch.weight.to_numpy()
            with self._between_batches, thread_pool(self._n_threads) as pool:
                if self._is_stopped:
                    return
                predictions = learner.predict_and_train(
                    features, batch.labels, weights, self._map_label, pool
                )
                if self._on_predictions:
                    self._on_predictions(predictions)
            if (now := learner.score).rows > _REPORT_FACTOR * reported.rows:
                rows = counted(now.rows, "row")
                recent = now.error_since(reported)
                _log.info("%s: error %.4f, lately %.4f", rows, now.error, recent)
                reported = now

    def _save(self) -> None:
        with self._between_batches:
            if self._learner and self._learner.score.rows > self._n_saved:
                save(self._learner.snapshot(), self._path)
                self._n_saved = self._learner.score.rows
