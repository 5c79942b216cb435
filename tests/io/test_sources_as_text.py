import os

import pytest

from widemargin import InputError
from widemargin.io.sources import paths_of


@pytest.mark.skipif(os.name != "posix", reason="other systems say that the file is absent")
@pytest.mark.parametrize("source", ["win a prize " * 100, ["rows.csv", ""]], ids=["long", "empty"])
def test_a_text_that_can_be_no_path_gets_a_message(source):
    with pytest.raises(InputError, match="To give texts themselves"):
        paths_of(source)
