"""A model that has learnt nothing yet, set up from the first rows of a stream."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.certificates import StreamCertificate
from widemargin.core.exceptions import InputError
from widemargin.inference.model import TrainedModel
from widemargin.inference.records import TrainingRecord
from widemargin.io.schema import Batch, Schema
from widemargin.io.table import name_key
from widemargin.online.mistake_driven import ADDITIVE, MistakeRule
from widemargin.online.model import OnlineModel
from widemargin.online.weights import UpdateRule
from widemargin.preprocessing.hashing import MAX_BITS, HashEncoder
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.classification import Classification
from widemargin.tasks.infer import guess_task
from widemargin.tasks.labels import first_label

BITS = 18

_LEARNERS = ("perceptron", "sgd", "winnow")  # the averaged perceptron, first, needs no rate
_FOR_PASSES = {
    *("tol", "n_iter_no_change", "early_stopping", "validation_fraction", "shuffle", "record"),
    *("max_iter", "max_updates", "max_time", "multi_class", "class_weight", "warm_start"),
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What the user said about a new model. None and empty mean that they did not say."""

    target: str | int | None
    learner: str | None
    parameters: dict[str, Any]
    ignore: tuple[str | int, ...]
    bits: int | None
    task: str | None

    def check_against(self, model: TrainedModel, path: Path) -> None:
        """Refuse to go on with a model that was set up otherwise."""
        names, training = (
            [column.name for column in model.schema.columns] or ["label"],
            model.training,
        )

        def means(column: str | int, name: str) -> bool:
            return name_key(str(column)) in (name_key(name), str(names.index(name) + 1))

        conflicts = {
            "--target": self.target is not None and not means(self.target, model.schema.target),
            "--model": self.learner not in (None, training.learner),
            "--set": any(
                training.parameters.get(name, ...) != value
                for name, value in self.parameters.items()
            ),
            "--ignore": any(
                means(column, name) for column in self.ignore for name in model.columns
            ),
            "--task": self.task not in (None, model.task.name),
            "--bits": self.bits not in (None, getattr(model.encoder, "bits", None)),
        }
        for option in filter(conflicts.get, conflicts):
            raise InputError(
                f"{path} was started with another {option}. Leave it out, or name a new model."
            )


def blank_model(
    request: Request, schema: Schema, sample: Batch, renamed: dict[str, str]
) -> TrainedModel:
    name = request.learner or _LEARNERS[0]
    if name not in _LEARNERS:
        raise InputError(
            f"learn cannot start a model {name!r}. Choose from: {', '.join(_LEARNERS)}."
        )
    if unusable := sorted(_FOR_PASSES & request.parameters.keys()) or ["keep"] * (
        request.parameters.get("keep") == "pocket"
    ):
        raise InputError(
            f"--set {unusable[0]} needs all the rows at once. Use train, and then learn."
        )
    assert sample.labels is not None
    _log.info("Read as %s, with the target %r", schema.describe(), schema.target)
    if (task := request.task or guess_task(sample.labels, renamed)) != "classification":
        raise InputError(
            f"The target {schema.target!r} looks like one for {task}, which needs train: learn "
            "takes classes. If they are, give --task classification; or choose another --target."
        )
    encoder = _encoder(request, sample)
    X: Any = sample.inputs
    X = encoder.transform(X) if encoder else X
    # A hashed column has a length of about 1, so a table's rate depends on no row.
    length = len(encoder.columns) if encoder else float(X.data @ X.data) / X.shape[0]
    rule = _rule(name, request.parameters, length, X.shape[1])
    learning = OnlineModel.start(rule, 1, X.shape[1])
    training = TrainingRecord(name, 0, request.parameters, (), None, StreamCertificate(0, 0))
    labels = first_label(sample.labels, renamed, typed=schema.is_typed)
    state = OnlineState(rule, learning, None, np.empty(0)).packed()
    return TrainedModel(
        schema, encoder, None, Classification(labels), learning.model(), training, state
    )


def _rule(name: str, parameters: dict[str, Any], squared_length: float, width: int) -> UpdateRule:
    if name == "perceptron" and not parameters:  # no need to wait for scikit-learn to load
        return MistakeRule(ADDITIVE, rate=1.0, averaged=True)
    from widemargin.pipeline.registry import LEARNERS

    rule: UpdateRule = (
        LEARNERS[name].make("classification", parameters).update_rule(squared_length, width, 0)
    )
    return rule


def _encoder(request: Request, sample: Batch) -> HashEncoder | None:
    if not isinstance(sample.inputs, pl.DataFrame):
        if request.bits is not None:
            raise InputError("--bits is for tables. A LIBSVM file's features are used as they are.")
        return None
    bits = BITS if request.bits is None else request.bits
    if not 1 <= bits <= MAX_BITS or not sample.inputs.width:
        raise InputError(
            f"learn needs a column besides the target, and --bits from 1 to {MAX_BITS}."
        )
    numbers = tuple(column.name for column in sample.inputs if column.dtype != pl.String)
    strings = tuple(name for name in sample.inputs.columns if name not in numbers)
    return HashEncoder(
        numbers, strings, bits, tuple(n for n in strings if not sample.inputs[n].count())
    )
