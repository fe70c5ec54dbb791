import os
import socket
from contextlib import suppress

import numpy as np
import pytest

from innocap import analyze
from innocap.analysis import cluster, tally
from innocap.errors import InputError
from tests.stores import delay_line, write_store

distributed = pytest.importorskip("distributed")
FREE_PORT = "127.0.0.1:0"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "CHUNK_VALUES", 2000)
    u, x = delay_line(np.random.default_rng(0), 8, 3, 400, 2)
    return write_store(tmp_path / "run", x, u)


class DieOnce(distributed.WorkerPlugin):
    """Ends the first worker that finishes a merge, and with it all that the worker held."""

    def __init__(self, mark):
        self.mark = mark

    def transition(self, key, start, finish, **_):
        if finish == "memory" and "merge" in key:
            with suppress(FileExistsError):
                self.mark.touch(exist_ok=False)  # In one step, or both workers could be the first.
                os._exit(1)


def test_a_cluster_gives_the_same_numbers_though_a_worker_is_lost(store, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": FREE_PORT, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as local, local.get_client() as client:
        client.register_plugin(DieOnce(tmp_path / "died"))
        far = analyze(store, tasks={1: 3}, scheduler=local.scheduler_address)
    assert (tmp_path / "died").exists()
    near = analyze(store, tasks={1: 3})
    assert far.points[0].c_ip_interval == pytest.approx(near.points[0].c_ip_interval, abs=1e-12)
    assert far.points[0].by_degree == pytest.approx(near.points[0].by_degree)
    assert far.to_dict()["points"][0].keys() == near.to_dict()["points"][0].keys()


def test_arrays_and_selections_reach_a_cluster():
    u, x = delay_line(np.random.default_rng(0), 2, 3, 400, 3)
    x, options = np.array(list(x)), {"channels": [2, 0], "tasks": {1: 3}, "trim": True}
    x[0, 1, 7] = np.nan
    settings = {"host": "127.0.0.1", "dashboard_address": FREE_PORT, "processes": False}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **settings) as local:
        far = analyze(x, u, scheduler=local.scheduler_address, **options)
    assert str(far) == str(analyze(x, u, **options))


def test_an_absent_scheduler_is_named(store, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            analyze(store, scheduler=address)


def test_a_cluster_with_no_workers_is_not_waited_on_for_ever(store, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with (
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=FREE_PORT
        ) as empty,
        pytest.raises(InputError, match="check that it has workers"),
    ):
        analyze(store, scheduler=empty.scheduler_address)
