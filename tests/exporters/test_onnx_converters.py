"""The estimators convert with skl2onnx, as scikit-learn's own do."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn import linear_model, svm
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin.exporters.onnx.converters import register

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PUBLIC = [cls for cls in register() if cls.__name__ in wm.__all__]
OTHERS = [
    wm.SGDClassifier(loss="log_loss"),
    wm.SVC(kernel="linear"),
    wm.SVC(kernel="poly", degree=2, coef0=1),
    wm.SVC(kernel="sigmoid", break_ties=True),
    wm.SVC(multi_class="ovr"),
    wm.SVC(solver="low_rank"),
    wm.SVR(epsilon=100),  # no support vectors
]


def run(model, X, **options):
    converted = to_onnx(model, X[:1], **options)
    onnx.checker.check_model(converted, full_check=True)
    session = onnxruntime.InferenceSession(converted.SerializeToString())
    return session, session.run(None, {"X": X})


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("estimator", [*(cls() for cls in PUBLIC), *OTHERS], ids=repr)
def test_a_pipeline_predicts_the_same(noisy, estimator, n_classes):
    X, y = noisy(classes=n_classes)
    estimator = clone(estimator)
    if isinstance(estimator, wm.Winnow):
        X, pipeline = (X > 0).astype(float), make_pipeline(estimator)
    else:
        pipeline = make_pipeline(StandardScaler(), estimator)
    if isinstance(estimator, wm.OneClassSVM):
        _, (labels, scores) = run(pipeline.fit(X), X)
        assert_array_equal(labels, pipeline.predict(X)[:, None])
        assert_allclose(scores, pipeline.decision_function(X)[:, None], atol=1e-9)
        return
    if not is_classifier(estimator):
        _, (found,) = run(pipeline.fit(X, y), X)
        assert_allclose(found, pipeline.predict(X)[:, None], atol=1e-9)
        return

    pipeline.fit(X, np.array(["甲", "b", "c", "d"])[y])
    _, (labels, scores) = run(pipeline, X, options={"zipmap": False})
    assert_array_equal(labels, pipeline.predict(X))
    expected = getattr(pipeline, "predict_proba", pipeline.decision_function)(X)
    if expected.ndim == 1:
        expected = expected[:, None] * ([1] if isinstance(estimator, wm.LinearSVC) else [-1, 1])
    assert_allclose(scores, expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "peer",
    [
        linear_model.LogisticRegression,
        linear_model.Perceptron,
        svm.LinearSVC,
        svm.SVR,
        svm.NuSVR,
        svm.OneClassSVM,
    ],
)
def test_the_outputs_are_those_of_scikit_learn(noisy, peer, n_classes):
    X, y = noisy(classes=n_classes)
    X = X.astype(np.float32)
    wm.register_onnx_converters()
    sessions = [run(cls().fit(X, y), X)[0] for cls in (getattr(wm, peer.__name__), peer)]
    ours, theirs = ([(o.name, o.type, o.shape) for o in s.get_outputs()] for s in sessions)
    assert ours == theirs


@pytest.mark.parametrize("target_opset", [13, 17, 18])
def test_rows_far_from_the_origin_in_each_opset(noisy, target_opset):
    X, y = noisy(classes=3)
    model = wm.SVC(gamma=0.5).fit(X + 1e7, y)
    _, (_, scores) = run(model, X + 1e7, options={"zipmap": False}, target_opset=target_opset)
    assert_allclose(scores, model.decision_function(X + 1e7), atol=1e-6)


def test_a_pipeline_gives_probabilities_by_label_unless_told(noisy):
    X, y = noisy(classes=3)
    pipeline = make_pipeline(StandardScaler(), wm.LogisticRegression()).fit(X, y)
    _, (_, rows) = run(pipeline, X.astype(np.float32))
    assert_allclose([row[2] for row in rows], pipeline.predict_proba(X)[:, 2], atol=1e-5)


def test_raw_scores(noisy):
    X, y = noisy(classes=3)
    model = wm.LogisticRegression().fit(X, y)
    _, (_, scores) = run(model, X, options={"zipmap": False, "raw_scores": True})
    assert_allclose(scores, model.decision_function(X), atol=1e-9)


def test_what_cannot_be_converted_is_refused_by_name(noisy):
    X, y = noisy(classes=3)
    with pytest.raises(wm.InputError, match="precomputed kernel"):
        run(wm.SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T)
    with pytest.raises(wm.InputError, match="multilabel LinearSVC"):
        run(wm.LinearSVC().fit(X, np.eye(3)[y]), X)
    with pytest.raises(wm.InputError, match="probability=True"):
        run(wm.NuSVC(probability=True).fit(X, y), X)
    with pytest.raises(wm.InputError, match="target_opset of 13"):
        run(wm.LinearSVC().fit(X, y), X, target_opset=12)


@pytest.mark.parametrize("cls", [wm.LinearRegression, wm.Ridge, wm.ElasticNet])
def test_several_targets_get_a_column_each(noisy, cls):
    X, y = noisy()
    model = cls().fit(X, np.column_stack([y, 5 * X[:, 0], -y]))
    session, (found,) = run(model, X)
    assert session.get_outputs()[0].shape == [None, 3]
    assert_allclose(found, model.predict(X), atol=1e-9)
