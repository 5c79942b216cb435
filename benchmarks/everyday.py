"""Each estimator at its defaults and common settings, against scikit-learn's, on a grid of shapes.

Both run at their default tolerances, and our times include the certificate. scikit-learn gets the
better of one thread and all cores, and 3,000 iterations so that it converges. A cell counts as won
only if our objective, or for a learner without one our test score, is as good. For neighbours, the
"fit" includes one prediction, since either library may put off its work until then.

    python -m benchmarks.everyday 'SVC.*digits'    # the cells whose "setting data" match
"""

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn import ensemble, linear_model, neighbors, svm
from threadpoolctl import threadpool_limits

import widemargin as wm
from benchmarks.everyday_data import SETS, Split, load

MAX_ITER = 3000
MAX_EXCESS = 1e-3
"""How far our objective may be above the peer's."""
SECONDS_PER_TIMING = 0.25

Objective = Callable[[Any, Split], float]


@dataclass(frozen=True)
class Setting:
    """Two estimators that do the same job, each made for a data set."""

    name: str
    ours: Callable[[Split], Any]
    peer: Callable[[Split], Any]
    applies: Callable[[str, Split], bool]
    objective: Objective | None = None
    is_lazy: bool = False


def _same(name: str, module: Any, applies: Any, objective: Any = None, **params: Any) -> Setting:
    """Return the setting of a class that both libraries have."""
    peer = getattr(module, name)
    extra = {"max_iter": MAX_ITER} if objective and "max_iter" in peer().get_params() else {}
    if "random_state" in peer().get_params():
        extra["random_state"] = 0
    if params.get("l1_ratio") == 1:
        extra["solver"] = "liblinear"
    arguments = ", ".join(f"{key}={value!r}" for key, value in params.items())
    return Setting(
        f"{name}({arguments})",
        lambda _: getattr(wm, name)(**params),
        lambda _: peer(**params, **extra),
        applies,
        objective,
        is_lazy=module is neighbors,
    )


def _penalised(name: str) -> Setting:
    """Return the lasso or the elastic net, at a twentieth of the alpha that zeroes the lasso."""
    return Setting(
        name,
        lambda split: getattr(wm, name)(max_alpha(split.X, split.y) / 20),
        lambda split: getattr(linear_model, name)(
            max_alpha(split.X, split.y) / 20, max_iter=MAX_ITER
        ),
        _regression,
        _elastic_net,
    )


def max_alpha(X: Any, y: np.ndarray) -> float:
    """Return the least alpha at which the lasso has no coefficients."""
    return float(np.abs(X.T @ (y - y.mean())).max() / len(y))


def _penalty(model: Any, l1_ratio: float) -> float:
    coef = np.asarray(model.coef_, np.float64)
    return l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.vdot(coef, coef) / 2


def _scores(model: Any, split: Split) -> np.ndarray:
    return split.X @ np.atleast_2d(model.coef_).astype(np.float64).T + model.intercept_


def _errors(model: Any, split: Split) -> np.ndarray:
    return np.abs(_scores(model, split)[:, 0] - split.y)


def _ridge(model: Any, split: Split) -> float:
    """Return the objective. An error below a millionth of the targets' counts as an exact fit."""
    risk = max((_errors(model, split) ** 2).sum(), 1e-12 * split.y @ split.y)
    return risk + 2 * getattr(model, "alpha", 0) * _penalty(model, 0)


def _elastic_net(model: Any, split: Split) -> float:
    return (_errors(model, split) ** 2).mean() / 2 + model.alpha * _penalty(model, model.l1_ratio)


def _epsilon_insensitive(model: Any, split: Split) -> float:
    excess = np.maximum(_errors(model, split) - model.epsilon, 0)
    return model.C * (excess ** (2 if "squared" in model.loss else 1)).sum() + _penalty(model, 0)


def _log_loss(model: Any, split: Split) -> float:
    scores = _scores(model, split)
    scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    own = scores[np.arange(len(scores)), model.classes_.searchsorted(split.y)]
    return model.C * (logsumexp(scores, axis=1) - own).sum() + _penalty(model, model.l1_ratio or 0)


