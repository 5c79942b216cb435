"""Convert fitted scikit-learn estimators to and from the file schema."""

from typing import get_type_hints

import widemargin
from widemargin.core.driver import Record
from widemargin.core.exceptions import ModelFileError
from widemargin.estimators.adaboost import AdaBoostClassifier
from widemargin.estimators.base import CertifiedEstimator, Estimator
from widemargin.estimators.base_svc import BaseSVC
from widemargin.estimators.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from widemargin.estimators.kernel_regressor import KernelRegressor
from widemargin.estimators.linear import LinearEstimator
from widemargin.estimators.mistake_driven import MistakeDrivenClassifier
from widemargin.estimators.neighbors import NearestNeighbors
from widemargin.estimators.online import OnlineEstimator
from widemargin.estimators.online_classifier import OnlineClassifier
from widemargin.estimators.preprocessing import PolarFeatures, TableFeatures, TextFeatures
from widemargin.estimators.sgd_regressor import SGDRegressor
from widemargin.estimators.svm import SingleOutputSVM
from widemargin.estimators.threshold_network import ThresholdNetwork
from widemargin.serialization import file_schema as fs
from widemargin.serialization import predictors, preprocessors
from widemargin.serialization.container import check_fields, unsupported
from widemargin.serialization.diagnostics import dump_certificate, load_certificate
from widemargin.serialization.linear_estimators import dump_linear_state, restore_linear_state
from widemargin.serialization.online_model import dump_online_model, load_online_model
from widemargin.svm.probability import Sigmoids


def dump_estimator(estimator: object) -> fs.EstimatorFile:
    kind = type(estimator)
    if not isinstance(estimator, Estimator) or not _is_public(estimator):
        raise ModelFileError(
            f"Cannot save a {kind.__module__}.{kind.__qualname__}: a model file holds what train() "
            "returns, or one of widemargin's own estimators. Pickle can save it."
        )
    config = _dump_config(estimator)
    try:
        return fs.EstimatorFile(
            config=config,
            n_features_in=estimator.n_features_in_,
            feature_names_in=vars(estimator).get("feature_names_in_"),
            state=_dump_state(estimator),
            diagnostics=_dump_diagnostics(estimator),
        )
    except AttributeError as error:
        raise ModelFileError(
            f"Cannot save this {kind.__name__}: it has not been fitted."
        ) from error


def load_estimator(saved: fs.EstimatorFile) -> Estimator:
    estimator = _load_config(saved.config)
    estimator.n_features_in_ = saved.n_features_in
    if saved.feature_names_in is not None:
        estimator.feature_names_in_ = saved.feature_names_in
    _restore_state(estimator, saved.state)
    _restore_diagnostics(estimator, saved.diagnostics)
    estimator.check_state()
    return estimator


def _find_class(name: str) -> type[Estimator] | None:
    """Return the public estimator of that name, if there is one."""
    kind = getattr(widemargin, name) if name in widemargin.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Estimator) else None


def _is_public(value: object) -> bool:
    """Return whether a value is one of our estimators, and not a subclass of one."""
    return _find_class(type(value).__name__) is type(value)


def _dump_config(estimator: Estimator) -> fs.EstimatorConfig:
    parameters = {}
    sub_estimators = {}
    for name, value in estimator.get_params(deep=False).items():
        if _is_public(value):
            sub_estimators[name] = _dump_config(value)
        elif callable(value) or hasattr(value, "fit"):
            raise unsupported(name, value)
        else:
            parameters[name] = value
    return fs.EstimatorConfig(type(estimator).__name__, parameters, sub_estimators)


def _load_config(saved: fs.EstimatorConfig) -> Estimator:
    kind = _find_class(saved.name)
    if kind is None:
        raise ValueError(f"it holds a {saved.name!r}, which this release does not know")
    sub_estimators = {name: _load_config(sub) for name, sub in saved.sub_estimators.items()}
    return kind(**saved.parameters, **sub_estimators)


def _dump_state(estimator: Estimator) -> fs.EstimatorState:
    match estimator:
        case LinearEstimator():
            return dump_linear_state(estimator)
        case BaseSVC():
            return fs.SvcState(
                predictor=predictors.dump_kernel_svm(estimator.model_),
                classes=estimator.classes_,
                n_support=estimator.n_support_,
                class_weight=estimator.class_weight_,
                n_iter=estimator.n_iter_,
                sigmoids=(estimator.probA_, estimator.probB_) if estimator.sigmoids_ else None,
            )
        case SingleOutputSVM():
            return fs.SvrState(predictors.dump_kernel_svm(estimator.model_), estimator.n_iter_)
        case OnlineClassifier():
            return fs.OnlineClassifierState(
                fit=_dump_online_fit(estimator),
                classes=estimator.classes_,
                class_weight_sums=estimator.class_weight_sums_,
            )
        case SGDRegressor():
            return fs.OnlineRegressorState(_dump_online_fit(estimator))
        case ThresholdNetwork():
            return fs.ThresholdNetworkState(
                predictors.dump_network(estimator.model_), estimator.classes_
            )
        case AdaBoostClassifier():
            return fs.AdaBoostState(
                predictor=predictors.dump_adaboost(estimator.model_),
                classes=estimator.classes_,
                estimator_errors=estimator.estimator_errors_,
                estimator_weights=estimator.estimator_weights_,
                margins=estimator.margins_,
            )
        case KNeighborsClassifier():
            return fs.KNeighborsClassifierState(
                predictor=predictors.dump_k_neighbors(estimator.model_),
                classes=estimator.all_classes_,
                loo_errors=estimator.loo_errors_,
            )
        case KNeighborsRegressor():
            return fs.KNeighborsRegressorState(
                predictors.dump_k_neighbors(estimator.model_), estimator.loo_errors_
            )
        case NearestNeighbors():
            return fs.NearestNeighborsState(predictors.dump_neighbor_index(estimator.search_))
        case KernelRegressor():
            return fs.KernelRegressorState(predictors.dump_kernel_regression(estimator.model_))
        case TableFeatures():
            return fs.TableFeaturesState(preprocessors.dump_table(estimator.encoder_))
        case TextFeatures():
            return fs.TextFeaturesState(preprocessors.dump_vectorizer(estimator.encoder_))
        case PolarFeatures():
            return fs.PolarFeaturesState(estimator.center_)
    raise unsupported("the estimator", estimator)


