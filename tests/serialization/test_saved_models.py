"""A file of any released format must load, whole, in every later release.

make_fixtures.py wrote the files in saved/, and their expected outputs, with the release's own code.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from widemargin import ModelFileError, TrainedModel, load, save
from widemargin.serialization import file_schema
from widemargin.serialization.persistence import read_model_file

FORMAT_1 = Path(__file__).with_name("saved") / "1"

FREE_FORM = {"parameters", "history", "history_", "updates", "groups"}
FREE_FORM |= {"costs", "class_costs", "class_weights", "renamed", "label_map", "sub_estimators"}
FREE_FORM |= {"loo_errors", "loo_errors_", "column_scales"}
"""The fields whose keys are data, and not part of the schema."""


def assert_same(actual, expected, where):
    """Compare with what an old release gave. A later one may give more."""
    if isinstance(expected, dict):
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, where)
    elif isinstance(expected, float):  # features and kernels are float32, whose sums vary by CPU
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-5, nan_ok=True), where
    else:
        assert (actual, type(actual)) == (expected, type(expected)), where


def test_it_predicts_explains_and_learns_as_it_did(saved_case, recipes, sources):
    outputs = recipes.observe(saved_case["path"], saved_case, sources)
    assert_same(outputs, saved_case["outputs"], "outputs")


def test_it_survives_being_saved_in_the_current_format(saved_case, recipes, sources, tmp_path):
    save(load(saved_case["path"]), tmp_path / "first.wm")
    save(load(tmp_path / "first.wm"), tmp_path / "second.wm")
    assert (tmp_path / "first.wm").read_bytes() == (tmp_path / "second.wm").read_bytes()
    outputs = recipes.observe(tmp_path / "second.wm", saved_case, sources)
    assert_same(outputs, saved_case["outputs"], "outputs")


def test_an_estimator_gets_every_fitted_attribute_that_it_declares(saved_case):
    model = load(saved_case["path"])
    if isinstance(model, TrainedModel):
        pytest.skip("it is not an estimator")
    declared = {name for name in get_type_hints(type(model)) if name.endswith("_")}
    assert {name for name in declared if not hasattr(model, name)} <= {"feature_names_in_"}


def structs_in(value):
    """Yield the class of each struct in a value."""
    if isinstance(value, msgspec.Struct):
        yield type(value)
        value = msgspec.structs.astuple(value)
    if isinstance(value, tuple):
        for item in value:
            yield from structs_in(item)


def test_the_current_format_has_a_fixture_of_each_struct():
    paths = FORMAT_1.with_name(str(file_schema.FORMAT_VERSION)).glob("*.wm")
    used = set(structs_in(tuple(map(read_model_file, paths))))
    unused = {kind for kind in file_schema.Struct.__subclasses__() if kind not in used}
    unused = {kind for kind in unused if kind.__module__ == file_schema.__name__}
    assert unused == {file_schema.CheckpointFile, file_schema.NewtonState}  # which are temporary


def read_document(path):
    return json.loads(safetensors.numpy.load_file(path)["document"].tobytes())


def field_paths(node, path=()):
    """Yield the path to each field of the schema, following only the ends of a list."""
    if isinstance(node, list):
        for index in {0, len(node) - 1} if node else ():
            yield from field_paths(node[index], (*path, index))
    elif isinstance(node, dict):
        for key, value in node.items():
            yield (*path, key)
            is_sub_estimator = "$kind" in node and key == "state" and not value
            if key not in FREE_FORM and not is_sub_estimator:
                yield from field_paths(value, (*path, key))


def may_be_absent(field, path):
    """Format 1 may lack feature names. Later ones may lack a metric, or a tag that is implied."""
    if path.parent == FORMAT_1:
        return field[-1] == "feature_names_in_"
    return field[-1] == "type" or (len(field) > 1 and field[-2] in ("estimate", "metrics"))


def parent(node, field):
    for key in field[:-1]:
        node = node[key]
    return node


def distinct_fields(folder):
    """Yield each field of each struct once, with the first file that has it."""
    seen = set()
    for path in sorted(folder.glob("*.wm")):
        document = read_document(path)
        for field in field_paths(document):
            signature = (frozenset(parent(document, field)), field[-1])
            if signature not in seen:
                seen.add(signature)
                yield path, field


@pytest.mark.parametrize("version", range(1, file_schema.FORMAT_VERSION + 1))
def test_a_renamed_missing_or_unknown_field_is_refused(version, rewrite):
    fields = list(distinct_fields(FORMAT_1.with_name(str(version))))
    assert fields
    for path, field in fields:
        key = field[-1]
        changes = [
            lambda node, key=key: node.update(unheard_of=node.pop(key)),
            lambda node: node.update(unheard_of=0),
        ]
        if not may_be_absent(field, path):
            changes.append(lambda node, key=key: node.pop(key))
        for change in changes:
            changed = rewrite(path, lambda root, _, c=change, f=field: c(parent(root, f)))
            with pytest.raises(ModelFileError, match="damaged"):  # noqa: PT012
                load(changed)
                pytest.fail(f"{field} of {path.name} was not checked")


def test_the_nested_online_state_of_format_1_is_checked_too(rewrite):
    def change(document, tensors):
        name = document["sequel"]["content"]["$array"]
        content = tensors[name].tobytes().replace(b'"cautious"', b'"careless"')
        tensors[name] = np.frombuffer(content, np.uint8)

    with pytest.raises(ModelFileError, match="SgdRule has the unknown field 'careless'"):
        load(rewrite(FORMAT_1 / "learn-sgd.wm", change))


def test_a_migrated_model_states_its_own_settings(tmp_path):
    save(load(FORMAT_1 / "text.wm"), tmp_path / "model.wm")
    document = read_document(tmp_path / "model.wm")
    vectorizer = document["preprocessor"]["texts"][0]["vectorizer"]
    assert vectorizer["tokenizer"]["word_ngram_range"] == [1, 1]
    assert vectorizer["tokenizer"]["lowercase"]
    assert vectorizer["idf_form"] == "smooth"
    assert document["online_state"]["rule"]["loss"] == "squared_hinge"


def test_migration_keeps_the_diagnostics():
    old = read_document(FORMAT_1 / "auto.wm")["training"]
    training = load(FORMAT_1 / "auto.wm").training
    assert list(training.history) == old["history"]
    assert training.estimate.roc_auc == old["estimate"]["roc_auc"]
    assert [(entry.learner, entry.metrics.brier) for entry in training.ranking] == [
        (entry["learner"], entry["metrics"]["brier"]) for entry in old["ranking"]
    ]
    assert load(FORMAT_1 / "target-leakage.wm").training.leaky_columns == ("topics",)


def test_a_linear_model_loads_without_scikit_learn_or_the_compiler():
    script = (
        "import sys, widemargin; widemargin.load(sys.argv[1]); "
        "assert not {'sklearn', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, FORMAT_1 / "costs-continued.wm"], check=True)
