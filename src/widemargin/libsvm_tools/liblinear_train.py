"""The program liblinear-train."""

import logging
from collections.abc import Collection, Sequence

from widemargin.core.exceptions import InputError
from widemargin.libsvm_tools import flags, training
from widemargin.libsvm_tools.liblinear_fit import LiblinearTrainer
from widemargin.libsvm_tools.liblinear_model import (
    ONE_CLASS,
    SOLVER_TYPES,
    is_classification,
    is_regression,
)
from widemargin.libsvm_tools.liblinear_search import search
from widemargin.libsvm_tools.results import print_cross_validation

_DOMAINS = {
    **flags.TRAINING_FLAGS,
    "-B": flags.NUMBER,
    "-C": None,
    "-R": None,
    "-s": flags.one_of(SOLVER_TYPES),
}
_SOLVERS_BY_FLAG = {"-C": (0, 2, 11), "-R": (0, 2, 5, 6, 11)}

_log = logging.getLogger(__name__)


def liblinear_train(words: Sequence[str]) -> None:
    given = flags.parse_arguments(words, _DOMAINS, training.FILES)
    solver_type = _checked_solver_type(given)
    given.warn_of_unused(_unused_flags(solver_type), solver_type)
    trainer = LiblinearTrainer(given, solver_type)

    path = None if given.flags.keys() & {"-v", "-C"} else training.model_path(given)
    has_classes = is_classification(solver_type)
    data = training.read_training_data(given, is_classification=has_classes)
    if path:
        fit = trainer.fit(data)
        fit.model.write(path)
        if "-q" not in given.flags:
            for certificate in fit.certificates:
                _log.info("Certificate: %s", certificate)
    elif "-C" in given.flags:
        search(trainer, data)
    else:
        predicted = training.cross_predict(
            lambda train, test: trainer.fit(train).model.predict(test),
            data,
            given.flags["-v"],
            stratify=has_classes,
        )
        print_cross_validation(data.y, predicted, is_regression=is_regression(solver_type))


def _checked_solver_type(given: flags.Arguments) -> str:
    """Return the solver's name, once the flags are known to suit it."""
    solver = int(given.flags.get("-s", 2 if "-C" in given.flags else 1))
    for flag, solvers in _SOLVERS_BY_FLAG.items():
        if flag in given.flags and solver not in solvers:
            raise InputError(f"{flag} needs -s to be {flags.one_of(solvers).description}.")
    bias = given.flags.get("-B", -1)
    if "-R" in given.flags and bias != 1:
        raise InputError("-R leaves the bias unpenalised, and needs -B 1.")
    if SOLVER_TYPES[solver] == ONE_CLASS and bias >= 0:
        raise InputError("-B does not apply to -s 21, which has an offset of its own.")
    return SOLVER_TYPES[solver]


def _unused_flags(solver_type: str) -> Collection[str]:
    if solver_type == ONE_CLASS:
        return ("-c", "-p", "-w")
    return ("-n", "-w") if is_regression(solver_type) else ("-n", "-p")
