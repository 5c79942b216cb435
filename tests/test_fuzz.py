"""Damaged input is refused or works. It never crashes, hangs or takes all the memory.

CI runs this with bounds checks on. For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import os
import random
from contextlib import suppress

import pytest

from widemargin import InputError
from widemargin.io.reader import read_training

SEEDS = range(int(os.environ.get("WIDEMARGIN_FUZZ", "1")))

LIBSVM = b"+1 1:0.5 3:1e-3 # note\n-1 qid:3 2:7 10:-2.25\r\n\n2 5:123456789012345678901 6:.5\n"
SCRAPS = [*(bytes([b]) for b in b"0123456789:.-+eE #\t\r\n\0\xff,"), b"qid:", b"9" * 30, b"nan"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_libsvm_parser_agrees_with_python_or_refuses(tmp_path, seed):
    choices, accepted = random.Random(seed), 0
    for _ in range(400):
        tail = bytearray(LIBSVM)
        for _ in range(choices.randint(1, 3)):
            at = choices.randrange(len(tail))
            tail[at : at + choices.randrange(3)] = choices.choice(SCRAPS)
        content = b"1 1:1\n" * 50 + tail[: choices.choice([None, choices.randrange(len(tail))])]
        (tmp_path / "rows").write_bytes(content)
        with suppress(InputError):
            schema, batch = read_training(tmp_path / "rows")
            if schema.format == "libsvm":
                tokens = (t for line in content.splitlines() for t in line.split(b"#")[0].split())
                values = [float(t.split(b":")[1]) for t in tokens if b":" in t and t[:4] != b"qid:"]
                assert batch.inputs.data.sum() == pytest.approx(sum(values)), content
                accepted += 1
    assert accepted > 50
