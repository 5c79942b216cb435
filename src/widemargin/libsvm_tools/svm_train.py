"""The program svm-train, over the five kernel estimators."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

import widemargin
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.svm import KernelSVM
from widemargin.kernels.functions import MAX_DEGREE, Kernel
from widemargin.libsvm_tools import flags, training
from widemargin.libsvm_tools.data import Data, encode_labels
from widemargin.libsvm_tools.results import print_cross_validation
from widemargin.libsvm_tools.svm_model import (
    KERNEL_PARAMETERS,
    N_DENSITY_MARKS,
    SVM_TYPES,
    SvmModel,
    are_serial_numbers,
    kernel_values,
    make_kernel,
    serial_numbers,
)
from widemargin.model_selection.splits import N_FOLDS
from widemargin.svm.decisions import group_slices
from widemargin.svm.fit import KernelFit

_DOMAINS = {
    **flags.TRAINING_FLAGS,
    "-b": flags.ZERO_OR_ONE,
    "-d": flags.Domain(
        f"a whole number from 0 to {MAX_DEGREE}", range(MAX_DEGREE + 1).__contains__
    ),
    "-g": flags.NON_NEGATIVE,
    "-h": flags.ZERO_OR_ONE,
    "-m": flags.POSITIVE,
    "-r": flags.NUMBER,
    "-s": flags.one_of(range(len(SVM_TYPES))),
    "-t": flags.one_of(range(len(KERNEL_PARAMETERS))),
}
_ESTIMATORS = {
    "c_svc": ("SVC", ["-c", "-w"]),
    "nu_svc": ("NuSVC", ["-n"]),
    "one_class": ("OneClassSVM", ["-n"]),
    "epsilon_svr": ("SVR", ["-c", "-p"]),
    "nu_svr": ("NuSVR", ["-c", "-n"]),
}
"""For each type, its estimator and the flags of its problem. Their defaults are the same."""
_PROBLEM_FLAGS = {"-c": "C", "-n": "nu", "-p": "epsilon"}
_KERNEL_FLAGS = {"degree": "-d", "gamma": "-g", "coef0": "-r"}

_MAX_LAPLACE_DEVIATIONS = 5  # errors beyond this many standard deviations are outliers
_BOUND_ROUNDING = 1e-12

_log = logging.getLogger(__name__)


def svm_train(words: Sequence[str]) -> None:
    given = flags.parse_arguments(words, _DOMAINS, training.FILES)
    svm_type = SVM_TYPES[int(given.flags.get("-s", 0))]
    kernel_type = list(KERNEL_PARAMETERS)[int(given.flags.get("-t", 2))]
    _, used = _ESTIMATORS[svm_type]
    given.warn_of_unused({*_PROBLEM_FLAGS, "-w"} - {*used}, svm_type)
    unused = _KERNEL_FLAGS.keys() - KERNEL_PARAMETERS[kernel_type]
    given.warn_of_unused([_KERNEL_FLAGS[name] for name in unused], f"the {kernel_type} kernel")

    path = None if "-v" in given.flags else training.model_path(given)
    data = training.read_training_data(given, is_classification=svm_type.endswith("svc"))
    trainer = _Trainer(given, svm_type, _kernel_for(data, kernel_type, given))
    with_probabilities = bool(given.flags.get("-b"))
    if path:
        trainer.fit(data, with_probabilities, verbose="-q" not in given.flags).write(path)
    else:
        predicted = trainer.cross_predict(data, given.flags["-v"], with_probabilities)
        print_cross_validation(data.y, predicted, is_regression=svm_type.endswith("svr"))


def _kernel_for(data: Data, kernel_type: str, given: flags.Arguments) -> Kernel | None:
    if kernel_type == "precomputed" and not (is_valid := are_serial_numbers(data.X)).all():
        raise InputError(
            f"{data.name}, row {is_valid.argmin() + 1}: under -t 4, a row's first pair is "
            "0:SERIAL, its number among the training rows, from 1."
        )
    parameters = {name: given.flags.get(flag, 0.0) for name, flag in _KERNEL_FLAGS.items()}
    parameters["degree"] = given.flags.get("-d", 3)
    parameters["gamma"] = parameters["gamma"] or 1 / max(data.X.shape[1] - 1, 1)
    return make_kernel(kernel_type, parameters)


@dataclass(frozen=True)
class _Trainer:
    """Fits the problem that a command line describes, to all the rows or to a fold's."""

    given: flags.Arguments
    svm_type: str
    kernel: Kernel | None

    @property
    def is_classification(self) -> bool:
        return self.svm_type.endswith("svc")

    def fit(self, data: Data, with_probabilities: bool, *, verbose: bool = False) -> SvmModel:
        labels, y = encode_labels(data.y) if self.is_classification else (None, data.y)
        if labels is not None and len(labels) == 1:
            return self._constant_model(labels, with_probabilities)
        X: Matrix = data.X if self.kernel else kernel_values(data, serial_numbers(data.X))
        estimator = self._estimator(labels)
        fit = estimator.fit_with_details(X, y)
        warn_unless_converged(estimator)

        # The estimators' binary decision function is positive for the second label.
        sign = -1 if labels is not None and len(labels) == 2 else 1
        vectors = data.X[fit.model.support]
        model = SvmModel(
            self.svm_type,
            self.kernel,
            vectors if self.kernel else vectors[:, :1],
            sign * fit.model.dual_coef,
            -sign * fit.model.intercept,
            labels,
            fit.model.group_sizes if labels is None else estimator.n_support_,
        )
        if verbose:
            print(*self._solver_lines(model, fit, y), sep="\n")
            _log.info("Certificate: %s", fit.certificate)

        if not with_probabilities:
            return model
        if labels is not None:
            sigmoids = estimator.fit_sigmoids(X, y)
            return replace(model, prob_a=sigmoids.A, prob_b=sigmoids.B)
        if model.is_regression:
            errors = data.y - self.cross_predict(data, N_FOLDS, with_probabilities=False)
            return replace(model, prob_a=np.array([_laplace_scale(errors)]))
        scores = np.concatenate(list(model.decision_batches(data)))
        return replace(model, density_marks=_density_marks(scores[:, 0]))

    def cross_predict(self, data: Data, n_folds: float, with_probabilities: bool) -> Floats:
        """Return held-out predictions. Probabilities change only those of a classifier."""
        by_probability = with_probabilities and self.is_classification

        def fit_predict(train: Data, test: Data) -> Floats:
            model = self.fit(train, by_probability)
            return model.predict_proba(test)[0] if by_probability else model.predict(test)

        return training.cross_predict(fit_predict, data, n_folds, stratify=self.is_classification)

    def _estimator(self, labels: Integers | None) -> KernelSVM:
        values = self.given.flags
        name, used = _ESTIMATORS[self.svm_type]
        estimator: KernelSVM = getattr(widemargin, name)(
            kernel=self.kernel.name if self.kernel else "precomputed",
            tol=values.get("-e", 1e-3),
            shrinking=bool(values.get("-h", 1)),
            cache_size=values.get("-m"),
        )
        if self.kernel:
            estimator.set_params(**{name: getattr(self.kernel, name) for name in _KERNEL_FLAGS})
        for flag in _PROBLEM_FLAGS.keys() & used & values.keys():
            estimator.set_params(**{_PROBLEM_FLAGS[flag]: values[flag]})
        if labels is not None and "-w" in used:
            estimator.set_params(class_weight=dict(enumerate(self.given.weights_of(labels))))
        return estimator

    def _constant_model(self, labels: Integers, with_probabilities: bool) -> SvmModel:
        """Return the model of a single label, which has no pairs."""
        none = np.empty(0)
        sigmoids = none if with_probabilities else None
        return SvmModel(
            self.svm_type,
            self.kernel,
            vectors=csr_array((0, 1)),
            dual_coef=np.empty((0, 0)),
            rho=none,
            labels=labels,
            group_sizes=np.array([0]),
            prob_a=sigmoids,
            prob_b=sigmoids,
        )

    def _solver_lines(self, model: SvmModel, fit: KernelFit, y: Floats | Integers) -> Iterator[str]:
        """Yield what LIBSVM prints for each decision function."""
        for k, (alpha, weights, n_samples) in enumerate(self._subproblems(model, y)):
            C = fit.C[k] * weights
            yield f"optimization finished, #iter = {fit.n_iter[k]}"
            if self.svm_type == "nu_svc":
                yield f"C = {fit.C[k]:f}"
            elif self.svm_type == "nu_svr":
                yield f"epsilon = {fit.epsilon:f}"
            elif self.svm_type != "one_class" and (C[:1] == C).all():
                yield f"nu = {(alpha / C).sum() / n_samples:f}"
            yield f"obj = {fit.objectives[k]:f}, rho = {model.rho[k]:f}"
            n_bounded = np.count_nonzero(alpha >= C * (1 - _BOUND_ROUNDING))
            yield f"nSV = {np.count_nonzero(alpha)}, nBSV = {n_bounded}"
        if self.is_classification:
            yield f"Total nSV = {model.vectors.shape[0]}"

    def _subproblems(
        self, model: SvmModel, y: Floats | Integers
    ) -> Iterator[tuple[Floats, Floats, int]]:
        """Yield each function's α, the class weights that go with them, and its number of rows."""
        alpha = np.abs(model.dual_coef)
        if model.labels is None:
            yield alpha[0], np.ones_like(alpha[0]), len(y)
            return
        weights = np.ones(len(model.labels))
        if self.svm_type == "c_svc":
            weights = self.given.weights_of(model.labels)
        groups = group_slices(model.group_sizes)
        class_sizes = np.bincount(y.astype(np.int64))
        for i, j in combinations(range(len(groups)), 2):
            pair = [i, j]
            pair_alpha = np.concatenate([alpha[j - 1, groups[i]], alpha[i, groups[j]]])
            yield pair_alpha, weights[pair].repeat(model.group_sizes[pair]), class_sizes[pair].sum()


def _laplace_scale(errors: Floats) -> float:
    """Return the scale of a Laplace density that is fitted to held-out errors, less outliers."""
    sizes = np.abs(errors)
    deviation = np.sqrt(2) * sizes.mean()
    return float(sizes[sizes <= _MAX_LAPLACE_DEVIATIONS * deviation].mean())


def _density_marks(scores: Floats) -> Floats:
    """Return the midpoints of the quintiles of the negative scores, and of the others."""
    n_bins = N_DENSITY_MARKS // 2
    negative = np.sort(scores[scores < 0])
    others = np.sort(scores[scores >= 0])
    if min(len(negative), len(others)) < n_bins:
        raise InputError(
            f"-b 1 needs {n_bins} training rows on each side of the boundary, and there are "
            f"{len(others):,} inside and {len(negative):,} outside. Change -n, or leave -b out."
        )
    lower = negative[np.arange(n_bins) * len(negative) // n_bins]
    upper = others[np.arange(1, n_bins + 1) * len(others) // n_bins - 1]
    edges = np.concatenate([lower, [0], upper])
    return np.asarray((edges[:-1] + edges[1:]) / 2)
