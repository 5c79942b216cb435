"""The `Learner` of the kernel SVM: its search for gamma and C, and its choice of solver."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.estimators.svc import SVC
from widemargin.estimators.svr import SVR
from widemargin.estimators.validation import check_sample_weight
from widemargin.inference.records import Trial
from widemargin.model_selection import grids
from widemargin.model_selection.learner import Capabilities, TrainingSet
from widemargin.model_selection.splits import Fold, stratified_sample
from widemargin.model_selection.tuner import HeldOutScorer, Params, Tuner
from widemargin.pipeline.learners import MAX_HELD_OUT_SLOW, EstimatorLearner
from widemargin.svm.multiclass import least_margins
from widemargin.tasks.classification import Classification

MAX_EXACT_ROWS = 50_000
"""On more rows, SMO is slow enough for the low-rank solver to be tried."""

_SAMPLE_SIZE = 5000
_RARE_SHARE = 0.2
_FAILED_LOSS_RATIO = 1.2  # of a setting on all the rows, to the same on the sample

# A kernel is near low rank if so few landmarks prove the gap on a sample of this size. That leaves
# room for the further landmarks that a proof on all the rows needs.
_RANK_SAMPLE_SIZE = 20_000
_RANK_LANDMARKS = 1024
_MAX_LOSS_RATIO = 1.02  # to the sample's best, of a setting that may start the low-rank search
_MAX_HELD_OUT_LOW_RANK = 10_000

_log = logging.getLogger(__name__)


class KernelLearner(EstimatorLearner[SVC | SVR]):
    """Searches gamma and C, first by SMO on a sample.

    SMO takes time quadratic in the rows, so only the sample's best setting, and the next smaller C,
    are then cross-validated on all of them. If the rows are many and the kernel is near low rank,
    the low-rank solver takes over, and goes on with the search on all the rows.
    """

    capabilities = Capabilities("scaled", MAX_HELD_OUT_SLOW, keeps_rows=True)

    def tune(self, data: TrainingSet, on_trial: Callable[[Trial], None]) -> Tuner:
        solver = self.params.get("solver", "smo" if data.n_samples <= MAX_EXACT_ROWS else None)
        is_fixed = solver is not None and self.params.keys() >= {"C", "gamma"}
        if data.n_samples <= _SAMPLE_SIZE or is_fixed:
            return super().tune(data, on_trial)
        sample = self._sample(data, _SAMPLE_SIZE)
        exact = type(self)(self.name, self.with_params({"solver": "smo"}), self.params)
        on_sample = exact._make_tuner(sample, sample.n_samples, on_trial)
        exact.search(on_sample, sample)
        if solver != "smo" and (tuner := self._tune_low_rank(data, on_sample, on_trial)):
            return tuner

        best = on_sample.best.trial.parameters
        tuner = self._make_tuner(data, MAX_HELD_OUT_SLOW, on_trial)
        tuner.trials += on_sample.trials
        smaller = [best | {"C": best["C"] / grids.GRID_FACTOR}] if "C" in best else []
        tuner.evaluate(*smaller, best)
        # Scores that are nearly constant can rank a sample well, and yet fail on other rows.
        if tuner.best.trial.loss > _FAILED_LOSS_RATIO * on_sample.best.trial.loss:
            grids.search_neighbors(tuner, ("gamma", "C"), lambda _: True)
        return tuner

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        unit = 1.0
        base: Params = {}
        if data.task.name == "regression":  # C, epsilon and tol are in the units of the target
            unit = float(f"{data.y.std() or 1:.2g}")
            shares = {"epsilon": 0.1, "tol": 1e-3}
            if self.estimator.solver == "low_rank":  # whose tol is relative
                del shares["tol"]
            base = {name: unit * shares[name] for name in shares if name not in self.params}
        gamma = None
        if "gamma" not in self.params and self.estimator.kernel != "linear":
            gamma = float(f"{self.estimator.effective_gamma(data.X):.3g}")
        grids.search_kernel(tuner, base, gamma, None if "C" in self.params else unit)
        # Where a rare class is nowhere the likelier, the hinge loss is least at a constant score,
        # which ranks nothing. Balancing the classes cures that, and calibration undoes its bias.
        if not self.params.keys() & {"C", "class_weight"} and _has_rare_class(data):
            grids.search_kernel(tuner, {"class_weight": "balanced"}, gamma, unit)

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        def score(grid: Sequence[Params]) -> Iterator[Floats]:
            """The settings differ only in C, so they share one kernel matrix."""
            estimator = self.with_params(grid[0])
            Cs = [params.get("C", estimator.C) for params in grid]
            weights = check_sample_weight(data.metadata.sample_weight, data.n_samples)
            results = list(estimator.cross_validate_path(data.X, data.y, weights, folds, Cs))
            is_one_vs_one = isinstance(estimator, SVC) and estimator.is_one_vs_one
            for k in range(len(grid)):
                decisions = np.vstack([result.decisions[k] for result in results])
                yield least_margins(decisions) if is_one_vs_one else decisions

        return score

    def _tune_low_rank(
        self, data: TrainingSet, on_sample: Tuner, on_trial: Callable[[Trial], None]
    ) -> Tuner | None:
        """Search the settings that are near low rank, or return None if no good one is."""
        sample = self._sample(data, _RANK_SAMPLE_SIZE)

        def is_near_low_rank(params: Params) -> bool:
            n_components = min(self.estimator.n_components, _RANK_LANDMARKS)
            estimator = self.with_params(params | {"n_components": n_components})
            try:
                estimator.check_params()
            except InputError:  # the kernel or C is one that the low-rank solver does not take
                return False
            estimator.fit(sample.X, sample.y, sample.metadata.sample_weight)
            return estimator.certificate_.converged

        trials = sorted(on_sample.trials, key=lambda trial: trial.loss)
        starts = [
            {name: value for name, value in trial.parameters.items() if name != "tol"}
            | {"solver": "low_rank"}
            for trial in [on_sample.best.trial, *trials]
            if trial.loss <= _MAX_LOSS_RATIO * on_sample.best.trial.loss
        ]
        start = next(filter(is_near_low_rank, starts), None)
        if start is None and "solver" not in self.params:
            _log.info(
                "The kernel is not near low rank, so the SVM is solved exactly, which is slow on "
                "so many rows. %s is quicker, and less accurate.",
                option("parameters", {"solver": "low_rank"}),
            )
            return None
        if start is not None:
            _log.info("The kernel is near low rank, so the SVM is solved over landmarks")
        tuner = self._make_tuner(data, _MAX_HELD_OUT_LOW_RANK, on_trial)
        tuner.trials += on_sample.trials
        tuner.evaluate(start or starts[0])
        grids.search_neighbors(tuner, ("gamma", "C"), is_near_low_rank)
        return tuner

    def _sample(self, data: TrainingSet, size: int) -> TrainingSet:
        return data.take(stratified_sample(data.task.strata(data.y), size, self._seed))


def _has_rare_class(data: TrainingSet) -> bool:
    is_binary = isinstance(data.task, Classification) and data.task.n_scores == 1
    return is_binary and bool(np.bincount(data.y).min() < _RARE_SHARE * data.n_samples)
