"""A damaged model file is refused or works. It never crashes, hangs or takes all the memory.

CI runs this with bounds checks on. For a deeper search, set WIDEMARGIN_FUZZ to a number of seeds.
"""

import random
import warnings
from functools import partial

import numpy as np

from widemargin import InputError, TrainedModel, learn, load

ODD_VALUES = [None, -1, 0, 2, 10**9, 10**30, 0.5, -1e308, "x", "", [], {}, True, {"$float": "nan"}]


def test_a_damaged_model_is_refused_or_predicts(saved_case, fuzz_seed, recipes, sources, rewrite):
    path = saved_case["path"]
    choices = random.Random(f"{path.name} {fuzz_seed}")
    n_refused = 0
    for _ in range(16):
        damaged = rewrite(path, partial(damage, choices=choices))
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                use(damaged, saved_case, recipes, sources)
        except InputError:
            n_refused += 1
    assert n_refused


def use(path, case, recipes, sources):
    model = load(path)
    if isinstance(model, TrainedModel):
        if case["learns"]:
            learn(path, sources[case["data"]])
        assert len(model.predict(sources[case["data"]]))
        return
    X = recipes.ARRAYS[case["data"]]
    if case["learns"]:
        model.partial_fit(X, recipes.TARGETS[case["target"]])
    method = next(name for name in ("predict", "transform", "kneighbors") if hasattr(model, name))
    result = getattr(model, method)(X)
    assert (result[0] if method == "kneighbors" else result).shape[0] == X.shape[0]


def damage(document, tensors, choices):
    if tensors and choices.random() < 0.5:
        name = choices.choice(sorted(tensors))
        tensors[name] = np.ascontiguousarray(damaged_array(tensors[name], choices))
    else:
        node, key = choices.choice(list(fields(document)))
        value = node[key]
        nearby = [value - 1, value + 1] * 4 if isinstance(value, int) else []
        nearby += [value[1:], value + value[:1]] * 4 if isinstance(value, list) else []
        node[key] = choices.choice(ODD_VALUES + nearby)


def fields(node):
    """Yield each container and key. Of a list only the ends, or long ones would take most draws."""
    keys = node if isinstance(node, dict) else {0, len(node) - 1} if node else ()
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from fields(node[key])


def damaged_array(array, choices):
    corrupted = array.copy()
    if array.size:
        odd_values = [-1, 0, 1, 2, 100, 2**31 - 1] + [np.nan, np.inf, 1e38] * (
            array.dtype.kind == "f"
        )
        corrupted.flat[choices.randrange(array.size)] = np.array(choices.choice(odd_values))
    reshaped = [array[1:], array[..., 1:], array[:0], array.ravel(), array[None], array[::-1]]
    retyped = [np.ones_like(array, dtype) for dtype in ("f2", "f4", "f8", "i1", "i8", "u8", "?")]
    return choices.choice(choices.choice([[corrupted], [corrupted], reshaped, retyped]))
