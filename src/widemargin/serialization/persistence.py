"""Save and load trained models and bare estimators."""

import os
from dataclasses import dataclass
from typing import Any, get_type_hints

import widemargin
from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.inference.model import TrainedModel
from widemargin.serialization import model_file

_MODULES = {
    "boosting.voting": ["VotingEnsemble"],
    "boosting.tree_ensemble": ["TreeEnsemble"],
    "boosting.model": ["BoostedModel"],
    "kernels.functions": ["Kernel"],
    "core.certificates": [
        "BoostingCertificate",
        "GapCertificate",
        "KernelCertificate",
        "MistakeCertificate",
        "NetworkCertificate",
        "StreamCertificate",
    ],
    "preprocessing.categorical": ["CategoricalTerm"],
    "preprocessing.hashing": ["HashEncoder"],
    "preprocessing.numeric": ["NumericTerm"],
    "preprocessing.scaling": ["Scaling"],
    "preprocessing.table": ["LeftOutColumn", "TableEncoder"],
    "preprocessing.text": ["TextEncoder", "TextTerm"],
    "io.schema": ["Column", "Schema"],
    "linear.model": ["LinearModel"],
    "neighbors.model": ["NeighborsModel"],
    "neighbors.kernel_regression": ["KernelRegressionModel"],
    "neighbors.search": ["NeighborSearch"],
    "online.model": ["OnlineModel"],
    "online.mistake_driven": ["MistakeRule"],
    "online.network": ["NetworkModel"],
    "online.weights": ["WeightVector"],
    "online.replay": ["ReplayBuffer"],
    "online.sgd": ["SgdRule"],
    "svm.model": ["KernelModel"],
    "tasks.calibration": ["Calibration"],
    "tasks.labels": ["Labels"],
    "tasks.decision": ["FalsePositiveLimit", "DecisionRule"],
    "metrics.scores": ["LabelMetrics", "Metrics"],
    "inference.records": ["RankedLearner", "TrainingRecord", "Trial"],
    "serialization.persistence": ["SavedEstimator"],
    "serialization.online_state": ["OnlineState"],
    "tasks.classification": ["Classification"],
    "tasks.multilabel": ["Multilabel"],
    "tasks.regression": ["Regression"],
    "inference.online_state": ["PackedOnlineState"],
    "inference.model": ["TrainedModel"],
}
KINDS = {kind: f"widemargin.{module}" for module, kinds in _MODULES.items() for kind in kinds}
"""All that a model file may hold. These names and their fields are the format."""


@dataclass(frozen=True)
class SavedEstimator:
    """An estimator's state is the attributes, ending in an underscore, that its class annotates."""

    name: str
    parameters: dict[str, Any]
    state: dict[str, Any]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Save what `train` returned, or a fitted estimator. A failure leaves ``path`` as it was."""
    model_file.write(model if isinstance(model, TrainedModel) else _take_apart(model), path, KINDS)


def load(path: str | os.PathLike[str]) -> Any:
    """Load what `save` wrote. No code in the file is run, and its content is checked."""
    match model_file.read(path, KINDS):
        case TrainedModel() as model:
            return model
        case SavedEstimator() as saved:
            try:
                return _put_together(saved)
            except (ValueError, TypeError, LookupError) as error:
                raise model_file.damaged(path, error) from error
    raise model_file.damaged(path, "it holds no model")


def load_trained(path: str | os.PathLike[str]) -> TrainedModel:
    """Load a model that takes files."""
    model = load(path)
    if not isinstance(model, TrainedModel):
        raise InputError(
            f"{path} holds a bare {type(model).__name__}, which takes arrays and not files. "
            "Use it from Python, or make a model with `widemargin train`."
        )
    return model


def _take_apart(estimator: Any) -> SavedEstimator:
    kind = type(estimator)
    if _find_estimator(kind.__name__) is not kind:
        raise ModelFileError(
            f"Cannot save a {kind.__module__}.{kind.__qualname__}: a model file holds what train() "
            "returns, or one of widemargin's own estimators. Pickle can save it."
        )
    state = {name: vars(estimator)[name] for name in _annotations(kind) if name in vars(estimator)}
    if _annotations(kind).keys() - state.keys() - {"feature_names_in_"}:
        raise ModelFileError(f"Cannot save this {kind.__name__}: it has not been fitted.")
    return SavedEstimator(kind.__name__, _parameters(estimator), state)


def _put_together(saved: SavedEstimator) -> Any:
    estimator = _make(saved)
    for name, annotation in _annotations(type(estimator)).items():
        if name in saved.state or name != "feature_names_in_":
            setattr(estimator, name, model_file.conform(saved.state[name], annotation))
    estimator.check_state()
    return estimator


def _parameters(estimator: Any) -> dict[str, Any]:
    """A parameter that is one of our estimators is saved by its own parameters."""
    parameters: dict[str, Any] = estimator.get_params(deep=False)
    for name, value in parameters.items():
        if _find_estimator(kind := type(value).__name__) is type(value):
            parameters[name] = SavedEstimator(kind, _parameters(value), {})
    return parameters


def _make(saved: SavedEstimator) -> Any:
    kind = _find_estimator(saved.name)
    if kind is None:
        raise ValueError(f"it holds a {saved.name!r}, which this release does not know")
    given = saved.parameters.items()
    return kind(**{name: _make(v) if isinstance(v, SavedEstimator) else v for name, v in given})


def _find_estimator(name: str) -> Any:
    kind = getattr(widemargin, name) if name in widemargin.__all__ else None
    return kind if hasattr(kind, "check_state") else None


def _annotations(kind: type) -> dict[str, Any]:
    read_options = get_type_hints(kind).items()
    return {
        name: hint for name, hint in read_options if name.endswith("_") and not hasattr(kind, name)
    }
