"""The base classes of all estimators."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import isfunction
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from widemargin.core.certificates import Certificate
from widemargin.core.driver import Record
from widemargin.estimators import parameters
from widemargin.numerics.device import using_device
from widemargin.numerics.threads import ThreadPool, default_n_jobs, thread_pool

_FITTING_METHODS = ("fit", "partial_fit", "fit_transform")

_undo_actions: ContextVar[list[Callable[[], None]]] = ContextVar("undo_actions")
_inner_fits: ContextVar[list[Certificate] | None] = ContextVar("inner_fits", default=None)


def undo_on_failure(action: Callable[[], None]) -> None:
    """Register how to undo a change in place, should the fit that is in progress fail."""
    _undo_actions.get().append(action)


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a fitting method, so that any exception leaves the estimator as it was before."""

    @wraps(fit)
    def wrapper(estimator: "Estimator", /, *args: Any, **kwargs: Any) -> Any:
        attributes = vars(estimator).copy()
        actions: list[Callable[[], None]] = []
        token = _undo_actions.set(actions)
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            for action in reversed(actions):
                action()
            estimator.__dict__ = attributes
            raise
        finally:
            _undo_actions.reset(token)

    return wrapper


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that `save` can write to a model file.

    As in scikit-learn, a fitted attribute does not exist until ``fit`` sets it. A fit that
    fails, or is interrupted, changes nothing: every subclass's fitting methods are wrapped to put
    the attributes back. One that changes an attribute in place must call `undo_on_failure`.
    """

    n_features_in_: int
    feature_names_in_: NDArray[Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for name in _FITTING_METHODS:
            if isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _all_or_nothing(method))
        super().__init_subclass__(**kwargs)

    @property
    def _has_model(self) -> bool:
        """Whether there is a model. A batch with no weight sets only ``n_features_in_``."""
        return hasattr(self, "model_")

    def _using_n_jobs(self) -> AbstractContextManager[None]:
        """Return a context in which models predict on ``n_jobs`` threads."""
        return default_n_jobs(parameters.check_n_jobs(self.n_jobs))

    def _using_device(self) -> AbstractContextManager[None]:
        """Return a context in which kernel values and distances are computed on ``device``."""
        return using_device(parameters.device(self.device))

    @contextmanager
    def _computing(self) -> Iterator[ThreadPool]:
        """Yield ``n_jobs`` threads, and use ``device`` meanwhile."""
        with self._using_device(), thread_pool(parameters.check_n_jobs(self.n_jobs)) as pool:
            yield pool

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and names.shape != (self.n_features_in_,):
            raise ValueError("the number of feature names is wrong")


class CertifiedEstimator(Estimator):
    """A supervised estimator that takes dense or sparse rows, and certifies its fit."""

    certificate_: Certificate
    history_: list[Record]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def warn_unless_converged(estimator: Estimator, certificate: Certificate | None = None) -> None:
    """Warn the caller of ``fit`` if the estimator's fit, or the one given, stopped early."""
    warn_if_stopped_early(type(estimator).__name__, certificate or estimator.certificate_)


def warn_if_stopped_early(name: str, certificate: Certificate) -> None:
    """Warn, in the name of a model, if its certificate has advice on how to converge."""
    if (inner_fits := _inner_fits.get()) is not None:
        inner_fits.append(certificate)
    elif certificate.advice:
        message = f"{name}: {certificate}. {certificate.advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)  # past fit and its wrapper


@contextmanager
def collecting_certificates() -> Iterator[list[Certificate]]:
    """Yield a list to which each fit adds its certificate, in place of warning."""
    certificates: list[Certificate] = []
    token = _inner_fits.set(certificates)
    try:
        yield certificates
    finally:
        _inner_fits.reset(token)


def warn_of_inner_fits(
    estimator: Estimator, certificates: list[Certificate], stacklevel: int
) -> None:
    """Warn once, in the name of an estimator, of the fits along its paths that stopped early."""
    if stopped := [certificate for certificate in certificates if certificate.advice]:
        message = (
            f"{type(estimator).__name__}: {len(stopped):,} of the fits that compare penalties "
            f"stopped early ({stopped[0].stop_reason}). {stopped[0].advice}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
