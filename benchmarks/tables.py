"""The default `train` on five tables, against InterpretML's EBM and LightGBM.

The EBM runs at its defaults. So does LightGBM, but for its number of rounds, which five-fold
cross-validation chooses. Each starts from a frame in memory, and its time includes all its tuning.
The test rows are Adult's official ones, and otherwise every fifth row. The EBM takes minutes on
Give Me Some Credit and California, so it runs on those only if they are named.

    python -m benchmarks.tables German Adult    # only those tables
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark
from widemargin.core.types import Floats
from widemargin.numerics.threads import count_workers

TARGET = "target"
MAX_ROUNDS = 5000
PATIENCE = 50
WARM_UP_ROWS = 200
SLOW_FOR_EBM = "Give Me Some Credit", "California"

Predict = Callable[[pd.DataFrame], Floats]
"""Returns the probability of the class 1, or the predicted number."""


@dataclass(frozen=True)
class Table:
    """Training and test rows. `TARGET` holds 0 and 1, or numbers to predict."""

    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def is_regression(self) -> bool:
        return self.train[TARGET].nunique() > 2


def _split(frame: pd.DataFrame, is_test: Any = None) -> Table:
    strings = frame.select_dtypes(exclude="number").columns
    frame = frame.astype(dict.fromkeys(strings, "category"))
    is_test = np.arange(len(frame)) % 5 == 4 if is_test is None else is_test
    return Table(frame[~is_test], frame[is_test])


def _read(name: str, target: str, **options: Any) -> Table:
    frame = pd.read_csv(data.PUBLIC / name, **options).rename(columns={target: TARGET})
    if frame[TARGET].nunique() == 2:
        frame[TARGET] -= frame[TARGET].min()
    return _split(frame)


def _adult() -> Table:
    names = [*(f"x{column}" for column in range(1, 15)), TARGET]
    read = partial(pd.read_csv, names=names, skipinitialspace=True)
    train = read(data.PUBLIC / "credit" / "adult.data.xz")
    test = read(data.PUBLIC / "credit" / "adult.test.xz", skiprows=1)
    frame = pd.concat([train, test], ignore_index=True)
    frame[TARGET] = frame[TARGET].str.startswith(">").astype(int)
    return _split(frame, np.arange(len(frame)) >= len(train))


TABLES: dict[str, Callable[[], Table]] = {
    "German": partial(_read, "credit/german_credit.csv", "default"),
    "Taiwan": partial(
        _read, "credit/UCI_Credit_Card.csv.xz", "default.payment.next.month", index_col=0
    ),
    "Adult": _adult,
    "Give Me Some Credit": partial(
        _read, "credit/cs-training.csv.xz", "SeriousDlqin2yrs", index_col=0
    ),
    "California": partial(_read, "dense/california_housing.csv.xz", "median_house_value"),
}


def _fit_widemargin(table: Table) -> Predict:
    model = widemargin.train(table.train, TARGET)
    return model.predict if table.is_regression else lambda X: model.predict_proba(X)[:, 1]


def _fit_ebm(table: Table) -> Predict:
    kind = ExplainableBoostingRegressor if table.is_regression else ExplainableBoostingClassifier
    # Its default leaves one core idle.
    model = kind(n_jobs=count_workers(None))
    model.fit(table.train.drop(columns=TARGET), table.train[TARGET])
    return model.predict if table.is_regression else lambda X: model.predict_proba(X)[:, 1]


def _fit_lightgbm(table: Table) -> Predict:
    parameters = {
        "objective": "regression" if table.is_regression else "binary",
        "num_threads": count_workers(None),
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(table.train.drop(columns=TARGET), table.train[TARGET])
    history = lightgbm.cv(
        parameters,
        rows,
        MAX_ROUNDS,
        stratified=not table.is_regression,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    n_rounds = len(next(iter(history.values())))
    return lightgbm.train(parameters, rows, n_rounds).predict


def _judge(table: Table, predict: Predict) -> tuple[str, bool]:
    predicted = predict(table.test.drop(columns=TARGET))
    if table.is_regression:
        return f"RMSE {root_mean_squared_error(table.test[TARGET], predicted):,.0f}", True
    return f"ROC AUC {roc_auc_score(table.test[TARGET], predicted):.4f}", True


def run(*names: str) -> None:
    fits = {"widemargin": _fit_widemargin, "EBM": _fit_ebm, "LightGBM": _fit_lightgbm}
    for name in names or TABLES:
        table = TABLES[name]()
        small = Table(table.train.sample(WARM_UP_ROWS, random_state=0), table.test)
        contenders = [
            Contender(
                peer,
                lambda _, fit=fit, table=table: fit(table),
                # A few rows would not reach all of our compiled code.
                warm_up=None if fit is _fit_widemargin else partial(fit, small),
            )
            for peer, fit in fits.items()
            if fit is not _fit_ebm or name in names or name not in SLOW_FOR_EBM
        ]
        title = f"{name}, {len(table.train):,} × {table.train.shape[1] - 1}"
        benchmark(title, contenders, partial(_judge, table), 3)


if __name__ == "__main__":
    run(*sys.argv[1:])
