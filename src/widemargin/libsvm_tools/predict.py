"""The programs svm-predict and liblinear-predict."""

from collections.abc import Sequence
from itertools import chain

from widemargin.core.exceptions import InputError
from widemargin.io.atomic import check_writable
from widemargin.io.overwrite import check_not_input
from widemargin.libsvm_tools.data import read_data
from widemargin.libsvm_tools.flags import ZERO_OR_ONE, Arguments, parse_arguments
from widemargin.libsvm_tools.liblinear_model import LiblinearModel, is_logistic
from widemargin.libsvm_tools.model_text import format_numbers, write_lines
from widemargin.libsvm_tools.results import percent_correct, regression_lines
from widemargin.libsvm_tools.svm_model import SvmModel


def svm_predict(words: Sequence[str]) -> None:
    given = _parse(words)
    model = SvmModel.read(given.files[1])
    if given.flags.get("-b"):
        if not model.has_probabilities:
            raise InputError(f"-b 1: {given.files[1]} has no probabilities. Train it with -b 1.")
        if model.is_regression and model.prob_a is not None and "-q" not in given.flags:
            print("Prob. model for test data: target value = predicted value + z,")
            print(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={model.prob_a[0]:g}")
    _predict(model, given, accuracy_suffix=" (classification)")


def liblinear_predict(words: Sequence[str]) -> None:
    given = _parse(words)
    model = LiblinearModel.read(given.files[1])
    if given.flags.get("-b") and not is_logistic(model.solver_type):
        raise InputError("-b 1 needs a logistic regression. Train the model with -s 0, 6 or 7.")
    _predict(model, given, accuracy_suffix="")


def _parse(words: Sequence[str]) -> Arguments:
    given = parse_arguments(words, {"-b": ZERO_OR_ONE, "-q": None}, "DATA MODEL OUTPUT")
    *inputs, output = given.files
    check_writable(output)
    check_not_input(output, *inputs)
    return given


def _predict(model: SvmModel | LiblinearModel, given: Arguments, accuracy_suffix: str) -> None:
    """Write the predictions, and print their score."""
    data_path, _, output = given.files
    data = read_data(data_path)
    if given.flags.get("-b") and not model.is_regression:
        predicted, probabilities = model.predict_proba(data)
        labels = model.labels
        header = "label normal outlier" if labels is None else f"labels {format_numbers(labels)}"
        lines = (
            " ".join([f"{label:.17g}", *map("{:g}".format, row.tolist())])
            for label, row in zip(predicted.tolist(), probabilities, strict=True)
        )
        write_lines(output, chain([header], lines))
    else:
        predicted = model.predict(data)
        write_lines(output, map("{:.17g}".format, predicted.tolist()))

    if "-q" in given.flags:
        return
    if model.is_regression:
        for line in regression_lines(data.y, predicted):
            print(line, "(regression)")
    else:
        counts = f"({(predicted == data.y).sum()}/{len(data)})"
        print(f"Accuracy = {percent_correct(data.y, predicted):g}% {counts}{accuracy_suffix}")
