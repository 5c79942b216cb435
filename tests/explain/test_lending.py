"""The event, the scale of points, adverse reasons and the printed scorecard."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import widemargin
from widemargin import InputError, train
from widemargin.cli.main import run
from widemargin.explain.bands import Bands
from widemargin.linear.model import LinearModel
from widemargin.preprocessing.bands import CategoryAxis, NumberAxis
from widemargin.preprocessing.pairs import fit_pairs

INPUTS = ["debt", "home", "age"]
OPTIONS = {"points": "600:50:20", "special": {"age": [98]}}


@pytest.fixture
def rows(loans):
    """With a special code, missing values, and numbers of many digits."""
    age = (
        loans["age"].cast(pl.Float64).scatter(range(0, 300, 9), 98).scatter(range(1, 300, 9), None)
    )
    return loans.with_columns(age, debt=pl.col("debt") / 7)


@pytest.fixture
def paired(rows):
    """A model with two pairs and made-up weights, so that every band and cell matters."""
    model = train(rows, "outcome", model="logistic", **OPTIONS)
    numbers = model.encoder.numbers
    debt = NumberAxis(numbers[0], np.arange(1, 24) / 4)
    age = NumberAxis(numbers[1], np.arange(22.0, 78, 4))
    home = CategoryAxis(model.encoder.categories[0], np.array([0, 0, 1]))
    encoder = replace(model.encoder, pairs=fit_pairs(rows, [(debt, age), (home, debt)]))
    coef = np.random.default_rng(0).normal(0, 0.5, (1, encoder.n_features))
    model = replace(model, encoder=encoder, predictor=LinearModel(coef, np.ones(1)))
    bands = Bands.of(model).count(rows, model.task.encode(rows["outcome"])[0], None)
    return replace(model, training=replace(model.training, bands=bands))


def predicted(model, rows, **options):
    return pl.concat(model.predict_tables(rows, **options))


@pytest.mark.parametrize(("positive", "event"), [(None, "bad"), ("GOOD", "good")])
def test_the_score_is_the_odds_against_the_event(rows, tmp_path, positive, event):
    widemargin.save(train(rows, "outcome", positive=positive, points=(500, 4, 40)), tmp_path / "m")
    model = widemargin.load(tmp_path / "m")
    table = predicted(model, rows)
    probability = 1 / (1 + 4 * 2 ** ((table["score"].to_numpy() - 500) / 40))
    assert_allclose(table[f"probability_{event}"], probability)
    sums = model.explain(rows).group_by("row", maintain_order=True).agg(pl.col("points").sum())
    assert_allclose(sums["points"], table["score"], atol=1e-4)


@pytest.mark.parametrize(("costlier", "warns"), [("bad", False), ("good", True)])
def test_points_against_the_cheaper_label_get_a_warning(rows, caplog, costlier, warns):
    train(rows[:300], "outcome", points=(600, 50, 20), cost={costlier: 2})
    assert ("To reverse that, give positive='good'" in caplog.text) == warns


def test_learn_keeps_the_event_and_the_points(rows, tmp_path):
    path = tmp_path / "m"
    widemargin.save(train(rows, "outcome", positive="good", points="600:50:20"), path)
    widemargin.learn(path, rows)
    assert (widemargin.load(path).task.event, widemargin.load(path).task.points.odds) == (
        "good",
        50,
    )
    widemargin.learn(path, rows.with_columns(pl.col("outcome").replace("bad", "late")))
    assert (widemargin.load(path).task.event, widemargin.load(path).task.points) == (None, None)
    widemargin.learn(tmp_path / "new", rows, "outcome")
    assert widemargin.load(tmp_path / "new").task.event == "bad"


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("outcome", {"positive": "late"}, "no label 'late'"),
        ("home", {"positive": "own"}, "positive= is for two classes"),
        ("debt", {"points": "600:50:20"}, "points= is for classification"),
        *(
            ("outcome", {"points": bad}, "as in points=")
            for bad in ("600:50", "1:0:2", "nan:1:1", 6)
        ),
    ],
)
def test_a_wrong_event_or_scale_is_refused(rows, target, options, message):
    with pytest.raises(InputError, match=message):
        train(rows, target, **options)


def test_reasons_are_refused_where_they_have_no_meaning(rows, tmp_path):
    with pytest.raises(InputError, match="reasons= is for two classes"):
        predicted(train(rows, "home"), rows, reasons=4)
    model = train(rows, "outcome")
    with pytest.raises(InputError, match="from 1 to"):
        predicted(model, rows, reasons=0)
    with pytest.raises(InputError, match="leave out cluster="):
        predicted(model, rows, reasons=1, cluster="local")
    widemargin.learn(tmp_path / "m", rows, "outcome")
    with pytest.raises(InputError, match="use explain"):
        predicted(widemargin.load(tmp_path / "m"), rows, reasons=1)


def assert_reasons(table, costs):
    for reasons, own in zip(table.select("^reason_.*$").rows(), costs, strict=True):
        adverse = [INPUTS[column] for column in np.argsort(-own) if own[column] > 0]
        assert list(reasons) == [*adverse, *[None] * (4 - len(adverse))]


def shapley_costs(model, applicants, rows):
    """Return the points that each column loses, averaged over the orders in which they are set."""
    pairs = applicants.with_row_index("applicant").join(rows, how="cross", suffix=" other")
    means = {}
    for is_own in product([0, 1], repeat=3):
        mixed = pairs.select(
            pl.col(name if own else f"{name} other").alias(name)
            for name, own in zip(INPUTS, is_own, strict=True)
        )
        scores = predicted(model, mixed)["score"].to_numpy()
        means[is_own] = np.bincount(pairs["applicant"], scores) / len(rows)
    costs = np.zeros((len(applicants), 3))
    for before, column in product(means, range(3)):
        after = (*before[:column], 1, *before[column + 1 :])
        costs[:, column] += (means[before] - means[after]) / (6 if sum(before) == 1 else 3)
    return costs


def test_reasons_are_the_columns_with_adverse_shapley_values(paired, rows):
    assert_reasons(predicted(paired, rows[:60], reasons=4), shapley_costs(paired, rows[:60], rows))


@pytest.mark.parametrize(("learner", "positive"), [("logistic", "good"), ("adaboost", "bad")])
def test_reasons_are_measured_from_the_mean_applicant(rows, learner, positive):
    model = train(rows, "outcome", model=learner, positive=positive, **OPTIONS)
    points = model.explain(rows).pivot("column", index="row", values="points")[INPUTS].to_numpy()
    assert_reasons(predicted(model, rows, reasons=4), (points.mean(axis=0) - points).round(9))


@pytest.mark.parametrize("learner", ["logistic", "svm"])
def test_reasons_need_no_bands_and_may_be_a_text(loans, learner):
    words = np.where((loans["outcome"] == "bad").to_numpy(), "was late", "paid up")
    loans = loans.with_columns(note=pl.Series(words))
    model = train(loans, "outcome", model=learner, types={"note": "text"})
    model = replace(model, training=replace(model.training, bands=None))
    new = pl.DataFrame({"debt": [1, 60], "home": "own", "age": 45, "note": ["was late", "paid up"]})
    assert predicted(model, new, reasons=1)["reason_1"].to_list() == ["note", "debt"]


def test_a_text_is_measured_from_the_mean_text(tmp_path):
    notes = np.repeat(["fraud", "late", "paid"], 100)
    is_bad = np.arange(300) % 100 < np.repeat([95, 35, 5], 100)
    rows = pl.DataFrame({"note": notes, "bad": is_bad})
    widemargin.save(train(rows, "bad", types={"note": "text"}), tmp_path / "m")
    model = widemargin.load(tmp_path / "m")
    new = pl.DataFrame({"note": ["fraud", "late", "paid", None]})
    for mean, expected in [(model.training.text_means[0], "note"), (99.0, None)]:
        moved = replace(model, training=replace(model.training, text_means=(mean,)))
        assert predicted(moved, new, reasons=1)["reason_1"].to_list()[:3] == [expected, None, None]
    points = model.explain(rows).filter(column="note")["points"].sum() / len(rows)
    assert model.training.text_means[0] * model.task.units()[1] == pytest.approx(points, abs=1e-3)


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize(("n_bad", "weight_of_bad"), [(2100, 0.05), (400, 10)])
def test_weights_neither_hide_the_event_nor_reverse_it(tmp_path, memory, n_bad, weight_of_bad):
    is_bad = np.tile(np.arange(4000) < n_bad, 10 if memory else 1)
    columns = {"x": np.random.default_rng(0).normal(is_bad), "y": np.where(is_bad, "bad", "good")}
    pl.DataFrame(columns | {"w": np.where(is_bad, weight_of_bad, 1)}).write_csv(tmp_path / "a.csv")
    options = {"model": "logistic", "parameters": {"C": 1}, "max_false_positives": 0.1}
    task = train(tmp_path / "a.csv", "y", weight="w", memory=memory, **options).task
    assert task.event == task.decision.false_positive_limit.label == "bad"


def test_a_column_cannot_go_both_ways(tmp_path, capsys):
    ways = ["--monotone", "age=up", "--monotone", "age=down"]
    assert run(["train", "loans.csv", "-o", str(tmp_path / "m"), *ways]) == 1
    assert "both up and down" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"model": "adaboost"}, {}, {"memory": "1MB"}])
def test_bands_count_the_training_rows(rows, tmp_path, options):
    rows = pl.concat([rows] * (25 if "memory" in options else 1))
    rows = rows.with_columns(weight=1 + pl.int_range(pl.len()) % 3)
    rows.write_csv(tmp_path / "rows.csv")
    model = train(tmp_path / "rows.csv", "outcome", weight="weight", **OPTIONS, **options)
    widemargin.save(model, tmp_path / "m")
    card = widemargin.load(tmp_path / "m").explain()
    assert set(card[1:]["column", "rows"].group_by("column").sum()["rows"]) == {len(rows)}
    bands = {
        ("home", "rent"): pl.col("home") == "rent",
        ("age", "special code 98"): pl.col("age") == 98,
    }
    if "model" not in options:
        low, high = card.filter(column="debt")["value"][:2]
        bands["debt", low] = pl.col("debt") < float(high)
        bands["age", "missing"] = pl.col("age").is_null()
    for (column, value), is_in in bands.items():
        own = rows.filter(is_in)
        rate = np.average(own["outcome"] == "bad", weights=own["weight"])
        found = card.filter(column=column, value=value)["rows", "event_rate"].row(0)
        assert found == pytest.approx((len(own), rate))


def read_tables(printed):
    """Return the title, the headings and the rows of cells of each printed table."""
    tables = []
    for paragraph in printed.strip().split("\n\n")[1:]:
        title, *lines = paragraph.splitlines()
        headings, *cells = (re.split(r" {2,}", line.strip()) for line in lines)
        tables.append((tables[-1][0] if title == "(continued)" else title, headings, cells))
    return tables


def interval(band):
    if match := re.fullmatch(r"(?:(\S+) to )?under (\S+)|(\S+) or more", band):
        return float(match[1] or match[3] or "-inf"), float(match[2] or "inf")
    return np.nan, np.nan


def is_in(band, value):
    if value is None or value == 98:
        return band == ("missing" if value is None else "special code 98")
    if isinstance(value, str):
        return value in band.split(", ")
    low, high = interval(band)
    return low <= value < high


def add_by_hand(tables, row):
    total = 0.0
    for title, headings, lines in tables:
        if title.startswith("Points towards"):
            total += float(lines[0][1])
        elif pair := re.search(r"points, (\w+) down and (\w+) across", title):
            for band, *cells in lines:
                for across, cell in zip(headings, cells, strict=True):
                    total += float(cell) * is_in(band, row[pair[1]]) * is_in(across, row[pair[2]])
        elif " × " not in title:
            value = row[title.split()[0]]
            ((band, points, *_),) = (line for line in lines if is_in(line[0], value))
            ends = list(map(float, points.split(" to ")))
            total += ends[0] if len(ends) == 1 else np.interp(value, interval(band), ends)
    return total


@pytest.mark.parametrize("has_pairs", [False, True])
def test_the_printed_scorecard_adds_up_to_the_score(paired, rows, tmp_path, capsys, has_pairs):
    model = paired if has_pairs else train(rows, "outcome", **OPTIONS)
    widemargin.save(model, tmp_path / "m")
    assert run(["explain", str(tmp_path / "m")]) == 0
    printed = capsys.readouterr().out
    tables = read_tables(printed)
    by_hand = [add_by_hand(tables, row) for row in rows.iter_rows(named=True)]
    assert_allclose(by_hand, predicted(model, rows)["score"], atol=0.1)

    assert "600 is odds of 50 to 1 against the event (bad)" in printed
    assert max(len(line) for line in printed.splitlines() if line.startswith(" ")) <= 100
    ((_, headings, lines),) = (table for table in tables if table[0].startswith("age ("))
    assert headings == ["Value", "Points", "Rows", "Event rate"]
    for band, _, n_rows, rate in lines:
        own = rows.filter([is_in(band, age) for age in rows["age"]])
        assert (n_rows, rate) == (str(len(own)), f"{(own['outcome'] == 'bad').mean():.1%}")


def test_predict_writes_scores_and_reasons_that_are_safe_in_a_spreadsheet(rows, tmp_path, capsys):
    rows.rename({"debt": "=debt"}).write_csv(source := str(tmp_path / "rows.csv"))
    model = str(tmp_path / "m")
    options = ["--target", "outcome", "--positive", "bad", "--points", "600:50:20"]
    assert run(["train", source, *options, "-o", model]) == 0
    assert "the event is bad" in capsys.readouterr().out
    assert run(["predict", model, source, "--reasons", "2", "--keep", "home"]) == 0
    table = pl.read_csv(capsys.readouterr().out.encode())
    assert table.columns[3:] == ["score", "reason_1", "reason_2", "home"]
    assert table.sort("score")["reason_1"][0] == "'=debt"
