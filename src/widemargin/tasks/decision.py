"""From probabilities to a label: the one of least expected cost, within any false-positive limit.

If getting a row of true class k wrong costs cₖ, predicting k costs Σ cⱼpⱼ − cₖpₖ on average, so the
best prediction has the greatest cₖpₖ. With no costs, that is the likeliest.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import SampleDesign
from widemargin.tasks.labels import Labels

FalsePositiveRate: TypeAlias = float | Mapping[Any, float]
"""A rate for the rarer of two labels, or a mapping of one label to its rate."""

_VIOLATION_RATE = 0.05  # the probability, over training sets, that the true rate is above the limit
_MAX_COST = 1e100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FalsePositiveLimit:
    """Of the rows of other classes, at most ``rate`` are to be given ``label``."""

    label: str
    rate: float
    threshold: float
    """The label's log-odds against its runner-up must be above this."""


@dataclass(frozen=True)
class DecisionRule:
    """Costs and a false-positive limit. They name labels, since a stream can add classes."""

    costs: dict[str, float] = field(default_factory=dict)
    """A label that is not here costs 1."""
    false_positive_limit: FalsePositiveLimit | None = None

    def __post_init__(self) -> None:
        if not all(0 < cost < math.inf for cost in self.costs.values()):
            raise ValueError("a cost must be a positive number")

    def class_costs(self, labels: Labels) -> Floats:
        """Return each class's cost."""
        return np.array([self.costs.get(name, 1.0) for name in labels.names])

    def decide(self, log_proba: Floats, labels: Labels) -> Integers:
        """Return the predicted class code for each row of log-probabilities."""
        gains = log_proba + np.log(self.class_costs(labels))
        if self.false_positive_limit:
            code = labels.names.index(self.false_positive_limit.label)
            passes = log_odds_vs_runner_up(log_proba, code) > self.false_positive_limit.threshold
            gains[~passes, code] = -np.inf
            if not self.costs:  # the limit is the whole rule, so give the label wherever it allows
                gains[passes, code] = np.inf
        return np.asarray(gains.argmax(axis=1))

    def threshold(self, labels: Labels, code: int) -> float:
        """Return the log-odds of one of two classes above which it is predicted.

        >>> rule, labels = DecisionRule({"bad": 4}), Labels(("bad", "good"), "string", False, {})
        >>> round(math.exp(rule.threshold(labels, 0)), 9)
        0.25
        """
        costs = np.log(self.class_costs(labels))
        by_cost = float(costs[1 - code] - costs[code])
        if (limit := self.false_positive_limit) is None:
            return by_cost
        sign = 1 if limit.label == labels.names[code] else -1
        return sign * (max(limit.threshold, sign * by_cost) if self.costs else limit.threshold)

    def describe(self) -> str:
        rules = []
        if self.costs:
            costs = ", ".join(f"{label}={cost:g}" for label, cost in self.costs.items())
            rules.append(f"the least expected cost, with {costs} and other mistakes at 1")
        if self.false_positive_limit:
            limit = self.false_positive_limit
            rules.append(f"{limit.label} for at most {100 * limit.rate:g}% of the other rows")
        return "; ".join(rules) or "the likeliest label"


def log_odds_vs_runner_up(log_proba: Floats, code: int) -> Floats:
    """Return a class's log-odds against its runner-up."""
    return np.asarray(log_proba[:, code] - np.delete(log_proba, code, axis=1).max(axis=1))


def parse_costs(costs: Mapping[Any, float], labels: Labels) -> dict[str, float]:
    """Return the user's costs under the model's own spellings."""
    for label, cost in costs.items():
        if not (isinstance(cost, int | float | np.integer | np.floating) and 0 < cost <= _MAX_COST):
            raise InputError(
                f"{option('cost')}: that of {label!r} must be a positive number up to "
                f"{_MAX_COST:g}, not {cost!r}."
            )
    return {labels.name_of(label, option("cost")): float(cost) for label, cost in costs.items()}


def parse_limit(given: FalsePositiveRate, labels: Labels, event: str | None) -> tuple[str, float]:
    """Return the label and the rate. A bare rate is for the event."""
    name = option("max_false_positives")
    if not isinstance(given, Mapping) and event is not None:
        given = {event: given}
    if not isinstance(given, Mapping) or len(given) != 1:
        example = option("max_false_positives", {labels.names[-1]: 0.01})
        raise InputError(f"{name} needs one label here, as in {example}.")
    ((label, rate),) = given.items()
    if not (isinstance(rate, float | np.floating) and 0 < rate < 1):
        raise InputError(f"{name} takes a share between 0 and 1, such as 0.01, not {rate!r}.")
    return labels.name_of(label, name), float(rate)


def fit_limit(
    label: str, rate: float, negatives: Floats, design: SampleDesign
) -> FalsePositiveLimit:
    """Set the threshold from the held-out log-odds of the rows of other classes.

    Letting k of n independent rows pass leaves the true false positive rate above the limit with
    the probability that a binomial (n, rate) is at most k, whatever the scores' distribution
    (Neyman–Pearson classification by order statistics).
    """
    from scipy.stats import binom  # imported lazily, to keep `predict` quick to start

    if not len(negatives):
        raise InputError(f"{option('max_false_positives')}: every held-out row is {label!r}.")
    n_independent = round(design.effective_groups)
    n_allowed = int(binom.ppf(_VIOLATION_RATE, n_independent, rate)) - 1
    if n_allowed < 0:
        n_needed = np.ceil(math.log(_VIOLATION_RATE) / math.log1p(-rate))
        _log.warning(
            "Guaranteeing %g%% false positives takes %s independent held-out rows that are not %r, "
            "and the data have %s. The threshold is set above them all.",
            100 * rate,
            f"{n_needed:,.15g}",
            label,
            f"{n_independent:,}",
        )
    order = np.argsort(-negatives)
    n_passing = design.weights[order].cumsum() * (n_independent / design.total)
    threshold = float(negatives[order[n_passing.searchsorted(n_allowed + 1e-6)]])
    margin = 1e-6 * (1 + abs(threshold))  # so that ties do not pass
    return FalsePositiveLimit(label, rate, threshold + margin)
