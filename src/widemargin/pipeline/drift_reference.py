"""Give a newly trained model the bins of its training rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from widemargin.core.types import Floats
from widemargin.drift.reference import DriftReference, draw_sample
from widemargin.drift.scores import ScoreBins
from widemargin.explain.protocols import n_stored_rows
from widemargin.inference.model import TrainedModel
from widemargin.io.schema import Batch, Inputs
from widemargin.tasks.base import Task


def with_drift_reference(
    model: TrainedModel, inputs: Inputs, held_out_task: Task, held_out_scores: Floats
) -> TrainedModel:
    """Return the model with its reference. ``held_out_task`` is calibrated for the folds."""
    sample = draw_sample(inputs, is_slow_to_score=n_stored_rows(model.predictor) > 0)
    batches = model.transform_and_score([Batch(sample, None)], Counter())
    score = ScoreBins.fit(model.task, np.concatenate([batch.scores for batch in batches]))
    score = score.with_held_out(held_out_task, held_out_scores)
    return replace(model, drift_reference=DriftReference.fit(model.encoder, sample, score))
