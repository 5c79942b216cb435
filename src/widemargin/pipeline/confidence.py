"""What the confidence-weighted learner starts from: a prior, or a model that `train` has made.

A trained model's precisions are a multiple of the diagonal of its Hessian, as estimated from a
sample of its rows. The weights of its vocabularies take no steps, and decay as new rows add up. Its
texts are hashed as well, and those features learn, so that a new word counts like any other.
"""

import math
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.labels import Classes
from widemargin.core.types import Floats
from widemargin.drift.reference import draw_sample
from widemargin.inference.model import TrainedModel
from widemargin.io.schema import Inputs
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.model_selection.tuner import CrossValidation
from widemargin.online.confidence_steps import precision_per_row
from widemargin.online.confidence_weighted import Confidence, ConfidenceWeightedModel
from widemargin.preprocessing.characters import script_pattern
from widemargin.preprocessing.hashing import DEFAULT_BITS, HashEncoder
from widemargin.preprocessing.sparse import csr_hstack
from widemargin.preprocessing.stacking import every_nth_row
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.tokenizer import UNSPACED_SCRIPTS
from widemargin.serialization.container import reporting_damage
from widemargin.serialization.online_state import OnlineState, weights_by_label
from widemargin.tasks.calibration import UNCALIBRATED
from widemargin.tasks.classification import Classification
from widemargin.tasks.regression import Regression

CONFIDENCE_WEIGHTED = "confidence-weighted"

# The prior variance of a row's score: in log-odds, or relative to the noise of a regression.
_TEXT_PRIOR = 200.0  # wide, since words are many and rare
_LIBSVM_PRIOR = 30.0
_TABLE_PRIOR = 1.5
_REGRESSION_PRIOR = 1.0

_MIN_TEXT_WORDS = 3
_TABLE_CURVATURE = 3.0  # relative to a text's, since a table's probabilities are less extreme
_MAX_CELLS = 2**21
_MIN_ROWS = 50


def start(
    encoder: HashEncoder | None, sample: Inputs, prior: float | None, *, is_regression: bool
) -> tuple[HashEncoder | None, Confidence]:
    """Return the encoder and the state of a new model, for the stream that ``sample`` begins.

    Columns beside a text are scaled down, so that they have the prior of a table.
    """
    texts = []
    squared_norm = 0.0  # a LIBSVM row is measured by its own, so that the sample decides nothing
    if encoder:
        assert isinstance(sample, pl.DataFrame)
        is_alone = len(encoder.columns) == 1
        texts = [name for name in encoder.strings if is_alone or _is_text(sample[name])]
        others = [name for name in encoder.columns if name not in texts]
        squared_norm = float(len(texts) or len(others))
        if texts and others and not is_regression:
            scale = math.sqrt(_TABLE_PRIOR / len(others) * len(texts) / _TEXT_PRIOR)
            encoder = replace(encoder, scales=dict.fromkeys(others, min(scale, 1.0)))
    prior = prior or _default_prior(encoder, bool(texts), is_regression=is_regression)
    return encoder, Confidence(prior, squared_norm, np.zeros(0 if is_regression else 1))


def with_confidence(
    model: TrainedModel, inputs: Inputs, cv: CrossValidation, held_out_scores: Floats
) -> TrainedModel:
    """Return a linear model with the state from which `learn` continues it, if it has none."""
    task = model.task
    if (
        model.online_state
        or not isinstance(model.predictor, LinearModel)
        or not isinstance(task, Classification | Regression)
        or "monotone" in model.training.parameters
    ):
        return model
    n_rows = model.training.rows
    if isinstance(task, Classification):
        totals = Classes(cv.y, len(task.labels.names)).total_weights(cv.sample_weight)
        counts = n_rows * totals / totals.sum()
        mean_error = 0.0
    else:
        counts = np.empty(0)
        mean_error = float(np.abs(cv.y - held_out_scores[:, 0]).mean())

    table = model.encoder if isinstance(model.encoder, TableEncoder) else None
    diagonal, squared_norm = _hessian_diagonal(table, draw_sample(inputs, is_slow_to_score=False))
    features = np.flatnonzero(diagonal)
    prior = _default_prior(table, bool(table and table.texts), is_regression=not len(counts))
    precision = precision_per_row(len(counts)) * n_rows
    has_intercept = model.training.parameters.get("fit_intercept", True)
    confidence = Confidence(
        prior,
        squared_norm,
        counts,
        features,
        1 / (squared_norm / prior + precision * diagonal[features]),
        1 / (1 + precision) if has_intercept else 0.0,
        mean_error,
        n_rows,
        counts_at_decay=counts if table and table.texts else np.empty(0),
    )
    state = OnlineState(confidence, class_weights=weights_by_label(task, cv.class_weight))
    return replace(model, online_state=state.packed())


