"""LIBLINEAR's problems, as set-ups of the linear estimators.

They differ from the estimators' own in three ways. The bias is a constant feature, and so is
penalised. Logistic regression is one-vs-rest. And under one-vs-rest, a class weight applies only
in the problem where its class is positive.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, hstack

import widemargin
from widemargin.core.certificates import GapCertificate
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators.linear import LinearEstimator
from widemargin.libsvm_tools import liblinear_model
from widemargin.libsvm_tools.data import Data, encode_labels
from widemargin.libsvm_tools.flags import Arguments
from widemargin.libsvm_tools.liblinear_model import CRAMMER_SINGER, ONE_CLASS, LiblinearModel
from widemargin.linear.fit import check_model_size

_MAX_TOL = 1e-4  # LIBLINEAR's -e bounds a gradient, and its usual values would be loose as gaps
_MAX_SPARSE_DENSITY = 2 / 3  # above which dense rows take less memory


@dataclass(frozen=True)
class LiblinearFit:
    model: LiblinearModel
    certificates: list[GapCertificate]
    """One for each estimator that was fitted."""


@dataclass(frozen=True)
class LiblinearTrainer:
    """Fits the problem that a command line describes, to all the rows or to a fold's."""

    given: Arguments
    solver_type: str

    @property
    def bias(self) -> float:
        return self.given.flags.get("-B", -1.0)

    def fit(self, data: Data) -> LiblinearFit:
        if self.solver_type == ONE_CLASS:
            return self._fit_one_class(data)
        C = self.given.flags.get("-c", 1.0)
        return next(self.fit_path(data, np.array([C]), self.given.flags.get("-p", 0.1)))

    def fit_path(self, data: Data, Cs: Floats, epsilon: float) -> Iterator[LiblinearFit]:
        """Yield the fit at each of some increasing values of C."""
        X = self._features(data)
        n_weights = X.shape[1] + self._fits_intercept
        labels = None
        problems: list[tuple[ArrayLike, Floats | None]] = [(data.y, None)]
        if liblinear_model.is_classification(self.solver_type):
            labels, codes = encode_labels(data.y)
            check_model_size(len(labels), n_weights)
            problems = self._problems(codes, self.given.weights_of(labels))
        if not problems:
            model = LiblinearModel(self.solver_type, labels, np.zeros((1, n_weights)), self.bias)
            yield from (LiblinearFit(model, []) for _ in Cs)
            return

        estimator = self._estimator(epsilon)
        paths = [estimator.fit_path(X, y, Cs, sample_weight) for y, sample_weight in problems]
        for fitted in zip(*paths, strict=True):
            coef = np.vstack([each.model_.coef for each in fitted])
            if self._fits_intercept:
                intercept = np.concatenate([each.model_.intercept for each in fitted])
                coef = np.column_stack([coef, intercept])
            if self.solver_type == CRAMMER_SINGER and len(coef) == 1:
                coef = np.vstack([-coef, coef]) / 2  # from the difference of two opposite vectors
            model = LiblinearModel(self.solver_type, labels, coef, self.bias)
            yield LiblinearFit(model, [each.certificate_ for each in fitted])

    @property
    def _fits_intercept(self) -> bool:
        return "-R" in self.given.flags

    @property
    def _tol(self) -> float:
        return min(self.given.flags.get("-e", _MAX_TOL), _MAX_TOL)

    def _features(self, data: Data) -> Matrix:
        X = data.features_from_1
        if self.bias >= 0 and not self._fits_intercept:
            X = hstack([X, csr_array(np.full((len(data), 1), self.bias))], format="csr")
        return X.toarray() if X.nnz > _MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1] else X

    def _problems(
        self, codes: Integers, class_weight: Floats
    ) -> list[tuple[ArrayLike, Floats | None]]:
        """Return the targets and the sample weights of each fit. A single label needs none."""
        n_classes = len(class_weight)
        if n_classes == 1:
            return []
        if self.solver_type == CRAMMER_SINGER:
            return [(codes, class_weight[codes])]
        if n_classes == 2:
            return [(codes == 0, class_weight[codes])]
        if (class_weight == 1).all():  # then one fit can share the classes among its threads
            return [(codes[:, None] == np.arange(n_classes), None)]
        return [
            (codes == k, np.where(codes == k, weight, 1.0)) for k, weight in enumerate(class_weight)
        ]

    def _estimator(self, epsilon: float) -> LinearEstimator:
        name = self.solver_type
        estimator: LinearEstimator
        if liblinear_model.is_regression(name):
            loss = "squared_epsilon_insensitive" if "L2LOSS" in name else "epsilon_insensitive"
            estimator = widemargin.LinearSVR(loss=loss, epsilon=epsilon)
        elif name == CRAMMER_SINGER:
            estimator = widemargin.LinearSVC(multi_class="crammer_singer")
        elif liblinear_model.is_logistic(name):
            estimator = widemargin.LogisticRegression()
        else:
            estimator = widemargin.LinearSVC(loss="squared_hinge" if "L2LOSS" in name else "hinge")
        if name.startswith("L1R"):
            estimator.set_params(l1_ratio=1.0)
        estimator.set_params(tol=self._tol, fit_intercept=self._fits_intercept)
        return estimator

    def _fit_one_class(self, data: Data) -> LiblinearFit:
        nu = self.given.flags.get("-n", 0.5)
        svm = widemargin.OneClassSVM(kernel="linear", nu=nu, tol=self._tol)
        linear = svm.fit(self._features(data)).model_.linear_model
        model = LiblinearModel(ONE_CLASS, None, linear.coef, self.bias, -linear.intercept[0])
        return LiblinearFit(model, [svm.certificate_])
