"""The commands: a thin layer over the Python calls, each importing only what it needs."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import widemargin
from widemargin.cli import options, terminal
from widemargin.core.errors import InputError

if TYPE_CHECKING:
    from widemargin.workflow.trained import TrainedModel

app = App(
    name="widemargin",
    help="Fast, certified margin learning, from a raw file to a decision.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Output = Parameter(alias="-o")
Encoding = Annotated[str | None, Parameter(help="The file's encoding, if the guess is wrong.")]
Json = Annotated[bool, Parameter(help="Print one JSON object instead of text.", show_default=False)]
Repeated = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)]


@app.command(sort_key=1)
def train(
    file: Path,
    /,
    *,
    output: Annotated[Path, Output],
    target: str | None = None,
    model: str | None = None,
    task: str | None = None,
    settings: Annotated[Repeated, Parameter(name="--set")] = None,
    ignore: Repeated = None,
    map_label: Repeated = None,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Read a file, make features, tune by cross-validation, fit, and save the model.

    Parameters
    ----------
    file
        A delimited table, label-and-text, LIBSVM or Parquet file, compressed or not.
    output
        Where to save the model.
    target
        The column to predict: a name, or a position from 1. Needed if the file has a header.
    model
        The learner: linear-svm (the default), logistic, linear-regression (the default for a
        quantity), sgd, svm, perceptron, winnow, network, adaboost, knn or kernel-regression.
    task
        What the target is, if the guess is wrong: classification, multilabel or regression.
    settings
        NAME=VALUE fixes a parameter of the learner, such as C=10. May be repeated.
    ignore
        A column to keep out of the model. May be repeated.
    map_label
        OLD=NEW respells a label, and OLD= leaves its rows out. May be repeated.
    """
    options.check_output(output, file)
    trained = widemargin.train(
        file,
        target,
        model=model,
        task=task,
        parameters=options.parse_settings(settings or ()),
        ignore=ignore or (),
        map_label=options.parse_respellings(map_label or ()),
        encoding=encoding,
        verbose=sys.stderr.isatty(),
    )
    widemargin.save(trained, output)
    if kept := getattr(trained.model, "rows_kept", 0):
        print(f"The model holds the features of {kept:,} training rows.", file=sys.stderr)
    if json:
        terminal.print_json(terminal.training_document(trained))
    else:
        terminal.print_facts([*terminal.describe_training(trained), ("Saved", str(output))])


@app.command(sort_key=2)
def predict(
    model: Path,
    file: Path,
    /,
    *,
    output: Annotated[Path | None, Output] = None,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Write CSV with a line for each row: the prediction, then each label's probability.

    Parameters
    ----------
    model
        A model that train saved.
    file
        The rows to predict. The target may be absent.
    output
        Where to write, instead of standard output.
    json
        Print the number of rows as a JSON object. Needs --output.
    """
    from widemargin.io.atomic import replacing
    from widemargin.io.predictions import PredictionWriter

    if output is not None:
        options.check_output(output, model, file)
    elif json:
        raise InputError("--json needs standard output, so send the predictions to a file with -o.")
    tables = _load(model).predict_tables(file, encoding=encoding)
    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as sink:
        writer = PredictionWriter(sink, terminal.printable if sink.isatty() else str)
        for table in tables:
            writer.write(table)
    if json:
        terminal.print_json({"rows": writer.rows})


@app.command(sort_key=3)
def evaluate(
    model: Path,
    file: Path,
    /,
    *,
    map_label: Repeated = None,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Measure a model on labelled rows, beside the trivial baseline.

    Parameters
    ----------
    model
        A model that train saved.
    file
        Rows with their labels.
    map_label
        OLD=NEW respells a label, and OLD= leaves its rows out. May be repeated.
    """
    respellings = options.parse_respellings(map_label or ())
    metrics = _load(model).evaluate(file, map_label=respellings, encoding=encoding)
    if json:
        terminal.print_json(terminal.metrics_document(metrics))
    else:
        terminal.print_facts([("Rows", f"{metrics.rows:,}"), *terminal.describe_metrics(metrics)])


@app.command(sort_key=4)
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
    encoding: Encoding = None,
    json: Json = False,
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
            encoding=encoding,
            checkpoint=checkpoint,
            on_predictions=on_predictions,
        )
    if json:
        terminal.print_json(vars(tally) | ({"accuracy": tally.accuracy} if tally.rows else {}))
    elif tally.rows:
        accuracy = f"{tally.accuracy:.4f}, each row being predicted before it was learnt from"
        terminal.print_facts(
            [("Rows", f"{tally.rows:,}"), ("Accuracy", accuracy), ("Saved", str(model))]
        )


def _load(path: Path) -> "TrainedModel":
    from widemargin.workflow.persistence import load_trained

    return load_trained(path)
