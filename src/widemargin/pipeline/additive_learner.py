"""The `Learner` of the additive model, which is the default for most tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from widemargin.additive.growth import PAIRS_PER_ROUND, Design, Stage, count_intervals
from widemargin.additive.newton import solve_certified
from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.base import warn_if_stopped_early
from widemargin.inference.records import Trial
from widemargin.io.table import format_names
from widemargin.model_selection import grids
from widemargin.model_selection.learner import FitResult, TrainingSet
from widemargin.model_selection.splits import Fold
from widemargin.model_selection.tuner import HeldOutScorer, Params, Tuner
from widemargin.numerics.losses import LOG_LOSS, SQUARED_ERROR
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.pipeline.additive_encoding import as_columns, as_linear_model, coefficient_of_levels
from widemargin.pipeline.learners import BaseLearner
from widemargin.pipeline.shape import Shape, describe_directions
from widemargin.tasks.base import TaskName
from widemargin.tasks.classification import Classification

_MIN_STANDARD_ERRORS = 1.5  # by which a further round must lower the loss
_SMALLEST_C = 1e-3
_MIN_THREADED_ROWS = 5000
# The most columns and coefficients. Time is quadratic in the first, and cubic in the second.
_LIMITS = 300, 4000
_DEFAULT_LIMITS = 60, 800


@dataclass(frozen=True)
class Settings:
    """The additive model's parameters. Each means what it does for the linear estimators."""

    C: float = 1.0
    class_weight: object = None
    max_iter: int | None = None
    max_time: float | None = None
    n_jobs: int | None = None
    random_state: parameters.RandomState = 0
    tol: float = 1e-4
    verbose: bool = False

    def __post_init__(self) -> None:
        parameters.scale("C", self.C)
        parameters.positive("tol", self.tol)
        parameters.limits(self)
        parameters.check_n_jobs(self.n_jobs)
        parameters.seed(self.random_state)


PARAMETERS = tuple(field.name for field in fields(Settings))


def unmet_requirement(data: TrainingSet, *, is_asked: bool) -> str | None:
    """Return what the additive model needs and the data lack. The default has lower limits."""
    if data.table is None:
        return "a table of numbers and categories"
    if texts := [text.name for text in data.table.encoder.texts]:
        return f"a table with no text. Leave out {format_names(texts)} with {option('ignore')}"
    if data.task.name == "multilabel" or data.task.n_scores > 1:
        return "a target of two classes, or of numbers"
    numbers = data.table.encoder.numbers
    categories = data.table.encoder.categories
    n_columns = len(numbers) + len(categories)
    n_knots = count_intervals(data.n_samples, n_columns) + 1
    max_columns, max_coef = _LIMITS if is_asked else _DEFAULT_LIMITS
    if n_columns > max_columns:
        return f"at most {max_columns} columns"
    sizes = np.where(numbers.n_knots > 8, n_knots, numbers.n_knots).tolist()
    sizes += [coefficient_of_levels(categories, term).max() + 1 for term in range(len(categories))]
    if sum(sizes) > max_coef:
        size, name = max(zip(sizes, (*numbers.names, *categories.names), strict=True))
        return (
            f"at most {max_coef:,} knots and levels in all, and {name!r} has {size:,}. "
            f"Leave out columns with {option('ignore')}"
        )
    return None


def check_suitable(data: TrainingSet, shape: Shape) -> None:
    """Refuse, by the option that asked for it, data that the additive model cannot take."""
    if needed := unmet_requirement(data, is_asked=True):
        raise InputError(f"{shape.asked or option('model', 'additive')} needs {needed}.")
    assert data.table is not None
    shape.check_columns(data.table.encoder)


