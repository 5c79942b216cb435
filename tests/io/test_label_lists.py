import json

import numpy as np
import pytest

from widemargin.io.label_lists import parse_list

AWKWARD = ["it's", 'say "no"', "a, b", "[x]", "back\\slash", "café", "no\xa0break", "🔥", "None"]


@pytest.mark.parametrize("spell", [json.dumps, str, lambda labels: str(np.array(labels))])
@pytest.mark.parametrize("labels", [[], ["a"], AWKWARD, AWKWARD * 5])
def test_a_list_is_read_as_it_was_written(spell, labels):
    assert parse_list(spell(labels)) == labels


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ('{a,"b c",NULL}', ["a", "b c"]),
        ("[late fee, refund]", ["late fee", "refund"]),
        ("[1, 20]", ["1", "20"]),
        ("{}", []),
        ('{"name": "a"}', None),
        ("[a],[b]", None),
        ("['a", None),
        ("['a]", None),
    ],
)
def test_other_cells(cell, labels):
    assert parse_list(cell) == labels
