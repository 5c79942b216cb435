import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from widemargin.online.replay import CAPACITY, ReplayBuffer


def replay(class_codes, batch_size):
    """Return the stream positions of the rows visited, and the final buffer."""
    X = csr_array(np.arange(len(class_codes), dtype=np.float32)[:, None])
    buffer = ReplayBuffer.empty()
    visited = []
    for start in range(0, len(class_codes), batch_size):
        rows = slice(start, start + batch_size)
        batch, buffer = buffer.interleave(
            X[rows], class_codes[rows], np.ones(len(class_codes[rows])), class_codes.max() + 1
        )
        positions = batch.X.toarray()[batch.order, 0]
        assert_array_equal(positions[batch.first_visits], X[rows].toarray()[:, 0])
        visited.extend(positions)
    return np.array(visited), buffer


def test_alternating_classes_are_not_replayed():
    visited, buffer = replay(np.arange(100) % 2, 100)
    assert_array_equal(visited, np.arange(100))
    assert not buffer.is_replaying


@pytest.mark.parametrize("batch_size", [37, 1000])
def test_the_replayed_rows_do_not_depend_on_the_batches(batch_size):
    class_codes = np.repeat([0, 1], 3000)
    expected, _ = replay(class_codes, len(class_codes))
    visited, buffer = replay(class_codes, batch_size)
    assert_array_equal(visited, expected)
    assert len(buffer.class_codes) == CAPACITY
    assert buffer.class_codes.mean() == pytest.approx(0.5, abs=0.05)


def test_the_rarer_a_running_class_has_been_the_more_is_replayed():
    common, _ = replay(np.zeros(1000, np.int64), 1000)
    assert len(common) == 1000 + (1000 - 32)
    class_codes = np.repeat([0, 1, 2, 3], 1000)
    visited, _ = replay(class_codes, 1000)
    last_run = visited[np.argmax(visited == 3000) :].astype(int)
    assert np.mean(class_codes[last_run] == 3) == pytest.approx(0.25, abs=0.05)


def test_rows_without_a_label_are_visited_but_not_stored():
    visited, buffer = replay(np.array([0, -1, 1]), 3)
    assert visited.tolist() == [0, 1, 2]
    assert buffer.class_codes.tolist() == [0, 1]
