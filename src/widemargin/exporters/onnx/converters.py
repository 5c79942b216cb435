"""skl2onnx's converters for the linear and kernel estimators.

Their outputs and options are those that skl2onnx gives scikit-learn's classes of the same names.
They compute in float64, and return the type of their input.
"""

from collections.abc import Iterator
from inspect import isabstract
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope, Variable
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, Int64TensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.core.exceptions import InputError
from widemargin.estimators.base import Estimator
from widemargin.estimators.base_svc import BaseSVC
from widemargin.estimators.linear import LinearEstimator
from widemargin.estimators.linear_svc import LinearSVC
from widemargin.estimators.logistic import LogisticRegression
from widemargin.estimators.mistake_driven import MistakeDrivenClassifier
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.sgd import BaseSGD
from widemargin.estimators.sgd_classifier import SGDClassifier
from widemargin.estimators.svm import KernelSVM
from widemargin.exporters.onnx.graph import Graph, Tensor, strings
from widemargin.exporters.onnx.predictors import decisions, votes, votes_with_confidence
from widemargin.linear.model import LinearModel
from widemargin.svm.model import KernelModel

_BASES = (LinearEstimator, BaseSGD, MistakeDrivenClassifier, KernelSVM)
_MIN_OPSET = 13
# LinearSVC has no ZipMap, but skl2onnx sets that option for every classifier in a pipeline.
_LINEAR_SVC_OPTIONS = {name: [False, True] for name in ("nocl", "raw_scores", "zipmap")}
_CLASSIFIER_OPTIONS = _LINEAR_SVC_OPTIONS | {
    "zipmap": [False, True, "columns"],
    "output_class_labels": [False, True],
}


def register() -> list[type[Estimator]]:
    """Register each concrete estimator that derives from the bases, and return them."""
    for name in widemargin.__all__:  # a class is among the subclasses only once it is imported
        getattr(widemargin, name)
    classes = [
        cls
        for cls in dict.fromkeys(cls for base in _BASES for cls in _subclasses(base))
        if issubclass(cls, ClassifierMixin | RegressorMixin | OneClassSVM) and not isabstract(cls)
    ]
    for cls in classes:
        keywords: dict[str, Any] = {}
        if issubclass(cls, LinearSVC):
            keywords = {"options": _LINEAR_SVC_OPTIONS, "parser": _parse_without_zipmap}
        elif issubclass(cls, OneClassSVM):
            keywords = {"parser": _parse_without_zipmap}
        elif issubclass(cls, ClassifierMixin):
            keywords = {"options": _CLASSIFIER_OPTIONS}
        alias = f"{cls.__module__}.{cls.__qualname__}".replace(".", "_")
        update_registered_converter(cls, alias, _set_output_types, _convert, **keywords)
    return classes


def _subclasses(base: type[Estimator]) -> Iterator[type[Estimator]]:
    for cls in base.__subclasses__():
        yield cls
        yield from _subclasses(cls)


def _parse_without_zipmap(
    scope: Scope, estimator: Estimator, inputs: list[Variable], custom_parsers: object = None
) -> list[Variable]:
    operator = scope.declare_local_operator(get_model_alias(type(estimator)), estimator)
    operator.inputs = inputs
    scores_name = "scores" if isinstance(estimator, OneClassSVM) else "probabilities"
    operator.outputs.append(scope.declare_local_variable("label", Int64TensorType()))
    operator.outputs.append(scope.declare_local_variable(scores_name, FloatTensorType()))
    return list(operator.outputs)


def _set_output_types(operator: Operator) -> None:
    estimator = operator.raw_operator
    _check(estimator)
    (X,) = operator.inputs
    width = estimator.model_.n_scores
    if isinstance(estimator, ClassifierMixin):
        calculate_linear_classifier_output_shapes(operator)
        if not isinstance(estimator, LinearSVC):
            width = len(estimator.classes_)
    elif isinstance(estimator, OneClassSVM):
        operator.outputs[0].set_type(Int64TensorType([X.get_first_dimension(), 1]))
    tensor_type = DoubleTensorType if isinstance(X.type, DoubleTensorType) else FloatTensorType
    operator.outputs[-1].set_type(tensor_type([X.get_first_dimension(), width]))


