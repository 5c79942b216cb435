"""The learner protocol: all that the training pipeline asks of an estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import polars as pl
from sklearn.base import clone

from widemargin.core.certificates import Certificate
from widemargin.core.driver import Record
from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.inference.online_state import PackedOnlineState
from widemargin.inference.records import Trial
from widemargin.model_selection.grids import mean_squared_norm
from widemargin.model_selection.splits import Fold, RowMetadata
from widemargin.model_selection.tuner import HeldOutScorer, Params, Tuner
from widemargin.preprocessing.knots import NumberEncoding
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Targets, Task

FittedModel = TypeVar("FittedModel", bound=Model, covariant=True)


@dataclass(frozen=True)
class Capabilities:
    """What a learner declares about itself."""

    numbers: NumberEncoding = "ramps"
    """How it wants numeric columns encoded. Under "scaled", LIBSVM features are scaled too."""
    max_held_out: int = 50_000
    """Cross-validation stops adding folds once it has held out this many rows."""
    sharded: bool = False
    """Whether it can train on blocks of rows, out of core or on a cluster."""
    weighted: bool = True
    """Whether it takes sample weights."""
    keeps_rows: bool = False
    """Whether its model holds training rows."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table, and the encoder that was fitted to them."""

    frame: pl.DataFrame
    encoder: TableEncoder


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A feature matrix in memory, with its targets."""

    X: Matrix
    y: Targets
    task: Task
    metadata: RowMetadata
    table: Table | None = None
    """What X was made from, for a learner that makes its own features."""

    @property
    def n_samples(self) -> int:
        return len(self.y)

    @cached_property
    def mean_squared_norm(self) -> float:
        return mean_squared_norm(self.X)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.X[rows], self.y[rows], self.task, self.metadata[rows])


@dataclass(frozen=True)
class FitResult:
    """A fitted predictor, and what its fit left."""

    predictor: Model
    certificate: Certificate | None = None
    history: list[Record] = field(default_factory=list)
    online_state: PackedOnlineState | None = None
    """What `learn` continues from, if it can."""
    score_scale: float = 1.0
    """The predictor's scores are this many times the held-out ones that calibrated it."""
    encoder: TableEncoder | None = None
    """What makes the predictor's features, if they are not those of the training set."""
    parameters: Params = field(default_factory=dict)
    """What the fit itself settled, for the record."""


class Learner(Protocol):
    """An estimator with the user's parameters set, and the search for its other ones."""

    name: str
    """As ``model=`` takes it."""
    capabilities: Capabilities
    params: Mapping[str, object]
    """The parameters that are fixed, and so not tuned."""

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        """Return the function that scores the folds' held-out rows, for a grid of settings."""

    def tune(self, data: TrainingSet, on_trial: Callable[[Trial], None]) -> Tuner:
        """Search the parameters that are not fixed."""

    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        """Fit one setting to all the rows."""


class WeightedEstimator(Protocol[FittedModel]):
    """A scikit-learn estimator that takes sample weights and leaves a frozen model."""

    @property
    def model_(self) -> FittedModel: ...

    def set_params(self, **params: object) -> Self: ...

    def fit(self, X: Matrix, y: Targets, sample_weight: Floats | None = None) -> Self: ...


class FoldFits(Generic[FittedModel]):
    """A clone of an estimator for each fold. Under ``warm_start``, each continues its last fit."""

    def __init__(
        self,
        estimator: WeightedEstimator[FittedModel],
        X: Matrix,
        y: Targets,
        folds: Sequence[Fold],
    ) -> None:
        self._X = X
        self._y = y
        self._folds = [(clone(estimator), fold.train_weight, X[fold.test]) for fold in folds]

    def fit(self, **params: object) -> Iterator[tuple[FittedModel, Floats]]:
        """Fit a setting to each fold, and yield its model and the scores of its held-out rows."""
        for estimator, train_weight, X_test in self._folds:
            model = estimator.set_params(**params).fit(self._X, self._y, train_weight).model_
            yield model, model.scores(X_test)
