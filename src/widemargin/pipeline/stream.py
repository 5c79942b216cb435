"""The rows that `learn` reads, with the checks of its options against them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from widemargin.core.exceptions import InputError, LineError
from widemargin.inference.model import TrainedModel
from widemargin.io.reader import read_batches, read_stream
from widemargin.io.roles import to_weights
from widemargin.io.schema import Batch
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.initial_model import start_model
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import check_label_map


@dataclass(frozen=True)
class Stream:
    """A source, and the saved model that goes on learning from it, if there is one."""

    source: Source
    config: TrainConfig
    saved: TrainedModel | None
    expects_labels: bool
    """Whether rows without labels would be of no use, since nobody receives the predictions."""

    def open(self, bits: int | None) -> tuple[TrainedModel, Iterator[Batch]]:
        """Return the model to start from, and the batches. A pipe may keep this waiting.

        An entry of ``map_label`` that matches no row is refused before any row is learnt. A pipe
        can be read only once, so there it is refused after the last.
        """
        config = self.config
        if self.saved:
            model = self.saved
            batches = self._read_by(model)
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
        for batch in read_batches(
            self.source,
            model.schema,
            columns=model.columns,
            extras=() if weight is None else [weight],
            read_options=self.config.read_options,
            live=True,
            expects_labels=self.expects_labels,
        ):
            if weight is not None:
                assert batch.extras is not None
                name = name_of(self.source)
                weights = to_weights(batch.extras.to_series(), batch.decimal, name, n_before)
                batch = replace(batch, weight=weights)
            n_before += batch.n_samples
            yield batch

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
            for batch in read_batches(
                self.source,
                model.schema,
                columns=model.columns,
                read_options=self.config.read_options,
                expects_labels=self.expects_labels,
            ):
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


def _distinct_labels(batch: Batch) -> set[str]:
    return set() if batch.labels is None else set(batch.labels.drop_nulls().unique().cast(str))
