"""The commands that use a saved model: `predict`, `evaluate`, `drift` and so on."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import widemargin
from widemargin.cli import parsing, terminal
from widemargin.cli.flags import OUTPUT, By, Cluster, Cost, Json, Keep, MapLabel, ReadFlags, Weight
from widemargin.cli.json_output import print_json
from widemargin.core.exceptions import InputError
from widemargin.io.options import DEFAULT_READ_OPTIONS

if TYPE_CHECKING:
    import polars as pl

    from widemargin.inference.model import TrainedModel

_N_REASONS_IN_TEXT = 5


def predict(
    model: Path,
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path | None, OUTPUT] = None,
    keep: Keep = None,
    top: int | None = None,
    min_probability: float | None = None,
    reasons: int | None = None,
    cost: Cost = None,
    cluster: Cluster = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Write CSV with a line for each row: the prediction, each label's probability and any score.

    Parameters
    ----------
    model
        A model that train saved.
    file
        The rows to predict. The target may be absent. With -, each line of standard input is
        answered as it arrives.
    more
        Further files of the same format.
    output
        Where to write, instead of standard output.
    top
        Give this many of the likeliest labels with their probabilities, in place of every label's.
    min_probability
        Leave the prediction empty where its probability is below this. evaluate shows the coverage
        and the accuracy at several values.
    reasons
        With two classes, add this many reasons: the columns that cost the row most points against
        the mean training row.
    json
        Print the number of rows as a JSON object. Needs --output.
    """
    parsing.check_output(output, model, file, *more)
    if json and output is None:
        raise InputError("--json needs standard output, so send the predictions to a file with -o.")
    tables = _load(model, [file, *more], cost).predict_tables(
        [file, *more],
        keep=keep or (),
        top=top,
        min_probability=min_probability,
        reasons=reasons,
        cluster=cluster,
        **vars(read_options),
    )
    n_rows = _write_csv(tables, output)
    if json:
        print_json({"rows": n_rows})


