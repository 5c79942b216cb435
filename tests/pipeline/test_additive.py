"""The default for tables: what it grows, what it keeps to, and what it refuses."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from widemargin import InputError, learn, load, save, train


def loans_and_risks(n_samples, seed=0):
    """The log-odds fall with age but for a bump, and debt counts only for those who rent."""
    random = np.random.default_rng(seed)
    age = random.uniform(20, 80, n_samples)
    debt = random.gamma(2, 1, n_samples)
    lates = random.choice([0, 1, 2, 3, 98], n_samples, p=[0.6, 0.2, 0.1, 0.05, 0.05])
    home = random.choice(["own", "rent", "other"], n_samples)
    is_missing = random.random(n_samples) < 0.1
    odds = -2 - age / 40 + np.exp(-(((age - 50) / 6) ** 2)) + (home == "rent") * debt
    odds += np.where(lates == 98, -1, lates / 2)
    frame = pl.DataFrame(
        {
            "age": age,
            "debt": debt,
            "lates": lates,
            "noise": pl.Series(np.where(is_missing, np.nan, random.random(n_samples))).fill_nan(
                None
            ),
            "home": home,
            "outcome": np.where(random.random(n_samples) < expit(odds), "bad", "good"),
        }
    )
    return frame, expit(odds)


@pytest.fixture(scope="module")
def table():
    return loans_and_risks(6000)[0]


def test_it_finds_the_pair_and_the_probabilities(table, tmp_path):
    save(train(table, "outcome", special={"lates": [96, 98]}), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.training.learner == "additive"
    assert model.training.certificate.converged
    assert model.encoder.pairs.names[0] == "debt × home"
    new, truth = loans_and_risks(3000, seed=1)
    error = np.abs(model.predict_proba(new)[:, 0] - truth).mean()
    assert error < 0.035
    plain = train(table, "outcome", pairs=0, special={"lates": 98})
    assert not plain.encoder.pairs.names
    assert np.abs(plain.predict_proba(new)[:, 0] - truth).mean() > 1.5 * error


def test_a_pair_leaves_each_columns_own_effect_to_its_curve(table):
    model = train(table, "outcome", special={"lates": 98})
    pairs = model.encoder.pairs
    first, second = pairs.axes[0]
    cells = slice(pairs.starts[1])
    values = model.predictor.coef[0, -pairs.n_features :][cells].reshape(first.n_bands, -1)
    counts = pairs.counts[cells].reshape(-1, second.n_bands)
    assert np.ptp(values) > 1
    for axis in 0, 1:
        assert np.abs(np.average(values, axis, counts)).max() < 1e-3


def test_a_curve_keeps_its_clear_turns_and_few_others():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (3000, 7))
    y = 4 * X[:, 0] ** 2 + np.tanh(5 * X[:, 1:]).sum(axis=1) + random.normal(0, 1, 3000)
    model = train(pl.DataFrame(X).with_columns(y=y), "y", pairs=0)
    numbers = model.encoder.numbers
    rises = np.split(model.predictor.coef[0], np.cumsum(numbers.n_knots - 1)[:-1])
    turns = [np.count_nonzero(np.diff(np.sign(own[np.abs(own) > 1e-9]))) for own in rises]
    assert turns[0] == 1
    assert sum(turns[1:]) <= 4


def test_a_limit_warns_in_the_models_own_name(table):
    with pytest.warns(ConvergenceWarning, match="The additive model.*Raise max_iter"):
        train(table[:500], "outcome", parameters={"max_iter": 1, "tol": 1e-14})


def test_noise_gains_no_terms_and_an_honest_estimate():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(2000, 15))).with_columns(y=random.random(2000) < 0.4)
    model = train(frame, "y")
    assert not model.encoder.pairs.names
    assert model.training.estimate.roc_auc < 0.55


def test_a_regression_gains_finer_steps_and_a_table():
    def rows(seed):
        random = np.random.default_rng(seed)
        x, z = random.random((2, 5000))
        code = random.integers(0, 60, 5000)
        y = np.sin(5 * x) * np.sin(5 * z) + (code == 17) * 3 + random.normal(0, 0.1, 5000)
        return pl.DataFrame({"x": x, "z": z, "size": code + 0.5, "y": 1000 + 50 * y})

    model = train(rows(0), "y", pairs=1)
    assert model.encoder.pairs.names == ("x × z",)
    assert model.evaluate(rows(1)).rmse < 50 * 0.2  # the noise is 0.1, and no pair leaves 0.5


@pytest.mark.parametrize(
    ("options", "ways"),
    [
        ({"monotone": "auto"}, {"age": -1, "debt": 1, "lates": 1}),
        ({"monotone": {"Age": "up", 2: "up"}}, {"age": 1, "debt": 1}),
        ({"monotone": {"age": "up", "*": "auto"}, "positive": "good"}, {"age": -1, "debt": 1}),
    ],
)
def test_no_row_moves_the_wrong_way(table, options, ways):
    model = train(table, "outcome", special={"lates": 98}, **options)
    assert model.training.certificate.converged
    assert "debt × home" in model.encoder.pairs.names
    rows = loans_and_risks(100, seed=1)[0]
    for column, sign in ways.items():
        values = pl.DataFrame({column: np.linspace(-1, 85, 300)})
        swept = rows.drop(column).join(values, how="cross", maintain_order="left_right")
        bad = model.predict_proba(swept)[:, 0].reshape(100, 300)
        assert (sign * np.diff(bad)).min() > -1e-12


def test_threads_give_the_same_bits(table):
    one, two = (train(table, "outcome", parameters={"n_jobs": n}) for n in (1, 2))
    assert one.training.trials == two.training.trials
    assert (one.predictor.coef == two.predictor.coef).all()


def test_learn_continues_it_unless_it_is_monotone(table, tmp_path):
    new = loans_and_risks(1000, seed=1)[0]
    model = train(table, "outcome")
    save(model, tmp_path / "free")
    learn(tmp_path / "free", new)
    assert load(tmp_path / "free").evaluate(new).roc_auc > model.evaluate(new).roc_auc - 0.01
    save(train(table[:500], "outcome", monotone="auto"), tmp_path / "monotone")
    with pytest.raises(InputError, match="monotone="):
        learn(tmp_path / "monotone", new)


def test_other_data_and_parameters_keep_the_linear_default(table):
    assert train(table[:300], "home", pairs=0).training.learner == "linear-svm"
    assert train(table[:300], "outcome", parameters={"C": 1}).training.learner == "linear-svm"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"home": "up"}}, "monotone=.*'home' is not one"),
        ({"monotone": {"age": "sideways"}}, "up or down"),
        ({"monotone": "age"}, "up or down"),
        ({"monotone": "auto", "model": "svm"}, "monotone=.*leave out model='svm'"),
        ({"monotone": "auto", "target": "home"}, "monotone= needs a target of two classes"),
        ({"monotone": "auto", "parameters": {"l1_ratio": 1}}, "no parameter 'l1_ratio'"),
        ({"parameters": {"tol": 0}}, "tol must be a positive number"),
        ({"target": "debt", "model": "additive", "parameters": {"class_weight": {}}}, "of classes"),
        ({"pairs": -1}, "pairs= must be"),
        ({"pairs": 0, "model": "auto"}, "pairs="),
        ({"pairs": 2, "types": {"home": "text"}}, "pairs= needs a table .* no text"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        train(table[:300], **{"target": "outcome"} | options)


def test_levels_seen_once_score_as_a_new_level_does(table):
    titles = [f"job {chr(97 + at % 26)}{at // 26}x" if at % 2 else "clerk" for at in range(6000)]
    rows = table.with_columns(title=pl.Series(titles))
    model = train(rows, "outcome", types={"title": "category"}, pairs=0)
    assert model.training.learner == "additive"
    applicants = rows[[0] * 4].with_columns(title=pl.Series(["new", *titles[1:5:2], "clerk"]))
    new, once, also_once, clerk = model.predict_proba(applicants)[:, 0]
    assert new == once == also_once != clerk
    assert model.predict_proba(rows)[:, 0].mean() == pytest.approx(
        (rows["outcome"] == "bad").mean(), abs=1e-3
    )


def test_the_column_that_is_too_large_for_the_additive_model_is_named(table):
    rows = pl.concat([table, table]).with_columns(shop=(pl.int_range(12_000) // 2).cast(str) + "a")
    with pytest.raises(InputError, match=r"'shop' has 6,000\. Leave out columns with ignore="):
        train(rows, "outcome", types={"shop": "category"}, monotone="auto")
