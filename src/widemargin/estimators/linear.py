"""The base classes of the linear estimators that are solved to a certified optimum.

`LinearEstimator` turns parameters into an `Objective` and solver settings, hands the data to a
fitter (in memory, or over a Dask array), and stores the `LinearFit` that comes back.
`LinearClassifier` adds classes and labels. Each public estimator adds its parameters and its loss.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_regressor
from sklearn.utils import Tags, check_array

from widemargin.core.certificates import ASSIGNED, GapCertificate
from widemargin.core.driver import Limits
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.coefficients import EstimatorWithCoefficients
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, LinearFitter, Objective, warm_starts_from
from widemargin.linear.model import LinearModel
from widemargin.linear.offsets import mean_row
from widemargin.linear.outputs import for_classes, for_multilabel, one_class_model
from widemargin.linear.problem import PrimalDual
from widemargin.linear.sharded.newton import check_objective, needs_memory
from widemargin.linear.solver_selection import Solver, SolverSettings
from widemargin.numerics.overflow import refusing_overflow
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

if TYPE_CHECKING:
    from widemargin.estimators.dask_arrays import DaskFitter

_Scales: TypeAlias = NDArray[np.float32] | None

_SOLVERS: tuple[Solver | Literal["auto"], ...] = ("auto", *get_args(Solver))
_FIRST_SOLVER_BY_DUAL: dict[object, Solver | None] = {
    "auto": None,
    True: "dual_cd",
    False: "newton",
}
_L1_RATIO_BY_PENALTY = {"l2": 0.0, "l1": 1.0}


def first_solver(dual: object) -> Solver | None:
    """Return the solver with which the parameter ``dual`` asks to start."""
    given = parameters.unless_deprecated(dual, "auto")
    return _FIRST_SOLVER_BY_DUAL[parameters.one_of("dual", given, _FIRST_SOLVER_BY_DUAL)]


def _mean_row(X: MatrixLike) -> Floats:
    pool = ThreadPool()
    return mean_row(as_rows(check_array(X, **validation.CHECK_ARRAY_OPTIONS), pool), pool)


class LinearEstimator(EstimatorWithCoefficients, ABC):
    """An estimator that minimises a regularised risk, and stops on the duality gap."""

    model_: LinearModel
    certificate_: GapCertificate

    _warm_starts: Mapping[int, PrimalDual] = MappingProxyType({})
    """The primal and dual solutions of the last fit, if ``warm_start`` was set for it."""

    _solver_aliases: ClassVar[tuple[str, ...]] = ()
    """scikit-learn's solver names. All lead to the same optimum, so each means "auto"."""

    @abstractmethod
    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""

    @abstractmethod
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""

    def fit_path(
        self, X: MatrixLike, y: ArrayLike, Cs: Floats, sample_weight: ArrayLike | None = None
    ) -> Iterator[Self]:
        """Yield one clone of this estimator, refitted at each of the increasing ``Cs`` in turn.

        Each fit is warm-started by extrapolating the previous two solutions in log C.
        """
        estimator: Self = clone(self).set_params(warm_start=True)
        log_steps = np.diff(np.log(Cs))
        previous = estimator._warm_starts
        centre = cache(lambda: _mean_row(X))  # once a fit has validated X
        for k, C in enumerate(Cs):
            latest = estimator._warm_starts
            if k >= 2 and log_steps[k - 2] > 0:
                fraction = min(1.0, log_steps[k - 1] / log_steps[k - 2])
                estimator._warm_starts = {
                    key: point.extrapolate(previous[key], fraction, centre())
                    for key, point in latest.items()
                }
            previous = latest
            estimator.C = C  # set_params would take a fifth as long as a small fit
            yield estimator.fit(X, y, sample_weight)

    def is_multinomial(self, n_classes: int) -> bool:
        """Return whether this many classes are fitted as one problem, and not one-vs-rest."""
        return False

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        self.objective()
        self._solver_settings()
        self._limits()
        parameters.check_n_jobs(self.n_jobs)
        parameters.boolean("warm_start", self.warm_start)

    def check_sharded(self) -> None:
        """Raise InputError, naming the parameter, if one rules out fitting over blocks of rows."""
        check_objective(self.objective(), self.is_multinomial(2))
        if self._limits().max_iter == 0:
            raise needs_memory("max_iter=0")
        if self._solver() not in ("auto", "newton"):
            raise needs_memory(f"solver={self.solver!r}")
        if self._first_solver() == "dual_cd":
            raise needs_memory("dual=True")

    @property
    def _linear_model(self) -> LinearModel:
        return self.model_

    def _adopt(self, model: LinearModel) -> None:
        self.model_ = model
        self.certificate_ = ASSIGNED
        self.history_ = []
        self._warm_starts = {}

    def _shaped_intercept(self, intercept: Floats) -> Floats | float:
        return np.float64(intercept[0]) if len(intercept) == 1 and is_regressor(self) else intercept

    def _solver(self) -> Solver | Literal["auto"]:
        names = dict.fromkeys(_SOLVERS + self._solver_aliases)
        name = parameters.one_of("solver", self.solver, names)
        return "auto" if name in self._solver_aliases else cast(Solver, name)

    def _first_solver(self) -> Solver | None:
        """Return the solver with which ``solver="auto"`` must start, if the user chose one."""
        return None

    def _check_dual_and_scaling(self) -> None:
        """Check the two parameters that come from LIBLINEAR, for an estimator that has them."""
        if self._solver() not in ("auto", self._first_solver()):
            reason = f"solver={self.solver!r} already decides."
            dual = parameters.unless_deprecated(self.dual, "auto")
            parameters.one_of("dual", dual, ["auto"], reason)
        # The intercept is not penalised, so its optimum is the same at any scaling.
        scaling = parameters.unless_deprecated(self.intercept_scaling, 1)
        parameters.positive("intercept_scaling", scaling)

    def _limits(self) -> Limits:
        """Return the limits of a fit in memory, which may take no step at all."""
        return parameters.limits(self, least_max_iter=0)

    def _solver_settings(self) -> SolverSettings:
        return SolverSettings(
            solver=self._solver(),
            first=self._first_solver(),
            tol=parameters.positive("tol", self.tol),
            seed=parameters.seed(self.random_state),
        )

    def _fit_in_memory(self, X: Matrix, fit: Callable[[LinearFitter, Rows], LinearFit]) -> None:
        with (
            refusing_overflow("Bring C or alpha, the weights and the data nearer to 1."),
            thread_pool(parameters.check_n_jobs(self.n_jobs)) as pool,
        ):
            fitter = LinearFitter(
                self.objective(),
                self._solver_settings(),
                self._limits(),
                pool,
                self._starts() if self.warm_start else None,
            )
            self._store(fit(fitter, as_rows(X, pool)))

    def _starts(self) -> Mapping[int, PrimalDual]:
        """Return the last fit's solutions, or else the coefficients, however they were set."""
        if self._warm_starts or not self._has_model:
            return self._warm_starts
        return warm_starts_from(self.model_)

    def _dask_fitter(self) -> "DaskFitter":
        from widemargin.estimators.dask_arrays import DaskFitter  # Dask is optional

        try:
            self.check_sharded()
        except InputError as error:
            raise InputError(f"{error} {validation.DASK_ADVICE}") from None
        last_model = getattr(self, "model_", None)  # as in scikit-learn, absent until fitted
        return DaskFitter(
            self.objective(),
            self._solver_settings().tol,
            parameters.limits(self),
            last_model if self.warm_start else None,
        )

    def _store(self, fit: LinearFit) -> None:
        self.model_ = fit.model
        self.certificate_ = fit.certificate
        self.history_ = fit.history
        self._warm_starts = fit.warm_starts
        self._is_sparsified = False

    def _store_dask_fit(self, fit: LinearFit) -> None:
        """Also set the attributes that scikit-learn's validation sets for other input."""
        self._store(fit)
        self.n_features_in_ = fit.model.n_features
        self.__dict__.pop("feature_names_in_", None)


