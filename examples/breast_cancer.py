"""Write the Wisconsin breast cancer table (Wolberg, Street and Mangasarian) as two CSV files.

scikit-learn ships the data. Every fifth row goes to test.csv, and the rest to train.csv.
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.datasets import load_breast_cancer

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

data = load_breast_cancer()
table = pl.DataFrame(data.data, data.feature_names.tolist())
table = table.with_columns(diagnosis=data.target_names[data.target])
is_test = pl.int_range(pl.len()) % 5 == 4
table.filter(~is_test).write_csv(folder / "train.csv")
table.filter(is_test).write_csv(folder / "test.csv")
