import numpy as np
import polars as pl
import pytest

from widemargin.preprocessing.column_kinds import infer_kinds

RANDOM = np.random.default_rng(0)
COUNT = np.arange(1.0, 1001)
SHUFFLED = RANDOM.permutation(COUNT)
INCOMES = RANDOM.choice(10**7, 1000, replace=False).astype(float)
CHINESE = [a + b for a in "很太不真挺超" for b in ["好吃", "快", "慢", "贵", "辣"]]


def infer_kind(column, given=None, *, is_only_column=False):
    """Infer a column's kind, beside a column of numbers and one of strings unless it is alone."""
    frame = column.to_frame()
    if not is_only_column:
        frame = frame.with_columns(number=0.5, string=pl.lit("a"))
    return infer_kinds(frame, {column.name: given} if given else {})[column.name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", COUNT),
        ("ID", SHUFFLED),
        ("id", [3.0, 1.0, 2.0]),
        ("PassengerId", INCOMES),
        ("SK_ID_CURR", INCOMES),
        ("客户编号", INCOMES),
        ("column 1", SHUFFLED[:500]),
        ("column 1", COUNT[:50] - 1),
        ("Row No.", SHUFFLED),
        ("rownames", SHUFFLED),
        ("phone", INCOMES),
        ("account_number", INCOMES),
        ("customer", COUNT[COUNT % 5 > 0]),
        ("Loan_ID", ["LP01", "LP02", "LP03"]),
        ("reference", [f"550e-{i:x}-41d4-a716-44{i}" for i in range(100)]),
        ("url", [f"https://example.org/loan?id={i:x}0" for i in range(100)]),
        ("mail", [f"user{i}@example.org" for i in range(100)]),
    ],
)
def test_ids(name, values):
    assert infer_kind(pl.Series(name, values)) == "id"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", [1.0, 2.0, 3.0]),
        ("column 1", [1.0, 2.0, 3.0]),
        ("column 1", INCOMES),
        ("column 1", COUNT / 7),
        ("income", np.sort(INCOMES)),
        ("price index", INCOMES),
        ("year", COUNT + 1000),
        ("paid", SHUFFLED),
        ("number_of_accounts", COUNT % 60),
        ("NumberOfDependents", COUNT % 12),
        ("account_balance", INCOMES),
        ("customer_age", COUNT % 60),
        ("DAYS_ID_PUBLISH", -SHUFFLED),
        ("education-num", COUNT % 16),
        ("lines of code", COUNT % 300),
        ("zip_population", INCOMES),
        ("households", COUNT % 300),
        ("telephone", COUNT % 2),
        ("given", [1.0, None]),
        ("huge", [-1e300, 1e300] * 20),
    ],
)
def test_numbers(name, values):
    assert infer_kind(pl.Series(name, values)) == "number"


@pytest.mark.parametrize(
    "name",
    ["customer_id", "CustomerID", "userid", "cust_no", "patient", "subject", "account", "loan_id"],
)
@pytest.mark.parametrize(("n_ids", "n_rows_each"), [(1500, 4), (100, 50)])
@pytest.mark.parametrize("spell", [float, "C{}".format])
def test_repeating_ids(name, n_ids, n_rows_each, spell):
    column = pl.Series(name, [spell(i) for i in range(n_ids)] * n_rows_each)
    assert infer_kind(column) == "id"
    assert infer_kind(column, "category") == "category"


@pytest.mark.parametrize(
    ("name", "spell"), [("Email", "u{}@example.org".format), ("customer_name", "Ann{} Lee".format)]
)
def test_repeating_names_and_addresses_are_ids(name, spell):
    assert infer_kind(pl.Series(name, [spell(i) for i in range(150)] * 4)) == "id"


def test_a_flag_named_email_is_a_number():
    assert infer_kind(pl.Series("email", [0.0, 1.0] * 100)) == "number"


def test_very_many_codes_of_few_rows_each_are_ids_under_any_name():
    assert infer_kind(pl.Series("c", [f"K{i}" for i in range(1500)] * 4)) == "id"
    assert infer_kind(pl.Series("c", [f"K{i}" for i in range(100)] * 50)) == "category"