def _restore_state(estimator: Estimator, state: fs.EstimatorState) -> None:
    if isinstance(estimator, LinearEstimator) and restore_linear_state(estimator, state):
        return
    match state:
        case fs.SvcState() if isinstance(estimator, BaseSVC):
            estimator.model_ = predictors.load_kernel_svm(state.predictor)
            estimator.classes_ = state.classes
            estimator.n_support_ = state.n_support
            estimator.class_weight_ = state.class_weight
            estimator.sigmoids_ = Sigmoids(*state.sigmoids) if state.sigmoids else None
            estimator.n_iter_ = state.n_iter
        case fs.SvrState() if isinstance(estimator, SingleOutputSVM):
            estimator.model_ = predictors.load_kernel_svm(state.predictor)
            estimator.n_iter_ = state.n_iter
        case fs.OnlineClassifierState() if isinstance(estimator, OnlineClassifier):
            _restore_online_fit(estimator, state.fit)
            estimator.classes_ = state.classes
            estimator.class_weight_sums_ = state.class_weight_sums
        case fs.OnlineRegressorState() if isinstance(estimator, SGDRegressor):
            _restore_online_fit(estimator, state.fit)
        case fs.ThresholdNetworkState() if isinstance(estimator, ThresholdNetwork):
            estimator.model_ = predictors.load_network(state.predictor)
            estimator.classes_ = state.classes
        case fs.AdaBoostState() if isinstance(estimator, AdaBoostClassifier):
            estimator.model_ = predictors.load_adaboost(state.predictor)
            estimator.classes_ = state.classes
            estimator.estimator_errors_ = state.estimator_errors
            estimator.estimator_weights_ = state.estimator_weights
            estimator.margins_ = state.margins
        case fs.KNeighborsClassifierState() if isinstance(estimator, KNeighborsClassifier):
            estimator.model_ = predictors.load_k_neighbors(state.predictor)
            estimator.all_classes_ = state.classes
            estimator.loo_errors_ = state.loo_errors
        case fs.KNeighborsRegressorState() if isinstance(estimator, KNeighborsRegressor):
            estimator.model_ = predictors.load_k_neighbors(state.predictor)
            estimator.loo_errors_ = state.loo_errors
        case fs.NearestNeighborsState() if isinstance(estimator, NearestNeighbors):
            estimator.search_ = predictors.load_neighbor_index(state.index)
        case fs.KernelRegressorState() if isinstance(estimator, KernelRegressor):
            estimator.model_ = predictors.load_kernel_regression(state.predictor)
        case fs.TableFeaturesState() if isinstance(estimator, TableFeatures):
            estimator.encoder_ = preprocessors.load_table(state.preprocessor)
        case fs.TextFeaturesState() if isinstance(estimator, TextFeatures):
            estimator.encoder_ = preprocessors.load_vectorizer(state.vectorizer)
        case fs.PolarFeaturesState() if isinstance(estimator, PolarFeatures):
            estimator.center_ = state.center
        case _:
            raise ValueError(f"the fitted state is not that of a {type(estimator).__name__}")


def _dump_online_fit(estimator: OnlineEstimator) -> fs.OnlineFit:
    predictor = estimator.linear_model_
    return fs.OnlineFit(
        online_model=dump_online_model(estimator.online_model_),
        predictor=None if predictor is None else predictors.dump_linear(predictor),
        n_iter=estimator.n_iter_,
    )


def _restore_online_fit(estimator: OnlineEstimator, saved: fs.OnlineFit) -> None:
    predictor = saved.predictor
    estimator.online_model_ = load_online_model(saved.online_model)
    estimator.linear_model_ = None if predictor is None else predictors.load_linear(predictor)
    estimator.n_iter_ = saved.n_iter


def _dump_diagnostics(estimator: Estimator) -> fs.Metadata:
    diagnostics: fs.Metadata = {}
    if isinstance(estimator, CertifiedEstimator):
        diagnostics["certificate"] = dump_certificate(estimator.certificate_)
        diagnostics["history"] = estimator.history_
    if isinstance(estimator, MistakeDrivenClassifier):
        diagnostics["updates"] = estimator.updates_
    return diagnostics


def _restore_diagnostics(estimator: Estimator, saved: fs.Metadata) -> None:
    expected = {"certificate", "history"} if isinstance(estimator, CertifiedEstimator) else set()
    if isinstance(estimator, MistakeDrivenClassifier):
        expected.add("updates")
    check_fields(saved, expected, "the object of diagnostics")
    if isinstance(estimator, CertifiedEstimator):
        certificate = load_certificate(saved["certificate"])
        if not isinstance(certificate, get_type_hints(type(estimator))["certificate_"]):
            raise ValueError(f"the certificate is not that of a {type(estimator).__name__}")
        estimator.certificate_ = certificate
        estimator.history_ = fs.validate(saved["history"], list[Record])
    if isinstance(estimator, MistakeDrivenClassifier):
        estimator.updates_ = fs.validate(saved["updates"], list[fs.Metadata])
