import numpy as np
import pytest

from widemargin.model_selection.splits import RowMetadata, fold_hash, held_out_rows, make_folds


def test_folds_share_out_each_class_and_keep_a_lone_row_in_training():
    codes = np.repeat([0, 1, 2], [10, 20, 1])
    folds = make_folds(codes, np.ones(31, bool), RowMetadata(), 0, max_held_out=100)
    assert sorted(held_out_rows(folds)) == list(range(30))
    assert [np.bincount(codes[fold.test]).tolist() for fold in folds] == [[2, 4]] * 5
    for fold in folds:
        assert np.flatnonzero(fold.train_weight == 0).tolist() == fold.test.tolist()
        assert fold.train_weight.sum() == pytest.approx(31)


def test_fold_hashes_spread_any_run_of_rows_evenly():
    counts, _ = np.histogram(fold_hash(np.arange(10**9, 10**9 + 1000)), 5, (0, 1))
    assert np.abs(counts - 200).max() <= 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("has_time", [False, True])
def test_no_group_is_on_both_sides_and_no_fold_sees_the_future(seed, has_time):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 150, 300)
    time = random.integers(0, 30, 300).astype(float) if has_time else None
    metadata = RowMetadata(groups=groups, time=time)
    folds = make_folds(random.integers(0, 3, 300), np.ones(300, bool), metadata, seed, 1000)
    assert len(folds) == 5
    for fold in folds:
        is_train = fold.train_weight > 0
        assert not set(groups[is_train]) & set(groups[fold.test])
        assert not has_time or time[is_train].max() < time[fold.test].min()
