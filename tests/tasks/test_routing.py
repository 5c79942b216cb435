"""The likeliest labels, empty predictions, coverage, F1, and multilabel thresholds."""

import io
import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from widemargin import InputError, load, save, train
from widemargin.cli.main import run
from widemargin.metrics.intervals import SampleDesign
from widemargin.tasks.labels import Labels
from widemargin.tasks.multilabel import Multilabel
from widemargin.tasks.thresholds import fit_thresholds


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 4))
    noisy = X + random.normal(0, 0.6, X.shape)
    tags = [",".join(np.array([*"abcd"])[row]) for row in noisy > [0, 0.5, 1.5, 2]]
    return pl.DataFrame(X, [*"pqrs"]).with_columns(
        queue=1 + noisy.argmax(axis=1),
        tags=pl.Series(tags),
        weight=random.integers(1, 4, 400),
    )


@pytest.fixture(scope="module")
def model(table):
    return train(table, "queue", ignore=["tags", "weight"])


@pytest.fixture(scope="module")
def tagger(table):
    return train(table, "tags", ignore=["queue", "weight"])


@pytest.mark.parametrize("name", ["model", "tagger"])
@pytest.mark.parametrize("top", [1, 3, 9])
def test_top_gives_the_likeliest_labels_in_order(name, top, table, request):
    model = request.getfixturevalue(name)
    probabilities = model.predict_proba(table)
    expected = model.classes_[np.argsort(-probabilities)[:, :top]]
    np.testing.assert_array_equal(model.predict(table, top=top), expected)
    (written,) = model.predict_tables(table, top=top)
    assert written["prediction"].equals(next(model.predict_tables(table))["prediction"])
    np.testing.assert_array_equal(written[:, 1::2], expected.astype(str))
    np.testing.assert_allclose(written[:, 2::2], -np.sort(-probabilities)[:, :top])


def test_two_classes_keep_their_score_and_reasons(loans):
    model = train(loans, "outcome", points="600:50:20")
    (written,) = model.predict_tables(loans, top=1, min_probability=1, reasons=1)
    assert written.columns == ["prediction", "top_1", "top_1_probability", "score", "reason_1"]
    assert written["top_1"].to_list() == model.predict(loans).tolist()


@pytest.mark.parametrize("cost", [{}, {1: 6}])
def test_coverage_is_what_min_probability_gives(cost, model, table):
    model = model.with_cost(cost)
    weights = table["weight"].to_numpy()
    levels = model.evaluate(table, weight="weight").coverage
    assert len(levels) > 5
    for level in levels:
        predicted = model.predict(table, min_probability=level.min_probability)
        kept = np.array([label is not None for label in predicted])
        (written,) = model.predict_tables(table, min_probability=level.min_probability)
        assert written["prediction"].cast(int).to_list() == predicted.tolist()
        is_right = (predicted == table["queue"].to_numpy())[kept]
        assert level.rows == kept.sum()
        assert level.coverage == pytest.approx(np.average(kept, weights=weights))
        assert level.accuracy == pytest.approx(np.average(is_right, weights=weights[kept]))


def test_min_probability_drops_the_unsure_labels_of_a_row(tagger, table):
    expected = [tagger.classes_[row].tolist() for row in tagger.predict_proba(table) >= 0.9]
    assert tagger.predict(table, min_probability=0.9).tolist() == expected
    (written,) = tagger.predict_tables(table, min_probability=0.9)
    assert written["prediction"].to_list() == [",".join(row) or None for row in expected]


@pytest.mark.parametrize(
    "options",
    [{"top": k} for k in (0, 1.5, True)] + [{"min_probability": p} for p in (90, np.nan, "1")],
)
def test_a_bad_value_is_refused_by_name(options, model, table):
    with pytest.raises(InputError, match=f"{next(iter(options))}= takes"):
        model.predict(table, **options)


@pytest.mark.parametrize("name", ["top", "min_probability"])
def test_regression_refuses_by_name(name, table):
    with pytest.raises(InputError, match=f"{name}= is for labels"):
        train(table["p", "q"], "p").predict(table, **{name: 1})


