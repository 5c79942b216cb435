import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin import InputError, ModelFileError, load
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


def test_another_file_is_never_overwritten(tmp_path):
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(InputError, match="Move it away"):
        Checkpoint(tmp_path / "notes", "same")
