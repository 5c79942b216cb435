"""The commands that make models, `train` and `learn`, and `compile`, which prepares for them."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import widemargin
from widemargin.cli import parsing, terminal
from widemargin.cli.flags import (
    OUTPUT,
    Cluster,
    Cost,
    Json,
    MapLabel,
    ReadFlags,
    Repeated,
    Types,
    Weight,
)
from widemargin.cli.json_output import learning_json, print_json, training_json
from widemargin.core.exceptions import InputError
from widemargin.core.paths import expand_home
from widemargin.core.plurals import counted
from widemargin.io.atomic import is_stream, sole_writer
from widemargin.io.options import DEFAULT_READ_OPTIONS

if TYPE_CHECKING:
    from widemargin.pipeline.progressive_score import ProgressiveScore
    from widemargin.report.summary import Fields


def train(
    file: Path,
    /,
    *more: Path,
    output: Annotated[Path, OUTPUT],
    target: str | None = None,
    model: str | None = None,
    task: str | None = None,
    parameters: Annotated[Repeated, Parameter(name="--set")] = None,
    cost: Cost = None,
    max_false_positives: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    points: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    ignore: Repeated = None,
    types: Types = None,
    special: Repeated = None,
    group: str | None = None,
    time: str | None = None,
    weight: Weight = None,
    map_label: MapLabel = None,
    monotone: Repeated = None,
    pairs: int | None = None,
    memory: str | None = None,
    cluster: Cluster = None,
    mistakes: Path | None = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Read a file, make features, tune by cross-validation, fit, and save the model.

    Parameters
    ----------
    file
        A delimited table, label-and-text, JSON Lines, fastText, LIBSVM, Parquet or mbox file,
        compressed or not; a workbook; a folder of such tables; or a folder of mail, with a folder
        or an mbox for each class.
    more
        Further files of the same format.
    output
        Where to save the model.
    target
        The column to predict: a name, or a position from 1. Needed if the file has a header.
    model
        The learner: additive (the default for most tables), linear-svm or linear-regression (the
        default otherwise), logistic, sgd, svm, perceptron, winnow, network, adaboost, knn or
        kernel-regression; or auto, to compare those that suit the data.
    task
        The kind of target, if the guess is wrong: classification, multilabel or regression.
    parameters
        NAME=VALUE fixes a parameter of the learner, such as C=10. May be repeated.
    max_false_positives
        LABEL=0.01 limits that label's false-positive rate. A rate with no label applies to the
        event.
    positive
        Of two labels, the event, such as a default. If not given, it is the rarer.
    points
        600:50:20 gives 600 points at odds of 50 to 1 against the event, and 20 more double them.
        The scorecard is then in those points, and predict adds each row's score.
    ignore
        A column to keep out of the model. May be repeated.
    special
        COLUMN=96,98 makes those codes of a numeric column levels of their own. May be repeated.
    group
        A column, such as a customer's id. Rows with the same value stay in one fold.
    time
        A column of dates or numbers. The model is validated on later rows than it is trained on.
    monotone
        COLUMN=up or down: the direction in which the event's probability, or the prediction, must
        move as the column rises. May be repeated. auto lets the data decide for all other numbers.
    pairs
        The most terms over two columns, by default 12. 0 keeps one curve for each column.
    memory
        A budget, such as 500MB, for the data held at once. Beyond it a linear model is solved over
        blocks on disk, and an interrupted run resumes from OUTPUT.checkpoint.
    mistakes
        Where to write, as CSV, the rows whose labels out-of-fold predictions dispute, the most
        firmly disputed first. Wrong labels gather at the top.
    """
    from widemargin.explain.protocols import n_stored_rows
    from widemargin.report import summary

    parsing.check_output(output, file, *more)
    if mistakes and expand_home(mistakes).resolve() == expand_home(output).resolve():
        raise InputError(f"--mistakes and --output both name {output}. Choose two names.")
    with sole_writer(expand_home(output)):
        trained = widemargin.train(
            [file, *more],
            target,
            model=model,
            task=task,
            parameters=parsing.parse_parameters(parameters or ()),
            cost=parsing.parse_costs(cost or ()),
            max_false_positives=parsing.parse_max_false_positives(max_false_positives),
            positive=positive,
            points=points,
            ignore=ignore or (),
            types=parsing.parse_types(types or ()),
            map_label=parsing.parse_label_map(map_label or ()),
            special=parsing.parse_special(special or ()),
            group=group,
            time=time,
            weight=weight,
            monotone=parsing.parse_monotone(monotone or ()),
            pairs=pairs,
            memory=memory,
            cluster=cluster,
            checkpoint=None if is_stream(output) else f"{output}.checkpoint",
            mistakes=mistakes,
            verbose=sys.stderr.isatty(),
            **vars(read_options),
        )
        widemargin.save(trained, output)
    if n_stored := n_stored_rows(trained.predictor):
        print(
            f"The model holds the features of {counted(n_stored, 'training row')}.", file=sys.stderr
        )
    if json:
        print_json(training_json(trained))
        return
    estimate = trained.training.estimate
    assert estimate is not None
    held_out = counted(estimate.rows, "held-out row")
    terminal.print_fields(
        [
            *summary.describe_training(trained),
            ("Estimate", f"on {held_out}, by {trained.training.validation}"),
            *summary.describe_metrics(estimate),
            ("Saved", str(output)),
        ]
    )
    terminal.print_tables(summary.tabulate_ranking(trained.training))


