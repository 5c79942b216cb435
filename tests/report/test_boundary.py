import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import widemargin
from widemargin import InputError, animate_updates, plot_boundary

X = np.array([[3.0, 3], [4, 3], [1, 1]])
y = np.array([1, 1, -1])


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    "model",
    [widemargin.SVC(kernel="linear", C=np.inf), widemargin.LinearSVC(loss="hinge", C=np.inf)],
)
def test_the_textbook_boundary_margins_and_support_vectors(ax, model):
    plot_boundary(model.fit(X, y), X, y, ax=ax)
    contours = [c for c in ax.collections if getattr(c, "filled", True) is False]
    for contour, total in zip(contours, (4, 2, 6), strict=True):
        assert_allclose(contour.get_paths()[0].vertices.sum(axis=1), total, atol=0.01)
    (circles,) = (c for c in ax.collections if c.get_label() == "support vectors")
    assert sorted(circles.get_offsets().tolist()) == [[1, 1], [3, 3]]


def test_any_model_on_two_features(noisy):
    points, codes = noisy(n_features=2, classes=3)
    frame = pd.DataFrame(points, columns=["$\\x$", "b"])
    models = [
        widemargin.KNeighborsClassifier().fit(frame, codes),
        widemargin.KernelRegressor().fit(frame, codes),
        make_pipeline(widemargin.PolarFeatures(), widemargin.SVC()).fit(frame, codes),
        widemargin.train(frame.assign(y=codes), "y", model="svm"),
    ]
    for model in models:
        ax = plot_boundary(model, frame, codes, ax=Figure().add_subplot())
        ax.figure.draw_without_rendering()
        assert ax.get_xlabel() == "$\\x$"
    with pytest.raises(InputError, match="two columns"):
        plot_boundary(models[0], np.ones((3, 3)))


def test_each_frame_is_an_update(ax, tmp_path):
    learner = widemargin.Perceptron(shuffle=False, keep="last")
    animate_updates(learner, X, y, ax=ax).save(tmp_path / "updates.gif", writer="pillow", dpi=20)
    count = learner.fit(X, y).n_updates_
    assert ax.get_title() == f"Update {count} of {count}"
    assert_allclose(learner.decision_function(ax.lines[1].get_xydata()), 0, atol=1e-9)
