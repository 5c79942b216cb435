"""From the perceptron to the kernel SVM, in plots.

The points are made up. Usage: python examples/textbook_tour.py FOLDER
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs, make_circles
from sklearn.pipeline import make_pipeline

import widemargin as wm

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
figure, grid = plt.subplots(2, 4, figsize=(16, 8), layout="constrained")
panels = iter(grid.ravel())


def show(title: str, model: BaseEstimator, X: np.ndarray, y: np.ndarray) -> None:
    wm.plot_boundary(model.fit(X, y), X, y, ax=next(panels)).set_title(title)


# If a hyperplane separates the classes, the perceptron finds one, within Novikoff's bound.
X, y = make_blobs(40, centers=[(-1, 1), (2, 3)], cluster_std=0.7, random_state=1)
perceptron = wm.Perceptron(shuffle=False, keep="last")
show("The perceptron stops at any separator", perceptron, X, y)
print(perceptron.certificate_, wm.separability(X, y), sep="\n")
wm.animate_updates(perceptron, X, y).save(folder / "perceptron.gif", writer="pillow", dpi=60)

# The SVM maximises the margin. A finite C allows a wider one, at a cost for each violation.
show("The widest margin", wm.SVC(kernel="linear", C=np.inf), X, y)
X, y = make_blobs(60, centers=[(-1, 1), (2, 3)], cluster_std=1.5, random_state=1)
soft = wm.LinearSVC(loss="hinge", C=0.3)
show("A soft margin", soft, X, y)
print(soft.certificate_)

# No hyperplane separates rings, unless the features are transformed or a kernel is used.
X, y = make_circles(80, noise=0.08, factor=0.4, random_state=0)
show("Linear in polar features", make_pipeline(wm.PolarFeatures(), wm.LinearSVC(C=10)), X, y)
show("The RBF kernel", wm.SVC(C=10), X, y)
show("AdaBoost's stumps", wm.AdaBoostClassifier(), X, y)

# A penalty is also a constraint. The loss contours meet the L1 ball at a corner: a zero weight.
random = np.random.default_rng(0)
X = random.standard_normal((50, 2))
y = X @ [2, 0.5] + 0.3 * random.standard_normal(50)
w1, w2 = np.meshgrid(np.linspace(-1.5, 3, 300), np.linspace(-1.5, 3, 300))
weights = np.stack([w1, w2], axis=-1)
losses = ((weights @ X.T - y) ** 2).sum(axis=-1)
for order, l1_ratio, title in [(2, 0, "L2: smaller weights"), (1, 1, "L1: zero weights")]:
    w = wm.LinearRegressor(C=0.01, l1_ratio=l1_ratio, fit_intercept=False).fit(X, y).coef_
    ax = next(panels)
    norms = np.linalg.norm(weights, order, axis=-1)
    ax.contourf(w1, w2, norms, [0, np.linalg.norm(w, order)], alpha=0.3)
    ax.contour(w1, w2, losses, ((X @ w - y) ** 2).sum() * np.array([0.2, 0.5, 1]), colors="grey")
    ax.plot(*w, "ko")
    ax.set(title=title, xlabel="w₁", ylabel="w₂", aspect="equal")
    print(title, w.round(3))

figure.savefig(folder / "tour.png", dpi=80)