@pytest.mark.parametrize(
    ("name", "n_codes"),
    [("store_id", 12), ("promo_id", 12), ("zip", 300), ("PostalCode", 40), ("product_id", 100)],
)
@pytest.mark.parametrize("spell", [float, "C{}".format])
def test_codes_are_categories(name, n_codes, spell):
    assert infer_kind(pl.Series(name, [spell(i) for i in range(n_codes)] * 4)) == "category"


def test_a_subject_may_be_a_text_or_a_category():
    assert infer_kind(pl.Series("subject", [f"about order {i}" for i in range(99)])) == "text"
    assert infer_kind(pl.Series("subject", list("abcdefghijklmnopqrstuvwxy") * 9)) == "category"


def test_single_words_are_text_under_the_name_of_one():
    words = [a + b for a in "abcde" for b in "fghij"]
    assert infer_kind(pl.Series("text", words)) == "text"
    assert infer_kind(pl.Series("c", words)) == "id"


def test_a_count_with_no_other_column_is_a_measurement():
    assert infer_kind(pl.Series("column 1", COUNT), is_only_column=True) == "number"
    assert infer_kind(pl.Series("id", COUNT), is_only_column=True) == "id"


@pytest.mark.parametrize(
    "values",
    [
        ["red", "green", "blue"],
        ["radio/tv", "car (new)", "furniture"] * 30,
        ["married male", "single male", "divorced female", "married male"],
        ["Some college degree", "High school or less"] * 30,
        ["北京", "上海", "广州"],
        ["大学本科", "高中及以下"] * 30,
        [f"job title {i % 200}" for i in range(2000)],
        ["May", "June", "May"],
        ["18-25", "26-35", "18-25"],
        ["yes", None],
    ],
)
def test_categories(values):
    assert infer_kind(pl.Series("c", values)) == "category"


@pytest.mark.parametrize(
    "values",
    [
        ["good film", "bad film"],
        ["win a free prize right now", "see you at home at six"] * 50,
        ["很好吃", "太难吃了", "送餐很快"],
        CHINESE,
        [a + b + c for a in "💰🎉🔥" for b in "😀❤👍" for c in "🙏😂🤑"],
        [f"http://{a}-{b}.example/1" for a in "abcde" for b in "fghij"],
        [f"cheap flights w{i % 1500}" for i in range(9000)],
    ],
)
def test_texts(values):
    assert infer_kind(pl.Series("t", values)) == "text"


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-{}",
        "2024-03-{}T10:30:00.123+01:00",
        "2024/3/{} 9:05",
        "{}.03.2024",
        "3/{}/24 9:05 PM",
        "{} March 2024",
        "{}-Mar-24",
        "Mar {}, 2024",
        "Dec-20{}",
        "Mon, {} Mar 2024 10:30:00 GMT",
        "2024年3月{}日",
    ],
)
def test_dates(spelling):
    assert infer_kind(pl.Series([spelling.format(day) for day in range(10, 29)])) == "date"


@pytest.mark.parametrize(
    ("name", "first", "kind"),
    [
        ("OpenDate", 45475.0, "date"),
        ("date_of_birth", 25569.5, "date"),
        ("income", 45475.0, "number"),
        ("paid_to_date", 45475.0, "number"),
        ("due_date", 3.0, "number"),
    ],
)
def test_a_spreadsheets_serial_dates_are_known_by_their_name(name, first, kind):
    frame = pl.DataFrame({name: [first, first + 20, first + 7]})
    assert infer_kinds(frame, {}) == {name: kind}
    assert infer_kinds(frame, {name: "number"}) == {name: "number"}


@pytest.mark.parametrize("values", [[2.0, 2.0], ["a", "a"], ["Yes", "YES", "y es"]])
def test_constants(values):
    assert infer_kind(pl.Series(values)) == "constant"


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_empty_columns(dtype):
    assert infer_kind(pl.Series([None, None], dtype=dtype)) == "empty"
