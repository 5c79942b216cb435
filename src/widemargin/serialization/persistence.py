"""Save and load trained models and fitted estimators."""

import os
from typing import Any

from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.inference.model import TrainedModel
from widemargin.serialization import container
from widemargin.serialization import file_schema as fs
from widemargin.serialization.migrations import migrate
from widemargin.serialization.trained_model import dump_trained_model, load_trained_model


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Save a model to a file, atomically: a failure leaves ``path`` as it was.

    Parameters
    ----------
    model : TrainedModel or estimator
        What `train` returned, or any fitted widemargin estimator.
    path : str or path

    Raises
    ------
    ModelFileError
        If the model is not fitted, or holds code such as a kernel function.
    """
    if isinstance(model, str | os.PathLike):
        raise ModelFileError("The model comes before the path, as in save(model, path).")
    if isinstance(model, TrainedModel):
        container.write(dump_trained_model(model), path)
    else:
        from widemargin.serialization.estimators import dump_estimator  # imports scikit-learn

        container.write(dump_estimator(model), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Load a model that this or an earlier release saved. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    TrainedModel or estimator
        Whichever was saved.

    Raises
    ------
    ModelFileError
        If the file is missing, damaged, or in the format of a later release.
    """
    saved = read_model_file(path)
    with container.reporting_damage(path):
        if isinstance(saved, fs.TrainedModelFile):
            return load_trained_model(saved)

        from widemargin.serialization.estimators import load_estimator  # imports scikit-learn

        return load_estimator(saved)


def load_trained(path: str | os.PathLike[str]) -> TrainedModel:
    """Load a model from `train` or `learn`, and refuse a bare estimator."""
    model = load(path)
    if not isinstance(model, TrainedModel):
        raise InputError(
            f"{path} holds a bare {type(model).__name__}, which takes arrays and not files. "
            "Use it from Python, or make a model with `widemargin train`."
        )
    return model


def read_model_file(path: str | os.PathLike[str]) -> fs.ModelFile:
    """Return a file of any format version as the structs of the current schema."""
    document, version = container.read(path)
    with container.reporting_damage(path):
        return fs.validate_model(migrate(document, version))
