import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin.cli.main import run
from widemargin.drift.intervals import count_bins, fit_edges
from widemargin.metrics.stability import stability_index
from widemargin.report.drift_summary import describe_drift, tabulate_drift

FIXED = {"parameters": {"C": 1}}


def applicants(n_rows=3000, seed=0):
    random = np.random.default_rng(seed)
    debt = random.gamma(2, 10, n_rows)
    lates = np.where(random.random(n_rows) < 0.05, random.integers(1, 4, n_rows), 0)
    home = random.choice(["own", "rent", "free"], n_rows)
    risk = debt / 10 + lates + (home == "rent") + random.normal(0, 1, n_rows)
    return pl.DataFrame(
        {
            "debt": debt,
            "lates": lates,
            "limit": np.where(random.random(n_rows) < 0.95, 100, 100 * random.random(n_rows)),
            "income": pl.Series(random.normal(50, 9, n_rows)).scatter(range(0, n_rows, 10), None),
            "home": home,
            "outcome": np.where(risk > 4, "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def model():
    return widemargin.train(applicants(), "outcome", **FIXED)


def decile_psi(old, new):
    edges = [-np.inf, *np.quantile(old, np.arange(1, 10) / 10), np.inf]
    expected, actual = (np.histogram(x, edges)[0] / len(x) for x in (old, new))
    return np.sum((actual - expected) * np.log(actual / expected))


def largest(drift):
    return max(drift.score_psi, *drift.psi.values())


def test_the_training_rows_and_their_like_are_stable(model):
    assert largest(model.drift(applicants())) == pytest.approx(0, abs=1e-9)
    assert largest(model.drift(applicants(seed=1).drop("outcome"))) < 0.04


def test_it_is_the_textbook_index_over_deciles(model):
    old = applicants()
    new = applicants(seed=1).with_columns(pl.col("debt") * 1.5)
    drift = model.drift(new)
    scores = [model.predict_proba(rows)[:, 0] for rows in (old, new)]
    assert next(iter(drift.psi)) == "debt"
    assert drift.psi["debt"] == pytest.approx(decile_psi(old["debt"], new["debt"]), rel=0.02)
    assert drift.score_psi == pytest.approx(decile_psi(*scores), rel=0.02)


@pytest.mark.parametrize(
    ("column", "value", "grown"),
    [
        ("lates", 9, "over 2"),
        ("lates", -1, "under 0"),
        ("limit", 99.99, ", under 100"),
        ("income", None, "missing"),
        ("debt", None, "missing"),
        ("home", "boat", "(not seen in training)"),
    ],
)
def test_a_change_in_one_column_shows_in_it_alone(model, column, value, grown):
    rows = applicants()
    drift = model.drift(rows.with_columns(rows[column].clone().scatter(range(1000), value)))
    assert [name for name, psi in drift.psi.items() if psi > 1e-9] == [column]
    assert 0.25 < drift.psi[column] < 10
    assert max(drift.bins[column], key=lambda b: b.actual - b.expected).bin.endswith(grown)


def test_batches_add_up(model, tmp_path):
    rows = applicants(seed=1)
    rows[:1].write_csv(tmp_path / "a.csv")
    rows[1:].write_csv(tmp_path / "b.csv")
    assert model.drift([tmp_path / "a.csv", tmp_path / "b.csv"]) == model.drift(rows)


def test_a_special_code_has_its_own_bin():
    values = np.append(np.arange(100.0), 96)[None]
    edges = fit_edges(values, np.array([[96, np.nan]]))
    counts = count_bins(np.array([[95.5, 96, 96, 96.5]]), edges)
    assert counts[counts > 0].tolist() == [1, 2, 1]


def test_a_rare_bin_that_a_small_sample_misses_is_no_shift():
    assert stability_index(np.array([9990.0, 10]), np.array([50.0, 0])) < 1e-5


def test_rare_levels_are_no_drift_until_they_are_replaced():
    def rows(seed, prefix="a"):
        codes = np.random.default_rng(seed).integers(0, 1500, 3000)
        return applicants(seed=seed).with_columns(town=prefix + pl.Series(codes).cast(pl.String))

    model = widemargin.train(rows(0), "outcome", types={"town": "category"}, **FIXED)
    assert model.drift(rows(0)).psi["town"] == 0
    assert model.drift(rows(1)).psi["town"] < 0.25
    assert model.drift(rows(1, "b")).psi["town"] > 1


def test_text_and_an_overfitted_score():
    def rows(seed, prefix="w"):
        random = np.random.default_rng(seed)
        words = random.zipf(1.2, (1500, 12)) % 1000
        is_spam = (words == 3).any(axis=1) ^ (random.random(1500) < 0.2)
        texts = [" ".join(f"{prefix}{word}" for word in text) for text in words]
        return pl.DataFrame({"text": texts, "label": is_spam})

    model = widemargin.train(rows(0), "label", types={"text": "text"}, parameters={"C": 10})
    assert largest(model.drift(rows(0))) == pytest.approx(0, abs=1e-9)
    assert largest(model.drift(rows(1))) < 0.1
    assert model.drift(rows(1, "v")).psi["text"] > 1
    emptied = rows(1)["text"].scatter(range(500), None).to_frame()
    assert model.drift(emptied).psi["text"] > 1


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_regression_and_many_classes(task):
    def rows(seed, shift=0):
        x = np.random.default_rng(seed).normal(shift, 1, 2000)
        return pl.DataFrame({"x": x, "y": x.clip(-2, 2).round()})

    model = widemargin.train(rows(0), "y", task=task)
    assert model.drift(rows(0)).score_psi == pytest.approx(0, abs=1e-4)
    assert model.drift(rows(1)).score_psi < 0.1 < 0.5 < model.drift(rows(1, 1)).score_psi


def test_a_fit_over_blocks_keeps_its_bins(noisy, tmp_path):
    applicants(20_000).write_csv(tmp_path / "rows.csv")
    dump_svmlight_file(*noisy(20_000), str(tmp_path / "rows.svm"), zero_based=False)
    for name, target in (("rows.csv", "outcome"), ("rows.svm", None)):
        model = widemargin.train(tmp_path / name, target, memory="1MB", **FIXED)
        drift = model.drift(tmp_path / name)
        assert [drift.score_psi, *drift.psi.values()] == pytest.approx([0] * (1 + len(drift.psi)))


def test_after_learn_only_columns_have_an_index(model, tmp_path, caplog):
    widemargin.save(model, tmp_path / "model.wm")
    widemargin.learn(tmp_path / "model.wm", applicants(100))
    drift = widemargin.load(tmp_path / "model.wm").drift(applicants())
    assert (drift.score_psi, drift.psi) == (None, model.drift(applicants()).psi)
    assert "learn has changed the model" in caplog.text

    widemargin.learn(tmp_path / "hashed.wm", applicants(100), "outcome")
    with pytest.raises(widemargin.InputError, match="Make one with train"):
        widemargin.load(tmp_path / "hashed.wm").drift(applicants())


def test_a_model_without_bins_falls_back_on_its_quantiles(model, caplog):
    old = replace(model, drift_reference=None)
    assert max(old.drift(applicants()).psi.values()) < 0.04
    drift = old.drift(applicants().with_columns(pl.col("debt") * 2))
    assert (drift.score_psi, drift.psi["debt"] > 0.25) == (None, True)
    assert "Train it again" in caplog.text


def test_the_command(model, tmp_path, capsys):
    rows = applicants(200, seed=1).drop("outcome").with_columns(home=pl.lit("boat"))
    rows.write_csv(tmp_path / "new.csv")
    widemargin.save(model, tmp_path / "model.wm")
    command = ["drift", str(tmp_path / "model.wm"), str(tmp_path / "new.csv")]
    assert run([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    drift = model.drift(rows)
    assert (printed["score_psi"], printed["psi"]) == (drift.score_psi, drift.psi)
    assert run(command) == 0
    text = capsys.readouterr().out
    assert f"home {drift.psi['home']:.4f} major shift" in " ".join(text.split())
    assert "chance alone" in text


@pytest.mark.parametrize("n_rows", [1, 30])
def test_chance_is_not_called_a_shift(model, n_rows):
    drift = model.drift(applicants(n_rows, seed=1))
    assert drift.chance_psi["home"] == pytest.approx(chi2.ppf(0.99, 9) * (1 / n_rows + 1 / 3000))
    assert largest(drift) > 0.1
    assert ("Columns", "0 of 5 have shifted") in describe_drift(drift)
    verdicts = {row[2] for row in next(tabulate_drift(drift)).rows}
    assert verdicts - {"stable"} == {"too few rows to tell"}


def test_the_limit_of_chance_grows_with_the_number_of_bins():
    def rows(seed, n_rows):
        random = np.random.default_rng(seed)
        label = random.integers(20, size=n_rows)
        town = [f"town {code}" for code in random.integers(50, size=n_rows)]
        return pl.DataFrame({"kind": label.astype(str), "town": town, "y": label})

    types, parameters = {"kind": "category", "town": "category"}, {"C": 1}
    model = widemargin.train(
        rows(0, 2000),
        "y",
        task="classification",
        model="logistic",
        types=types,
        parameters=parameters,
    )
    drift = model.drift(rows(1, 300))
    assert drift.chance_psi["town"] == pytest.approx(chi2.ppf(0.99, 49) * (1 / 300 + 1 / 2000))
    assert drift.score_chance_psi > chi2.ppf(0.99, 19) * (1 / 300 + 1 / 2000)
    assert drift.psi["town"] > 0.1
    assert ("Columns", "0 of 2 have shifted") in describe_drift(drift)
