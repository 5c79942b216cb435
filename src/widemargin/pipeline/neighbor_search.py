"""Tune the learners that keep their rows, by leaving out one row at a time."""

from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.neighbors.model import candidate_counts
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline.old_search import Search


def search_neighbors(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Judge every k from one query, the largest and so the steadiest first."""
    is_open = "n_neighbors" not in fixed or estimator.n_neighbors == "auto"
    counts = candidate_counts(X.shape[0])[::-1] if is_open else [estimator.n_neighbors]
    model = clone(estimator).set_params(n_neighbors=counts[-1]).fit(X, search.y).model_
    with thread_pool(estimator.n_jobs) as pool:
        for count, answers in zip(
            counts, model.left_out(search.held_out, counts, pool), strict=True
        ):
            search.judge({"n_neighbors": count}, [model.as_scores(answers)])


def search_bandwidth(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """The estimator chooses it, and its predictions without each row's copies are the estimate."""
    model = clone(estimator).fit(X, search.y).model_
    with thread_pool(estimator.n_jobs) as pool:
        means = model.predict(
            X[search.held_out], np.array([model.bandwidth]), pool, leave_out_matches=True
        )
    if np.isnan(means).any():
        raise InputError("Every row has the same features, so there is nothing to learn from.")
    search.judge({"bandwidth": model.bandwidth}, [means])
