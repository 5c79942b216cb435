"""The commands: a thin layer over the Python calls, each importing only what it needs."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Group, Parameter

import widemargin
from widemargin.cli import options, terminal
from widemargin.cli.documents import print_json, training_document
from widemargin.core.exceptions import InputError
from widemargin.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from widemargin.report import facts

if TYPE_CHECKING:
    import polars as pl

    from widemargin.inference.model import TrainedModel

app = App(
    name="widemargin",
    help="Fast, certified margin learning, from a raw file to a decision.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

_REASONS = 5

Output = Parameter(alias="-o")
Json = Annotated[bool, Parameter(help="Print one JSON object instead of text.", show_default=False)]
Repeated = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)]
Reading = Annotated[
    ReadOptions,
    Parameter(
        name="*",
        negative_bool="no-",
        negative=None,
        group=Group("If a guess about the file is wrong"),
    ),
]
Cost = Annotated[
    Repeated,
    Parameter(
        help="LABEL=5: getting a row of that true class wrong costs 5, and any other 1. The "
        "decision is then the one of least expected cost. May be repeated."
    ),
]
MapLabel = Annotated[
    Repeated,
    Parameter(help="OLD=NEW respells a label, and OLD= leaves its rows out. May be repeated."),
]
Cluster = Annotated[
    str | None,
    Parameter(help="local, to start Dask workers on this machine, or the address of a scheduler."),
]
By = Annotated[Repeated, Parameter(help="Also measure each group of a column. May be repeated.")]
Keep = Annotated[Repeated, Parameter(help="A column to copy to the output. May be repeated.")]


@app.command(sort_key=1)
def train(
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path, Output],
    target: str | None = None,
    model: str | None = None,
    task: str | None = None,
    settings: Annotated[Repeated, Parameter(name="--set")] = None,
    cost: Cost = None,
    max_false_positives: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    ignore: Repeated = None,
    types: Annotated[Repeated, Parameter(name="--type")] = None,
    map_label: MapLabel = None,
    memory: str | None = None,
    cluster: Cluster = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Read a file, make features, tune by cross-validation, fit, and save the model.

    Parameters
    ----------
    file
        A delimited table, label-and-text, LIBSVM, Parquet or mbox file, compressed or not; a
        workbook; or a folder of mail, with a folder or an mbox for each class.
    more
        More of the same.
    output
        Where to save the model.
    target
        The column to predict: a name, or a position from 1. Needed if the file has a header.
    model
        The learner: linear-svm (the default), logistic, linear-regression (the default for a
        quantity), sgd, svm, perceptron, winnow, network, adaboost, knn or kernel-regression; or
        auto, to compare those that suit the data.
    task
        What the target is, if the guess is wrong: classification, multilabel or regression.
    settings
        NAME=VALUE fixes a parameter of the learner, such as C=10. May be repeated.
    max_false_positives
        LABEL=0.01: give that label to at most this share of the other rows. A bare share is for
        the rarer of two labels.
    ignore
        A column to keep out of the model. May be repeated.
    types
        COLUMN=number, category, text or date, if the guess is wrong. May be repeated.
    memory
        A budget, such as 500MB, for the data held at once. Beyond it a linear model is solved over
        blocks on disk, and an interrupted run resumes from OUTPUT.checkpoint.
    """
    options.check_output(output, file, *more)
    is_stream = output.exists() and not output.is_file()
    trained = widemargin.train(
        [file, *more],
        target,
        model=model,
        task=task,
        parameters=options.parse_settings(settings or ()),
        cost=options.parse_costs(cost or ()),
        max_false_positives=options.parse_ceiling(max_false_positives),
        ignore=ignore or (),
        types=options.parse_types(types or ()),
        map_label=options.parse_respellings(map_label or ()),
        memory=memory,
        cluster=cluster,
        checkpoint=None if is_stream else f"{output}.checkpoint",
        verbose=sys.stderr.isatty(),
        **vars(read_options),
    )
    widemargin.save(trained, output)
    if kept := getattr(trained.predictor, "rows_kept", 0):
        print(f"The model holds the features of {kept:,} training rows.", file=sys.stderr)
    if json:
        print_json(training_document(trained))
        return
    estimate = trained.training.estimate
    assert estimate is not None
    terminal.print_facts(
        [
            *facts.describe_training(trained),
            ("Estimate", f"by cross-validation, on {estimate.rows:,} held-out rows"),
            *facts.describe_metrics(estimate),
            ("Saved", str(output)),
        ]
    )
    terminal.print_grids(facts.tabulate_ranking(trained.training))


