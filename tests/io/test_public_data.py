"""Public data sets read with their published sizes."""

import polars as pl
import pytest
from sklearn.datasets import load_svmlight_file
from xopen import xopen

from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_batches, read_training

LIBSVM = {
    "libsvm/heart_scale": (270, 13),
    "libsvm/svmguide1": (3089, 4),
    "libsvm/svmguide1.t": (4000, 4),
    "libsvm/svmguide2": (391, 20),
    "libsvm/svmguide3": (1243, 21),
    "libsvm/svmguide3.t": (41, 21),
    "libsvm/a9a.xz": (32561, 123),
    "libsvm/a9a.t.xz": (16281, 123),
    "libsvm/w8a.xz": (49749, 300),
    "libsvm/ijcnn1.xz": (49990, 22),
    "libsvm/ijcnn1.t.xz": (91701, 22),
    "libsvm/sector.scale.xz": (6412, 55197),
    "libsvm/sector.t.scale.xz": (3207, 55197),
    "libsvm/housing": (506, 13),
    "libsvm/housing_scale": (506, 13),
}
TABLES = {
    "credit/crx.data": (690, 15, "column 16"),
    "credit/german.data": (1000, 20, "column 21"),
    "credit/german_credit.csv": (1000, 20, "default"),
    "credit/UCI_Credit_Card.csv.xz": (30000, 24, "default.payment.next.month"),
    "credit/adult.data.xz": (32561, 14, "column 15"),
    "credit/adult.test.xz": (16281, 14, "column 15"),
    "credit/cs-training.csv.xz": (150000, 11, "SeriousDlqin2yrs"),
    "text/SMSSpamCollection.xz": (5574, 1, "column 1"),
    "text/spam.csv.xz": (5572, 4, "v1"),
    "text/20news_train.tsv.xz": (11314, 1, "column 1"),
    "text/20news_test.tsv.xz": (7532, 1, "column 1"),
    "text/reuters_modapte_train.tsv.xz": (9603, 1, "column 1"),
    "text/reuters_modapte_test.tsv.xz": (3299, 1, "column 1"),
    "text/ag_news_test.csv.xz": (7600, 2, "column 1"),
    "text/waimai_10k.csv.xz": (11987, 1, "label"),
    "text/online_shopping_10_cats.csv.xz": (62774, 2, "label"),
    "text/thucnews_titles_dev.tsv.xz": (10000, 1, "column 2"),
    "text/thucnews_titles_test.tsv.xz": (10000, 1, "column 2"),
    "dense/letter-recognition.data.xz": (20000, 16, "column 1"),
    "dense/spambase.data.xz": (4601, 57, "column 58"),
    "dense/california_housing.csv.xz": (20640, 9, "median_house_value"),
    "dense/abalone.csv": (4177, 8, "column 9"),
    "homework/hw1_15_train.dat": (400, 4, "column 5"),
    "homework/hw1_18_train.dat": (500, 4, "column 5"),
    "homework/hw1_18_test.dat": (500, 4, "column 5"),
    "homework/hw2_adaboost_train.dat": (100, 2, "column 3"),
    "homework/hw2_adaboost_test.dat": (1000, 2, "column 3"),
    "homework/hw2_lssvm_all.dat": (500, 10, "column 11"),
    "homework/hw4_knn_train.dat": (100, 9, "column 10"),
    "homework/hw4_knn_test.dat": (1000, 9, "column 10"),
}


@pytest.mark.parametrize("name", LIBSVM)
def test_libsvm_files_read_as_scikit_learn_reads_them(data_file, name):
    _, batch = read_training(data_file(name))
    with xopen(data_file(name), "rb", threads=0) as file:
        inputs, labels = load_svmlight_file(file)
    assert batch.inputs.shape == LIBSVM[name]
    assert (batch.inputs != inputs).nnz == 0
    assert batch.labels.cast(pl.Float64).to_list() == labels.tolist()


@pytest.mark.parametrize("name", TABLES)
def test_tables_read_alike_whole_and_in_batches(data_file, name):
    rows, columns, target = TABLES[name]
    given = None if target.startswith("column") else target
    schema, whole = read_training(data_file(name), ColumnRoles(given))
    assert (whole.inputs.shape, schema.target) == ((rows, columns), target)
    batches = list(read_batches(data_file(name), schema, columns=whole.inputs.columns))
    assert pl.concat(batch.inputs for batch in batches).equals(whole.inputs)
    assert pl.concat(batch.labels for batch in batches).equals(whole.labels)
