"""Fast, certified margin learning, from a raw file to a decision.

Each name is imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from widemargin.core import fork as _fork  # noqa: F401  # notes which process imported us

if TYPE_CHECKING:
    from widemargin.core.exceptions import InputError as InputError
    from widemargin.core.exceptions import ModelFileError as ModelFileError
    from widemargin.core.exceptions import NotSeparableError as NotSeparableError
    from widemargin.estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from widemargin.estimators.grid_search import grid_search as grid_search
    from widemargin.estimators.k_neighbors import KNeighborsClassifier as KNeighborsClassifier
    from widemargin.estimators.k_neighbors import KNeighborsRegressor as KNeighborsRegressor
    from widemargin.estimators.kernel_regressor import KernelRegressor as KernelRegressor
    from widemargin.estimators.lasso import ElasticNet as ElasticNet
    from widemargin.estimators.lasso import Lasso as Lasso
    from widemargin.estimators.lasso_cv import LassoCV as LassoCV
    from widemargin.estimators.least_squares import LinearRegression as LinearRegression
    from widemargin.estimators.least_squares import Ridge as Ridge
    from widemargin.estimators.linear_regressor import LinearRegressor as LinearRegressor
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.linear_svr import LinearSVR as LinearSVR
    from widemargin.estimators.logistic import LogisticRegression as LogisticRegression
    from widemargin.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from widemargin.estimators.neighbors import NearestNeighbors as NearestNeighbors
    from widemargin.estimators.one_class import OneClassSVM as OneClassSVM
    from widemargin.estimators.path import regularisation_path as regularisation_path
    from widemargin.estimators.perceptron import Perceptron as Perceptron
    from widemargin.estimators.preprocessing import PolarFeatures as PolarFeatures
    from widemargin.estimators.preprocessing import TableFeatures as TableFeatures
    from widemargin.estimators.preprocessing import TextFeatures as TextFeatures
    from widemargin.estimators.separability import separability as separability
    from widemargin.estimators.sgd_classifier import SGDClassifier as SGDClassifier
    from widemargin.estimators.sgd_regressor import SGDRegressor as SGDRegressor
    from widemargin.estimators.svc import SVC as SVC
    from widemargin.estimators.svc import NuSVC as NuSVC
    from widemargin.estimators.svr import SVR as SVR
    from widemargin.estimators.svr import NuSVR as NuSVR
    from widemargin.estimators.threshold_network import ThresholdNetwork as ThresholdNetwork
    from widemargin.estimators.winnow import Winnow as Winnow
    from widemargin.exporters.export import export as export
    from widemargin.exporters.export import register_onnx_converters as register_onnx_converters
    from widemargin.inference.model import TrainedModel as TrainedModel
    from widemargin.pipeline.learn import learn as learn
    from widemargin.pipeline.train import train as train
    from widemargin.report.boundary import animate_updates as animate_updates
    from widemargin.report.boundary import plot_boundary as plot_boundary
    from widemargin.report.page import write_report as write_report
    from widemargin.serialization.persistence import load as load
    from widemargin.serialization.persistence import save as save

_HOMES = {
    "AdaBoostClassifier": "estimators.adaboost",
    "ElasticNet": "estimators.lasso",
    "InputError": "core.exceptions",
    "KNeighborsClassifier": "estimators.k_neighbors",
    "KNeighborsRegressor": "estimators.k_neighbors",
    "KernelRegressor": "estimators.kernel_regressor",
    "Lasso": "estimators.lasso",
    "LassoCV": "estimators.lasso_cv",
    "LinearRegression": "estimators.least_squares",
    "LinearRegressor": "estimators.linear_regressor",
    "LinearSVC": "estimators.linear_svc",
    "LinearSVR": "estimators.linear_svr",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.logistic_cv",
    "ModelFileError": "core.exceptions",
    "NearestNeighbors": "estimators.neighbors",
    "NotSeparableError": "core.exceptions",
    "NuSVC": "estimators.svc",
    "NuSVR": "estimators.svr",
    "OneClassSVM": "estimators.one_class",
    "Perceptron": "estimators.perceptron",
    "PolarFeatures": "estimators.preprocessing",
    "Ridge": "estimators.least_squares",
    "SGDClassifier": "estimators.sgd_classifier",
    "SGDRegressor": "estimators.sgd_regressor",
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "TableFeatures": "estimators.preprocessing",
    "TextFeatures": "estimators.preprocessing",
    "ThresholdNetwork": "estimators.threshold_network",
    "TrainedModel": "inference.model",
    "Winnow": "estimators.winnow",
    "animate_updates": "report.boundary",
    "export": "exporters.export",
    "grid_search": "estimators.grid_search",
    "learn": "pipeline.learn",
    "load": "serialization.persistence",
    "plot_boundary": "report.boundary",
    "register_onnx_converters": "exporters.export",
    "regularisation_path": "estimators.path",
    "save": "serialization.persistence",
    "separability": "estimators.separability",
    "train": "pipeline.train",
    "write_report": "report.page",
}
__all__ = [name for name, home in _HOMES.items() if "report" not in home]  # which needs an extra


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