def evaluate(
    model: Path,
    file: Path,
    /,
    *more: Path,
    by: By = None,
    weight: Weight = None,
    cost: Cost = None,
    map_label: MapLabel = None,
    cluster: Cluster = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Measure a model on labelled rows, against the baseline of the best constant prediction.

    Parameters
    ----------
    model
        A model that train saved.
    file
        Rows with their labels.
    more
        Further files of the same format.
    """
    from widemargin.report import summary

    trained = _load(model, [file, *more], cost)
    metrics = trained.evaluate(
        [file, *more],
        by=by or (),
        weight=weight,
        map_label=parsing.parse_label_map(map_label or ()),
        cluster=cluster,
        **vars(read_options),
    )
    if json:
        print_json(metrics)
        return
    terminal.print_fields(
        [
            ("Rows", f"{metrics.rows:,}"),
            *summary.describe_decision(trained),
            *summary.describe_cut_off(trained, metrics),
            *summary.describe_metrics(metrics),
        ]
    )
    terminal.print_tables(summary.tabulate_metrics(metrics))


def drift(
    model: Path,
    file: Path,
    /,
    *more: Path,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Compare new rows with those of training: the population stability index (PSI).

    Parameters
    ----------
    model
        A model that train saved.
    file
        The new rows. They need no labels.
    more
        Further files of the same format.
    """
    from widemargin.report import drift_summary

    found = _load(model, [file, *more], None).drift([file, *more], **vars(read_options))
    if json:
        print_json(vars(found))
        return
    terminal.print_fields([("Rows", f"{found.rows:,}"), *drift_summary.describe_drift(found)])
    terminal.print_tables(drift_summary.tabulate_drift(found))


def explain(
    model: Path,
    /,
    *files: Path,
    top: int | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    keep: Keep = None,
    cost: Cost = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Print the model as a scorecard, or the reasons for each row's prediction.

    Parameters
    ----------
    model
        A model that train saved.
    files
        The rows to explain. Without any, the scorecard is printed.
    top
        How many reasons to give for a row: by default 5 in text, and otherwise all. For a
        scorecard, how many words for and against: by default 20.
    output
        Where to write CSV, instead of printing text.
    """
    from widemargin.cli.scorecard_text import print_scorecard
    from widemargin.report import summary

    parsing.check_output(output, model, *files)
    trained = _load(model, files, cost)
    if files:
        if top is None and output is None and not json:
            top = _N_REASONS_IN_TEXT
        tables = trained.explain_tables(files, top=top, keep=keep or (), **vars(read_options))
    elif keep or read_options != DEFAULT_READ_OPTIONS:
        raise InputError(
            "--keep and the options for reading need a file to explain. Give one, or omit them."
        )
    else:
        tables = iter([trained.explain(top=top)])

    if output is not None:
        n_lines = _write_csv(tables, output)
        if json:
            print_json({"lines": n_lines})
    elif json:
        records = [record for table in tables for record in table.to_dicts()]
        if files:
            print_json({"rows": records[-1]["row"], "reasons": records})
        else:
            print_json({"scorecard": records})
    else:
        print(terminal.printable(summary.describe_points(trained, for_rows=bool(files))))
        for table in tables:
            if files:
                terminal.print_reasons(table, trained.schema.target)
            else:
                print_scorecard(trained, table)


def report(
    model: Path,
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path, OUTPUT],
    by: By = None,
    weight: Weight = None,
    cost: Cost = None,
    map_label: MapLabel = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Write a self-contained HTML page of metrics, plots and the worst mistakes.

    Parameters
    ----------
    model
        A model that train saved.
    file
        Rows with their labels.
    more
        Further files of the same format.
    output
        Where to write the HTML.
    """
    parsing.check_output(output, model, file, *more)
    metrics = widemargin.write_report(
        _load(model, [file, *more], cost),
        [file, *more],
        output,
        by=by or (),
        weight=weight,
        map_label=parsing.parse_label_map(map_label or ()),
        **vars(read_options),
    )
    if json:
        print_json(metrics)
    else:
        terminal.print_fields([("Rows", f"{metrics.rows:,}"), ("Saved", str(output))])


def export(
    model: Path,
    /,
    *,
    format: Literal["sql", "onnx"] | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: Keep = None,
    cost: Cost = None,
) -> None:
    """Write a model as a SQL query or an ONNX graph, to predict without Python.

    Parameters
    ----------
    model
        A model of a table that train saved.
    format
        What to write: by default onnx if the output ends in .onnx, and otherwise sql.
    output
        Where to write, instead of standard output.
    dialect
        For SQL: duckdb, which is the default, sqlite, postgres, or another of SQLGlot's dialects.
    table
        For SQL: the table or view that the query reads, by default input.
    """
    parsing.check_output(output, model)
    if format == "onnx" and output is None and sys.stdout.isatty():
        raise InputError("An ONNX file is not text. Say where to write it, as in -o model.onnx.")
    exported = widemargin.export(
        _load(model, (), cost), output, format=format, dialect=dialect, table=table, keep=keep or ()
    )
    if output is None:
        sys.stdout.buffer.write(exported.encode() if isinstance(exported, str) else exported)


def _load(path: Path, files: Sequence[Path], cost: list[str] | None) -> "TrainedModel":
    from widemargin.serialization.persistence import load_trained

    with parsing.noticing_swapped(path, files):
        trained = load_trained(path)
    return trained.with_cost(parsing.parse_costs(cost)) if cost else trained


def _write_csv(tables: Iterable["pl.DataFrame"], output: Path | None) -> int:
    """Write tables to a file or to standard output, and return the number of rows."""
    from widemargin.io.atomic import replacing
    from widemargin.io.predictions import TableWriter

    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        writer = TableWriter(file, terminal.printable if file.isatty() else None)
        for table in tables:
            writer.write(table)
    return writer.rows
