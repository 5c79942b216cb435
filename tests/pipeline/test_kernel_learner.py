"""How `train` chooses the kernel SVM's solver. The thresholds are lowered for small data."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import widemargin
from widemargin import train
from widemargin.pipeline import kernel_learner, registry


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(kernel_learner, "MAX_EXACT_ROWS", 1000)
    monkeypatch.setattr(kernel_learner, "_SAMPLE_SIZE", 300)
    monkeypatch.setattr(kernel_learner, "_RANK_SAMPLE_SIZE", 1000)
    monkeypatch.setattr(kernel_learner, "_RANK_LANDMARKS", 100)
    monkeypatch.setitem(
        registry.LEARNERS, "svm", replace(registry.LEARNERS["svm"], auto_max_rows=1000)
    )


def saddle(n_samples=1500, bins=(0,)):
    random = np.random.default_rng(0)
    a, b = random.uniform(-1, 1, (2, n_samples))
    y = a * b + 0.1 * random.standard_normal(n_samples)
    return pl.DataFrame({"a": a, "b": b, "y": np.digitize(y, bins) if bins else y})


@pytest.mark.parametrize("bins", [(0,), (-0.2, 0.2), None])
def test_a_kernel_near_low_rank_is_solved_over_landmarks(bins, tmp_path, caplog):
    rows = saddle(bins=bins)
    with caplog.at_level(logging.INFO, "widemargin"):
        widemargin.save(train(rows, "y", model="svm"), tmp_path / "m.wm")
    model = widemargin.load(tmp_path / "m.wm")
    exact = train(rows, "y", model="svm", parameters={"solver": "smo"})
    assert "over landmarks" in caplog.text
    assert model.training.parameters["solver"] == "low_rank"
    assert model.training.certificate.converged
    assert model.predictor.n_stored_rows < exact.predictor.n_stored_rows
    assert np.mean(np.abs(model.predict(rows) - exact.predict(rows))) < 0.1

    reasons = model.explain(rows[:3])
    assert set(reasons["training_row"].drop_nulls()) <= set(model.predictor.support + 1)


@pytest.mark.parametrize("parameters", [{"gamma": 1000}, {"kernel": "sigmoid", "C": 1, "gamma": 1}])
def test_any_other_kernel_is_solved_exactly(parameters, caplog):
    with caplog.at_level(logging.INFO, "widemargin"):
        model = train(saddle(), "y", model="svm", parameters=parameters)
    assert "solved exactly" in caplog.text
    assert model.training.certificate.kkt_violation <= 1e-3


def test_few_rows_are_solved_exactly():
    assert "solver" not in train(saddle(500), "y", model="svm").training.parameters


def test_auto_tries_the_svm_at_any_size():
    training = train(saddle(), "y", model="auto").training
    assert "svm" in {ranked.learner for ranked in training.ranking}
