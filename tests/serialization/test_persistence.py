import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

from widemargin import (
    SVC,
    InputError,
    LinearSVC,
    ModelFileError,
    TableFeatures,
    TextFeatures,
    load,
    save,
    train,
)
from widemargin.io.atomic import replacing

TABLE = pl.DataFrame(
    {
        "debt": [1.0, 2, None, 8, 9, 7],
        "home": ["own", "own", "rent", "rent", None, "rent"],
        "note": ["paid every bill on time"] * 3 + ["missed three of the payments 逾期"] * 3,
        "y": [0, 0, 0, 1, 1, 1],
    }
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.wm"
    save(train(TABLE, "y"), path)
    return path


def test_a_loaded_model_is_whole_and_saves_to_the_same_bytes(tmp_path):
    live = train(TABLE, "y")
    saved = tmp_path / "model.wm"
    save(live, saved)
    loaded = load(saved)
    assert_array_equal(loaded.predict_proba(TABLE), live.predict_proba(TABLE))
    assert_array_equal(loaded.predict(TABLE), live.predict(TABLE), strict=True)
    assert (loaded.training, loaded.schema) == (live.training, live.schema)
    save(loaded, tmp_path / "again.wm")
    assert (tmp_path / "again.wm").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(("kind", "X"), [(TableFeatures, TABLE), (TextFeatures, TABLE[["note"]])])
def test_a_transformer_is_saved_too(kind, X, tmp_path):
    live = kind().fit(X)
    save(live, tmp_path / "features.wm")
    loaded = load(tmp_path / "features.wm")
    assert_array_equal(loaded.transform(X).toarray(), live.transform(X).toarray())
    assert_array_equal(loaded.feature_names_in_, live.feature_names_in_, strict=True)


def test_what_json_lacks_survives(tmp_path):
    live = LinearSVC(C=math.inf, class_weight={np.int64(0): 2}).fit([[0], [1]], [False, True])
    save(live, tmp_path / "svm.wm")
    loaded = load(tmp_path / "svm.wm")
    assert (loaded.get_params(), loaded.classes_.dtype) == (live.get_params(), bool)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(), "not been fitted"),
        (SVC(kernel=np.inner), "kernel.*Pickle"),
        (make_pipeline(LinearSVC()), "Pipeline.*Pickle"),
        (type("LinearSVC", (LinearSVC,), {})(), "widemargin's own"),
    ],
)
def test_a_refused_save_leaves_the_old_file(model, message, tmp_path):
    (tmp_path / "model.wm").write_text("old")
    with pytest.raises(ModelFileError, match=message):
        save(model, tmp_path / "model.wm")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


@pytest.mark.parametrize("keep", [0, 4, 100, -1])
def test_a_file_that_is_cut_short_is_refused(saved, tmp_path, keep):
    (tmp_path / "short.wm").write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(ModelFileError, match="cut short"):
        load(tmp_path / "short.wm")


def test_a_later_format_asks_for_an_upgrade(saved, rewrite):
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        load(rewrite(saved, lambda document, tensors: None, version="99"))


def text_settings(document):
    return document["preprocessor"]["texts"][-1]["vectorizer"]


@pytest.mark.parametrize(
    "change",
    [
        lambda document, _: document["predictor"].update(type="Popen"),
        lambda document, _: document["task"]["labels"]["names"].append("2"),
        lambda document, _: document.update(preprocessor=None),
        lambda document, _: document.update(predictor=document["task"]),
        lambda document, _: text_settings(document)["tokenizer"].update(word_ngram_range=[1, 9]),
        lambda document, _: text_settings(document).update(idf_form="unheard_of"),
        lambda _, tensors: tensors.update(unused=np.zeros(1)),
        lambda _, tensors: tensors.update({k: v[..., 1:].copy() for k, v in tensors.items()}),
        lambda _, tensors: tensors.update({k: v.astype(np.int8) for k, v in tensors.items()}),
    ],
)
def test_parts_that_disagree_are_refused(saved, rewrite, change):
    with pytest.raises(ModelFileError, match="damaged"):
        load(rewrite(saved, change))


@settings(max_examples=200)
@given(st.data())
def test_any_change_to_the_document_is_refused_or_still_predicts(saved, rewrite, data):
    def change(node, _):
        while True:
            key = data.draw(
                st.sampled_from(list(node if isinstance(node, dict) else range(len(node))))
            )
            if not (
                isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 5))
            ):
                break
            node = node[key]
        node[key] = data.draw(
            st.sampled_from([None, -1, 10**30, 0.5, "x", [], {}, {"$array": "0"}])
        )

    try:
        probabilities = load(rewrite(saved, change)).predict_proba(TABLE)
    except InputError:
        return
    assert np.allclose(probabilities.sum(axis=1), 1)


def test_sparse_rows_that_end_before_they_begin_are_refused(rewrite, tmp_path):
    save(SVC().fit(csr_array(np.eye(4)), [0, 1, 0, 1]), tmp_path / "svm.wm")

    def change(document, tensors):
        tensors[document["state"]["predictor"]["support_vectors"]["indptr"]["$array"]][-1] = 0

    with pytest.raises(ModelFileError, match="rows overlap"):
        load(rewrite(tmp_path / "svm.wm", change))