class LinearClassifier(LinearEstimator, Classifier):  # type: ignore[misc]
    """A linear estimator for class labels, or for a label indicator matrix."""

    multilabel_: bool

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a dense or sparse matrix of 0 and 1 with a column for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
        """
        self.check_params()
        if validation.is_dask(X):
            self._fit_dask(X, cast(ArrayLike, y), sample_weight)
        else:
            self._fit_matrix(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def fit_scaled(
        self, X: Matrix, y: MatrixLike, sample_weight: Floats | None, scales: NDArray[np.float32]
    ) -> Self:
        """Fit one-vs-rest to a sparse X, whose columns output k sees multiplied by ``scales[k]``.

        The scales are folded into ``coef_``, which therefore applies to X itself.
        """
        self.check_params()
        self._fit_matrix(X, y, sample_weight, scales)
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        return super().decision_function(X)

    @validation.lazy_on_dask
    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return a class label for each row, or a label indicator matrix if y was one."""
        scores = self._scores(X)
        if self.multilabel_:
            return (scores > 0).astype(np.int64)
        return self.classes_.take(decide(scores))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        self._check_dual_and_scaling()

    def check_sharded(self) -> None:
        """Raise InputError, naming the parameter, if one rules out fitting over blocks of rows."""
        super().check_sharded()
        self._warn_if_overruled()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.is_multinomial(2)
        return tags

    def _fit_matrix(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None, scales: _Scales = None
    ) -> None:
        self._warn_if_overruled()
        if validation.is_multilabel(y):
            self._fit_multilabel(X, y, sample_weight, scales)
        else:
            self._fit_classes(X, cast(ArrayLike, y), sample_weight, scales)

    def _fit_classes(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, scales: _Scales
    ) -> None:
        matrix, labels, classes = validation.check_classification(self, X, y)
        weights = validation.effective_sample_weight(
            self, sample_weight, labels, classes, allow_one=self.fit_intercept
        )
        only_class = classes.only_present(weights)

        def fit(fitter: LinearFitter, rows: Rows) -> LinearFit:
            if only_class is not None:  # with no loss and no penalty, the model is optimal
                loss = fitter.objective.loss
                model = one_class_model(only_class, classes.count, rows.n_features, loss)
                return LinearFit(model, GapCertificate(True, "converged", 0.0, 0.0, 0.0), [])
            if self.is_multinomial(classes.count):
                if scales is not None:
                    raise InputError("A multinomial model takes no scales. Use fit.")
                return fitter.fit_multinomial(rows, classes, weights)
            return fitter.fit_one_vs_rest(rows, for_classes(classes, weights), scales)

        self._fit_in_memory(matrix, fit)
        self.classes_ = labels
        self.multilabel_ = False

    def _fit_multilabel(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None, scales: _Scales
    ) -> None:
        if self.is_multinomial(2):
            raise InputError("multi_class='crammer_singer' needs exactly one label for each row.")
        matrix, indicator = validation.check_multilabel(self, X, y)
        class_weight = parameters.one_of(
            "class_weight", self.class_weight, [None, "balanced"], "y has several labels."
        )
        weights = validation.check_sample_weight(sample_weight, len(indicator))
        outputs = for_multilabel(indicator, weights, balanced=class_weight == "balanced")
        self._fit_in_memory(
            matrix, lambda fitter, rows: fitter.fit_one_vs_rest(rows, outputs, scales)
        )
        self.classes_ = np.arange(outputs.n_outputs)
        self.multilabel_ = True

    def _fit_dask(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        fit, labels = self._dask_fitter().fit_classes(
            X, y, sample_weight, self.class_weight, self.is_multinomial
        )
        self._store_dask_fit(fit)
        self.classes_ = labels
        self.multilabel_ = False

    def _n_scores(self) -> int:
        return len(self.classes_) if self.multilabel_ else super()._n_scores()

    def _adopt(self, model: LinearModel) -> None:
        super()._adopt(model)
        self.__dict__.setdefault("multilabel_", False)

    def _first_solver(self) -> Solver | None:
        return first_solver(self.dual)

    def _warn_if_overruled(self) -> None:
        if message := self._overruled():
            warnings.warn(message, UserWarning, stacklevel=5)

    def _overruled(self) -> str | None:
        """Return a warning if ``penalty`` overrules another parameter that the user has set."""
        if not self.l1_ratio or self.l1_ratio == self._effective_l1_ratio():
            return None
        return (
            f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. "
            "The penalty decides. Leave it out to use l1_ratio."
        )

    def _effective_l1_ratio(self) -> float:
        """Return the r of the penalty. As in scikit-learn, "l2" and "l1" overrule ``l1_ratio``."""
        given = parameters.unless_deprecated(self.penalty, "auto")
        penalty = parameters.one_of("penalty", given, ["auto", "l2", "l1", "elasticnet"])
        is_unset = self.l1_ratio is None and penalty != "elasticnet"
        l1_ratio = 0.0 if is_unset else parameters.fraction("l1_ratio", self.l1_ratio)
        return _L1_RATIO_BY_PENALTY.get(penalty, l1_ratio)
