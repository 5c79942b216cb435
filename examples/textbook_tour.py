"""From the perceptron to the kernel SVM, in pictures.

The points are made up. Usage: python examples/textbook_tour.py FOLDER
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles
from sklearn.pipeline import make_pipeline

import widemargin as wm

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
figure, grid = plt.subplots(2, 4, figsize=(16, 8), layout="constrained")
panels = iter(grid.ravel())


def show(title: str, model: object, X: np.ndarray, y: np.ndarray) -> None:
    wm.plot_boundary(model.fit(X, y), X, y, ax=next(panels)).set_title(title)


# If a plane separates the classes, the perceptron finds one, within Novikoff's bound.
X, y = make_blobs(40, centers=[(-1, 1), (2, 3)], cluster_std=0.7, random_state=1)
perceptron = wm.Perceptron(shuffle=False, keep="last")
show("The perceptron stops at any separator", perceptron, X, y)
print(perceptron.certificate_, wm.separability(X, y), sep="\n")
wm.animate_updates(perceptron, X, y).save(folder / "perceptron.gif", writer="pillow", dpi=60)

# The SVM picks the widest margin. A finite C lets it widen further, at a price for each intruder.
show("The widest margin", wm.SVC(kernel="linear", C=np.inf), X, y)
X, y = make_blobs(60, centers=[(-1, 1), (2, 3)], cluster_std=1.5, random_state=1)
show("A soft margin", soft := wm.LinearSVC(loss="hinge", C=0.3), X, y)
print(soft.certificate_)

# No plane separates rings, until the features change, or a kernel changes them for us.
X, y = make_circles(80, noise=0.08, factor=0.4, random_state=0)
show("A plane in polar features", make_pipeline(wm.PolarFeatures(), wm.LinearSVC(C=10)), X, y)
show("The RBF kernel", wm.SVC(C=10), X, y)
show("AdaBoost's stumps", wm.AdaBoostClassifier(), X, y)

# A penalty is also a constraint. Contours of the loss meet a diamond at a corner: a weight of 0.
random = np.random.default_rng(0)
X = random.standard_normal((50, 2))
y = X @ [2, 0.5] + 0.3 * random.standard_normal(50)
weights = np.stack(np.meshgrid(*[np.linspace(-1.5, 3, 300)] * 2), axis=-1)
losses = ((weights @ X.T - y) ** 2).sum(axis=-1)
for order, ratio, title in [(2, 0, "L2: a disc shrinks"), (1, 1, "L1: a diamond gives zeros")]:
    w = wm.LinearRegressor(C=0.01, l1_ratio=ratio, fit_intercept=False).fit(X, y).coef_
    ax, axes = next(panels), weights.transpose(2, 0, 1)
    sizes = np.linalg.norm(weights, order, axis=-1)
    ax.contourf(*axes, sizes, [0, np.linalg.norm(w, order)], alpha=0.3)
    ax.contour(*axes, losses, ((X @ w - y) ** 2).sum() * np.array([0.2, 0.5, 1]), colors="grey")
    ax.plot(*w, "ko")
    ax.set(title=title, xlabel="w₁", ylabel="w₂", aspect="equal")
    print(title, w.round(3))

figure.savefig(folder / "tour.png", dpi=80)
