import lzma

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import widemargin
from widemargin import LinearSVC, train
from widemargin.core.exceptions import InputError
from widemargin.pipeline import text_features, text_learner
from widemargin.preprocessing.naive_bayes import naive_bayes_weights

CHARACTERS = {"terms": "characters", "weighting": "idf+naive-bayes"}


def random_words(rng, n_texts, n_words=6, n_distinct=300):
    return [
        " ".join(f"w{k}" for k in row) for row in rng.integers(n_distinct, size=(n_texts, n_words))
    ]


def word_order():
    """Both classes have the same words."""
    noise = random_words(np.random.default_rng(0), 200)
    phrases = ["dog bites man", "man bites dog"]
    texts = [f"{words} {phrases[row % 2]}" for row, words in enumerate(noise)]
    return pl.DataFrame({"text": texts, "label": ["usual", "news"] * 100})


def stems():
    """The telling word has another ending each time."""
    noise = random_words(np.random.default_rng(0), 200)
    texts = [f"{words} {['prize', 'lunch'][row % 2]}{row}" for row, words in enumerate(noise)]
    return pl.DataFrame({"text": texts, "label": ["spam", "ham"] * 100})


def test_word_pairs_are_chosen_where_only_order_tells():
    model = train(word_order(), target="label")
    assert model.training.parameters["terms"] != "words"
    new = pl.DataFrame({"text": ["a man bites dog", "a dog bites man"]})
    assert model.predict(new).tolist() == ["news", "usual"]


def test_character_ngrams_are_chosen_where_only_stems_tell_and_are_saved(tmp_path):
    widemargin.save(train(stems(), target="label"), tmp_path / "model.wm")
    model = widemargin.load(tmp_path / "model.wm")
    assert model.training.parameters["terms"] == "characters"
    assert model.predict(pl.DataFrame({"text": ["prizes", "lunches"]})).tolist() == ["spam", "ham"]


def test_long_documents_are_not_given_character_ngrams():
    texts = random_words(np.random.default_rng(0), 40, n_words=200)
    model = train(pl.DataFrame({"text": texts, "label": ["a", "b"] * 20}), target="label")
    assert {trial.parameters["terms"] for trial in model.training.trials} == {"words", "pairs"}


def test_held_out_labels_have_no_part_in_the_weights():
    texts = random_words(np.random.default_rng(0), 600, n_distinct=2000)
    noise = pl.DataFrame({"text": texts, "label": ["a", "b"] * 300})
    for weighting in text_features.WEIGHTINGS:
        model = train(noise, target="label", parameters={"weighting": weighting})
        assert model.training.estimate.accuracy < 0.6


def test_weights_ignore_rows_of_weight_zero():
    rng = np.random.default_rng(0)
    X = csr_array(rng.random((30, 8)) * (rng.random((30, 8)) < 0.4))
    labels = csr_array(np.eye(3)[rng.integers(3, size=30)])
    np.testing.assert_allclose(
        naive_bayes_weights(X, labels, 1.0 * (np.arange(30) < 20)),
        naive_bayes_weights(X[:20], labels[:20], np.ones(20)),
        rtol=1e-5,
    )


def test_a_scaled_fit_is_a_fit_for_each_class_to_its_own_scaled_rows():
    rng = np.random.default_rng(0)
    X = rng.random((60, 8)) * (rng.random((60, 8)) < 0.5)
    y = rng.integers(3, size=60)
    scales = rng.random((3, 8), np.float32) * 2
    together = LinearSVC(tol=1e-10).fit_scaled(csr_array(X), y, None, scales)
    alone = [LinearSVC(tol=1e-10).fit(X * scales[k], y == k) for k in range(3)]
    expected = [fit.decision_function(X * scales[k]) for k, fit in enumerate(alone)]
    np.testing.assert_allclose(together.decision_function(X).T, expected, atol=1e-3)
    objective = sum(fit.certificate_.objective for fit in alone)
    assert together.certificate_.objective == pytest.approx(objective)


