import os

import pytest

from widemargin import InputError
from widemargin.core.options import command_line_spelling
from widemargin.io.reader import read_batches, read_training
from widemargin.io.sources import paths_of


@pytest.mark.skipif(os.name != "posix", reason="other systems say that the file is absent")
@pytest.mark.parametrize(
    "source", ["win a prize " * 100, ["rows.csv", ""], "a\0b"], ids=["long", "empty", "null"]
)
def test_a_text_that_can_be_no_path_gets_a_message(source):
    with pytest.raises(InputError, match="To give texts themselves"):
        paths_of(source)


@pytest.mark.parametrize("source", ["win a prize", ["win a prize", "see you"]])
def test_a_short_text_gets_the_same_advice(write, source):
    schema, batch = read_training(write("spam\twin a prize now\nham\tsee you at noon\n"))
    with pytest.raises(InputError, match=r"no such file.* To give texts themselves.*predict_one"):
        list(read_batches(source, schema, columns=batch.columns))
    with command_line_spelling(), pytest.raises(InputError, match="pipe them in"):
        list(read_batches(source, schema, columns=batch.columns))
