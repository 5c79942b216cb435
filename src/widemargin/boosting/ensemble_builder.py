"""Turn rounds of boosting into a fitted ensemble."""

from dataclasses import replace
from typing import cast

import numpy as np

from widemargin.boosting.model import Ensemble
from widemargin.boosting.rounds import Round
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.trees import Node
from widemargin.boosting.voting import VotingEnsemble
from widemargin.core.labels import Classes
from widemargin.core.model import Model
from widemargin.core.types import Floats


def empty_ensemble(kind: type[Ensemble], n_features: int, classes: Classes) -> Ensemble:
    """Return an ensemble of no rounds, whose scores are all zero."""
    intercept = np.zeros(classes.n_scores)
    if kind is VotingEnsemble:
        votes = np.empty((0, classes.count, classes.n_scores))
        return VotingEnsemble(n_features, intercept, (), votes)
    return TreeEnsemble(
        n_features,
        intercept,
        roots=np.arange(0),
        features=np.arange(0),
        thresholds=np.empty(0),
        missing_goes_right=np.empty(0, bool),
        left_children=np.arange(0),
        votes=np.empty((0, classes.n_scores)),
        importances=np.empty(0),
    )


def append_rounds(ensemble: Ensemble, rounds: list[Round]) -> Ensemble:
    """Return the ensemble with more rounds, which must be of its own kind of weak learner."""
    if not rounds:
        return ensemble
    if isinstance(ensemble, VotingEnsemble):
        return _append_classifiers(ensemble, rounds)
    return _append_trees(ensemble, rounds)


def _append_classifiers(ensemble: VotingEnsemble, rounds: list[Round]) -> VotingEnsemble:
    estimators = tuple(cast(Model, round_.model) for round_ in rounds)
    votes = np.concatenate([ensemble.votes, [round_.votes for round_ in rounds]])
    return replace(ensemble, estimators=ensemble.estimators + estimators, votes=votes)


def _append_trees(ensemble: TreeEnsemble, rounds: list[Round]) -> TreeEnsemble:
    trees = [cast(list[Node], round_.model) for round_ in rounds]
    sizes = [len(tree) for tree in trees]
    roots = len(ensemble.features) + np.cumsum([0, *sizes[:-1]])
    nodes = [node for tree in trees for node in tree]
    left_children = np.repeat(roots, sizes) + [node.left_child for node in nodes]
    return replace(
        ensemble,
        roots=np.append(ensemble.roots, roots),
        features=np.append(ensemble.features, [node.feature for node in nodes]),
        thresholds=np.append(ensemble.thresholds, [node.threshold for node in nodes]),
        missing_goes_right=np.append(
            ensemble.missing_goes_right, [node.missing_goes_right for node in nodes]
        ),
        left_children=np.append(ensemble.left_children, left_children),
        votes=np.vstack([ensemble.votes, *(round_.votes for round_ in rounds)]),
        importances=np.concatenate([ensemble.importances, *map(_importances, trees, rounds)]),
    )


def _importances(tree: list[Node], round_: Round) -> Floats:
    """Return each node's importance: its part of the estimator weight, by impurity decrease.

    Under AdaBoost.MH all estimator weights are equal, so the decrease in Z is used as it is.
    """
    decreases = np.array([node.impurity_decrease for node in tree])
    if round_.is_real:
        return decreases
    return np.asarray(decreases * round_.estimator_weight / (decreases.sum() or 1))
