"""What the exactly solved linear estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from widemargin.cluster.newton import check_objective
from widemargin.compute.admit import as_rows
from widemargin.compute.rows import Rows
from widemargin.compute.threads import assemble
from widemargin.core.arrays import Floats, Matrix
from widemargin.core.certificates import GapCertificate
from widemargin.core.errors import InputError
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import Learner, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.linear.fit import Fitter, LinearFit, Objective
from widemargin.linear.model import LinearModel
from widemargin.linear.outputs import for_classes, for_labels
from widemargin.linear.route import Settings, Solver
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import continuing


class LinearLearner(Learner, ABC):
    """An estimator that minimises a regularised risk, and stops on the duality gap."""

    model_: LinearModel
    certificate_: GapCertificate

    @property
    def coef_(self) -> Floats:
        return self.model_.weights

    @property
    def intercept_(self) -> Any:
        return self.model_.intercepts

    @property
    def n_iter_(self) -> Any:
        return len(self.history_)

    @abstractmethod
    def _objective(self) -> Objective: ...

    def _fit(self, X: Matrix, solve: Callable[[Fitter, Rows], LinearFit]) -> None:
        starts = getattr(self, "_points", {}) if self.warm_start else None
        with assemble(parameters.jobs(self.n_jobs)) as team:
            fitter = Fitter(
                self._objective(), self._settings(), parameters.limits(self), team, starts
            )
            fit = solve(fitter, as_rows(X, team))
        self.model_, self._points = fit.model, fit.points
        self.certificate_, self.history_ = fit.certificate, fit.history

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> None:
        from widemargin.estimators.dask_arrays import fit_dask

        fit_dask(self, X, y, sample_weight)

    def _is_joint(self, count: int) -> bool:
        """Say whether so many classes are one problem."""
        return False

    def _check_for_blocks(self) -> None:
        """Refuse by name what cannot be solved out of core or on a cluster."""
        check_objective(self._objective(), self._is_joint(2))
        if self.solver not in ("auto", "newton") or getattr(self, "dual", None) is True:
            setting = "dual=True" if self.solver == "auto" else f"solver={self.solver!r}"
            raise InputError(f"{setting} needs all the rows in memory, on one machine.")

    def _check_parameters(self) -> None:
        self._objective(), self._settings(), parameters.limits(self), parameters.jobs(self.n_jobs)
        parameters.flag("warm_start", self.warm_start)

    def _settings(self) -> Settings:
        solver: Any = parameters.one_of("solver", self.solver, ("auto", *get_args(Solver)))
        firsts: dict[object, Solver | None] = {"auto": None, True: "dual_cd", False: "newton"}
        dual = getattr(self, "dual", "auto")
        first = firsts[parameters.one_of("dual", dual, firsts)]
        if solver not in ("auto", first):
            parameters.one_of("dual", dual, ["auto"], f"solver={solver!r} already decides.")
        tol = parameters.positive("tol", self.tol)
        return Settings(solver, first, tol, parameters.seed(self.random_state))


class LinearClassifier(LinearLearner, Classifier):  # type: ignore[misc]
    """Takes a label for each row, or a matrix of 0 and 1 with a column for each label."""

    multilabel_: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self._check_parameters()
        if inputs.is_dask(X):
            self._fit_dask(X, y, sample_weight)
        elif inputs.is_indicator(y):
            self._fit_labels(X, y, sample_weight)
        else:
            self._fit_classes(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    @inputs.lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        return super().decision_function(X)

    @inputs.lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row, or a line of 0 and 1 if there are several labels."""
        if getattr(self, "multilabel_", False):
            return (self._scores(X) > 0).astype(np.int64)
        return super().predict(X)

    def _fit_classes(self, X: Any, y: Any, sample_weight: Any) -> None:
        X, labels, classes = inputs.classified(self, X, y)
        weights = inputs.classified_weights(self, sample_weight, labels, classes)
        if self._is_joint(classes.count):
            self._fit(X, lambda fitter, rows: fitter.fit_jointly(rows, classes, weights))
        else:
            self._fit(
                X, lambda fitter, rows: fitter.fit_planes(rows, for_classes(classes, weights))
            )
        self.classes_, self.multilabel_ = labels, False

    def _fit_labels(self, X: Any, y: Any, sample_weight: Any) -> None:
        if self._is_joint(2):
            raise InputError("multi_class='crammer_singer' needs exactly one label for each row.")
        X, indicator = inputs.multilabelled(self, X, y)
        balanced = parameters.one_of(
            "class_weight", self.class_weight, [None, "balanced"], "y has several labels."
        )
        outputs = for_labels(
            indicator, inputs.row_weights(sample_weight, len(indicator)), balanced=bool(balanced)
        )
        self._fit(X, lambda fitter, rows: fitter.fit_planes(rows, outputs))
        self.classes_, self.multilabel_ = np.arange(outputs.count), True

    def _count_scores(self) -> int:
        return len(self.classes_) if self.multilabel_ else super()._count_scores()

    def _l1_ratio(self, unset: float | None) -> float:
        """Read ``penalty`` and ``l1_ratio``, of which either is enough."""
        named = {"l2": 0.0, "l1": 1.0, "elasticnet": None}
        ratio = named[parameters.one_of("penalty", self.penalty, named)]
        if self.l1_ratio == unset and ratio is not None:
            return ratio
        if self.penalty == "l1":
            parameters.one_of("l1_ratio", self.l1_ratio, [1], "penalty='l1' already decides.")
        return parameters.fraction("l1_ratio", self.l1_ratio)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        reason = "The intercept is never penalised, so it needs no scaling."
        parameters.one_of("intercept_scaling", self.intercept_scaling, [1], reason)

    def _rule_for_stream(self, squared_length: float, width: int, height: int) -> SgdRule:
        return continuing(self._objective(), squared_length, height)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self._is_joint(2)
        return tags
