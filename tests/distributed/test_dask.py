"""A real scheduler and worker processes, on loopback."""

import gzip
import os
import socket
import sys
from dataclasses import is_dataclass

import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

from widemargin import InputError, LogisticRegression, train
from widemargin.core.options import command_line_spelling, option
from widemargin.distributed import dask


@pytest.fixture(scope="module")
def client():
    with dask.connect("local") as workers:
        workers.client.cluster.scale(2)
        workers.client.wait_for_workers(2)
        yield workers.client


@pytest.fixture
def rows(noisy, tmp_path, monkeypatch):
    monkeypatch.setattr("widemargin.distributed.partitions._MIN_RANGE_BYTES", 1)
    X, y = noisy(6000, 12)
    dump_svmlight_file(X[y.argsort()], np.sort(y), str(tmp_path / "rows"), zero_based=False)
    return tmp_path / "rows"


def assert_alike(on_cluster, single):
    assert on_cluster.training.parameters == single.training.parameters
    assert_allclose(on_cluster.predictor.coef, single.predictor.coef, atol=1e-7)
    assert on_cluster.training.estimate.confusion == single.training.estimate.confusion


def flatten(value):
    """Yield the keys and the scalars of nested metrics."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from flatten(item)
    else:
        yield value


def assert_same_metrics(actual, expected):
    """Other batch sizes sum in another order, so the last bits of a float may differ."""
    for found, wanted in zip(flatten(actual), flatten(expected), strict=True):
        assert found == (pytest.approx(wanted, rel=1e-9) if isinstance(wanted, float) else wanted)


def test_a_local_cluster_listens_only_on_loopback_and_uses_tls(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]  # the scheduler's and the workers'
    sockets = [c for pid in pids for c in psutil.Process(pid).net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}
    assert client.scheduler.address.startswith("tls://")


def test_the_result_is_that_of_one_process(client, rows, monkeypatch):
    on_cluster = train(rows, cluster=client)
    assert_alike(on_cluster, train(rows, memory="1MB"))
    monkeypatch.setattr("widemargin.inference.cluster._PARTITION_BYTES", 100_000)
    assert_same_metrics(on_cluster.evaluate(rows, cluster=client), on_cluster.evaluate(rows))
    assert on_cluster.predict(rows, cluster=client).tolist() == on_cluster.predict(rows).tolist()


def test_a_table_in_one_file_or_several(client, loans, tmp_path):
    loans.write_csv(tmp_path / "whole.csv")
    for k, part in enumerate(loans.iter_slices(110)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    options = {"target": "outcome", "parameters": {"C": 1}}
    whole = train(tmp_path / "whole.csv", cluster=client, **options)
    assert_alike(train(tmp_path / "*.parquet", cluster=client, **options), whole)
    assert whole.certificate_.objective == pytest.approx(
        train(loans, **options).certificate_.objective, rel=1e-4
    )
    assert_same_metrics(
        whole.evaluate(tmp_path / "*.parquet", by="home", cluster=client),
        whole.evaluate(loans, by="home"),
    )


def test_a_dask_array(client, noisy):
    X, y = noisy(classes=3)
    with client.as_current(), distributed.get_task_stream(client) as stream:
        on_cluster = LogisticRegression(tol=1e-9).fit(da.from_array(X, 30), y)
    assert len(stream.data) > len(on_cluster.history_)
    assert_allclose(on_cluster.coef_, LogisticRegression(tol=1e-9).fit(X, y).coef_, atol=1e-4)


def test_a_corrupt_partition_is_named(client, rows, tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(rows.read_bytes())[:50_000])
    with pytest.raises(InputError, match=r"cut\.gz is damaged"):
        train([rows, tmp_path / "cut.gz"], cluster=client)


def test_a_worker_may_be_killed_in_mid_fit(client, rows, monkeypatch):
    passes, results = [], dask.Workers.results

    def killing(self, futures):
        passes.append(futures)
        if len(passes) == 8:
            psutil.Process(next(iter(client.cluster.workers.values())).pid).kill()
        return results(self, futures)

    monkeypatch.setattr(dask.Workers, "results", killing)
    options = {"parameters": {"C": 1}}
    assert_alike(train(rows, cluster=client, **options), train(rows, memory="1MB", **options))
    assert len(passes) > 8


def test_a_scheduler_by_its_address_and_with_no_workers(rows, monkeypatch):
    monkeypatch.setattr(dask, "WORKER_TIMEOUT_SECONDS", 0)
    settings = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**settings) as empty,
        pytest.raises(InputError, match="no workers"),
    ):
        train(rows, cluster=empty.scheduler_address)


def test_an_unreachable_scheduler_is_named(rows, monkeypatch):
    monkeypatch.setattr(dask, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler at tcp://127"):
            train(rows, cluster=f"tcp://127.0.0.1:{not_listening.getsockname()[1]}")


def test_a_local_cluster_without_cryptography_names_the_extra(rows, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with pytest.raises(InputError, match=r"needs cryptography: pip install"):
        train(rows, cluster="local")


def test_a_worker_with_another_version_or_none_is_named(client, rows):
    def pretend(version):
        import importlib.metadata

        def report(name):
            if version is None:
                raise importlib.metadata.PackageNotFoundError(name)
            return version

        importlib.metadata.version = report

    def restore():
        import importlib.metadata

        importlib.metadata.version = lambda name: importlib.metadata.distribution(name).version

    try:
        for version, fault in (("0.0.1", "has widemargin 0.0.1"), (None, "lacks this widemargin")):
            client.run(pretend, version)
            with pytest.raises(InputError, match=f"The Dask worker at .* {fault}"):
                train(rows, cluster=client)
    finally:
        client.run(restore)


def test_a_worker_spells_options_as_the_client_does(client):
    workers = dask.Workers(client)
    with command_line_spelling():
        assert workers.submit(option, "map_label").result() == "--map-label"
    assert workers.submit(option, "map_label").result() == "map_label="