def test_the_certificate_is_that_of_the_saved_model_without_its_rare_terms(monkeypatch):
    monkeypatch.setattr(text_features, "_SMALL_VOCABULARY", 10)
    data = stems()
    model = train(data, target="label", parameters={"terms": "pairs", "weighting": "idf", "C": 1})
    assert "prize0" not in model.encoder.texts[0].encoder.tokens
    scores = model.predictor.scores(model.encoder.transform(data))[:, 0]
    margins = np.where(data["label"] == "spam", scores, -scores)
    objective = (np.maximum(0, 1 - margins) ** 2).sum() + (model.predictor.coef**2).sum() / 2
    assert model.training.certificate.objective == pytest.approx(objective, rel=1e-5)


def test_a_search_on_one_fold_still_estimates_on_all(monkeypatch):
    monkeypatch.setattr(text_learner, "_SEARCH_WORK", 1)
    training = train(word_order(), target="label").training
    assert training.estimate.rows == 200
    assert training.trials[-1].parameters == training.parameters


def test_reasons_are_whole_words_and_pairs_that_sum_to_the_score(assert_reasons_add_up):
    model = train(stems(), target="label", parameters=CHARACTERS)
    reasons = model.explain(pl.DataFrame({"text": ["Prizes w1, prized", None]}), top=None)
    words = reasons.filter(column="text")
    assert set(words["value"][:2]) == {"prizes", "prized"}
    assert set(words["value"]) <= {"prizes", "prized", "w1"}
    assert_reasons_add_up(reasons, rtol=1e-5)
    assert not model.explain()["value"].str.contains(r"\*").any()


def test_latin_words_amid_chinese_are_split_for_the_model_and_whole_in_reasons(tmp_path):
    texts = [f"今天我们一起来看看{['nba', 'ipo'][row % 2]}{row}的新闻" for row in range(100)]
    data = pl.DataFrame({"text": texts, "label": ["sport", "stocks"] * 50})
    widemargin.save(train(data, target="label"), tmp_path / "model.wm")
    new = pl.DataFrame({"text": ["看看WNBA的新闻"]})
    reasons = widemargin.load(tmp_path / "model.wm").explain(new)
    assert reasons.select("prediction", "value").row(0) == ("sport", "wnba")
    assert reasons["points"].sum() == pytest.approx(reasons["score"][0], rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"terms": "letters"}}, "terms=.letters. is not supported"),
        ({"parameters": CHARACTERS, "ignore": ["text"]}, "is for a table with text"),
        ({"parameters": CHARACTERS, "model": "knn"}, "no parameter 'terms'"),
        ({"parameters": CHARACTERS, "target": "size"}, "one class against the rest"),
    ],
)
def test_a_recipe_that_cannot_be_honoured_is_refused(options, message):
    data = stems().with_columns(size=np.random.default_rng(0).random(200))
    with pytest.raises(InputError, match=message):
        train(data, **{"target": "label"} | options)


def test_disguised_spam_is_still_caught(data_file):
    content = lzma.decompress(data_file("text/SMSSpamCollection.xz").read_bytes())
    names = ["label", "text"]
    data = pl.read_csv(
        content, separator="\t", quote_char=None, has_header=False, new_columns=names
    )
    is_test = np.arange(data.height) % 5 == 4
    model = train(data.filter(~is_test), target="label")
    spam = data.filter(is_test, label="spam")["text"]

    def recall(disguise):
        return np.mean(model.predict(pl.DataFrame({"text": list(map(disguise, spam))})) == "spam")

    full_width = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    digits = str.maketrans("oeiasOEIAS", "0314503145")
    assert recall(lambda text: text.translate(full_width)) == recall(str) > 0.9
    assert recall("\u200b".join) == recall(str)
    assert recall(lambda text: text.translate(digits)) > recall(str) - 0.05
