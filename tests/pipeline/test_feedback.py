"""What the confidence-weighted learner promises: feedback takes effect, and disturbs little."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from widemargin import InputError, learn, load, save, train

TOPICS = ["arts", "money", "sport", "travel"]


def headlines(n_rows, seed):
    """Return rows of 8 words that any topic uses, and 4 of which most are their own topic's."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 4, n_rows)
    frequencies = 1 / np.arange(5, 1005)
    ranks = random.choice(1000, (n_rows, 12), p=frequencies / frequencies.sum())
    topics = np.where(
        random.random(ranks.shape) < 0.8, y[:, None], random.integers(0, 4, ranks.shape)
    )
    topics[:, :8] = 4
    spellings = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (5, 1000, 6)).view("U6")
    texts = [" ".join(row) for row in random.permuted(spellings[topics, ranks, 0], axis=1)]
    return pl.DataFrame({"text": texts, "y": np.take(TOPICS, y)})


@pytest.fixture(scope="module")
def rows():
    return headlines(2500, 1)


@pytest.fixture(scope="module")
def unseen():
    return headlines(2000, 2)


@pytest.fixture(scope="module")
def trained(rows):
    return train(rows, "y")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def test_a_missed_message_is_put_right_and_little_else_changes(trained, unseen, path):
    before = trained.evaluate(unseen).accuracy
    for missed in unseen.filter(trained.predict(unseen) != unseen["y"].to_numpy())[:3].iter_slices(
        1
    ):
        save(trained, path)
        learn(path, pl.concat([missed] * 3))
        assert load(path).predict(missed)[0] == missed["y"][0]
        assert load(path).evaluate(unseen).accuracy > before - 0.003


def test_a_new_word_counts_at_once_and_is_explained(trained, unseen, path, assert_reasons_add_up):
    save(trained, path)
    learn(path, pl.DataFrame({"text": ["zyzzyva qwerty"], "y": ["sport"]}))
    model = load(path)
    disguised = pl.DataFrame({"text": ["\uff3a\uff39ZZ\u200bYVA"]})
    assert model.predict(disguised)[0] == "sport"
    assert model.explain(disguised, top=1)["value"][0] == "zyzzyva"
    reasons = model.explain(unseen[:20])
    assert_reasons_add_up(reasons, atol=1e-3)
    assert not reasons.select("row", "column", "value").is_duplicated().any()
    assert model.explain().height


@pytest.mark.parametrize("label", ["sprot", "money"])
def test_a_stray_label_does_not_shake_other_probabilities(trained, rows, unseen, path, label):
    save(trained, path)
    learn(path, rows.filter(y="sport")[0].with_columns(y=pl.lit(label)))
    model = load(path)
    after = model.predict_proba(unseen)[:, np.isin(model.classes_, TOPICS)]
    assert np.quantile(np.abs(after - trained.predict_proba(unseen)).max(axis=1), 0.95) < 0.02


def test_learning_the_rest_comes_close_to_training_on_all(trained, rows, unseen, path):
    first = train(rows[:200], "y")
    for rest, tolerance in ((rows[200:], 0.03), (rows[200:].sort("y", maintain_order=True), 0.08)):
        save(first, path)
        learn(path, rest)
        assert load(path).evaluate(unseen).accuracy > trained.evaluate(unseen).accuracy - tolerance


def test_trained_words_decay_with_their_share_of_the_rows_of_every_class(rows, path):
    first = train(rows[:200], "y")
    n_terms = first.predictor.n_features

    def remaining(stream):
        save(first, path)
        learn(path, stream)
        predictor = load(path).predictor
        coef = predictor.stored.coef[:, predictor.features < n_terms]
        return np.linalg.norm(coef) / np.linalg.norm(first.predictor.coef)

    assert remaining(rows[200:]) == pytest.approx((200 / len(rows)) ** 0.5, rel=0.2)
    assert remaining(rows.filter(y="sport")) == pytest.approx(1)


