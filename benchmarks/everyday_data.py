"""The data sets of the everyday benchmark: a spread of shapes, storage types and scalings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale
from xopen import xopen

from benchmarks import data

MAX_TEST_ROWS = 5000


@dataclass(frozen=True)
class Split:
    """Training rows, and every fifth row for testing."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def n_classes(self) -> int:
        return 0 if self.is_regression else len(np.unique(self.y))

    def describe(self) -> str:
        storage = "sparse" if self.is_sparse else self.X.dtype
        classes = f", {self.n_classes} classes" if self.n_classes else ""
        return f"{self.X.shape[0]:,} × {self.X.shape[1]:,} {storage}{classes}"


def _csv(name: str, **options: Any) -> pl.DataFrame:
    with xopen(data.PUBLIC / name, "rb") as file:
        return pl.read_csv(file.read(), infer_schema_length=None, **options)


def _scaled(load: Callable[[], tuple[Any, Any]]) -> tuple[Any, Any]:
    X, y = load()
    return scale(X), y


def _taiwan() -> tuple[Any, Any]:
    table = _csv("credit/UCI_Credit_Card.csv.xz").to_numpy()
    return table[:, 1:-1], table[:, -1].astype(int)


def _california() -> tuple[Any, Any]:
    table = _csv("dense/california_housing.csv.xz").drop("ocean_proximity").drop_nulls()
    target = "median_house_value"
    return table.drop(target).to_numpy(), table[target].to_numpy() / 1e5


def _diabetes() -> tuple[Any, Any]:
    X, y = datasets.load_diabetes(return_X_y=True)
    return scale(X), scale(y)


def _fashion() -> tuple[Any, Any]:
    X, y = data.fashion("t10k")
    return X[:5000], y[:5000]


def _ag_news() -> tuple[Any, Any]:
    labels, titles, texts = _csv("text/ag_news_test.csv.xz", has_header=False)
    return TfidfVectorizer(max_features=20_000).fit_transform(titles + " " + texts), labels


def _a9a() -> tuple[Any, Any]:
    X, y = data.libsvm("a9a.xz")
    return X[:12_500], y[:12_500].astype(int)


def _classes(n_samples: int, n_features: int, n_classes: int, dtype: type = np.float64) -> Any:
    """Generate correlated features, with classes that overlap."""
    random = np.random.default_rng(0)
    y = random.permutation(n_samples * 5 // 4) % n_classes
    n_factors = min(n_features, 40)
    centres = (
        random.standard_normal((n_classes, n_factors)) * np.log(n_classes + 1) / n_factors**0.5
    )
    factors = centres[y] + random.standard_normal((len(y), n_factors))
    X = factors @ random.standard_normal((n_factors, n_features)) / n_factors**0.5
    return (X + 0.3 * random.standard_normal(X.shape)).astype(dtype), y


def _regression(n_samples: int, n_features: int, dtype: type = np.float64) -> tuple[Any, Any]:
    X, y = datasets.make_regression(n_samples * 5 // 4, n_features, noise=30, random_state=0)
    return X.astype(dtype), y / y.std()


def _sparse_regression() -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X, _ = data.generate_documents(12_500, random, random, 20_000)
    y = scale(X @ (random.standard_normal(20_000) * (random.random(20_000) < 0.02)))
    return X, y + 0.5 * random.standard_normal(len(y))


_cancer = partial(datasets.load_breast_cancer, return_X_y=True)

SETS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "tiny": partial(_classes, 200, 5, 2),
    "cancer-raw": _cancer,
    "cancer": partial(_scaled, _cancer),
    "digits-raw": partial(datasets.load_digits, return_X_y=True),
    "letter": data.letter,
    "taiwan-raw": _taiwan,
    "taiwan": partial(_scaled, _taiwan),
    "fashion": _fashion,
    "a9a": _a9a,
    "ag-news": _ag_news,
    "100-classes": partial(_classes, 6000, 40, 100),
    "300-classes": partial(_classes, 6000, 40, 300),
    "wide": partial(_classes, 200, 10_000, 5),
    "tall": partial(_classes, 500_000, 50, 2, np.float32),
    "diabetes": _diabetes,
    "california-raw": _california,
    "california": partial(_scaled, _california),
    "wide-regression": partial(_regression, 200, 5000),
    "tall-regression": partial(_regression, 200_000, 100),
    "float32-regression": partial(_regression, 5000, 300, np.float32),
    "sparse-regression": _sparse_regression,
}
"""Generated are tiny, wide, tall, and those named after their classes or as a regression."""


@cache
def load(name: str) -> Split:
    X, y = SETS[name]()
    X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else csr_array(X)
    if not isinstance(X, np.ndarray):
        X.sort_indices()
    y = np.asarray(y)
    rows = np.arange(len(y))
    train = rows[rows % 5 != 4]
    test = rows[4::5][:MAX_TEST_ROWS]
    return Split(X[train], y[train], X[test], y[test])
