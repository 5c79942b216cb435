"""The options of `train` and `learn`, in the one form that every training path reads."""

import logging
import os
from collections.abc import Collection, Mapping, Sized
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.fork import check_polars_works
from widemargin.core.options import option
from widemargin.core.paths import expand_home
from widemargin.core.types import Floats
from widemargin.inference.arguments import Columns, as_columns, as_read_options, label_map
from widemargin.io.columns import to_fraction
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.schema import Schema
from widemargin.pipeline.shape import Monotone, Shape, column_name
from widemargin.preprocessing.special import GivenCodes, check_codes
from widemargin.tasks.base import Task, TaskName
from widemargin.tasks.classification import (
    Classification,
    rarer_of_two,
    require_classification,
    require_two_classes,
)
from widemargin.tasks.decision import DecisionRule, FalsePositiveRate, parse_costs, parse_limit
from widemargin.tasks.infer import find_task
from widemargin.tasks.points import Points, PointsScale
from widemargin.tasks.regression import Regression

if TYPE_CHECKING:
    from widemargin.inference.arguments import Cluster

_log = logging.getLogger(__name__)

AUTO = "auto"

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class TrainConfig:
    """What the user asked for. `train` documents each field. None and empty mean not given."""

    roles: ColumnRoles
    read_options: ReadOptions
    model: str | None
    task: str | None
    parameters: dict[str, object]
    map_label: dict[str, str]
    special: dict[str, tuple[float, ...]]
    shape: Shape
    cost: dict[object, float]
    max_false_positives: FalsePositiveRate | None
    positive: object
    points: PointsScale | None
    memory: int | str | None = field(repr=False)
    cluster: "Cluster | None" = field(repr=False)
    checkpoint: Path | None = field(repr=False)
    mistakes: Path | None = field(repr=False)
    verbose: bool = field(repr=False)
    """The last five do not change the model, so the repr, which keys a checkpoint, omits them."""

    @classmethod
    def from_arguments(
        cls,
        target: str | int | None = None,
        *,
        model: str | None = None,
        task: str | None = None,
        parameters: Mapping[str, object] | None = None,
        cost: Mapping[object, float] | None = None,
        max_false_positives: FalsePositiveRate | None = None,
        positive: object = None,
        points: Points | None = None,
        ignore: Columns = (),
        types: Mapping[str | int, str] | None = None,
        special: GivenCodes | None = None,
        group: str | int | None = None,
        time: str | int | None = None,
        weight: str | int | None = None,
        map_label: Mapping[object, object] | None = None,
        monotone: Monotone | None = None,
        pairs: int | None = None,
        memory: int | str | None = None,
        cluster: "Cluster | None" = None,
        checkpoint: str | os.PathLike[str] | None = None,
        mistakes: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        **read_options: object,
    ) -> "TrainConfig":
        """Check and normalise the keywords of `train`."""
        check_polars_works()
        if not isinstance(target, str) and isinstance(target, Sized):
            raise InputError(
                f"{option('target')} is one column's name or position, not a "
                f"{type(target).__name__}. Put the labels in a column of the table, and name it."
            )
        if model == AUTO and parameters:
            raise InputError(
                f"{option('parameters')} is for one learner, so name it with {option('model')}."
            )
        renamed = label_map(_as_dict("map_label", map_label))
        return cls(
            roles=ColumnRoles(
                target,
                tuple(as_columns(ignore)),
                _as_dict("types", types),
                group=group,
                time=time,
                weight=weight,
                task=task,
                mapped_labels=tuple(renamed),
            ),
            read_options=as_read_options(read_options),
            model=model,
            task=task,
            parameters=_as_dict("parameters", parameters),
            map_label=renamed,
            special=check_codes(special),
            shape=Shape.parse(monotone, pairs),
            cost=_as_dict("cost", cost),
            max_false_positives=max_false_positives,
            positive=positive,
            points=None if points is None else PointsScale.parse(points),
            memory=memory,
            cluster=cluster,
            checkpoint=None if checkpoint is None else expand_home(checkpoint),
            mistakes=None if mistakes is None else expand_home(mistakes),
            verbose=verbose,
        )

    @property
    def n_jobs(self) -> int | None:
        """The threads that the learner is given, which reading keeps to as well."""
        from widemargin.estimators.parameters import check_n_jobs  # `learn` does without these

        return check_n_jobs(self.parameters.get("n_jobs"))

    def special_codes(self, schema: Schema) -> dict[str, tuple[float, ...]]:
        """Return the special codes under the schema's names. An unknown name stays as it is.

        A code is given as the file writes it, so 999 means 999% in a column of percentages.
        """
        if self.special and schema.format == "libsvm":
            raise InputError(f"{option('special')} is for a table, not for a LIBSVM file.")
        codes: dict[str, tuple[float, ...]] = {}
        for given, own in self.special.items():
            name = column_name(given, schema, "special")
            is_percent = any(c.name == name and c.percent == "signed" for c in schema.columns)
            values = map(to_fraction, own) if is_percent else own
            codes[name] = tuple(sorted({*codes.get(name, ()), *values}))
        return codes

    def make_task(
        self,
        target: pl.Series,
        schema: Schema,
        allowed: Collection[TaskName],
        weighted: tuple[pl.Series, Floats] | None = None,
    ) -> Task:
        """Return the task that a target column sets, with the user's event, points and costs.

        ``weighted`` has labels and their weights, if the rows have any.
        """
        task = find_task(
            target,
            self.map_label,
            allowed,
            is_guess=self.task is None,
            typed=schema.is_typed,
            is_libsvm=schema.format == "libsvm",
            model=self.model,
        )
        if isinstance(task, Regression):
            task = replace(task, is_robust=self.parameters.get("loss") == "absolute_error")
        is_tie = False
        if self.positive is not None:
            task = require_two_classes(task, "positive")
            event = task.labels.name_of(self.positive, option("positive"))
            task = replace(task, positive=task.labels.names.index(event))
        elif isinstance(task, Classification) and task.positive is not None:
            sizes = _class_sizes(task, target, weighted)
            is_tie = sizes[0] == sizes[1]
            task = replace(task, positive=rarer_of_two(sizes))
        if self.points:
            task = replace(require_two_classes(task, "points"), points=self.points)
        if self.max_false_positives is not None:  # a mistake in it should not wait for the fit
            task = require_classification(task, "max_false_positives")
            parse_limit(self.max_false_positives, task.labels, None if is_tie else task.event)
        if self.cost:
            task = require_classification(task, "cost")
            task = replace(task, decision=DecisionRule(parse_costs(self.cost, task.labels)))
            if self.points and self.positive is None:
                _warn_unless_event_is_costlier(task)
        return task