def test_a_new_class_is_learnt_from_its_own_rows_alone(rows, unseen, path):
    old, new = rows.filter(pl.col("y") != "sport"), rows.filter(y="sport")[:260]
    retrained = train(pl.concat([old, new]), "y")
    save(train(old, "y"), path)
    learn(path, new)
    sport = unseen.filter(y="sport")
    assert load(path).evaluate(sport).accuracy > 0.85 * retrained.evaluate(sport).accuracy
    assert load(path).evaluate(unseen).accuracy > retrained.evaluate(unseen).accuracy - 0.05


def test_a_continued_model_resumes_with_the_same_bytes(trained, unseen, tmp_path):
    late = unseen[:60].with_columns(y=pl.lit("late"))
    stream = pl.concat([unseen[:100], late, unseen[100:200]])
    for name, parts in {
        "whole": [stream],
        "parts": [stream[:1], stream[1:140], stream[140:]],
    }.items():
        save(trained, tmp_path / name)
        for part in parts:
            learn(tmp_path / name, part)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "parts").read_bytes()


def test_ten_thousand_headlines_take_under_5_mb(data_file, path):
    learn(path, data_file("text/thucnews_titles_dev.tsv.xz"), 2)
    assert path.stat().st_size < 5e6
    assert load(path).evaluate(data_file("text/thucnews_titles_test.tsv.xz")).accuracy > 0.84


@pytest.fixture(scope="module")
def prices():
    random = np.random.default_rng(0)
    size = random.uniform(20, 200, 3000)
    town = random.choice(["a", "b", "c"], len(size))
    price = 1e6 + 1000 * size + 3e4 * (town == "b") + random.normal(0, 5000, len(size))
    return pl.DataFrame({"size": size, "town": town, "price": price})


def test_a_regression_starts_and_resumes(prices, tmp_path):
    predictions = []
    score = learn(tmp_path / "one", prices, "price", on_predictions=predictions.extend)
    errors = (np.array(predictions) - prices["price"].to_numpy())[1:]
    assert score.rmse == pytest.approx(np.sqrt(errors @ errors / score.rows))
    assert load(tmp_path / "one").evaluate(prices).rmse < 8000
    for part in (prices[:100], prices[100:]):
        learn(tmp_path / "two", part, "price")
    assert_array_equal(*(load(tmp_path / name).predict(prices) for name in ("one", "two")))


def test_a_trained_regression_follows_a_shift_but_not_a_stray_target(prices, path):
    trained = train(prices[:300], "price")
    save(trained, path)
    learn(path, prices[300].with_columns(price=1e12))
    assert np.abs(load(path).predict(prices) - trained.predict(prices)).max() < 2500
    dearer = prices.with_columns(pl.col("price") + 2e4)
    learn(path, dearer)
    assert load(path).evaluate(dearer).rmse < 7000


def test_a_parameter_is_honoured_or_refused(loans, tmp_path):
    learn(tmp_path / "stiff", loans, "outcome", parameters={"prior_variance": 1e-6})
    assert np.ptp(load(tmp_path / "stiff").predict_proba(loans)[:, 0]) < 0.01
    with pytest.raises(InputError, match="no parameter 'margin'"):
        learn(tmp_path / "other", loans, "outcome", parameters={"margin": 1})


@pytest.mark.parametrize("line", ["{label},{text}\n", "{text},{label}\n"])
def test_feedback_without_a_header_may_have_only_a_new_label(line, tmp_path):
    texts = {"ham": "see you at lunch on day", "spam": "win a prize of some pounds"}
    rows = [line.format(label=y, text=f"{texts[y]} {k}") for y in texts for k in range(10)]
    path, file = tmp_path / "model.wm", tmp_path / "rows.txt"
    file.write_text(line.format(label="label", text="text") + "".join(rows))
    save(train(file, "label", parameters={"C": 1, "terms": "words", "weighting": "idf"}), path)

    for sentence in ("Thanks, see you later", "see you later, Sam", "see you,at my house"):
        file.write_text(sentence + "\n")
        with pytest.raises(InputError, match="has no labels"):
            learn(path, file)
    file.write_text(line.format(label="offer", text="half price on all shoes"))
    assert learn(path, file).rows == 1
    assert load(path).classes_.tolist() == ["ham", "offer", "spam"]