def _check(estimator: Estimator) -> None:
    """Refuse an estimator that the converter cannot express."""
    check_is_fitted(estimator)
    name = type(estimator).__name__
    if not isinstance(estimator.model_, LinearModel | KernelModel):
        raise InputError(f"This {name} is not a linear or kernel model, so it has no ONNX form.")
    if isinstance(estimator, BaseSVC) and hasattr(estimator, "predict_proba"):
        raise InputError(f"{name}(probability=True) has no converter. Set probability=False.")
    if getattr(estimator, "multilabel_", False):
        raise InputError(f"A multilabel {name} has no converter. Fit one for each label.")


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    estimator = operator.raw_operator
    if container.target_opset < _MIN_OPSET:
        raise InputError(
            f"{type(estimator).__name__} needs a target_opset of {_MIN_OPSET} or more."
        )
    graph = Graph(container.target_opset, scope.get_unique_variable_name(operator.onnx_name))
    X = graph.cast(Tensor(operator.inputs[0].full_name), np.float64)
    values = decisions(graph, estimator.model_, X)
    if isinstance(estimator, ClassifierMixin):
        codes, values = _classify(graph, estimator, values)
        labels = graph.op("Gather", _as_labels(get_label_classes(scope, estimator)), codes)
        graph.name(labels, operator.outputs[0].full_name)
        is_raw = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
        if hasattr(estimator, "predict_proba") and not is_raw:
            values = _probabilities(graph, estimator, values)
    elif isinstance(estimator, OneClassSVM):
        is_inlier = graph.cast(graph.op("Greater", values, 0.0), np.int64)
        graph.name(graph.op("Gather", np.array([-1, 1]), is_inlier), operator.outputs[0].full_name)
    output = operator.outputs[-1]
    dtype = np.float64 if isinstance(output.type, DoubleTensorType) else np.float32
    graph.name(graph.cast(values, dtype), output.full_name)

    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        container.add_node(
            node.op_type, [*node.input], [*node.output], name=node.name, **attributes
        )


def _classify(graph: Graph, estimator: Estimator, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's class code, and its scores. For two classes those are −s and s."""
    model = estimator.model_
    scores = ranked = values
    if isinstance(model, KernelModel) and model.is_one_vs_one:
        scores = votes_with_confidence(graph, values, model.n_scores)
        ranked = scores if estimator.break_ties else votes(graph, values, model.n_scores)
    elif model.n_scores == 1:
        ranked = graph.op("Mul", values, np.array([-1.0, 1.0]))
        scores = values if isinstance(estimator, LinearSVC) else ranked
    return graph.op("ArgMax", ranked, axis=1, keepdims=0), scores


def _probabilities(graph: Graph, estimator: Estimator, scores: Tensor) -> Tensor:
    if not isinstance(estimator, LogisticRegression | SGDClassifier):
        raise InputError(
            f"The probabilities of {type(estimator).__name__} have no converter. For its scores, "
            "give options={'raw_scores': True}."
        )
    if isinstance(estimator, SGDClassifier) or len(estimator.classes_) == 2:
        # One-vs-rest, normalised: log σ(s) = min(s, 0) − log(1 + exp(−|s|)).
        tails = graph.op("Exp", graph.op("Neg", graph.op("Abs", scores)))
        totals = graph.op("Log", graph.op("Add", tails, 1.0))
        scores = graph.op("Sub", graph.op("Min", scores, 0.0), totals)
    return graph.op("Softmax", scores, axis=1)


def _as_labels(classes: NDArray[Any]) -> NDArray[Any]:
    """Return labels as skl2onnx has them: strings, or else int64."""
    return strings(classes.tolist()) if isinstance(classes[0], str) else classes.astype(np.int64)
