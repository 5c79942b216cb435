"""The bins of a model's score, with their counts in training.

The score is a regression's prediction, or the log-odds of the event. With more labels it is the
log-odds of a row's likeliest one, and each of the labels that are most often so has its own bins.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.drift.columns import check_counts, check_edges
from widemargin.drift.intervals import N_BINS, fit_edges, name_bins
from widemargin.metrics.bands import to_probability
from widemargin.metrics.stability import chance_index, shares, stability_index
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.multilabel import Multilabel

_MAX_LABELS = 20
_SMALLEST_PROBABILITY = 1e-12
_ROUNDING = 1e-5  # of the scores' range: their last digits vary with the processor and the batch
_OVERFIT_INDEX = 0.05
_N_MIXTURES = 11


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """The same intervals of the score for each of ``labels``, and lastly for any other."""

    labels: tuple[int, ...]
    """Class codes. There are none for a single score."""
    edges: Floats
    """In one row, as `intervals` has them."""
    expected: Floats
    """A row of counts for the training rows' scores, and maybe one for their held-out scores."""

    def __post_init__(self) -> None:
        check_edges(self.edges, 1)
        check_counts(self.expected, (max(len(self.expected), 1), self._n_bins))

    @classmethod
    def fit(cls, task: Task, scores: Floats) -> Self:
        codes, values = _summarise(task, scores)
        labels: tuple[int, ...] = ()
        if task.n_scores > 1:
            frequent = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_LABELS]
            labels = tuple(np.intersect1d(frequent, codes).tolist())
        n_intervals = max(N_BINS // max(len(labels), 1), 2)
        margin = _ROUNDING * float(np.ptp(np.quantile(values, [0.01, 0.99])) or np.ptp(values) or 1)
        edges = fit_edges(values[None], n_bins=n_intervals, margin=margin)
        return cls(labels, edges, _count(labels, edges, codes, values)[None])

    def with_held_out(self, task: Task, scores: Floats) -> Self:
        """Return the bins with the counts of held-out scores too, if those clearly differ.

        A flexible model, such as one of text, is surer of its training rows than of new rows from
        the same population, and that is no drift.
        """
        own = self.expected[0]
        held_out = self.count(task, scores)
        chance = chance_index(int(np.count_nonzero(own)), own.sum(), held_out.sum())
        if stability_index(own, held_out) < _OVERFIT_INDEX + chance:
            return self
        return replace(self, expected=np.array([own, held_out]))

    def count(self, task: Task, scores: Floats) -> Floats:
        """Return the counts of some rows, which add up over batches."""
        return _count(self.labels, self.edges, *_summarise(task, scores))

    def nearest(self, counts: Floats) -> Floats:
        """Return the mixture of own and held-out counts in training that is nearest to new ones.

        The folds' models had fewer rows, so the scores of new rows lie between the two.
        """
        ends = shares(self.expected[[0, -1]]) * self.expected[0].sum()
        mixtures = np.linspace(ends[0], ends[1], _N_MIXTURES)
        return np.asarray(mixtures[stability_index(mixtures, counts).argmin()])

    def name_bins(self, task: Task) -> list[str]:
        """Return the names of the bins, in the target's units or as probabilities."""
        if not isinstance(task, Classification | Multilabel):
            return name_bins(self.edges[0])[:-1]
        intervals = name_bins(self.edges[0], _spell_probability)[:-1]
        if not self.labels:
            return intervals
        labels = [*(task.labels.names[code] for code in self.labels), "(other labels)"]
        return [f"{label}: {interval}" for label in labels for interval in intervals]

    @property
    def _n_bins(self) -> int:
        return (len(self.labels) + 1) * (int(self.edges.shape[1]) + 1)


def _summarise(task: Task, scores: Floats) -> tuple[Integers, Floats]:
    """Return each row's label, and its score."""
    if task.name == "regression":
        return np.zeros(len(scores), np.int64), scores[:, 0]
    probabilities = task.probabilities(scores)
    codes = probabilities.argmax(axis=1)
    if isinstance(task, Classification) and task.positive is not None:
        codes[:] = task.positive
    p = probabilities[np.arange(len(codes)), codes]
    p = p.clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
    return codes, np.log(p / (1 - p))


def _count(labels: tuple[int, ...], edges: Floats, codes: Integers, values: Floats) -> Floats:
    groups = np.where(np.isin(codes, labels), np.searchsorted(labels, codes), len(labels))
    counts = np.zeros((len(labels) + 1, edges.shape[1] + 1))
    np.add.at(counts, (groups, edges[0].searchsorted(values)), 1)
    return counts.ravel()


def _spell_probability(log_odds: float) -> str:
    """Keep three digits of the distance from 0 or from 1."""
    p = float(to_probability(log_odds))
    return f"{p:.3g}" if p < 0.5 else f"{1 - float(f'{1 - p:.3g}'):.15g}"
