import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from widemargin import LogisticRegression, load, save
from widemargin.core.exceptions import InputError
from widemargin.estimators.preprocessing import TextFeatures
from widemargin.preprocessing.text import fit_text

TEXTS = ["Win cash!", None, "see you", "NA"]


# The other checks feed matrices of numbers, so scikit-learn runs them on no text transformer.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learns_checks(check):
    check("TextFeatures", TextFeatures())


@pytest.mark.parametrize(
    "container",
    [
        list,
        iter,
        np.array,
        pl.Series,
        pd.Series,
        lambda texts: pd.Series(texts, dtype="string").to_numpy(),
        lambda texts: [[text] for text in texts],
        lambda texts: pd.DataFrame({"message": texts}),
        lambda texts: pl.DataFrame({"message": texts}),
    ],
)
def test_every_container_gives_the_same_features(container):
    expected = fit_text(pl.Series(TEXTS))[1].toarray()
    features = TextFeatures()
    np.testing.assert_array_equal(features.fit_transform(container(TEXTS)).toarray(), expected)
    np.testing.assert_array_equal(features.transform(TEXTS).toarray(), expected)
    assert features.transform(container([None])).nnz == 0
    assert features.n_features_in_ == 1


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "Put it in a list"),
        ([], "no rows"),
        ([1, 2], "not numbers"),
        ([b"raw"], "Decode"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "not 2"),
    ],
)
def test_input_other_than_texts_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        TextFeatures().fit(texts)


def test_another_column_is_refused():
    features = TextFeatures().fit(pd.DataFrame({"message": TEXTS}))
    with pytest.raises(ValueError, match="feature names should match"):
        features.transform(pd.DataFrame({"subject": TEXTS}))


def test_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        TextFeatures().transform(TEXTS)


def test_a_pipeline_survives_cloning_and_pickling():
    columns = make_column_transformer((TextFeatures(), "message"))
    pipeline = clone(make_pipeline(columns, LogisticRegression(C=100)))
    pipeline.fit(pd.DataFrame({"message": TEXTS}), ["spam", "ham", "ham", "ham"])
    pipeline = pickle.loads(pickle.dumps(pipeline))
    new = pd.DataFrame({"message": ["WIN CASH", "see me"]})
    assert pipeline.predict(new).tolist() == ["spam", "ham"]
    assert "textfeatures__cash" in pipeline[0].get_feature_names_out()


@pytest.mark.parametrize(
    "params",
    [
        {"ngram_range": (1, 3)},
        {"ngram_range": (2, 2), "lowercase": False},
        {"min_df": 2},
        {"min_df": 0.4, "max_df": 3},
        {"max_df": 0.5},
        {"max_features": 2},
    ],
)
def test_parameters_mean_what_they_do_in_tfidf_vectorizer(params, tmp_path):
    texts = ["Win cash now", "win a prize now", "now a lunch", "win it now", "cash"]
    theirs = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+", **params).fit(texts)
    save(TextFeatures(**params).fit(texts), tmp_path / "features.wm")
    ours = load(tmp_path / "features.wm")
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    np.testing.assert_allclose(
        ours.transform(texts).toarray(), theirs.transform(texts).toarray(), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ngram_range", 2),
        ("ngram_range", (2, 1)),
        ("char_ngram_range", (1, 3)),
        ("unspaced_ngram_range", (1, 9)),
        ("min_df", 1000),
        ("max_df", 1.5),
        ("max_features", 0),
        ("lowercase", "no"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        TextFeatures(**{name: value}).fit(TEXTS)
