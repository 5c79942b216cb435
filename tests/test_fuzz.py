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
FRAGMENTS = [*(bytes([b]) for b in b"0123456789:.-+eE #\t\r\n\0\xff,"), b"qid:", b"9" * 30, b"nan"]


def parse_values(content):
    """Yield the value of every index:value pair, as Python parses it."""
    for line in content.splitlines():
        for token in line.split(b"#")[0].split():
            if b":" in token and not token.startswith(b"qid:"):
                yield float(token.split(b":")[1])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_libsvm_parser_agrees_with_python_or_refuses(tmp_path, seed):
    rng = random.Random(seed)
    n_accepted = 0
    for _ in range(400):
        tail = bytearray(LIBSVM)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(tail))
            tail[offset : offset + rng.randrange(3)] = rng.choice(FRAGMENTS)
        content = b"1 1:1\n" * 50 + tail[: rng.choice([None, rng.randrange(len(tail))])]
        (tmp_path / "rows").write_bytes(content)
        with suppress(InputError):
            schema, batch = read_training(tmp_path / "rows")
            if schema.format == "libsvm":
                assert batch.inputs.data.sum() == pytest.approx(sum(parse_values(content))), content
                n_accepted += 1
    assert n_accepted > 50
