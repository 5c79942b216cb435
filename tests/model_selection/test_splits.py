import numpy as np
import pytest

from widemargin.model_selection.splits import fold_hash, held_out_rows, stratified_folds


def test_folds_share_out_each_class_and_keep_a_lone_row_in_training():
    codes = np.repeat([0, 1, 2], [10, 20, 1])
    folds = stratified_folds(codes, np.ones(31), 0, max_held_out=100)
    assert sorted(held_out_rows(folds)) == list(range(30))
    assert [np.bincount(codes[fold.test]).tolist() for fold in folds] == [[2, 4]] * 5
    for fold in folds:
        assert np.flatnonzero(fold.train_weight == 0).tolist() == fold.test.tolist()
        assert fold.train_weight.sum() == pytest.approx(31)


def test_fold_hashes_spread_any_run_of_rows_evenly():
    counts, _ = np.histogram(fold_hash(np.arange(10**9, 10**9 + 1000)), 5, (0, 1))
    assert np.abs(counts - 200).max() <= 2
