"""One page about a model and a labelled file, which needs no network and runs no script."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from widemargin.inference.model import Columns, TrainedModel, label_map
from widemargin.io.atomic import check_writable, replacing
from widemargin.io.options import ReadOptions
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.metrics.scores import Metrics
from widemargin.report import facts
from widemargin.report.effects import plot_effects
from widemargin.report.fitting import plot_fitting
from widemargin.report.mistakes import WorstRows
from widemargin.report.plotting import jinja2
from widemargin.report.quality import plot_quality
from widemargin.tasks.evaluation import compare


def write_report(
    model: TrainedModel,
    source: Source,
    path: str | os.PathLike[str],
    *,
    by: Columns = (),
    map_label: Mapping[Any, Any] | None = None,
    **read_options: Any,
) -> Metrics:
    """Write a page of metrics, plots and the worst mistakes, and return the metrics.

    The options are those of `TrainedModel.evaluate`. The page quotes a few of the source's rows.
    """
    check_writable(Path(path).expanduser())
    worst = WorstRows(model, renamed := label_map(map_label))
    batches = worst.watch(model.score_batches(source, ReadOptions(**read_options), by))
    evaluation = compare(model.task, batches, renamed, name_of(source), model.schema.target)
    metrics = evaluation.measure(model.schema.decimal)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        target=model.schema.target,
        learner=model.training.learner,
        source=name_of([path.name for path in paths_of(source)]),  # a page gets passed around
        rows=metrics.rows,
        metrics=facts.describe_metrics(metrics),
        grids=list(facts.tabulate_metrics(metrics)),
        quality=list(plot_quality(evaluation)),
        training=facts.describe_training(model),
        ranking=list(facts.tabulate_ranking(model.training)),
        fitting=list(plot_fitting(model.training)),
        points=facts.describe_explanation(model, of_rows=False),
        drivers=list(plot_effects(model)),
        mistakes=worst.describe(),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return metrics
