"""One page about a model and a labelled file, which needs no network and runs no script."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from widemargin.io.atomic import check_writable, replacing
from widemargin.io.hints import Hints
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.report import facts
from widemargin.report.drawing import jinja2
from widemargin.report.drivers import plot_drivers
from widemargin.report.fitting import plot_fitting
from widemargin.report.mistakes import WorstRows
from widemargin.report.quality import plot_quality
from widemargin.workflow.evaluation import compare
from widemargin.workflow.metrics import Metrics
from widemargin.workflow.trained import Columns, TrainedModel, spelt


def write_report(
    model: TrainedModel,
    source: Source,
    path: str | os.PathLike[str],
    *,
    by: Columns = (),
    map_label: Mapping[Any, Any] | None = None,
    **hints: Any,
) -> Metrics:
    """Write a page of metrics, plots and the worst mistakes, and return the metrics.

    The options are those of `TrainedModel.evaluate`. The page quotes a few of the source's rows.
    """
    check_writable(Path(path).expanduser())
    worst = WorstRows(model, renamed := spelt(map_label))
    batches = worst.watch(model.score_batches(source, Hints(**hints), by))
    evaluation = compare(model.task, batches, renamed, name_of(source), model.layout.target)
    metrics = evaluation.measure(model.layout.decimal)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        target=model.layout.target,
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
        drivers=list(plot_drivers(model)),
        mistakes=worst.describe(),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return metrics
