import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.preprocessing import MultiLabelBinarizer

from widemargin import InputError, load, save, train
from widemargin.cli.main import run
from widemargin.pipeline.registry import learners_by_task
from widemargin.tasks.infer import find_task


def task_of(values, model=None, task=None):
    return find_task(
        pl.Series("y", values), {}, learners_by_task(model, task), is_guess=not task, typed=False
    )


@pytest.fixture
def stories():
    random, words = np.random.default_rng(0), np.array(["corn", "oil", "ship"])
    labels = [words[random.random(3) < 0.4].tolist() for _ in range(200)]
    texts = [
        f"the price of {' and '.join(some)} rose by {k} today" for k, some in enumerate(labels)
    ]
    return pl.DataFrame(
        {"labels": ["; ".join(some) or None for some in labels], "text": texts}
    ), labels


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (["1", "2", "3", "4", "5"] * 9, "classification"),
        (list(range(1, 106)) * 5, "classification"),
        ([0.5, 1.0, 1.5] * 9, "classification"),
        (["Yes, often", "Yes, seldom", "No"] * 9, "classification"),
        (["Paris, France", "Lyon, France", "Paris, Texas"] * 9, "classification"),
        ([k / 10 for k in range(50)] * 9, "regression"),
        (list(range(0, 5000, 100)) * 9, "regression"),
        ([*range(1, 30), *[9, 10, 11] * 50], "regression"),
        ([120, 250, 310, 480], "regression"),
        ([360001234500 + 37 * k for k in range(24)] * 9, "classification"),
        ([10**8 + 10**6 * k for k in range(24)] * 9, "regression"),
        ([int(1.3**k * 10**8) + 1 for k in range(24)] * 9, "regression"),
        (["a", "b", "a,b", None] * 9, "multilabel"),
        (["a|b", "b|c", "a|b|c"] * 9, "multilabel"),
    ],
)
def test_the_guess(values, name):
    assert task_of(values).name == name


def test_the_model_or_the_task_overrides_the_guess():
    assert task_of([1, 2] * 9, model="linear-regression").name == "regression"
    assert task_of(list(range(0, 5000, 100)) * 9, model="logistic").name == "classification"
    assert task_of(["a", "b", "a,b"] * 9, task="classification").name == "classification"
    with pytest.raises(InputError, match=r"47,000 distinct.*regression"):
        task_of([k / 10 for k in range(47_000)], model="linear-svm")
    with pytest.raises(InputError, match="lists several labels"):
        task_of(["a", "b", "a,b"] * 9, model="svm")


@pytest.mark.parametrize(
    ("name", "first", "task"),
    [
        ("group_id", 100, "classification"),
        ("ICDCode", 250.01, "classification"),
        ("queue", 360001234501, "classification"),
        ("price", 100, "regression"),
    ],
)
def test_repeated_ids_and_codes_are_classes(tmp_path, name, first, task):
    steps = list(range(24)) * 5
    table = pl.DataFrame({"x": steps, name: [first + 37 * k for k in steps]})
    table.write_csv(tmp_path / "rows.csv")
    assert train(tmp_path / "rows.csv", name).task.name == task


