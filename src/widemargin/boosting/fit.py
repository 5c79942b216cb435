"""Fit AdaBoost: run the rounds, watch the held-out rows, and gather the model and certificate."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from widemargin.boosting.rounds import Round, WeakLearner, boost, log_weights
from widemargin.boosting.sorted_columns import sort_columns
from widemargin.boosting.splits import Weights
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.trees import TreeGrower
from widemargin.boosting.voting import VotingEnsemble
from widemargin.core.certificates import BoostingCertificate, StopReason
from widemargin.core.driver import Record, Step
from widemargin.core.labels import Classes, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats, Matrix
from widemargin.numerics.threads import ThreadPool

Ensemble: TypeAlias = TreeEnsemble | VotingEnsemble


@dataclass(frozen=True)
class Sample:
    """Rows, all of which have weight."""

    X: Matrix
    classes: Classes
    weights: Floats

    @classmethod
    def of(cls, X: Matrix, classes: Classes, weights: Floats) -> "Sample":
        if weights.all():
            return cls(X, classes, weights)
        kept = np.flatnonzero(weights)
        return cls(X[kept], Classes(classes.codes[kept], classes.count), weights[kept])

    def error(self, scores: Floats) -> float:
        return float(np.average(decide(scores) != self.classes.codes, weights=self.weights))


def trees(sample: Sample, max_depth: int, is_real: bool, pool: ThreadPool) -> WeakLearner:
    grower = TreeGrower(sort_columns(sample.X, pool), max_depth, is_real, pool)

    def learn(weights: Weights, totals: Floats, growth: float) -> Any:
        nodes, leaves = grower.grow(weights, totals, growth)
        return (
            nodes,
            np.array([node.sums if node.feature < 0 else 0 * totals for node in nodes]),
            leaves,
            None,
        )

    return learn


def members(sample: Sample, fit: Callable[[Floats], Model]) -> WeakLearner:
    """A member's leaves are its predictions."""
    count = sample.classes.count

    def learn(weights: Weights, totals: Floats, growth: float) -> Any:
        member = fit(weights.own * sample.weights.sum())
        leaves = decide(member.scores(sample.X))
        sums = np.bincount(leaves * count + sample.classes.codes, weights.own, count**2)
        return member, sums.reshape(count, count), leaves.astype(np.int32), np.arange(count)

    return learn


def empty(kind: type[Ensemble], width: int, classes: Classes) -> Ensemble:
    base, none = np.zeros(classes.n_scores), np.arange(0)
    if kind is VotingEnsemble:
        return VotingEnsemble(width, base, (), np.empty((0, classes.count, len(base))))
    return TreeEnsemble(
        width, base, none, none, np.empty(0), none > 0, none, np.empty((0, len(base))), np.empty(0)
    )


def extended(model: Ensemble, rounds: list[Round]) -> Ensemble:
    """Return the model with more rounds."""
    if not rounds:
        return model
    if isinstance(model, VotingEnsemble):
        votes = np.concatenate([model.votes, [step.votes for step in rounds]])
        return replace(
            model, estimators=(*model.estimators, *(step.learner for step in rounds)), votes=votes
        )
    sizes = [len(step.learner) for step in rounds]
    roots = len(model.features) + np.cumsum([0, *sizes[:-1]])
    nodes = [node for step in rounds for node in step.learner]
    shares = [np.array([node.gain for node in step.learner]) for step in rounds]
    # A real vote's size is in its leaves, so its gain says how much it matters.
    sway = [
        gains if step.is_real else gains * step.weight / (gains.sum() or 1)
        for gains, step in zip(shares, rounds, strict=True)
    ]
    return TreeEnsemble(
        model.n_features,
        model.intercept,
        np.append(model.roots, roots),
        np.append(model.features, [node.feature for node in nodes]),
        np.append(model.thresholds, [node.threshold for node in nodes]),
        np.append(model.missing_goes_right, [node.missing_goes_right for node in nodes]),
        np.append(model.left_children, np.repeat(roots, sizes) + [node.left for node in nodes]),
        np.vstack([model.votes, *(step.votes for step in rounds)]),
        np.concatenate([model.importances, *sway]),
    )


@dataclass(frozen=True)
class Booster:
    """All of a fit but its weak learner."""

    sample: Sample
    rate: float
    is_real: bool
    held_out: Sample | None
    patience: int

    def steps(
        self, start: Ensemble, learn: WeakLearner, count: int
    ) -> Generator[Step[list[Round]], None, None]:
        """Add up to ``count`` rounds. With held-out rows, keep those up to the best."""
        sample, rounds, waited = self.sample, list[Round](), list[Round]()
        watch = self._watch(start) if self.held_out else None
        scores = (
            start.scores(sample.X)
            if len(start)
            else np.zeros((len(sample.weights), start.n_scores))
        )
        for done, step in enumerate(
            boost(learn, scores, sample.classes, sample.weights, self.rate, self.is_real), 1
        ):
            facts: Record = {"error": step.error, "weight": step.weight, "Z": step.normaliser}
            if len(step.votes):
                waited.append(step)
                is_best = True
                if watch:
                    facts["held_out_error"], is_best = watch(step)
                if is_best:
                    rounds += waited
                    waited.clear()
            reason: StopReason | None = (
                "validation" if len(waited) >= self.patience else step.is_last
            )
            yield Step(
                rounds, facts, done / count, reason or ("max_rounds" if done == count else None)
            )

    def finish(
        self, model: Ensemble, reason: StopReason
    ) -> tuple[Ensemble, BoostingCertificate, Floats]:
        """Return the model, its certificate, and its scores on the training rows.

        ΠZ equals the mean exponential loss, which is here computed afresh from those scores.
        """
        classes, weights = self.sample.classes, self.sample.weights
        if not len(model):  # nothing could be learnt, so the heaviest class it is
            shares = classes.total_weights(weights) / weights.sum()
            model = replace(model, intercept=np.diff(shares) if classes.count == 2 else shares)
        scores = model.scores(self.sample.X)
        error, bound = self.sample.error(scores), None
        if self.is_real or classes.count == 2:
            logs = log_weights(scores, classes, weights, self.is_real)
            bound = float(np.exp(np.minimum(logs, 600)).sum())
        hamming = error
        if classes.count > 2:
            wrong = (scores > 0) != (classes.codes[:, None] == np.arange(classes.count))
            hamming = float(np.average(wrong.mean(axis=1), weights=weights))
        return (
            model,
            BoostingCertificate(error == 0, reason, len(model), error, hamming, bound),
            scores,
        )

    def _watch(self, start: Ensemble) -> Callable[[Round], tuple[float, bool]]:
        held_out = self.held_out
        assert held_out is not None
        scores, least = start.scores(held_out.X), np.inf
        blank = empty(type(start), start.n_features, held_out.classes)

        def watch(step: Round) -> tuple[float, bool]:
            nonlocal scores, least
            scores = scores + next(extended(blank, [step]).contributions(held_out.X))
            error, before = held_out.error(scores), least
            least = min(least, error)
            return error, error < before

        return watch
