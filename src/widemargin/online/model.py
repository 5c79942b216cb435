"""A model that goes on learning: a rule, and a plane for each score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE, count_scores
from widemargin.core.types import Floats, Integers
from widemargin.linear.model import LinearModel
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.memory import require
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.online.weights import UPDATES, Targets, UpdateRule, WeightVector

NO_SCORES = np.empty(0)

_BYTES_PER_WEIGHT = 32


@dataclass(frozen=True, eq=False)
class OnlineModel:
    """Two classes share one plane, that of the second. Otherwise each has its own."""

    rule: UpdateRule
    weight_vectors: tuple[WeightVector, ...]

    def __post_init__(self) -> None:
        model = self.rule.start(1)
        shapes = {tuple(len(array) for array in plane.arrays[:3]) for plane in self.weight_vectors}
        if shapes != {tuple(self.n_features * len(array) for array in model.arrays[:3])}:
            raise ValueError("the planes do not suit the rule")

    @classmethod
    def start(cls, rule: UpdateRule, count: int, width: int) -> "OnlineModel":
        _require(count, width)
        return cls(rule, tuple(rule.start(width) for _ in range(count)))

    @classmethod
    def adopt(cls, rule: UpdateRule, model: LinearModel, steps: float = 0) -> "OnlineModel":
        """Go on from a model whose weights have stood for so many steps."""
        planes = tuple(
            rule.start(model.n_features)
            if intercept == ABSENT_CLASS_SCORE
            else rule.adopt(weights, intercept)
            for weights, intercept in zip(model.coef, model.intercept, strict=True)
        )
        for plane in planes:
            plane.age(steps)
        return cls(rule, planes)

    @property
    def n_features(self) -> int:
        return len(self.weight_vectors[0].unscaled_coef)

    @property
    def updates(self) -> int:
        return sum(int(plane.scalars[UPDATES]) for plane in self.weight_vectors)

    def model(self) -> LinearModel:
        return to_model([self.rule.read(plane) for plane in self.weight_vectors])

    def with_classes(self, places: Integers, count: int) -> "OnlineModel":
        """Make room for new classes. ``places`` are the old classes' codes among ``count``."""
        _require(count, self.n_features)
        if len(places) == 1:  # the steps so far had nothing to tell apart
            self.weight_vectors[0].restart_mean()
        planes = dict(zip(places[::-1].tolist(), self.weight_vectors[::-1], strict=False))
        if len(places) == 2 or count == 2:  # one plane stood, or will stand, for two classes
            (code, plane), *_ = planes.items()
            planes[int(places[0]) if len(places) == 2 else 1 - code] = self.rule.mirror(plane)
        codes = range(count)[-count_scores(count) :]
        return replace(
            self,
            weight_vectors=tuple(planes.get(k) or self.rule.start(self.n_features) for k in codes),
        )

    def widened(self, width: int) -> "OnlineModel":
        """Make room for new columns."""
        _require(len(self.weight_vectors), width)
        new = self.rule.start(width - self.n_features)
        planes = (
            WeightVector(
                np.append(old.unscaled_coef, new.unscaled_coef),
                np.append(old.average_offset, new.average_offset),
                np.append(old.auxiliary, new.auxiliary),
                old.scalars,
            )
            for old in self.weight_vectors
        )
        return replace(self, weight_vectors=tuple(planes))

    def learn(
        self,
        rows: Rows,
        targets: Callable[[int], Floats],
        weights: Floats,
        order: Integers,
        pool: ThreadPool,
    ) -> Floats:
        """Learn from rows in order, and return the scores that each had just before its step."""
        assert rows.n_features == self.n_features
        scores = np.empty((len(self.weight_vectors), len(order)))

        def job(share: slice) -> None:
            for k in range(share.start, share.stop):
                lesson = Targets(targets(k), weights)
                for run in bounded_runs(rows, len(order), pool):
                    self.rule.train(
                        self.weight_vectors[k], rows, lesson, order[run], scores[k, run]
                    )

        pool.run(job, len(self.weight_vectors), len(self.weight_vectors) * pass_cost(rows))
        return scores.T


def bounded_runs(rows: Rows, count: int, pool: ThreadPool) -> Iterator[slice]:
    """Cut an order into runs, between which Ctrl-C is seen."""
    length = 1 + WORK_PER_CALL * rows.n_samples // pass_cost(rows)
    for start in range(0, count, length):
        pool.raise_if_cancelled()
        yield slice(start, start + length)


def to_model(lines: Sequence[tuple[Floats, float]]) -> LinearModel:
    weights, intercepts = zip(*lines, strict=True)
    try:
        return LinearModel(
            weights[0][None] if len(lines) == 1 else np.stack(weights), np.array(intercepts)
        )
    except ValueError:
        raise overflow() from None


def overflow() -> InputError:
    return InputError("The weights overflowed. Scale the columns, or lower eta0.")


def _require(count: int, width: int) -> None:
    job = f"Learning {count:,} lines of {width:,} weights"
    require(count * width * _BYTES_PER_WEIGHT, job, "Use fewer columns or classes.")