def _warn_unless_event_is_costlier(task: Classification) -> None:
    """A scorecard's event is the costly label, but in a subprime book that is not the rarer."""
    costs = task.decision.class_costs(task.labels)
    if costs[task.positive] < costs.max():
        costlier = task.labels.names[costs.argmax()]
        _log.warning(
            "The event is the rarer label, %r, so %r gets the high scores, although it costs more. "
            "To reverse that, give %s",
            task.event,
            costlier,
            option("positive", costlier),
        )


def _as_dict(name: str, given: Mapping[Key, Value] | None) -> dict[Key, Value]:
    """Return a copy of an option that is a mapping, or refuse anything else."""
    try:
        return {} if given is None else dict(given)
    except (TypeError, ValueError):
        raise InputError(f"{option(name)} takes a dict, not {given!r}.") from None


def _class_sizes(
    task: Classification, target: pl.Series, weighted: tuple[pl.Series, Floats] | None
) -> list[float]:
    """Return each class's rows times its weight, so that the more uneven of the two decides.

    Weights may restore the population of a balanced sample, or they may balance the classes.
    """
    sizes = np.bincount(task.encode(target)[0]).astype(np.float64)
    if weighted:
        labels, weights = weighted
        y, is_labelled = task.encode(labels)
        sizes *= np.bincount(y, weights[is_labelled] / weights.max())
    return [*map(float, sizes)]
