"""The HTML report on a model and a labelled file. It needs no network and runs no script."""

import os
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from widemargin.core.paths import expand_home
from widemargin.core.plurals import counted
from widemargin.drift.measure import DriftCounter
from widemargin.inference.arguments import Columns, as_read_options, label_map
from widemargin.inference.model import TrainedModel
from widemargin.io.atomic import check_writable, replacing
from widemargin.io.overwrite import check_not_input
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.metrics.scores import Metrics
from widemargin.report import drift_summary, summary
from widemargin.report.effect_plots import plot_effects
from widemargin.report.evaluation_plots import plot_evaluation
from widemargin.report.mistakes import WorstMistakes, find_identifier
from widemargin.report.plotting import jinja2
from widemargin.report.training_plots import plot_training
from widemargin.tasks.evaluation import describe_unused_label, evaluate_batches


def write_report(
    model: TrainedModel,
    source: Source,
    path: str | os.PathLike[str],
    *,
    by: Columns = (),
    weight: str | int | None = None,
    map_label: Mapping[Any, Any] | None = None,
    **read_options: Any,
) -> Metrics:
    """Write a self-contained HTML page of metrics, plots, drift and the worst mistakes.

    The page quotes the rows of those mistakes, so share it as you would the data.

    Parameters
    ----------
    model : TrainedModel
        What `train` or `load` returned.
    source : path, list of paths, or frame
        Rows with their targets.
    path : path
        Where to write the page.
    by : str, int or a list of them, default=()
        Columns, by name or by position from 1, whose groups are also evaluated separately.
    weight : str or int, default=None
        The column of row weights, for the metrics and the plots.
    map_label : dict, default=None
        New names for labels of the source. Rows whose label is mapped to None are left out.
    **read_options
        Overrides of guesses about the file, as in `TrainedModel.evaluate`.

    Returns
    -------
    metrics : Metrics
        The same as `TrainedModel.evaluate` returns.

    Examples
    --------
    >>> model = widemargin.train("past.csv", "outcome")  # doctest: +SKIP
    >>> metrics = write_report(model, "recent.csv", "report.html", by="region")  # doctest: +SKIP
    """
    path = expand_home(path)
    check_writable(path)
    check_not_input(path, source)
    renamed = label_map(map_label)
    worst = WorstMistakes(model, renamed)
    counter = DriftCounter(model.drift_reference, model.encoder, model.task)
    batches = model.score_batches(
        source, as_read_options(read_options), by, weight=weight, identifier=find_identifier(model)
    )
    batches = counter.collect(worst.collect(batches))
    evaluation = evaluate_batches(
        model.task, batches, renamed, name_of(source), model.schema.target
    )
    metrics = evaluation.metrics(model.schema.decimal)
    drift = counter.result()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        target=model.schema.target,
        learner=model.training.learner,
        # File names without their folders, since a report may be shared.
        source=name_of([file.name for file in paths_of(source)]),
        rows=counted(metrics.rows, "row"),
        warning=describe_unused_label(model.task, metrics),
        metrics=summary.describe_cut_off(model, metrics) + summary.describe_metrics(metrics),
        metric_tables=list(summary.tabulate_metrics(metrics)),
        evaluation_plots=list(plot_evaluation(evaluation, metrics)),
        drift=drift_summary.describe_drift(drift) if counter.has_bins else [],
        drift_tables=list(drift_summary.tabulate_drift(drift)),
        training=summary.describe_training(model),
        ranking=list(summary.tabulate_ranking(model.training)),
        training_plots=list(plot_training(model.training)),
        points=summary.describe_points(model, for_rows=False),
        units=summary.describe_units(model),
        effect_plots=list(plot_effects(model)),
        mistakes=worst.describe(),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return metrics