def resume(
    model: TrainedModel, confidence: Confidence
) -> tuple[TrainedModel, ConfidenceWeightedModel]:
    """Return the model with hashed features for any texts, and its weights ready to learn."""
    predictor = model.predictor
    assert isinstance(predictor, LinearModel | CompactLinearModel)
    frozen = range(0)
    if isinstance(table := model.encoder, TableEncoder) and table.texts:
        frozen = range(table.starts[table.n_tabular], table.starts[-1])
        if table.hashed is None:
            table = replace(table, hashed=_hashed_texts(table))
            if isinstance(predictor, LinearModel):
                predictor = CompactLinearModel.of(predictor)
            predictor = replace(predictor, n_features=table.n_features)
            model = replace(model, encoder=table, predictor=predictor)
    task = model.task
    calibration = task.calibration if isinstance(task, Classification) else UNCALIBRATED
    n_classes = len(task.labels.names) if isinstance(task, Classification) else 0
    # Log-odds over hashed features have a narrow range, and there are many weights.
    is_hashed = bool(frozen) or isinstance(model.encoder, HashEncoder)
    dtype = np.float32 if n_classes and is_hashed else np.float64
    with reporting_damage("This"):
        if len(confidence.class_counts) != n_classes:
            raise ValueError("its online state does not match its classes")
        return model, ConfidenceWeightedModel(
            predictor, confidence, calibration.slope, calibration.offset, frozen, dtype
        )


def _default_prior(encoder: object, has_text: bool, *, is_regression: bool) -> float:
    if is_regression:
        return _REGRESSION_PRIOR
    if encoder is None:
        return _LIBSVM_PRIOR
    return _TEXT_PRIOR if has_text else _TABLE_PRIOR


def _is_text(column: pl.Series) -> bool:
    """Whether strings have several words, and seldom repeat."""
    texts = column.drop_nulls()
    n_words = texts.str.count_matches(rf"{script_pattern(UNSPACED_SCRIPTS)}|\p{{L}}\S*").sum()
    return n_words >= _MIN_TEXT_WORDS * len(texts) and 2 * texts.n_unique() > len(texts)


def _hashed_texts(table: TableEncoder) -> HashEncoder:
    return HashEncoder((), tuple(text.name for text in table.texts), DEFAULT_BITS)


def _hessian_diagonal(table: TableEncoder | None, sample: Inputs) -> tuple[Floats, float]:
    """Return the diagonal for one row of unit curvature, and the squared norm for the prior."""
    if table is None:
        assert not isinstance(sample, pl.DataFrame)
        return _diagonal_bound(sample), float(sample.data @ sample.data) / sample.shape[0] or 1.0
    assert isinstance(sample, pl.DataFrame)
    diagonal = np.zeros(table.n_features)
    if table.n_tabular:
        n_tabular = table.starts[table.n_tabular]
        rows = every_nth_row(sample, 1 + len(sample) // max(_MAX_CELLS // n_tabular, _MIN_ROWS))
        X = csr_hstack(terms.transform_sparse(rows) for _, terms in table.tabular)
        # The sample may lack a rare level, so each feature counts as if it had one more row.
        diagonal[:n_tabular] = _TABLE_CURVATURE * _diagonal_bound(X.astype(np.float64))
        diagonal[:n_tabular] += 1 / len(rows)
    if not table.texts:
        return diagonal, float(table.n_tabular)
    words = _hashed_texts(table).transform(sample)
    squares = np.bincount(words.indices, words.data**2, words.shape[1]) / len(sample)
    is_repeated = np.bincount(words.indices, minlength=words.shape[1]) > 1
    return np.append(diagonal, squares * is_repeated), float(len(table.texts))


def _diagonal_bound(X: csr_array) -> Floats:
    """Return the row sums of |X|ᵀ|X| / n_samples, which bound XᵀX / n_samples (Gershgorin).

    Features that rise together, as the ramps of one number do, would overshoot under the diagonal.
    """
    magnitudes = abs(X)
    return np.asarray(magnitudes.T @ magnitudes.sum(axis=1) / X.shape[0])
