"""Adverse-action reasons: the columns that cost a row most points against the mean applicant.

This is the method of the official interpretation of US Regulation B, 12 CFR 1002.9(b)(2), comment
5. A pair's points are divided between its two columns by their Shapley values.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.model import Model
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.explain.band_counts import BandCounts
from widemargin.explain.protocols import ExplainableModel
from widemargin.explain.term_effects import TermEffects
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.batch import ScoredBatch
from widemargin.tasks.classification import require_two_classes

_MAX_REASONS = 100
_ROUNDING_ERROR = 1e-6  # in log-odds


class AdverseReasons:
    """Ranks each row's columns by their cost: how far they raise the log-odds of the event.

    Each is measured from its mean over the training rows, or a text from an empty one if the model
    has no such mean.
    """

    def __init__(self, model: ExplainableModel, n_reasons: int) -> None:
        task = require_two_classes(model.task, "reasons", "Use explain for this model.")
        if not (isinstance(n_reasons, int | np.integer) and 1 <= n_reasons <= _MAX_REASONS):
            raise InputError(
                f"{option('reasons')} takes a number from 1 to {_MAX_REASONS}, not {n_reasons!r}."
            )
        if not isinstance(model.encoder, TableEncoder):
            raise InputError(
                f"{option('reasons')} needs a model that train made from a table, which knows the "
                "mean row. For this one, use explain."
            )
        self._n_reasons = n_reasons
        self._table = model.encoder
        self._predictor = model.predictor
        self._effects = TermEffects(model)
        self._cost_of_score = task.calibration.slope * (1 if task.positive else -1)
        self._cost_of_point = self._cost_of_score / task.units()[1]
        means = _mean_points(self._effects, self._table, model.training.bands)
        self._means = self._cost_of_point * means
        self._text_means = np.array(model.training.text_means or 0.0)
        self._differences = self._pair_differences()
        self._positions = {name: at for at, name in enumerate(self._table.columns)}

    def table(self, batch: ScoredBatch) -> pl.DataFrame:
        """Return the columns "reason_1" and so on, with null where a row has no more."""
        costs = self._costs(batch)
        rows = np.arange(len(costs))
        names = pl.Series([*self._table.columns, None])
        reasons = []
        for rank in range(1, self._n_reasons + 1):
            worst = costs.argmax(axis=1)
            is_adverse = costs[rows, worst] > _ROUNDING_ERROR
            reasons.append(names.gather(np.where(is_adverse, worst, -1)).alias(f"reason_{rank}"))
            costs[rows, worst] = 0
        return pl.DataFrame(reasons)

    def _costs(self, batch: ScoredBatch) -> Floats:
        """Return the cost of each input column in each row."""
        table = self._table
        costs = np.zeros((len(batch.scores), len(table.columns)))
        n_single = table.n_tabular - len(table.pairs)
        if table.n_tabular:
            # A linear model's terms are quicker to look up than to sum from the features.
            is_linear = isinstance(self._predictor, LinearModel)
            scored = replace(batch, features=None) if is_linear else batch
            scores = self._effects.ablation.term_contributions(scored)[:, :, 0]
            by_term = self._cost_of_score * scores - self._means
            costs[:, :n_single] = by_term[:, :n_single]
            differences = self._differences[table.pairs.codes(batch.inputs)]
            for pair, (first, second) in enumerate(table.pairs.axes):
                cost = by_term[:, n_single + pair]
                costs[:, self._positions[first.column]] += (cost + differences[pair]) / 2
                costs[:, self._positions[second.column]] += (cost - differences[pair]) / 2
        if table.texts:
            effects = text_effects(table, self._predictor, batch)
            costs[:, n_single:] = self._cost_of_score * (effects - self._text_means)
        return costs

    def _pair_differences(self) -> Floats:
        """Return for each cell the Shapley value of its first column, less that of its second.

        That is the pair's mean cost with only the first column fixed, less that with only the
        second fixed. A last entry of 0 serves the rows that are in no cell.
        """
        pairs = self._table.pairs
        differences = []
        for pair, (first, second) in enumerate(pairs.axes):
            term = self._table.n_tabular - len(pairs) + pair
            shape = (first.n_bands, second.n_bands)
            cells, counts = pairs[pair].training_distribution()
            costs = self._cost_of_point * self._effects.points(term, cells).reshape(shape)
            shares = counts.reshape(shape) / max(counts.sum(), 1)
            with_first = costs @ shares.sum(axis=0)
            with_second = shares.sum(axis=1) @ costs
            differences.append(np.subtract.outer(with_first, with_second).ravel())
        return np.concatenate([*differences, [0.0]])


def text_effects(table: TableEncoder, predictor: Model, batch: ScoredBatch) -> Floats:
    """Return how much each text adds to a single score, with shape (n_samples, n_texts)."""
    effects = np.empty((len(batch.scores), len(table.texts)))
    for text, (_, features) in enumerate(table.text_features()):
        emptied = csr_array(batch.features, copy=True)
        emptied.data[(emptied.indices >= features.start) & (emptied.indices < features.stop)] = 0
        if table.hashed:
            emptied = emptied - table.hashed_features(batch.inputs[table.texts[text].name])
        emptied.eliminate_zeros()
        effects[:, text] = (batch.scores - predictor.scores(emptied))[:, 0]
    return effects


def _mean_points(effects: TermEffects, table: TableEncoder, bands: BandCounts | None) -> Floats:
    """Return each tabular term's mean points. Without bands, quantiles stand for the numbers."""
    if bands is not None:
        terms, _, points = effects.tabulate()
        return _means(terms, points, bands.reordered(terms).point_weights)
    means = [np.empty(0)]
    for first, kind in table.tabular:
        probes, weights = kind.training_distribution()
        means.append(_means(probes.terms, effects.points(first, probes), weights))
    return np.concatenate(means)


def _means(terms: Integers, points: Floats, weights: Floats) -> Floats:
    return np.bincount(terms, weights * points[:, 0]) / np.bincount(terms, weights)
