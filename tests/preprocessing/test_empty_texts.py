import polars as pl
import pytest

from widemargin import train

TEXTS = ["win a free prize right now", "see you at home at six"]


@pytest.mark.parametrize(
    ("inputs", "n_empty", "warns"),
    [
        (["text"], 1, False),
        (["text"], 5, True),
        (["text", "x"], 40, False),
        (["text", "x"], 60, True),
    ],
)
def test_prediction_warns_of_many_empty_texts(caplog, inputs, n_empty, warns):
    table = pl.DataFrame({"text": TEXTS * 50, "x": [0, 1, 2, 3, 4] * 20, "y": ["spam", "ham"] * 50})
    model = train(table.select(*inputs, "y"), "y")
    model.predict(table.with_columns(text=table["text"].clone().scatter(range(n_empty), " ")))
    assert ("an empty text" in caplog.text) == warns