def learn(
    model: Path,
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    target: str | None = None,
    learner: Annotated[str | None, Parameter(name="--model")] = None,
    task: str | None = None,
    parameters: Annotated[Repeated, Parameter(name="--set")] = None,
    ignore: Repeated = None,
    types: Types = None,
    weight: Weight = None,
    bits: int | None = None,
    label: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    map_label: Repeated = None,
    group: Annotated[str | None, Parameter(show=False)] = None,
    time: Annotated[str | None, Parameter(show=False)] = None,
    positive: Annotated[str | None, Parameter(show=False, allow_leading_hyphen=True)] = None,
    points: Annotated[str | None, Parameter(show=False)] = None,
    checkpoint: float = 60,
    output: Annotated[Path | None, OUTPUT] = None,
    json: Json = False,
    read_options: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Predict each row, then learn from it. Ctrl-C saves the model.

    Parameters
    ----------
    model
        A linear model to continue training. If there is no such file, a new model is started.
    file
        A file of any length, or - for standard input.
    target
        For a new model, the column to predict: a name, or a position from 1.
    learner
        For a new model: confidence-weighted (the default), perceptron, sgd or winnow.
    task
        classification or regression, if the guess is wrong.
    parameters
        For a new model, NAME=VALUE sets a parameter of the learner. May be repeated.
    ignore
        A column to keep out of a new model. May be repeated.
    bits
        A new model hashes a table into 2^BITS features. The default is 20.
    label
        One of the model's labels, which every row gets, as when reporting a message as spam.
    map_label
        OLD=NEW renames a label, and OLD= predicts its rows without learning. May be repeated.
    checkpoint
        Seconds between saves.
    output
        Where to write, as CSV, the prediction made for each row before learning from it.
    """
    from widemargin.io.predictions import appending_labels

    if output is not None:
        parsing.check_output(output, model, file)
    with (
        parsing.noticing_swapped(model, [file]),
        appending_labels(expand_home(output)) if output else nullcontext() as on_predictions,
    ):
        result = widemargin.learn(
            model,
            file,
            target,
            model=learner,
            task=task,
            parameters=parsing.parse_parameters(parameters or ()),
            ignore=ignore or (),
            types=parsing.parse_types(types or ()),
            weight=weight,
            bits=bits,
            label=label,
            map_label=parsing.parse_label_map(map_label or ()),
            group=group,  # refused, with the reason
            time=time,
            positive=positive,
            points=points,
            checkpoint=checkpoint,
            on_predictions=on_predictions,
            **vars(read_options),
        )
    if json:
        print_json(learning_json(result))
    elif result.rows:
        terminal.print_fields([*_describe_learning(result), ("Saved", str(model))])


def _describe_learning(score: "ProgressiveScore") -> "Fields":
    method = "by progressive validation (predict, then learn)"
    if score.is_regression:
        quality = "RMSE", f"{score.rmse:.6g}, {method}"
    else:
        quality = "Accuracy", f"{score.accuracy:.4f}, {method}"
    return [("Rows", f"{score.rows:,}"), quality]


def compile_ahead(*learners: str) -> None:
    """Compile now what would be compiled on first use, as when building a container image.

    Parameters
    ----------
    learners
        Names that train takes for --model. By default, all.
    """
    from widemargin.pipeline.precompile import precompile

    terminal.print_fields([("Saved", str(precompile(learners)))])
