"""Fit a kernel SVM: solve each subproblem, and build the model and the certificate."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.certificates import (
    KernelCertificate,
    LowRankCertificate,
    StopReason,
    relative_gap,
)
from widemargin.core.driver import Limits, Record, drive
from widemargin.core.exceptions import InputError, NotSeparableError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.factory import AnyKernel, KernelFactory
from widemargin.kernels.functions import Kernel
from widemargin.linear.hard_margin import ADVICE
from widemargin.numerics.memory import require
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.decisions import sum_rows
from widemargin.svm.dual import NU_SVC
from widemargin.svm.formulations import Formulation
from widemargin.svm.low_rank.smo_start import low_rank_start
from widemargin.svm.model import KernelModel
from widemargin.svm.scheduler import Scheduler
from widemargin.svm.solver import SmoSettings, Solutions

_SOLVER_BYTES_PER_ROW = 200
_BYTES_PER_COEFFICIENT = 32
_MIN_MARGIN = 10  # times the rounding error in a decision value


@dataclass(frozen=True)
class KernelFit:
    """The result of fitting a kernel SVM."""

    model: KernelModel
    certificate: KernelCertificate | LowRankCertificate
    history: list[Record]
    n_iter: Integers
    """The solver's iterations for each decision function."""
    objectives: Floats
    """For each of those, the dual objective as LIBSVM prints it: negated, and at its ``C``."""
    C: Floats
    """The C under which C-SVC has the same solution as ν-SVC. Otherwise, the one given."""
    epsilon: float
    """The ε under which ε-SVR has the same solution as ν-SVR. Otherwise the one given, or 0."""


def fit_svm(
    factory: KernelFactory,
    formulation: Formulation,
    C: float,
    settings: SmoSettings,
    limits: Limits,
    pool: ThreadPool,
    warm_start: KernelModel | None = None,
) -> KernelFit:
    """Fit and certify a kernel SVM, from the coefficients of ``warm_start`` if they are usable."""
    require_memory(factory, formulation)
    dual_coef = _initial_coef(formulation, factory.X.shape[0], warm_start)
    # Under a limit, the work that it measures must be SMO's own.
    if not dual_coef.any() and limits.max_iter is None and limits.max_time is None:
        start = low_rank_start(factory, formulation, C, settings.cache_bytes, pool)
        dual_coef = dual_coef if start is None else start
    formulation.make_start(dual_coef)
    scheduler = Scheduler(factory, formulation, C, dual_coef, settings, pool)
    # max_iter counts SMO iterations, so the solvers apply it, and not the driver.
    outcome = drive(scheduler.steps(limits.max_time), replace(limits, max_iter=None))
    solutions, reason = scheduler.finish(outcome.stop_reason)

    n_bounded = int((np.abs(dual_coef) == C * formulation.sample_weight).any(axis=0).sum())
    scales = normalise(formulation, solutions, dual_coef, reason in ("max_iter", "max_time"))
    certificate = _certify(factory.kernel, solutions, scales, dual_coef, n_bounded, reason)
    intercept = formulation.intercept(scales * solutions.values_of("intercept"))
    return KernelFit(
        _build_model(factory, formulation, dual_coef, intercept),
        certificate,
        outcome.history,
        n_iter=formulation.by_output(solutions.n_iter),
        objectives=formulation.by_output(-(scales**2) * solutions.values_of("lower_bound")),
        C=formulation.by_output(C * scales),
        epsilon=max(0.0, float(solutions.values_of("epsilon")[0])),
    )


def normalise(
    formulation: Formulation, solutions: Solutions, dual_coef: Floats, is_partial: bool
) -> Floats:
    """Scale a coefficient matrix in place by `margin_scales`, and return those."""
    scales = margin_scales(formulation, solutions, is_partial)
    if formulation.kind == NU_SVC:
        dual_coef[formulation.coef_index(slice(None))] *= scales.repeat(formulation.sizes)
    return scales


def margin_scales(formulation: Formulation, solutions: Solutions, is_partial: bool) -> Floats:
    """Return the factor that puts each dual's margin at ±1. It is 1 except under ν-SVC.

    A margin within the solution's own error would give a model of noise. That is refused, unless
    the fit ``is_partial``: stopped by one of its limits.
    """
    scales = np.ones(len(solutions.n_iter))
    if formulation.kind != NU_SVC:
        return scales
    margins = -solutions.values_of("epsilon")
    has_margin = margins > _MIN_MARGIN * solutions.values_of("gradient_error")
    if not (is_partial or (has_margin & (margins > solutions.values_of("violation"))).all()):
        raise InputError(
            "At this nu the classes overlap too much to leave a margin. Raise nu, or use SVC."
        )
    scales[has_margin] = 1 / margins[has_margin]
    return scales


