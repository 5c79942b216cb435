"""The rows that `learn` reads, with the checks of its options against them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from widemargin.core.exceptions import InputError, LineError
from widemargin.core.options import option
from widemargin.inference.model import TrainedModel
from widemargin.io.mail.format import labels_from_names
from widemargin.io.reader import read_batches, read_stream
from widemargin.io.roles import to_weights
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.io.stream import peek
from widemargin.io.table import format_names
from widemargin.io.values import to_series
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.initial_model import start_model
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import UNKNOWN, Labels, check_label_map, map_labels

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stream:
    """A source, and the saved model that goes on learning from it, if there is one."""

    source: Source
    config: TrainConfig
    saved: TrainedModel | None
    expects_labels: bool
    """Whether rows without labels would be of no use, since nobody receives the predictions."""
    label: str | None = None
    """The label of every row, in place of any that the source has."""

    def open(self, bits: int | None) -> tuple[TrainedModel, Iterator[Batch]]:
        """Return the model to start from, and the batches. A pipe may keep this waiting.

        An entry of ``map_label`` that matches no row is refused before any row is learnt. A pipe
        can be read only once, so there it is refused after the last.
        """
        config = self.config
        if self.label is not None:
            self._check_label(self.label)
        if self.saved:
            model = self.saved
            batches = self._read_by(model)
            if self.label is None and isinstance(model.task, Classification):
                batches = self._without_unknown_names(batches, model.schema, model.task.labels)
        else:
            schema, sample, batches = read_stream(self.source, config.roles, config.read_options)
            model = start_model(config, bits, schema, sample)
        if not config.map_label:
            return model, batches
        if not all(path.is_file() or path.is_dir() for path in paths_of(self.source)):
            return model, self._checking_labels(batches)
        self._check_labels_ahead(model)
        return model, batches

    def _read_by(self, model: TrainedModel) -> Iterator[Batch]:
        """Read by a saved model's schema, which need not have the column of weights."""
        weight = self.config.roles.weight
        n_before = 0
        for batch in self._read(model, () if weight is None else [weight], live=True):
            if weight is not None:
                assert batch.extras is not None
                name = name_of(self.source)
                weights = to_weights(batch.extras.to_series(), batch.decimal, name, n_before)
                batch = replace(batch, weight=weights)
            n_before += batch.n_samples
            yield batch

    def _read(
        self, model: TrainedModel, extras: Sequence[str | int], *, live: bool
    ) -> Iterator[Batch]:
        for batch in read_batches(
            self.source,
            model.schema,
            columns=model.columns,
            extras=extras,
            read_options=self.config.read_options,
            live=live,
            expects_labels=self.expects_labels and self.label is None,
        ):
            if self.label is not None:
                batch = replace(batch, labels=to_series([self.label] * batch.n_samples))
            yield batch

    def _check_label(self, label: str) -> None:
        """Refuse a label for all rows that is no class of the model, since it may be mistyped."""
        if not (self.saved and isinstance(self.saved.task, Classification)):
            raise InputError(
                f"{option('label')} is for a classifier that exists already. Give each row its "
                "target in the data."
            )
        labels = self.saved.task.labels
        if unknown := self._unknown(to_series([label]), labels):
            raise InputError(
                f"{option('label')}: there is no label {label!r}, only "
                f"{format_names(labels.names)}. {_advice_for_new_class(unknown[0])}"
            )

    def _without_unknown_names(
        self, batches: Iterator[Batch], schema: Schema, labels: Labels
    ) -> Iterator[Batch]:
        """Keep the name of an mbox or a folder from becoming a class, before any row is learnt."""
        source = name_of(self.source)
        first, batches = peek(batches, source)
        is_mail = first.names is not None
        names = labels_from_names(paths_of(self.source), schema) if is_mail else to_series([])
        if not (unknown := self._unknown(names, labels)):
            yield from batches
            return
        cause = (
            f"{source}: mail takes its label from the name of its mbox or folder, and the model "
            f"has no label {format_names(unknown)}, only {format_names(labels.names)}."
        )
        advice = (
            f"Say which is meant with {option('map_label', dict.fromkeys(unknown[:1], 'LABEL'))}, "
            f"or for all the messages with {option('label', 'LABEL')}. "
            f"{_advice_for_new_class(unknown[0])}"
        )
        if self.expects_labels:
            raise InputError(f"{cause} Nothing was learnt. {advice}")
        _log.warning("%s Those messages are only predicted. %s", cause, advice)
        for batch in batches:
            assert batch.labels is not None
            yield replace(batch, labels=map_labels(batch.labels, dict.fromkeys(unknown, "")))

    def _unknown(self, names: pl.Series, labels: Labels) -> list[str]:
        """Return the names that are neither classes nor named by ``map_label``."""
        codes = labels.encode(names, dict.fromkeys(self.config.map_label, ""))
        return names.filter(codes == UNKNOWN).to_list()

    def _checking_labels(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        found = set[str]()
        for batch in batches:
            found |= _distinct_labels(batch)
            yield batch
        if error := self._label_map_error(found):
            raise error

    def _check_labels_ahead(self, model: TrainedModel) -> None:
        """Read only as far as it takes for each entry of ``map_label`` to match."""
        found = set[str]()
        error = None
        with suppress(LineError):  # learning meets it again, and keeps the rows before it
            for batch in self._read(model, (), live=False):
                found |= _distinct_labels(batch)
                if (error := self._label_map_error(found)) is None:
                    return
            if error:
                raise error

    def _label_map_error(self, found: set[str]) -> InputError | None:
        try:
            if self.saved and isinstance(self.saved.task, Classification):
                self.saved.task.labels.check_label_map(self.config.map_label, found)
            else:
                check_label_map(self.config.map_label, found)
        except InputError as error:
            return error
        return None


def _advice_for_new_class(name: str) -> str:
    return f"To add a class, give {option('map_label', {name: name})}."


def _distinct_labels(batch: Batch) -> set[str]:
    return set() if batch.labels is None else set(batch.labels.drop_nulls().unique().cast(str))
