"""Fast, certified margin learning, from a raw file to a decision.

Each name is imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.core.errors import InputError as InputError
    from widemargin.core.errors import ModelFileError as ModelFileError
    from widemargin.core.errors import NotSeparableError as NotSeparableError
    from widemargin.estimators.grid_search import grid_search as grid_search
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.svc import SVC as SVC
    from widemargin.estimators.svr import SVR as SVR
    from widemargin.estimators.table_features import TableFeatures as TableFeatures
    from widemargin.estimators.text_features import TextFeatures as TextFeatures
    from widemargin.workflow.persistence import load as load
    from widemargin.workflow.persistence import save as save
    from widemargin.workflow.trained import TrainedModel as TrainedModel
    from widemargin.workflow.training import train as train

_HOMES = {
    "InputError": "core.errors",
    "LinearSVC": "estimators.linear_svc",
    "ModelFileError": "core.errors",
    "NotSeparableError": "core.errors",
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "TableFeatures": "estimators.table_features",
    "TextFeatures": "estimators.text_features",
    "TrainedModel": "workflow.trained",
    "grid_search": "estimators.grid_search",
    "load": "workflow.persistence",
    "save": "workflow.persistence",
    "train": "workflow.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