def require_memory(factory: KernelFactory, formulation: Formulation) -> None:
    """Check for room for the rows, plain and packed in both precisions, and the solvers' state."""
    n_samples = len(formulation.order)
    row_bytes = 2 * (factory.bytes_per_row(np.float32) + factory.bytes_per_row(np.float64))
    row_bytes += _SOLVER_BYTES_PER_ROW + _BYTES_PER_COEFFICIENT * formulation.n_coef_rows
    require(
        n_samples * row_bytes,
        f"A kernel SVM on {n_samples:,} rows",
        "Use fewer rows, or LinearSVC.",
    )


def _initial_coef(
    formulation: Formulation, n_samples: int, warm_start: KernelModel | None
) -> Floats:
    dual_coef = np.zeros((formulation.n_coef_rows, n_samples))
    if type(warm_start) is KernelModel and len(warm_start.dual_coef) == len(dual_coef):
        in_range = warm_start.support < n_samples
        dual_coef[:, warm_start.support[in_range]] = warm_start.dual_coef[:, in_range]
    return dual_coef.take(formulation.order, axis=1)


def _certify(
    kernel: AnyKernel,
    solutions: Solutions,
    scales: Floats,
    dual_coef: Floats,
    n_bounded: int,
    reason: StopReason,
) -> KernelCertificate:
    """Combine the subproblems' duality gaps."""
    objective = float(solutions.values_of("objective").sum())
    if math.isinf(objective) and reason in ("stalled", "precision"):
        raise NotSeparableError(f"No surface was found that separates the classes. {ADVICE}")
    lower_bound = min(objective, float(solutions.values_of("lower_bound").sum()))
    squared_norms = solutions.values_of("squared_norm")
    max_squared_norm = float((scales**2 * squared_norms).max())
    n_support = int(dual_coef.any(axis=0).sum())
    return KernelCertificate(
        converged=reason == "converged",
        stop_reason=reason,
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        kkt_violation=float(solutions.values_of("violation").max()),
        margin=2 / math.sqrt(max_squared_norm) if max_squared_norm > 0 else math.inf,
        n_free=n_support - n_bounded,
        n_bounded=n_bounded,
        is_convex=is_convex(kernel),
    )


def is_convex(kernel: AnyKernel) -> bool | None:
    """Return whether the dual is convex, or None for a user's kernel."""
    return kernel.is_positive_semidefinite if isinstance(kernel, Kernel) else None


def _build_model(
    factory: KernelFactory, formulation: Formulation, dual_coef: Floats, intercept: Floats
) -> KernelModel:
    columns = np.flatnonzero(dual_coef.any(axis=0))
    support = formulation.order[columns]
    group_sizes = formulation.count_by_group(columns)
    dual_coef = dual_coef.take(columns, axis=1)
    return KernelModel(*model_fields(factory, support, dual_coef, intercept, group_sizes))


def model_fields(
    factory: KernelFactory,
    support: Integers,
    dual_coef: Floats,
    intercept: Floats,
    group_sizes: Integers,
) -> tuple[AnyKernel, int, Integers, Matrix, Floats, Floats, Integers, Matrix | None]:
    """Return the fields of the `KernelModel` with these coefficients on some training rows."""
    n_features = factory.X.shape[1]
    vectors: Matrix
    if factory.kernel == "precomputed":
        vectors = np.empty((len(support), 0))
    elif isinstance(factory.X, np.ndarray):
        vectors = factory.X[support]
    else:
        vectors = csr_array(factory.X[support])
    coef: Matrix | None = None
    if factory.transform and factory.is_linear:
        # The duals were solved on centred rows. Over those, an offset costs the sum no digits.
        center = factory.transform.center(n_features)
        weights = sum_rows(dual_coef, _subtract(vectors, center), group_sizes)
        intercept = intercept - weights @ center
        coef = weights if isinstance(vectors, np.ndarray) else csr_array(weights)
    return factory.kernel, n_features, support, vectors, dual_coef, intercept, group_sizes, coef


def _subtract(vectors: Matrix, center: Floats) -> Matrix:
    """Return the rows less a point, in float64. Sparse rows gain only its non-zero columns."""
    if isinstance(vectors, np.ndarray):
        return np.asarray(vectors - center)
    return csr_array(vectors - csr_array(center[None])[np.zeros(vectors.shape[0], int)])
