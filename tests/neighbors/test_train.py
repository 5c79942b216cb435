"""The models that store their training rows, through `train` and the command line."""

import polars as pl
import pytest
from numpy.testing import assert_array_equal

from widemargin import load, train
from widemargin.cli.main import run


@pytest.mark.parametrize(
    ("model", "target"), [("knn", "outcome"), ("knn", "risk"), ("kernel-regression", "risk")]
)
def test_train_tunes_saves_and_says_that_it_stores_the_rows(loans, tmp_path, capsys, model, target):
    # The targets have no noise and level off, so no test row needs luck or extrapolation.
    risk = pl.col("debt").clip(upper_bound=50) + 20 * (pl.col("home") == "rent")
    outcome = pl.when(risk > 30).then(pl.lit("bad")).otherwise(pl.lit("good"))
    table = loans.with_columns(risk=risk, outcome=outcome).select("debt", "home", target)
    training = table[:200]
    training.write_csv(tmp_path / "rows.csv")

    command = ["train", str(tmp_path / "rows.csv"), "--target", target, "--model", model]
    assert run([*command, "-o", str(tmp_path / "model.wm")]) == 0
    assert "200 training rows" in capsys.readouterr().err

    saved = load(tmp_path / "model.wm")
    assert_array_equal(saved.predict(table), train(training, target, model=model).predict(table))
    metrics = saved.evaluate(table[200:])
    if target == "outcome":
        assert metrics.accuracy > 0.85
    else:
        assert metrics.rmse < 0.3 * metrics.baseline_rmse
