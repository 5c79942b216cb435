"""Fit a low-rank kernel SVM: search for landmarks, and build the model and the certificate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from widemargin.core.certificates import LowRankCertificate, StopReason
from widemargin.core.driver import Limits, drive
from widemargin.core.types import Floats
from widemargin.kernels.factory import KernelFactory
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.fit import KernelFit, is_convex, model_fields, require_memory
from widemargin.svm.formulations import Formulation
from widemargin.svm.low_rank.model import LandmarkModel
from widemargin.svm.low_rank.rows import TrainingRows
from widemargin.svm.low_rank.search import LandmarkSearch, LowRankSettings
from widemargin.svm.model import KernelModel
from widemargin.svm.path import FoldResult, PathFold


def fit_low_rank(
    factory: KernelFactory,
    formulation: Formulation,
    C: float,
    settings: LowRankSettings,
    limits: Limits,
    pool: ThreadPool,
    warm_start: KernelModel | None = None,
) -> KernelFit:
    """Fit and certify a low-rank SVM, from the landmarks of ``warm_start`` if it has some."""
    require_memory(factory, formulation)
    search = _start(TrainingRows(factory, formulation, pool), C, settings, warm_start)
    outcome = drive(search.steps(limits.max_time, proves=True), limits)
    proof = search.proof()
    reason: StopReason = "converged" if proof.gap <= settings.max_gap else outcome.stop_reason
    certificate = LowRankCertificate(
        converged=reason == "converged",
        stop_reason=reason,
        objective=proof.objective,
        lower_bound=min(proof.bound.value, proof.objective),
        gap=proof.gap,
        n_components=len(search.nystrom),
        is_convex=is_convex(factory.kernel),
    )
    subproblems = search.solver.subproblems
    return KernelFit(
        _build_model(factory, formulation, search, proof.alpha),
        certificate,
        outcome.history,
        n_iter=formulation.by_output(np.array([each.n_iter for each in subproblems])),
        objectives=formulation.by_output(np.array([-each.objective for each in subproblems])),
        C=formulation.by_output(np.full(len(subproblems), C)),
        epsilon=formulation.epsilon,
    )


def cross_validate_low_rank(
    factory: KernelFactory,
    folds: Sequence[PathFold],
    Cs: Sequence[float],
    settings: LowRankSettings,
    limits: Limits,
    pool: ThreadPool,
) -> Iterator[FoldResult]:
    """Yield the result of each fold. Each C starts from the one below, and no gap is proved."""
    limits = replace(limits, verbose=False)
    is_limited = limits.max_iter is not None or limits.max_time is not None
    for formulation, test in folds:
        require_memory(factory, formulation)
        rows = TrainingRows(factory, formulation, pool)
        X_test = factory.X[test]
        decisions: dict[float, Floats] = {}
        converged = True
        model = None
        for C in sorted(Cs):
            search = _start(rows, C, settings, None if is_limited else model)
            outcome = drive(search.steps(limits.max_time, proves=False), limits)
            converged &= outcome.stop_reason == "converged"
            alpha = search.solver.landmark_coef(search.nystrom.inverse_factor)
            model = _build_model(factory, formulation, search, alpha)
            decisions[C] = np.concatenate(list(model.decision_batches(X_test)))
        yield FoldResult(np.stack([decisions[C] for C in Cs]), converged)


def _start(
    training_rows: TrainingRows, C: float, settings: LowRankSettings, warm_start: KernelModel | None
) -> LandmarkSearch:
    formulation = training_rows.formulation
    search = LandmarkSearch(training_rows, C, settings)
    n_outputs = len(formulation.default_intercept)
    if isinstance(warm_start, LandmarkModel) and len(warm_start.intercept) == n_outputs:
        _, rows, columns = np.intersect1d(
            formulation.order, warm_start.support, return_indices=True
        )
        if len(rows):
            alpha = warm_start.dual_coef[np.ix_(formulation.outputs, columns)]
            intercepts = warm_start.intercept[formulation.outputs] - formulation.y_offset
            search.warm_start(rows, alpha, intercepts)
    return search


def _build_model(
    factory: KernelFactory, formulation: Formulation, search: LandmarkSearch, alpha: Floats
) -> LandmarkModel:
    order = np.argsort(search.nystrom.landmarks)  # by class, as support vectors are
    rows = search.nystrom.landmarks[order]
    intercept = formulation.intercept(np.array([s.intercept for s in search.solver.subproblems]))
    dual_coef = np.zeros((len(intercept), len(rows)))
    dual_coef[formulation.outputs] = alpha[:, order]
    is_regression = formulation.positive_classes is None
    sizes = formulation.group_sizes
    return LandmarkModel(
        *model_fields(
            factory, formulation.order[rows], dual_coef, intercept, np.array([len(rows)])
        ),
        landmark_classes=np.zeros_like(rows) if is_regression else formulation.y[rows].astype(int),
        is_class_present=sizes > 0 if len(sizes) > 1 else np.empty(0, bool),
    )