class AdditiveLearner(BaseLearner):
    """Grows a model in each fold, on its own rows, for as many rounds as lower held-out loss."""

    tasks: tuple[TaskName, ...] = "classification", "regression"

    def __init__(
        self, name: str, settings: Settings, params: Mapping[str, object], shape: Shape
    ) -> None:
        super().__init__(name, params, settings.class_weight)
        self._settings = settings
        self._shape = shape
        self._max_pairs = PAIRS_PER_ROUND if shape.pairs is None else shape.pairs
        self._last_design: tuple[TrainingSet, Design] | None = None

    def tune(self, data: TrainingSet, on_trial: Callable[[Trial], None]) -> Tuner:
        check_suitable(data, self._shape)
        return super().tune(data, on_trial)

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        """Lower C while that helps, as it does if rows are not independent. Then add rounds."""
        C = self._settings.C
        tuner.evaluate({"C": C, "rounds": 0})
        while "C" not in self.params and tuner.trials_since_best == 0 and C > _SMALLEST_C:
            C /= grids.GRID_FACTOR
            tuner.evaluate({"C": C, "rounds": 0})
        for rounds in range(1, 2 + max(self._max_pairs - 1, 0) // PAIRS_PER_ROUND):
            tuner.evaluate(
                tuner.best.trial.parameters | {"rounds": rounds}, min_errors=_MIN_STANDARD_ERRORS
            )
            if tuner.trials_since_best:
                break

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        design = self._design(data)
        factors = self._row_factors(data)
        centre, unit = _standardisation(data)
        stages: dict[int, Stage] = {}

        def score(grid: Sequence[Params]) -> Iterator[Floats]:
            for params in grid:
                with thread_pool(self._n_jobs(data)) as pool:
                    jobs = [(k, params, pool) for k in range(len(folds))]
                    scores = np.concatenate(list(pool.map(score_fold, jobs)))
                yield centre + unit * scores[:, None]

        def score_fold(job: tuple[int, Params, ThreadPool]) -> Floats:
            k, params, pool = job
            if k not in stages:
                stages[k] = Stage.start(design, folds[k].train_weight * factors)
            pool.raise_if_cancelled()
            stages[k] = _advanced(stages[k], params)
            return stages[k].point.scores[folds[k].test]

        return score

    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        assert data.table is not None
        weights = self._row_factors(data)
        if data.metadata.sample_weight is not None:
            weights = weights * data.metadata.sample_weight
        limits = parameters.limits(self._settings)
        limits = replace(limits, verbose=verbose or limits.verbose)
        with thread_pool(1):
            stage = _advanced(Stage.start(self._design(data), weights), params)
            stage = stage.without_chance_turns()
            point, certificate, history = solve_certified(
                stage.problem, stage.point.coef, self._settings.tol, limits
            )
        warn_if_stopped_early("The additive model", certificate)
        stage = replace(stage, point=point)
        encoder, model = as_linear_model(data.table, stage, *_standardisation(data))
        result = FitResult(model, certificate, history, encoder=encoder)
        if self._shape.monotone:
            directions = describe_directions(encoder, stage.directions, _event_sign(data))
            return replace(result, parameters={"monotone": directions})
        return result

    def _design(self, data: TrainingSet) -> Design:
        """Return the rows as codes, which the folds and the final fit share."""
        if self._last_design is None or self._last_design[0] is not data:
            assert data.table is not None
            centre, unit = _standardisation(data)
            is_regression = data.task.name == "regression"
            design = Design(
                as_columns(data.table.encoder, data.table.frame),
                SQUARED_ERROR if is_regression else LOG_LOSS,
                (data.y - centre) / unit if is_regression else 2.0 * data.y - 1,
                self._shape.directions(data.table.encoder, _event_sign(data)),
                self._max_pairs,
            )
            self._last_design = data, design
        return self._last_design[1]

    def _row_factors(self, data: TrainingSet) -> Floats:
        factors = self._class_factors(data)
        return np.ones(data.n_samples) if factors is None else factors[data.y]

    def _n_jobs(self, data: TrainingSet) -> int | None:
        is_small = data.n_samples < _MIN_THREADED_ROWS
        return 1 if is_small else self._settings.n_jobs


def _advanced(stage: Stage, params: Params) -> Stage:
    stage = stage.with_C(params["C"])
    while stage.rounds < params["rounds"]:
        stage = stage.grown()
    return stage


def _standardisation(data: TrainingSet) -> tuple[float, float]:
    """Return the centre and the unit of the scores that the model is solved in."""
    if data.task.name == "regression":
        return float(data.y.mean()), float(data.y.std()) or 1.0
    return 0.0, 1.0


def _event_sign(data: TrainingSet) -> int:
    """Return −1 if a higher score makes the event less likely. Scores are the second class's."""
    return -1 if isinstance(data.task, Classification) and data.task.positive == 0 else 1
