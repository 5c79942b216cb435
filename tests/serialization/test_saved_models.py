"""Files of each released format must open, whole, in every later release.

Run this file as a script to add the files of a new format. Never change the old ones.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import widemargin
from widemargin.serialization.model_file import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")

# Made up, by formulas that no library's version can change.
NUMBERS = np.sin(np.arange(36 * 3.0) ** 2).reshape(36, 3)
CLASSES = np.arange(36) % 3
NUMBERS[:, 0] += CLASSES
TABLE = pl.DataFrame(
    {
        "size": pl.Series(NUMBERS[:, 0]).scatter(5, None),
        "colour": [["red", "blue", "red", None][k % 4] for k in range(36)],
        "note": [f"this one is of kind {k % 3} or {k % 2}" for k in range(36)],
        "kind": [["low", "middle", "high"][k] for k in CLASSES],
        "topics": [["a", "a,b", "b"][k] for k in CLASSES],
    }
)
LEARNERS = ["linear-svm", "svm", "sgd", "winnow", "network", "adaboost", "knn"]


def outputs(model):
    if isinstance(model, widemargin.TrainedModel):
        return (
            model.predict(TABLE) if model.task.name == "regression" else model.predict_proba(TABLE)
        )
    if isinstance(model, widemargin.NearestNeighbors):
        return model.kneighbors(NUMBERS)[0]
    methods = (getattr(model, name, None) for name in ("decision_function", "predict", "transform"))
    return next(filter(None, methods))(NUMBERS)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.wm")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_it_opens_and_predicts_as_it_did(path):
    expected = json.loads(path.with_name("outputs.json").read_text())[path.stem]
    assert_allclose(outputs(widemargin.load(path))[:4], expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/learnt.wm")))
def test_a_stream_goes_on(path, tmp_path):
    (tmp_path / "model.wm").write_bytes(path.read_bytes())
    assert widemargin.learn(tmp_path / "model.wm", TABLE).accuracy > 0.9


def test_the_current_format_has_its_files():
    assert (SAVED / str(FORMAT_VERSION)).is_dir()


if __name__ == "__main__":
    folder = SAVED / str(FORMAT_VERSION)
    folder.mkdir(parents=True)
    models = {name: widemargin.train(TABLE, "kind", model=name) for name in LEARNERS}
    models |= {target: widemargin.train(TABLE, target) for target in ("size", "topics")}
    for name in set(widemargin.__all__) - {"TableFeatures", "TextFeatures"}:
        if hasattr(kind := getattr(widemargin, name), "fit"):
            models[name] = kind().fit(NUMBERS, CLASSES)
    widemargin.learn(folder / "learnt.wm", TABLE, "kind", bits=7)
    models["learnt"] = widemargin.load(folder / "learnt.wm")
    for name, model in models.items():
        widemargin.save(model, folder / f"{name}.wm")
    results = {name: outputs(models[name])[:4].tolist() for name in sorted(models)}
    (folder / "outputs.json").write_text(json.dumps(results) + "\n")