@app.command(sort_key=2)
def predict(
    model: Path,
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path | None, Output] = None,
    keep: Keep = None,
    cost: Cost = None,
    cluster: Cluster = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Write CSV with a line for each row: the prediction, then each label's probability.

    Parameters
    ----------
    model
        A model that train saved.
    file
        The rows to predict. The target may be absent.
    more
        More of the same.
    output
        Where to write, instead of standard output.
    json
        Print the number of rows as a JSON object. Needs --output.
    """
    if output is not None:
        options.check_output(output, model, file, *more)
    elif json:
        raise InputError("--json needs standard output, so send the predictions to a file with -o.")
    tables = _load(model, cost).predict_tables(
        [file, *more], keep=keep or (), cluster=cluster, **vars(read_options)
    )
    rows = _write(tables, output)
    if json:
        print_json({"rows": rows})


@app.command(sort_key=3)
def evaluate(
    model: Path,
    file: Path,
    /,
    *more: Path,
    by: By = None,
    cost: Cost = None,
    map_label: MapLabel = None,
    cluster: Cluster = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Measure a model on labelled rows, beside the trivial baseline.

    Parameters
    ----------
    model
        A model that train saved.
    file
        Rows with their labels.
    more
        More of the same.
    """
    trained, respellings = _load(model, cost), options.parse_respellings(map_label or ())
    metrics = trained.evaluate(
        [file, *more], by=by or (), map_label=respellings, cluster=cluster, **vars(read_options)
    )
    if json:
        print_json(metrics)
        return
    rows = ("Rows", f"{metrics.rows:,}")
    terminal.print_facts(
        [rows, *facts.describe_decision(trained), *facts.describe_metrics(metrics)]
    )
    terminal.print_grids(facts.tabulate_metrics(metrics))


