"""Fast, certified margin learning, from a raw file to a decision.

Each name is imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.core.errors import InputError as InputError
    from widemargin.core.errors import ModelFileError as ModelFileError
    from widemargin.core.errors import NotSeparableError as NotSeparableError
    from widemargin.estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from widemargin.estimators.grid_search import grid_search as grid_search
    from widemargin.estimators.kernel_regressor import KernelRegressor as KernelRegressor
    from widemargin.estimators.linear_regressor import LinearRegressor as LinearRegressor
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.logistic_regression import LogisticRegression as LogisticRegression
    from widemargin.estimators.neighbors import KNeighborsClassifier as KNeighborsClassifier
    from widemargin.estimators.neighbors import KNeighborsRegressor as KNeighborsRegressor
    from widemargin.estimators.neighbors import NearestNeighbors as NearestNeighbors
    from widemargin.estimators.path import regularisation_path as regularisation_path
    from widemargin.estimators.perceptron import Perceptron as Perceptron
    from widemargin.estimators.polar_features import PolarFeatures as PolarFeatures
    from widemargin.estimators.separable import separability as separability
    from widemargin.estimators.sgd import SGDClassifier as SGDClassifier
    from widemargin.estimators.sgd import SGDRegressor as SGDRegressor
    from widemargin.estimators.svc import SVC as SVC
    from widemargin.estimators.svr import SVR as SVR
    from widemargin.estimators.table_features import TableFeatures as TableFeatures
    from widemargin.estimators.text_features import TextFeatures as TextFeatures
    from widemargin.estimators.threshold_network import ThresholdNetwork as ThresholdNetwork
    from widemargin.estimators.winnow import Winnow as Winnow
    from widemargin.report.page import write_report as write_report
    from widemargin.report.plane import animate_updates as animate_updates
    from widemargin.report.plane import plot_boundary as plot_boundary
    from widemargin.workflow.persistence import load as load
    from widemargin.workflow.persistence import save as save
    from widemargin.workflow.streaming import learn as learn
    from widemargin.workflow.trained import TrainedModel as TrainedModel
    from widemargin.workflow.training import train as train

_HOMES = {
    "AdaBoostClassifier": "estimators.adaboost",
    "InputError": "core.errors",
    "KNeighborsClassifier": "estimators.neighbors",
    "KNeighborsRegressor": "estimators.neighbors",
    "KernelRegressor": "estimators.kernel_regressor",
    "LinearRegressor": "estimators.linear_regressor",
    "LinearSVC": "estimators.linear_svc",
    "LogisticRegression": "estimators.logistic_regression",
    "ModelFileError": "core.errors",
    "NearestNeighbors": "estimators.neighbors",
    "NotSeparableError": "core.errors",
    "Perceptron": "estimators.perceptron",
    "PolarFeatures": "estimators.polar_features",
    "SGDClassifier": "estimators.sgd",
    "SGDRegressor": "estimators.sgd",
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "TableFeatures": "estimators.table_features",
    "TextFeatures": "estimators.text_features",
    "ThresholdNetwork": "estimators.threshold_network",
    "TrainedModel": "workflow.trained",
    "Winnow": "estimators.winnow",
    "animate_updates": "report.plane",
    "grid_search": "estimators.grid_search",
    "learn": "workflow.streaming",
    "load": "workflow.persistence",
    "plot_boundary": "report.plane",
    "regularisation_path": "estimators.path",
    "save": "workflow.persistence",
    "separability": "estimators.separable",
    "train": "workflow.training",
    "write_report": "report.page",
}
__all__ = [name for name, home in _HOMES.items() if "report" not in home]  # which needs an extra


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
