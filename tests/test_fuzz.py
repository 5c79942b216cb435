"""Damaged input is refused or works. It never crashes, hangs or takes all the memory.

CI runs this with bounds checks on. For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import json
import os
import random
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import widemargin
from widemargin import InputError
from widemargin.io.reader import read_training

SEEDS = range(int(os.environ.get("WIDEMARGIN_FUZZ", "1")))
MODELS = sorted(Path(__file__).with_name("workflow").glob("saved/*/*.wm"))

LIBSVM = b"+1 1:0.5 3:1e-3 # note\n-1 qid:3 2:7 10:-2.25\r\n\n2 5:123456789012345678901 6:.5\n"
SCRAPS = [*(bytes([b]) for b in b"0123456789:.-+eE #\t\r\n\0\xff,"), b"qid:", b"9" * 30, b"nan"]
ODDITIES = [None, -1, 0, 2, 10**9, 10**30, 0.5, -1e308, "x", "", [], {}, True, {"$float": "nan"}]

NUMBERS = np.sin(np.arange(18.0)).reshape(6, 3)
TABLE = pl.DataFrame(
    {
        "size": NUMBERS[:, 0],
        "colour": ["red", None] * 3,
        "note": ["this one is of kind 2"] * 6,
        "kind": ["low", "middle", "high"] * 2,
        "topics": ["a", "a,b", "b"] * 2,
    }
)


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


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_damaged_model_is_refused_or_predicts(path, tmp_path, seed):
    choices, refused = random.Random(f"{path.name} {seed}"), 0
    for _ in range(40):
        tensors = safetensors.numpy.load_file(path)
        damage(tensors, choices)
        safetensors.numpy.save_file(
            tensors, tmp_path / "m", {"widemargin_format": path.parent.name}
        )
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                assert len(use(tmp_path / "m")) == len(NUMBERS)
        except InputError:
            refused += 1
    assert refused


def damage(tensors, choices):
    document = json.loads(tensors.pop("document").tobytes())
    if tensors and choices.random() < 0.5:
        name = choices.choice(sorted(tensors))
        tensors[name] = np.ascontiguousarray(damaged_array(tensors[name], choices))
    else:
        node, key = choices.choice(list(places(document)))
        value = node[key]
        nearby = [value - 1, value + 1] * 4 if isinstance(value, int) else []
        nearby += [value[1:], value + value[:1]] * 4 if isinstance(value, list) else []
        node[key] = choices.choice(ODDITIES + nearby)
    tensors["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)


def places(node):
    """Of a list, only its ends, or long ones would draw all the damage."""
    keys = node if isinstance(node, dict) else {0, len(node) - 1} if node else ()
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged_array(array, choices):
    spoilt = array.copy()
    if array.size:
        oddities = [-1, 0, 1, 2, 100, 2**31 - 1] + [np.nan, np.inf, 1e38] * (
            array.dtype.kind == "f"
        )
        spoilt.flat[choices.randrange(array.size)] = np.array(choices.choice(oddities))
    reshaped = [array[1:], array[..., 1:], array[:0], array.ravel(), array[None], array[::-1]]
    retyped = [np.ones_like(array, dtype) for dtype in ("f2", "f4", "f8", "i1", "i8", "u8", "?")]
    return choices.choice(choices.choice([[spoilt], [spoilt], reshaped, retyped]))


def use(path):
    model = widemargin.load(path)
    if isinstance(model, widemargin.TrainedModel):
        if model.online_state and model.training.learner in ("sgd", "perceptron", "winnow"):
            widemargin.learn(path, TABLE)
        return model.predict(TABLE)
    if hasattr(model, "partial_fit"):
        model.partial_fit(NUMBERS, np.arange(6) % 3)
    methods = (getattr(model, name, None) for name in ("predict", "transform"))
    return next(filter(None, methods), lambda X: model.kneighbors(X)[0])(NUMBERS)
