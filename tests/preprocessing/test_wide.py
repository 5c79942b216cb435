"""Columns are handled a stack at a time. None may depend on its neighbours, or on the stacks."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, random_array

from widemargin import load, save, train
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training
from widemargin.pipeline import learners
from widemargin.preprocessing import stacking
from widemargin.preprocessing.scaling import fit_scaling
from widemargin.preprocessing.table_fit import fit_table

N_ROWS = 60


@pytest.fixture
def cells():
    """Columns of many kinds as a file spells them, each with and without missing values."""
    random = np.random.default_rng(0)
    x = random.normal(size=N_ROWS)
    kinds = [
        x.round(2),
        np.exp(5 * x).round(3),
        random.integers(0, 3, N_ROWS),
        np.where(x > 1.5, 9999999, x.round(1)),
        np.full(N_ROWS, 7),
        random.choice(["a", "B", "b", "c."], N_ROWS),
        random.choice(["007", "x8", "x"], N_ROWS),
        np.where(x > 0, "True", "false"),
        np.where(x > 0.5, "undisclosed", x.round(3).astype(str)),
        random.integers(10**17, 10**18, N_ROWS),
        [f"{30 * value:.1f}%" for value in x],
        [f"{1e5 * abs(value):,.2f}" for value in x],
        [f"{300 * value:.0f} km" for value in x],
    ]
    columns = [random.permutation(np.array(kind, str)) for kind in kinds]
    for marker in ("NA", "nan"):
        columns += [np.where(np.arange(N_ROWS) % 7, c, marker) for c in columns[: len(kinds)]]
    frame = pl.DataFrame({f"c{position}": column for position, column in enumerate(columns)})
    return frame.with_columns(leak=pl.Series(x).cast(pl.String), y=np.where(x > 0, "yes", "no"))


def dense(X):
    return csr_array(X).toarray()


def test_a_column_is_read_as_it_is_alone(cells):
    schema, batch = read_training(cells, ColumnRoles("y"))
    for column in schema.columns[:-1]:
        alone, own = read_training(cells[column.name, "y"], ColumnRoles("y"))
        assert alone.columns[0] == column
        assert own.inputs.equals(batch.inputs[own.columns])


@pytest.mark.parametrize("numbers", ["ramps", "scaled", "raw"])
def test_a_column_is_encoded_as_it_is_alone(cells, numbers):
    frame = read_training(cells, ColumnRoles("y"))[1].inputs
    moved = frame.with_columns(pl.col(pl.Float64) * 3 - 1)
    encoder, _ = fit_table(frame, numbers=numbers, extrapolate=True)
    features = dense(encoder.transform(moved))
    unseen = encoder.count_unseen(moved, features)
    for term, name in enumerate(encoder.columns):
        alone, _ = fit_table(frame[[name]], numbers=numbers, extrapolate=True)
        own = dense(alone.transform(moved))
        np.testing.assert_allclose(features[:, encoder.features_of(term)], own, 1e-6, 1e-6)
        assert alone.count_unseen(moved, own) == {
            key: count for key, count in unseen.items() if key.column == name
        }


@pytest.mark.parametrize("model", ["linear-svm", "adaboost"])
def test_the_size_of_a_stack_changes_nothing(cells, model, monkeypatch, tmp_path):
    cells.write_csv(path := tmp_path / "wide.csv")
    results = []
    for n_cells in (1, 4 * N_ROWS, 2**15):
        monkeypatch.setattr(stacking, "_BLOCK_CELLS", n_cells)
        save(train(path, "y", model=model), tmp_path / "model.wm")
        trained = load(tmp_path / "model.wm")
        assert trained.training.leaky_columns == ("leak",)
        saved = (tmp_path / "model.wm").read_bytes()
        results.append((saved, trained.explain(path).rows(), trained.explain().rows()))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("density", [0.02, 0.3, 1])
def test_a_sparse_column_is_scaled_as_it_is_alone(density):
    random = np.random.default_rng(0)
    X = random_array((1000, 30), density=density, format="csr", rng=random)
    X.data = np.exp(3 * random.normal(size=X.nnz)) * random.choice([1, 1, -1], X.nnz)
    scaled = dense(fit_scaling(X).transform(X))
    for column in range(X.shape[1]):
        alone = X[:, [column]]
        np.testing.assert_array_equal(
            scaled[:, [column]], dense(fit_scaling(alone).transform(alone))
        )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("model", ["logistic", "linear-regression"])
def test_wide_rows_are_tuned_as_well_in_their_span(model, fit_intercept, monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 30))
    y = X[:, :10].sum(axis=1)
    frame = pl.DataFrame(X).with_columns(y=y > 0 if model == "logistic" else y)
    parameters = {"C": 0.1, "tol": 1e-12, "fit_intercept": fit_intercept}
    monkeypatch.setattr(learners.LinearLearner, "tuning_tol", 1e-12)
    (in_span,) = train(frame, "y", model=model, parameters=parameters).training.trials
    monkeypatch.setattr(learners, "is_worthwhile", lambda *_: False)
    (as_given,) = train(frame, "y", model=model, parameters=parameters).training.trials
    assert in_span.loss == pytest.approx(as_given.loss, rel=1e-4)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_rows_are_sampled_without_a_query(memory, tmp_path, monkeypatch):
    """Polars plans such a query column by column, which takes longer than all the rest."""
    X = np.random.default_rng(0).normal(size=(200, 600)).round(2)
    pl.DataFrame(X).with_columns(y=X[:, :9].sum(axis=1) > 0).write_csv(tmp_path / "wide.csv")
    gathered = []
    monkeypatch.setattr(pl.LazyFrame, "gather_every", lambda frame, *_: gathered.append(frame))
    train(tmp_path / "wide.csv", "y", memory=memory, model="logistic", parameters={"C": 1})
    assert not gathered
