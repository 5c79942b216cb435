"""What each plane of a model is to learn: a class against the rest, a label, or a quantity."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats


@dataclass(frozen=True)
class Outputs:
    count: int
    lesson: Callable[[int], tuple[Floats, Floats]]
    """Gives a plane's targets and row weights."""
    constants: dict[int, float] = field(default_factory=dict)
    """The intercepts of planes that have nothing to learn, since all their rows are on one side."""

    @property
    def fitted(self) -> list[int]:
        return [k for k in range(self.count) if k not in self.constants]


def for_classes(classes: Classes, weights: Floats) -> Outputs:
    absent = np.flatnonzero(classes.total_weights(weights) == 0).tolist()
    return Outputs(
        classes.n_scores,
        lambda k: (classes.signs_for_score(k), weights),
        dict.fromkeys(absent, ABSENT_CLASS_SCORE),
    )


def for_multilabel(indicator: NDArray[np.bool_], weights: Floats, *, balanced: bool) -> Outputs:
    """Set up several labels, of which a row may have any number."""

    def lesson(k: int) -> tuple[Floats, Floats]:
        sides = Classes(indicator[:, k].astype(np.int64), 2)
        return sides.signs(1), weights * sides.balanced_weights(weights)[
            sides.codes
        ] if balanced else weights

    counts = indicator[weights > 0].sum(axis=0).tolist()
    ends = {0: ABSENT_CLASS_SCORE, int(np.count_nonzero(weights)): -ABSENT_CLASS_SCORE}
    return Outputs(len(counts), lesson, {k: ends[n] for k, n in enumerate(counts) if n in ends})


def for_regression(targets: Floats, weights: Floats) -> Outputs:
    return Outputs(1, lambda _: (targets, weights))
