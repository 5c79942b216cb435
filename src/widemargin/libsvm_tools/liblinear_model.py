"""LIBLINEAR's model: its predictions, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, softmax

from widemargin.core.types import Floats, Integers
from widemargin.libsvm_tools.data import Data, with_columns
from widemargin.libsvm_tools.model_text import Header, ModelText, format_rows, write_model
from widemargin.linear.model import LinearModel

SOLVER_TYPES = {
    0: "L2R_LR",
    1: "L2R_L2LOSS_SVC_DUAL",
    2: "L2R_L2LOSS_SVC",
    3: "L2R_L1LOSS_SVC_DUAL",
    4: "MCSVM_CS",
    5: "L1R_L2LOSS_SVC",
    6: "L1R_LR",
    7: "L2R_LR_DUAL",
    11: "L2R_L2LOSS_SVR",
    12: "L2R_L2LOSS_SVR_DUAL",
    13: "L2R_L1LOSS_SVR_DUAL",
    21: "ONECLASS_SVM",
}
"""By the value of ``-s``. A name gives the penalty, the loss and the task."""
CRAMMER_SINGER = SOLVER_TYPES[4]
ONE_CLASS = SOLVER_TYPES[21]

_KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias", "rho")


def is_logistic(solver_type: str) -> bool:
    return "_LR" in solver_type


def is_regression(solver_type: str) -> bool:
    return "_SVR" in solver_type


def is_classification(solver_type: str) -> bool:
    return not is_regression(solver_type) and solver_type != ONE_CLASS


@dataclass(frozen=True, eq=False)
class LiblinearModel:
    """A weight vector for each label. One serves for two labels, except under Crammer–Singer."""

    solver_type: str
    labels: Integers | None
    """None unless the model is a classifier."""
    coef: Floats
    """A row for each vector. If there is a bias, the last column is its weight."""
    bias: float
    """The value of a constant feature, or negative if there is none."""
    rho: float = 0.0
    """What a one-class model subtracts from its score."""

    @property
    def is_regression(self) -> bool:
        return is_regression(self.solver_type)

    @property
    def n_features(self) -> int:
        return int(self.coef.shape[1]) - (self.bias >= 0)

    def predict(self, data: Data) -> Floats:
        """Return each row's label, regression target, or ±1 for normal and outlier."""
        return self._decide(self._scores(data))

    def predict_proba(self, data: Data) -> tuple[Floats, Floats]:
        """Return each row's label, and each label's sigmoid divided by their sum."""
        scores = self._scores(data)
        if self.labels is not None and len(self.labels) == 2:
            return self._decide(scores), expit(scores * [1, -1])
        return self._decide(scores), softmax(log_expit(scores), axis=1)

    def write(self, path: Path) -> None:
        header: Header = {
            "solver_type": self.solver_type,
            "nr_class": 2 if self.labels is None else len(self.labels),
            "label": self.labels,
            "nr_feature": self.n_features,
            "bias": self.bias,
            "rho": self.rho if self.solver_type == ONE_CLASS else None,
        }
        write_model(path, header, "w", format_rows(self.coef.T))

    @classmethod
    def read(cls, path: Path) -> Self:
        text = ModelText(path, "liblinear-train", _KEYS, "w")
        solver_type = text.choice("solver_type", SOLVER_TYPES.values())
        labels = None
        n_vectors = 1
        if is_classification(solver_type):
            labels = text.integers("label", text.integer("nr_class", 1))
            if len(labels) > 2 or solver_type == CRAMMER_SINGER:
                n_vectors = len(labels)
        bias = text.number("bias")
        rho = text.number("rho") if solver_type == ONE_CLASS else 0.0
        weights = text.body(text.integer("nr_feature", 0) + (bias >= 0), n_vectors)
        return cls(solver_type, labels, np.ascontiguousarray(weights.T), bias, rho)

    def _scores(self, data: Data) -> Floats:
        n_features = self.n_features
        linear = LinearModel(self.coef[:, :n_features], np.full(len(self.coef), -self.rho))
        with np.errstate(over="ignore", invalid="ignore"):  # which check_scores reports
            scores = linear.scores(with_columns(data.features_from_1, n_features))
            if self.bias >= 0:
                scores += self.bias * self.coef[:, -1]
        return data.check_scores(scores)

    def _decide(self, scores: Floats) -> Floats:
        if self.is_regression:
            return scores[:, 0]
        labels = np.array([1.0, -1.0] if self.labels is None else self.labels, np.float64)
        if len(labels) == 2:
            return labels.take(scores[:, 0] <= 0)
        return np.asarray(labels[scores.argmax(axis=1)], np.float64)
