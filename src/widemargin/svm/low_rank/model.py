"""The fitted low-rank kernel SVM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.svm.model import KernelModel
from widemargin.svm.multiclass import pair_index


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkModel(KernelModel):
    """A kernel model whose vectors are landmarks, which all its decision functions share.

    So there is one group of vectors even under one-vs-one, and ``dual_coef`` has a row for each
    decision function. Its entries are not multipliers, and say nothing about a landmark's class.
    """

    landmark_classes: Integers
    """The class code of each landmark. They are zeros in regression."""
    is_class_present: NDArray[np.bool_]
    """Under one-vs-one, whether each class had weight in training. Otherwise it is empty."""

    def __post_init__(self) -> None:
        super().__post_init__()
        n_classes = self.is_class_present.size
        n_pairs = n_classes * (n_classes - 1) // 2
        if len(self.group_sizes) > 1 or self.landmark_classes.shape != self.support.shape:
            raise ValueError("the landmarks disagree in number")
        if self.is_class_present.ndim != 1 or (n_classes and n_pairs != len(self.intercept)):
            raise ValueError("the classes do not match the decision functions")
        if ((self.landmark_classes < 0) | (self.landmark_classes >= max(self.n_scores, 2))).any():
            raise ValueError("a landmark's class is out of range")

    @cached_property
    def is_paired_class_present(self) -> NDArray[np.bool_]:
        return self.is_class_present

    def classes(self) -> Floats:
        return self.landmark_classes.astype(np.float64)

    def contrast(self, first: Integers, second: Integers | None) -> Floats:
        if second is None or not self.is_one_vs_one:
            return super().contrast(first, second)
        pairs = pair_index(np.minimum(first, second), np.maximum(first, second), self.n_scores)
        return np.asarray(2.0 * np.sign(second - first)[:, None] * self.dual_coef[pairs])
