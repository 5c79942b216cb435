import logging
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin import InputError, ModelFileError, load, train
from widemargin.linear.sharded.newton import NewtonState
from widemargin.serialization.checkpoint import Checkpoint


def test_a_checkpoint_is_resumed_only_for_the_same_files_and_options(tmp_path):
    path = tmp_path / "model.checkpoint"
    checkpoint = Checkpoint(path, "same")
    checkpoint.note("final", NewtonState(np.arange(6.0).reshape(3, 2), 0.125))
    checkpoint.progress.scores["1.0"] = np.ones((4, 2))
    checkpoint.save()

    resumed = Checkpoint(path, "same").progress
    assert_array_equal(resumed.states["final"].model().intercept, [4, 5])
    assert_array_equal(resumed.scores["1.0"], np.ones((4, 2)))
    assert not Checkpoint(path, "other").progress.states
    with pytest.raises(ModelFileError):
        load(path)


@pytest.mark.parametrize(
    "line", ["{y} 1:{x} 3:1.000000000 4:1.000000000 5:1.000000000\n", "{x},same,c{y}\n"]
)
@pytest.mark.parametrize("change", ["none", "value", "label", "order"])
def test_a_change_that_keeps_the_size_and_the_time_is_noticed(
    tmp_path, monkeypatch, caplog, line, change
):
    monkeypatch.setattr(Checkpoint, "remove", Checkpoint.save)
    path = tmp_path / "rows"
    rows = [(100 + k % 800, int(k % 800 > 400)) for k in range(20_000)]

    def fit(memory):
        path.write_text("".join(line.format(x=x, y=y) for x, y in rows))
        os.utime(path, (0, 0))
        train(path, memory=memory, parameters={"C": 1, "tol": 0.1}, checkpoint=tmp_path / "state")

    fit("1MB")
    last = {"value": (898, 1), "label": (899, 0)}
    rows[-1] = last.get(change, rows[-1])
    if change == "order":
        rows[-2:] = rows[:-3:-1]
    with caplog.at_level(logging.INFO):
        fit("1.2MB")
    assert ("Resuming" if change == "none" else "starts afresh") in caplog.text


def test_another_file_is_never_overwritten(tmp_path):
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(InputError, match="Move it away"):
        Checkpoint(tmp_path / "notes", "same")