def test_f1_is_that_of_scikit_learn(model, table):
    metrics = model.evaluate(table, weight="weight")
    expected = f1_score(
        table["queue"], model.predict(table), average=None, sample_weight=table["weight"]
    )
    assert [label.f1 for label in metrics.per_label] == pytest.approx(expected)
    assert metrics.macro_f1 == pytest.approx(expected.mean())


def test_the_commands(model, table, tmp_path, monkeypatch, capsys):
    def output(*arguments):
        assert run([arguments[0], "m.wm", "rows.csv", *arguments[1:]]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    table.write_csv("rows.csv")
    save(model, "m.wm")
    level = json.loads(output("evaluate", "--json"))["coverage"][-3]
    flags = ["--top", "2", "--min-probability", str(level["min_probability"])]
    written = pl.read_csv(io.StringIO(output("predict", *flags)), infer_schema=False)
    assert (written["prediction"].count(), written["top_2"].count()) == (level["rows"], 400)
    output("report", "-o", "page.html")
    for text in (output("evaluate"), (tmp_path / "page.html").read_text("utf-8")):
        assert "Macro-F1" in text
        assert f"{level['coverage']:.1%}" in text.partition("Accuracy against coverage")[2]


def test_a_saved_model_predicts_by_its_thresholds(tagger, table, tmp_path):
    save(tagger, tmp_path / "m.wm")
    chosen = tagger.predict_proba(table) > tagger.task.thresholds
    assert set(tagger.task.thresholds) != {0.5}
    expected = [tagger.classes_[row].tolist() for row in chosen]
    assert load(tmp_path / "m.wm").predict(table).tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_help_rare_labels_on_new_rows_and_do_not_overfit(seed):
    random = np.random.default_rng(seed)
    rates = np.geomspace(0.2, 0.001, 40)
    y = random.random((20_000, 40)) < rates
    probabilities = expit(7 * y - 3.5 + 1.3 * np.log(rates) + random.normal(0, 1.5, y.shape))
    chosen = probabilities > fit_thresholds(probabilities[:3000], y[:3000], np.ones(3000))

    def f1(predicted, rows, average):
        return f1_score(y[rows], predicted[rows], average=average, zero_division=0)

    seen, new = np.s_[:3000], np.s_[3000:]
    assert f1(chosen, new, "macro") > f1(probabilities > 0.5, new, "macro") + 0.1
    assert f1(chosen, new, "micro") > f1(probabilities > 0.5, new, "micro")
    assert f1(chosen, seen, "macro") < f1(chosen, new, "macro") + 0.05


def test_thresholds_stay_at_a_half_where_nothing_is_gained():
    y = np.eye(3, dtype=bool)[[0, 0, 1, 1]]
    assert fit_thresholds(y * 1.0, y, np.ones(4)).tolist() == [0.5] * 3


def test_the_multilabel_estimate_is_not_flattered_by_its_thresholds():
    labels = Labels(tuple(map(str, range(30))), "string", False, {})
    task, design = Multilabel(labels, ",", False), SampleDesign.independent(300)
    random = np.random.default_rng(0)

    def draw(n_samples):
        scores = random.normal(-4, 1.5, (n_samples, 30))
        return scores, random.random(scores.shape) < expit(scores)

    estimates = []
    for _ in range(20):
        scores, y = draw(300)
        fitted = task.with_thresholds(scores, y, design.weights)
        estimates.append(
            [
                fitted.metrics(fitted.outcomes(scores, y), design).micro_f1,
                task.cross_validated_metrics(scores, y, design).micro_f1,
            ]
        )
    on_own_rows, cross_validated = np.mean(estimates, axis=0)
    assert cross_validated < on_own_rows - 0.002
    new = fitted.metrics(fitted.outcomes(*draw(20_000)), SampleDesign.independent(20_000))
    assert cross_validated == pytest.approx(new.micro_f1, abs=0.02)
    assert task.cross_validated_metrics(scores[:1], y[:1], design[np.arange(1)]).rows == 1
