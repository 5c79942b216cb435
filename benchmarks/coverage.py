"""How often the interval that `train` prints covers the score on new rows, over 20 seeds.

The rows are generated: 400 independent ones, as they are and in four dependent forms. "Against
clean" is the model's accuracy on new rows, less that of a model trained on the independent rows.
"""

import logging
import sys
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

import widemargin

N_SEEDS = 20
N_SAMPLES = 400
N_FEATURES = 6


def generate(n_samples: int, random: np.random.Generator) -> pl.DataFrame:
    X = random.standard_normal((n_samples, N_FEATURES))
    log_odds = 1.2 * X[:, 0] - X[:, 1] + 0.7 * X[:, 2] * X[:, 3] - 1.5
    return pl.DataFrame(X).with_columns(y=(log_odds > random.logistic(size=n_samples)).astype(int))


def near_copies(rows: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    repeated = pl.concat([rows.with_row_index("customer_id")] * 4)
    names = rows.drop("y").columns
    return repeated.with_columns(pl.col(n) + random.normal(0, 0.05, len(repeated)) for n in names)


FORMS: dict[str, Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]] = {
    "Clean": lambda rows, _: rows,
    "Three copies": lambda rows, _: pl.concat([rows] * 3),
    "Oversampled": lambda rows, random: pl.concat(
        [rows, rows.filter(y=1)[random.integers(0, rows["y"].sum(), len(rows))]]
    ),
    "Groups with an id": near_copies,
    "Groups without": lambda rows, random: near_copies(rows, random).drop("customer_id"),
}


def run(models: Sequence[str] = ("linear-svm", "svm", "knn", "adaboost")) -> None:
    logging.getLogger("widemargin").setLevel(logging.ERROR)
    print("\n### Coverage of the 95% intervals\n")
    print("| Model | Rows | Accuracy covered | AUC covered | Accuracy, AUC against clean |")
    print("| --- | --- | --- | --- | --- |")
    for model in models:
        results = {form: [] for form in FORMS}
        for seed in range(N_SEEDS):
            random = np.random.default_rng(seed)
            rows = generate(N_SAMPLES, random)
            new_rows = generate(5000, random)
            for form, change in FORMS.items():
                trained = widemargin.train(change(rows, random), "y", model=model)
                estimate = trained.training.estimate
                true = trained.evaluate(new_rows)
                covered = [
                    low <= score <= high
                    for score, (low, high) in [
                        (true.accuracy, estimate.accuracy_interval),
                        (true.roc_auc, estimate.roc_auc_interval),
                    ]
                ]
                results[form].append([*covered, true.accuracy, true.roc_auc])
        clean = np.mean(results["Clean"], axis=0)
        for form, table in results.items():
            counts = np.sum(table, axis=0)[:2].astype(int)
            gains = (np.mean(table, axis=0) - clean)[2:]
            against = f"{gains[0]:+.3f}, {gains[1]:+.3f}"
            print(f"| {model} | {form} | {counts[0]} | {counts[1]} | {against} |", flush=True)


if __name__ == "__main__":
    run(sys.argv[1:])