@app.command(sort_key=4)
def explain(
    model: Path,
    /,
    *files: Path,
    top: int | None = None,
    output: Annotated[Path | None, Output] = None,
    keep: Keep = None,
    cost: Cost = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Print the model as a scorecard, or each row's reasons.

    Parameters
    ----------
    model
        A model that train saved.
    files
        The rows to explain.
    top
        How many reasons to give for a row: by default 5 in text, and otherwise all. For a
        scorecard, how many words for and against: by default 20.
    output
        Write CSV there instead.
    """
    if output is not None:
        options.check_output(output, model, *files)
    trained, is_text = _load(model, cost), not (json or output)
    if files:
        top = _REASONS if is_text and top is None else top
        tables = trained.explain_tables(files, top=top, keep=keep or (), **vars(read_options))
    elif keep or read_options != DEFAULT_READ_OPTIONS:
        raise InputError("Those options are about a file's rows. Give the file, or leave them out.")
    else:
        tables = iter([trained.explain(top=top)])
    if output is not None:
        written = _write(tables, output)
        if json:
            print_json({"lines": written})
    elif json:
        lines = [line for table in tables for line in table.to_dicts()]
        print_json({"rows": lines[-1]["row"], "reasons": lines} if files else {"scorecard": lines})
    else:
        print(terminal.printable(facts.describe_explanation(trained, of_rows=bool(files))))
        for table in tables:
            (terminal.print_reasons if files else terminal.print_scorecard)(
                table, trained.schema.target
            )


@app.command(sort_key=5)
def report(
    model: Path,
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path, Output],
    by: By = None,
    cost: Cost = None,
    map_label: MapLabel = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Write one offline page of metrics, plots and the worst mistakes.

    Parameters
    ----------
    model
        A model that train saved.
    file
        Rows with their labels.
    more
        More of the same.
    output
        Where to write the HTML.
    """
    options.check_output(output, model, file, *more)
    metrics = widemargin.write_report(
        _load(model, cost),
        [file, *more],
        output,
        by=by or (),
        map_label=options.parse_respellings(map_label or ()),
        **vars(read_options),
    )
    if json:
        print_json(metrics)
    else:
        terminal.print_facts([("Rows", f"{metrics.rows:,}"), ("Saved", str(output))])


@app.command(sort_key=6)
def learn(
    model: Path,
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    target: str | None = None,
    learner: Annotated[str | None, Parameter(name="--model")] = None,
    task: str | None = None,
    settings: Annotated[Repeated, Parameter(name="--set")] = None,
    ignore: Repeated = None,
    bits: int | None = None,
    map_label: Repeated = None,
    checkpoint: float = 60,
    output: Annotated[Path | None, Output] = None,
    json: Json = False,
    read_options: Reading = DEFAULT_READ_OPTIONS,
) -> None:
    """Predict each row, then learn from it. Ctrl-C saves the model.

    Parameters
    ----------
    model
        A linear model to go on with. If there is no such file, one is started.
    file
        Rows of any length, or - for standard input.
    target
        For a new model, the column to predict: a name, or a position from 1.
    learner
        For a new model: perceptron (the default), sgd or winnow.
    task
        Give classification if the target is classes that look like a quantity.
    settings
        For a new model, NAME=VALUE sets a parameter of the learner. May be repeated.
    ignore
        A column to keep out of a new model. May be repeated.
    bits
        A new model hashes a table into 2^BITS features. The default is 18.
    map_label
        OLD=NEW respells a label, and OLD= only predicts its rows. May be repeated.
    checkpoint
        Seconds between saves.
    output
        Where to write, as CSV, what was predicted for each row before it was learnt from.
    """
    from widemargin.io.predictions import appending_labels

    if output is not None:
        options.check_output(output, model, file)
    with appending_labels(output) if output else nullcontext() as on_predictions:
        tally = widemargin.learn(
            model,
            file,
            target,
            model=learner,
            task=task,
            parameters=options.parse_settings(settings or ()),
            ignore=ignore or (),
            bits=bits,
            map_label=options.parse_respellings(map_label or ()),
            checkpoint=checkpoint,
            on_predictions=on_predictions,
            **vars(read_options),
        )
    if json:
        print_json(vars(tally) | ({"accuracy": tally.accuracy} if tally.rows else {}))
    elif tally.rows:
        accuracy = f"{tally.accuracy:.4f}, each row being predicted before it was learnt from"
        terminal.print_facts(
            [("Rows", f"{tally.rows:,}"), ("Accuracy", accuracy), ("Saved", str(model))]
        )


@app.command(name="compile", sort_key=7)
def precompile(*learners: str) -> None:
    """Compile now what would be compiled on first use, as when building an image.

    Parameters
    ----------
    learners
        Names that train takes for --model. By default, all.
    """
    from widemargin.pipeline.precompile import precompile

    terminal.print_facts([("Saved", str(precompile(learners)))])


def _load(path: Path, cost: list[str] | None) -> "TrainedModel":
    from widemargin.serialization.persistence import load_trained

    trained = load_trained(path)
    return trained.with_cost(options.parse_costs(cost)) if cost else trained


def _write(tables: Iterable["pl.DataFrame"], output: Path | None) -> int:
    """Write CSV, and return its number of rows."""
    from widemargin.io.atomic import replacing
    from widemargin.io.predictions import TableWriter

    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as sink:
        writer = TableWriter(sink, terminal.printable if sink.isatty() else None)
        for table in tables:
            writer.write(table)
    return writer.rows
