"""Describe a trained model as an intercept and a sum of terms, or say why it is not one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widemargin.boosting.model import BoostedModel
from widemargin.boosting.scorecard import Scorecard
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.exporters.terms import Curve, Levels, Pair, Steps, Term
from widemargin.inference.model import TrainedModel
from widemargin.io.table import format_names
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.numeric import MAX_EXTRAPOLATION, NumericTerms
from widemargin.preprocessing.numeric_columns import MAX_MAGNITUDE
from widemargin.preprocessing.outliers import compress
from widemargin.preprocessing.shape_function import ShapeFunction
from widemargin.preprocessing.table import TableEncoder


@dataclass(frozen=True, eq=False)
class AdditiveScores:
    """The predictor's scores are the intercept plus the terms. The model's task does the rest."""

    intercept: Floats
    terms: tuple[Term, ...]


def table_encoder(model: TrainedModel, format_name: str) -> TableEncoder:
    """Return the encoder of a model of numbers and categories, and refuse any other model."""
    encoder = model.encoder
    if isinstance(encoder, TableEncoder) and not encoder.texts:
        return encoder
    if encoder is None:
        cause = "a model of a LIBSVM file, which has no named columns. Train on a table"
    elif isinstance(encoder, TableEncoder):
        texts = [text.name for text in encoder.texts]
        cause = f"the text in {format_names(texts)}. Train with {option('ignore', texts)}"
    else:
        cause = "the hashed features of a model that learn started. Make the model with train"
    raise InputError(f"{format_name} cannot express {cause}.")


def additive_scores(model: TrainedModel, format_name: str) -> AdditiveScores:
    """Return the terms of a linear model or of a sum of stumps, and refuse any other model."""
    encoder = table_encoder(model, format_name)
    match model.predictor:
        case LinearModel(coef, intercept) if not encoder.numbers.is_raw:
            return _of_linear(encoder, coef.T, intercept)
        case CompactLinearModel(stored, features, n_features) if not encoder.numbers.is_raw:
            weights = np.zeros((n_features, stored.n_scores))
            weights[features] = stored.coef.T
            return _of_linear(encoder, weights, stored.intercept)
        case BoostedModel(TreeEnsemble(scorecard=Scorecard() as card)) as boosted if (
            encoder.numbers.is_raw or not len(encoder.numbers)
        ):
            return _of_stumps(encoder, boosted, card)
    raise InputError(
        f"{format_name} cannot express this {model.training.learner} model, which is not a sum of "
        f"one term for each column or pair. Train with {option('model', 'additive')}."
    )


def feature_curves(numbers: NumericTerms) -> list[Curve]:
    """Return for each column a curve whose scores are its features."""
    columns = (numbers[at] for at in range(len(numbers)))
    return [_curve(number, np.eye(number.n_features)) for number in columns]


def _of_linear(encoder: TableEncoder, weights: Floats, intercept: Floats) -> AdditiveScores:
    numbers = encoder.numbers
    curves = [_curve(numbers[at], weights[encoder.features_of(at)]) for at in range(len(numbers))]
    return AdditiveScores(intercept, (*curves, *_indicator_terms(encoder, weights)))


def _curve(number: NumericTerms, weights: Floats) -> Curve:
    """Return the weighted sum of one column's features."""
    shape = ShapeFunction.of(number, weights)
    tails = number.tails[:, 0]
    knots = np.union1d(number.knots, tails[:2])  # the slope changes where a tail begins
    positions = compress(knots, *tails)
    scores = np.column_stack([np.interp(positions, shape.positions, h) for h in shape.heights.T])

    low, high = knots[[0, -1]].tolist()
    trends = np.zeros((2, weights.shape[1]))
    if shape.trends is not None:
        trends = shape.trends / (high - low)
        reach = MAX_EXTRAPOLATION * (high - low)
        low, high = max(low - reach, -MAX_MAGNITUDE), min(high + reach, MAX_MAGNITUDE)
    return Curve(number.names[0], shape.missing, shape.codes, knots, scores, trends, (low, high))


def _indicator_terms(encoder: TableEncoder, weights: Floats) -> Iterator[Levels | Pair]:
    """Yield the terms of categories and pairs, given what each feature adds when it is 1."""
    first = len(encoder.numbers)
    for at in range(len(encoder.categories)):
        yield Levels(encoder.categories[at], weights[encoder.features_of(first + at)])
    for term, (rows, columns) in enumerate(encoder.pairs.axes, first + len(encoder.categories)):
        cells = weights[encoder.features_of(term)]
        yield Pair(rows, columns, cells.reshape(rows.n_bands, columns.n_bands, -1))


def _of_stumps(encoder: TableEncoder, model: BoostedModel, card: Scorecard) -> AdditiveScores:
    # An absent class has its constant score in the intercept alone.
    of_no_votes = model.with_absent_classes(np.zeros((1, len(card.intercept))))
    points = model.with_absent_classes(card.points) - of_no_votes
    bins = dict(zip(card.features.tolist(), map(slice, card.starts, card.starts[1:]), strict=True))
    weights = np.zeros((encoder.n_features, model.n_scores))  # a feature that is 0 has no points
    for feature, own in bins.items():
        weights[feature] = points[own][card.upper_bounds[own].searchsorted(1.0)]

    steps = []
    numbers = encoder.numbers
    for term, column in enumerate(numbers.names):
        features = encoder.features_of(term)
        thresholds, scores = np.empty(0), np.zeros((2, model.n_scores))
        if found := bins.get(features.start):
            thresholds, scores = card.upper_bounds[found][:-2], points[found]
        at_median = scores[thresholds.searchsorted(numbers.medians[term])]
        codes = numbers.special.codes_of(term).tolist()
        of_codes = dict(zip(codes, at_median + weights[features][1:], strict=True))
        steps.append(Steps(column, scores[-1], of_codes, thresholds, scores[:-1]))
    (intercept,) = model.with_absent_classes(card.intercept[None])
    return AdditiveScores(intercept, (*steps, *_indicator_terms(encoder, weights)))
