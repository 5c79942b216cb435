"""Give a newly trained model what drift and adverse reasons need of its training rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from widemargin.core.types import Floats
from widemargin.drift.reference import DriftReference, draw_sample
from widemargin.drift.scores import ScoreBins
from widemargin.explain.adverse_reasons import text_effects
from widemargin.explain.protocols import n_stored_rows
from widemargin.inference.model import TrainedModel
from widemargin.io.schema import Batch, Inputs
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification


def with_sample_statistics(
    model: TrainedModel, inputs: Inputs, held_out_task: Task, held_out_scores: Floats
) -> TrainedModel:
    """Return the model with its drift reference and the mean scores of its texts.

    ``held_out_task`` is calibrated for the folds.
    """
    sample = draw_sample(inputs, is_slow_to_score=n_stored_rows(model.predictor) > 0)
    has_event = isinstance(model.task, Classification) and model.task.event is not None
    scores = []
    effects = []
    scored = draw_sample(sample, is_slow_to_score=True) if _has_char_ngrams(model) else sample
    for batch in model.batch_scorer.score([Batch(scored, None)], Counter()):
        scores.append(batch.scores)
        if has_event and isinstance(model.encoder, TableEncoder):
            effects.append(text_effects(model.encoder, model.predictor, batch))
    score = ScoreBins.fit(model.task, np.concatenate(scores))
    score = score.with_held_out(held_out_task, held_out_scores)
    text_means = np.concatenate(effects).mean(axis=0).tolist() if effects else ()
    return replace(
        model,
        training=replace(model.training, text_means=tuple(text_means)),
        drift_reference=DriftReference.fit(model.encoder, sample, score),
    )


def _has_char_ngrams(model: TrainedModel) -> bool:
    texts = model.encoder.texts if isinstance(model.encoder, TableEncoder) else ()
    return any(text.encoder.tokenizer.char_ngram_range for text in texts)
