"""Winnow."""

import math
from typing import Any

import numpy as np

from widemargin.core.arrays import Floats
from widemargin.core.errors import InputError
from widemargin.estimators import parameters
from widemargin.estimators.mistake_driven import MistakeDriven
from widemargin.online.mistakes import BALANCED, POSITIVE, MistakeRule
from widemargin.online.plane import Lesson


class Winnow(MistakeDriven):
    """On each mistake, wⱼ ← wⱼ·α^(η·y·xⱼ). It predicts the second class where w·x > θ.

    Its mistakes grow only with the logarithm of the number of irrelevant columns. It suits values
    of about ±1, such as words that are present or absent.

    Parameters
    ----------
    alpha : float
        The factor, above 1.
    balanced : bool
        Learn on the doubled row (x, −x), so that a column can count against a class. Otherwise all
        weights are positive. They start at 1 either way.
    threshold : float, "learn" or None
        A number fixes θ. "learn" moves it like a weight, from 0 if ``balanced`` and otherwise from
        the number of columns. None is "learn" if ``balanced``, and otherwise that number, fixed.

    The other parameters and attributes are those of `Perceptron`. ``intercept_`` is −θ.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 0, 0]]
    >>> winnow = Winnow(balanced=False, shuffle=False).fit(X, [row[0] for row in X])
    >>> winnow.coef_.tolist(), winnow.n_updates_
    ([[8.0, 1.0, 0.5, 1.0]], 4)
    """

    def __init__(
        self,
        *,
        alpha: float = 2.0,
        balanced: bool = True,
        threshold: float | str | None = None,
        keep: str = "auto",
        shuffle: bool | str = True,
        margin: float = 0.0,
        learning_rate: str = "constant",
        eta0: float = 1.0,
        t0: float | None = None,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_updates: int | None = None,
        max_time: float | None = None,
        record: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.balanced = balanced
        self.threshold = threshold
        self.keep = keep
        self.shuffle = shuffle
        self.margin = margin
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_updates = max_updates
        self.max_time = max_time
        self.record = record
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def doubled_coef_(self) -> Floats:
        """The least weights, none negative, that give the same scores on the doubled row."""
        return np.hstack([self.coef_, -self.coef_]).clip(min=0)

    def _rule_for_stream(self, squared_length: float, width: int, height: int) -> MistakeRule:
        kind, usual = (BALANCED, 0.0) if self.balanced else (POSITIVE, float(width))
        threshold = usual if self.threshold in (None, "learn") else float(self.threshold)
        learns = self.threshold == "learn" or (self.threshold is None and bool(self.balanced))
        return self._rule_with(kind, math.log2(self.alpha), 0.0 - threshold, learns)

    def _leaning(self, rule: Any, lesson: Lesson) -> float:
        return super()._leaning(rule, lesson) if self.balanced else 0.0

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.flag("balanced", self.balanced)
        if parameters.positive("alpha", self.alpha) <= 1:
            raise InputError(f"alpha must be above 1, not {self.alpha!r}.")
        if isinstance(self.threshold, str):
            parameters.one_of("threshold", self.threshold, ["learn"], "A number will do too.")
        elif self.threshold is not None:
            parameters.finite("threshold", self.threshold)
