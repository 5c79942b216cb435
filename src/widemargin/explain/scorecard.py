"""A whole model as a scorecard: the points of each value of each column, and the base points."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers
from widemargin.explain.output import BASE, check_top, libsvm_feature_names
from widemargin.explain.protocols import ExplainableModel
from widemargin.explain.term_effects import MAX_PROBED_FEATURES, TermEffects
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.tasks.classification import Classification

_DEFAULT_TOP = 20


def scorecard(model: ExplainableModel, top: int | None) -> pl.DataFrame:
    """Return a table of label, column, value, points, importance, rows and event_rate.

    For each label it lists the base, the tabular terms by importance, and then the ``top`` tokens
    or LIBSVM features for the label and as many against it. The last two columns describe the
    training rows in each of the `bands`, where the model recorded them.
    """
    check_top(top)
    top = top or _DEFAULT_TOP
    effects = TermEffects(model)
    labels = effects.labels
    sections = [_section(labels, BASE, pl.Series([None], dtype=pl.String), effects.base)]
    if table := effects.ablation.table:
        if table.n_tabular:
            terms, values, points = effects.tabulate()
            rows = np.tile(terms, len(labels))
            section = _section(labels, "", values, points).with_columns(
                column=pl.Series(table.names).gather(rows), importance=effects.importances[rows]
            )
            if model.training.bands is not None:
                bands = model.training.bands.reordered(terms)
                section = section.with_columns(
                    rows=np.tile(bands.rows, len(labels)).astype(np.int64)
                )
                if isinstance(model.task, Classification) and model.task.event is not None:
                    section = section.with_columns(
                        event_rate=pl.Series(bands.event_rates, nan_to_null=True)
                    )
            sections.append(section)
        for text, features in table.text_features():
            tokens, points = effects.token_points(text, features)
            sections.append(_section(labels, text.name, tokens, points, top=top))
    else:
        sections.extend(_libsvm_sections(model, effects, top))
    return pl.concat(sections).sort("label_index", maintain_order=True).drop("label_index")


def _libsvm_sections(
    model: ExplainableModel, effects: TermEffects, top: int
) -> Iterator[pl.DataFrame]:
    index_base = model.schema.index_base
    if stumps := effects.ablation.stumps:
        names = libsvm_feature_names(pl.Series(stumps.features), index_base)
        for name, feature in zip(names, stumps.features.tolist(), strict=True):
            intervals, points = effects.stump_intervals(feature)
            # The last interval is for missing values, which a LIBSVM file cannot have.
            yield _section(effects.labels, name, pl.Series(intervals[:-1]), points[:-1])
        return
    if isinstance(model.predictor, LinearModel | CompactLinearModel):
        features = model.predictor.used_features
        unit = "for each unit"
    else:
        features = np.arange(min(model.predictor.n_features, MAX_PROBED_FEATURES))
        unit = "across its range"
    names = libsvm_feature_names(pl.Series(features), index_base)
    section = _section(effects.labels, "", names, effects.unit_points(features), top=top)
    yield section.with_columns(column=pl.col("value"), value=pl.lit(unit))


def _section(
    labels: Sequence[str | None],
    column: str,
    values: pl.Series,
    points: Floats,
    *,
    top: int | None = None,
) -> pl.DataFrame:
    """Return the rows for one column, given points of shape (n_values, n_labels).

    With ``top``, each label keeps only that many positive values and that many negative ones.
    """
    chosen = [
        np.arange(len(values)) if top is None else _strongest(label_points, top)
        for label_points in points.T
    ]
    value_index = np.concatenate(chosen)
    label_index = np.arange(len(chosen)).repeat([len(indices) for indices in chosen])
    return pl.DataFrame({"label_index": label_index}).with_columns(
        label=pl.Series(labels, dtype=pl.String).gather(label_index),
        column=pl.lit(column),
        value=values.gather(value_index),
        points=points[value_index, label_index],
        importance=pl.lit(None, pl.Float64),
        rows=pl.lit(None, pl.Int64),
        event_rate=pl.lit(None, pl.Float64),
    )


def _strongest(points: Floats, top: int) -> Integers:
    """Return the indices of the ``top`` most positive and most negative points, highest first."""
    order = np.argsort(-points, kind="stable")
    return np.concatenate([order[points[order] > 0][:top], order[points[order] < 0][-top:]])