def test_spaces_separate_labels_only_when_asked_and_nothing_else_does():
    cells = ["corn", "corn oil", "oil  ship"] * 9
    assert task_of(cells).name == "classification"
    assert task_of(cells, task="multilabel").labels.names == ("corn", "oil", "ship")
    phrases = task_of(["corn oil;ship", "corn"] * 9, task="multilabel")
    assert phrases.labels.names == ("corn", "corn oil", "ship")


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        str,
        lambda labels: str(np.array(labels)),
        lambda labels: "{" + ",".join(f'"{x}"' if "," in x else x for x in labels) + "}",
    ],
)
def test_lists_in_cells_train_as_joined_labels_do(stories, tmp_path, spell):
    table, labels = stories
    labels = [[label.replace("oil", "oil, crude") for label in some] for some in labels]
    joined, listed = tmp_path / "joined.csv", tmp_path / "listed.csv"
    table.with_columns(labels=pl.Series(map(";".join, labels))).write_csv(joined)
    table.with_columns(labels=pl.Series(map(spell, labels))).write_csv(listed)
    expected, found = train(joined, "labels"), train(listed, "labels")
    assert found.task == expected.task
    assert found.task.labels.names == ("corn", "oil, crude", "ship")
    assert found.evaluate(listed).micro_f1 == expected.evaluate(listed).micro_f1 == 1


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["[0, 5]", "[6, 9]"], ("[0, 5]", "[6, 9]")),
        (["[0,5]", "(5,9]"], ("(5,9]", "[0,5]")),
        (["[low]", "[urgent]"], ("[low]", "[urgent]")),
        (['["low"]', '["urgent"]'], ("low", "urgent")),
        (['["[a]"]', '["[b]", "[a]"]'], ("[a]", "[b]")),
        (["[8]", "[ 8 20]"], ("8", "20")),
    ],
)
def test_brackets_are_a_list_or_part_of_a_label(cells, names):
    table = pl.DataFrame({"x": [0, 1] * 20, "y": cells * 20})
    model = train(table, "y", model="linear-svm")
    assert model.task.labels.names == names
    metrics = model.evaluate(table)
    assert (metrics.micro_f1 if model.task.name == "multilabel" else metrics.accuracy) == 1


def test_a_word_in_a_regression_target_is_named():
    prices = [*(str(k / 10) for k in range(99)), "unsold"]
    with pytest.raises(InputError, match=r"row 100: .* 'unsold'"):
        train(pl.DataFrame({"x": range(100), "price": prices}), "price")


@pytest.mark.parametrize("unit", [1e-4, 1e5])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (None, {}),
        (None, {"loss": "absolute_error"}),
        (None, {"l1_ratio": 1}),
        ("sgd", {}),
        ("svm", {}),
    ],
)
def test_a_regression_target_in_any_unit(loans, tmp_path, unit, model, parameters):
    noise = np.random.default_rng(1).standard_normal(300)
    table = loans.with_columns(
        loss=unit * (pl.col("debt").clip(0, 40) + 9 * (pl.col("home") == "own") + noise)
    )
    save(train(table[:200], "loss", model=model, parameters=parameters), tmp_path / "model.wm")
    trained = load(tmp_path / "model.wm")
    metrics, predicted = trained.evaluate(table[200:]), trained.predict(table[200:])
    assert metrics.rmse == pytest.approx(root_mean_squared_error(table["loss"][200:], predicted))
    assert metrics.rmse < 0.2 * metrics.baseline_rmse


@pytest.mark.parametrize("model", ["linear-svm", "logistic"])
def test_labels(stories, tmp_path, model):
    table, labels = stories
    save(train(table[:150], "labels", model=model), tmp_path / "model.wm")
    trained = load(tmp_path / "model.wm")
    assert trained.predict(table[150:]).tolist() == labels[150:]
    assert_allclose(
        trained.predict_proba(table).round(), MultiLabelBinarizer().fit_transform(labels)
    )

    shifted = table.with_columns(pl.col("labels").shift())
    truth, given = (MultiLabelBinarizer().fit_transform(t) for t in ([[], *labels[:-1]], labels))
    metrics = trained.evaluate(shifted)
    assert metrics.micro_f1 == pytest.approx(f1_score(truth, given, average="micro"))
    assert metrics.macro_f1 == pytest.approx(f1_score(truth, given, average="macro"))


def test_the_commands_say_which_task_they_took(stories, loans, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, target, task, metric in [
        (stories[0], "labels", "multilabel", "micro_f1"),
        (loans, "debt", "regression", "rmse"),
    ]:
        table.write_csv("rows.csv")
        assert run(["train", "rows.csv", "--target", target, "-o", "model.wm"]) == 0
        assert f"{target}: {task}" in capsys.readouterr().out
        assert run(["evaluate", "model.wm", "rows.csv", "--json"]) == 0
        assert metric in json.loads(capsys.readouterr().out)
        assert run(["predict", "model.wm", "rows.csv", "-o", "out.csv"]) == 0
        assert pl.read_csv("out.csv")["prediction"].len() == len(table)