def _hinge(model: Any, split: Split) -> float:
    scores = _scores(model, split)
    signs = np.where(split.y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    losses = np.maximum(0, 1 - signs * scores) ** (1 if model.loss == "hinge" else 2)
    return model.C * losses.sum() + _penalty(model, 0)


def _one_class_dual(model: Any, _: Split) -> float:
    return (model.dual_coef_ @ model.score_samples(model.support_vectors_)).item() / 2


def _classes(_: str, split: Split) -> bool:
    return not split.is_regression


def _binary(_: str, split: Split) -> bool:
    return split.n_classes == 2


def _regression(_: str, split: Split) -> bool:
    return split.is_regression


def _among(*names: str) -> Callable[[str, Split], bool]:
    return lambda name, _: name in names


def _without(applies: Callable[[str, Split], bool], *names: str) -> Callable[[str, Split], bool]:
    """Leave out the sets on which scikit-learn takes minutes, or fails to converge."""
    return lambda name, split: name not in names and applies(name, split)


_SMALL = "tiny", "cancer", "digits-raw", "ag-news", "wide"
_KERNEL_REGRESSION = _among("diabetes", "california", "wide-regression", "float32-regression")
SETTINGS = [
    _same("LogisticRegression", linear_model, _classes, _log_loss),
    _same("LogisticRegression", linear_model, _among(*_SMALL, "taiwan"), _log_loss, C=100),
    _same("LogisticRegression", linear_model, _binary, _log_loss, l1_ratio=1),
    _same("LinearSVC", svm, _without(_classes, "fashion"), _hinge),
    _same("LinearSVC", svm, _among(*_SMALL, "letter", "a9a"), _hinge, loss="hinge"),
    _same("SVC", svm, _without(_classes, "tall", "taiwan-raw", "taiwan")),
    _same("SVC", svm, _among(*_SMALL, "letter", "fashion", "100-classes"), kernel="linear"),
    _same("SVC", svm, _among("tiny", "cancer", "digits-raw", "letter"), kernel="poly"),
    _same("SVC", svm, _among("tiny", "cancer", "digits-raw", "a9a"), C=100),
    _same("SVC", svm, _among("tiny", "cancer", "digits-raw", "wide"), probability=True),
    _same("NuSVC", svm, _among(*_SMALL, "letter", "100-classes")),
    _same("SVR", svm, _KERNEL_REGRESSION),
    _same("NuSVR", svm, _KERNEL_REGRESSION),
    Setting(
        "OneClassSVM()",
        lambda _: wm.OneClassSVM(),
        lambda _: svm.OneClassSVM(),
        _among(*_SMALL, "fashion", "a9a"),
        _one_class_dual,
    ),
    _same("LinearSVR", svm, _without(_regression, "tall-regression"), _epsilon_insensitive),
    _same(
        "LinearSVR",
        svm,
        _among("diabetes", "california", "sparse-regression"),
        _epsilon_insensitive,
        loss="squared_epsilon_insensitive",
        epsilon=0.1,
    ),
    _same("LinearRegression", linear_model, _regression, _ridge),
    _same("Ridge", linear_model, _regression, _ridge),
    _penalised("Lasso"),
    _penalised("ElasticNet"),
    _same("LassoCV", linear_model, _without(_regression, "sparse-regression")),
    _same(
        "LogisticRegressionCV",
        linear_model,
        _among("tiny", "cancer", "digits-raw", "taiwan", "a9a"),
    ),
    _same("SGDClassifier", linear_model, _without(_classes, "fashion", "300-classes")),
    _same("SGDRegressor", linear_model, _without(_regression, "california-raw")),
    _same("Perceptron", linear_model, _without(_classes, "300-classes")),
    _same("AdaBoostClassifier", ensemble, _among(*_SMALL, "letter", "taiwan-raw", "a9a")),
    _same("KNeighborsClassifier", neighbors, _classes),
    _same("KNeighborsClassifier", neighbors, _among("ag-news", "fashion"), metric="cosine"),
    _same("KNeighborsRegressor", neighbors, _without(_regression, "tall-regression")),
]


@dataclass(frozen=True)
class Cell:
    name: str
    fit_seconds: tuple[float, float]
    predict_seconds: tuple[float, float]
    one_row_seconds: tuple[float, float]
    quality: str
    is_as_good: bool

    @property
    def fit_ratio(self) -> float:
        return self.fit_seconds[1] / self.fit_seconds[0]

    @property
    def predict_ratio(self) -> float:
        return self.predict_seconds[1] / self.predict_seconds[0]

    @property
    def one_row_ratio(self) -> float:
        return self.one_row_seconds[1] / self.one_row_seconds[0]


def run(pattern: str = "") -> None:
    warnings.simplefilter("ignore")
    print("\n### Everyday fits: scikit-learn's time over ours\n")
    print("| Setting and data | Fit | Our ms | Predict | Our ms | One row | Quality |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    cells = []
    for cell in _cells(re.compile(pattern)):
        cells.append(cell)
        remark = "" if cell.is_as_good else ": **not enough**"
        print(
            f"| {cell.name} | {_ratio(cell.fit_ratio)} | {1000 * cell.fit_seconds[0]:.3g} "
            f"| {_ratio(cell.predict_ratio)} | {1000 * cell.predict_seconds[0]:.3g} "
            f"| {_ratio(cell.one_row_ratio)} | {cell.quality}{remark} |",
            flush=True,
        )
    for title, ratios in [
        ("Fits", {cell.name: cell.fit_ratio for cell in cells}),
        ("Predictions", {cell.name: cell.predict_ratio for cell in cells}),
        ("One row", {cell.name: cell.one_row_ratio for cell in cells}),
    ]:
        worst = min(ratios, key=ratios.__getitem__)
        print(
            f"\n{title}: geometric mean {geometric_mean(ratios.values()):.2f}× over {len(ratios)} "
            f"cells; {sum(ratio < 1 for ratio in ratios.values())} slower; the worst is {worst}, "
            f"{ratios[worst]:.2f}×."
        )
    print(f"\nCells of lower quality: {sum(not cell.is_as_good for cell in cells)}.")


def _cells(pattern: re.Pattern[str]) -> Iterator[Cell]:
    for setting in SETTINGS:
        for name in SETS:
            if pattern.search(f"{setting.name} {name}") and setting.applies(name, load(name)):
                yield _measure(setting, name, load(name))


def _measure(setting: Setting, name: str, split: Split) -> Cell:
    models = setting.ours(split), setting.peer(split)

    def fit(model: Any) -> None:
        model.fit(split.X, split.y)
        if setting.is_lazy:
            model.predict(split.X_test)

    fit_seconds = _time_both(fit, *models)
    predict_seconds = _time_both(lambda model: model.predict(split.X_test), *models)
    first_row = split.X_test[:1]
    one_row = _time_both(lambda model: model.predict(first_row), *models)
    if setting.objective:
        ours, theirs = (setting.objective(model, split) for model in models)
        quality = f"objective {ours / theirs - 1:+.2%}"
        is_as_good = ours <= theirs * (1 + MAX_EXCESS)
    else:
        ours, theirs = (model.score(split.X_test, split.y_test) for model in models)
        quality = f"score {ours:.3f}, theirs {theirs:.3f}"
        # Within the standard error of a test score.
        is_as_good = ours >= theirs - 0.5 / len(split.y_test) ** 0.5
    return Cell(
        f"{setting.name} {name}", fit_seconds, predict_seconds, one_row, quality, is_as_good
    )


def _time_both(job: Callable[[Any], object], ours: Any, peer: Any) -> tuple[float, float]:
    """Return the median times. Our first run is not timed, since it may compile."""
    job(ours)
    our_seconds = _median_seconds(partial(job, ours))
    peer_times = [_median_seconds(partial(job, peer))]
    # The peer's long fits are in LIBSVM, LIBLINEAR and Cython, which use one thread anyway.
    if peer_times[0] < 2 or isinstance(peer, linear_model.LogisticRegression):
        with threadpool_limits(1):
            peer_times.append(_median_seconds(partial(job, peer)))
    if hasattr(peer, "kneighbors"):
        peer_times.append(_median_seconds(partial(job, peer.set_params(n_jobs=-1))))
        peer.set_params(n_jobs=None)
    return our_seconds, min(peer_times)


def _median_seconds(job: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_PER_TIMING and len(times) < 25:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return median(times)


def _ratio(ratio: float) -> str:
    return f"**{ratio:.2f}×**" if ratio < 1 else f"{ratio:.1f}×"


if __name__ == "__main__":
    run(*sys.argv[1:])
