import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io

from innocap.capacity.tasks import task_capacities


def test_the_nanowire_network_has_its_published_memory(recordings):
    table = pd.read_csv(next(recordings.glob("reservoir/011_*.txt")), sep=r"\s+")
    x = table[[f"{i}_V[V]" for i in range(9, 24) if i != 17]]
    result = task_capacities(x, table["8_V[V]"], {1: 29})
    assert result.independent
    # The published 2.288 holds about 0.05 of chance: 29 delays, each scored on 600 steps.
    assert result.memory()[1:].sum() == pytest.approx(2.288 - 0.05, abs=0.05)
    assert result.memory()[:3] == pytest.approx([1, 1, 0.73], abs=0.02)
    # Its drift lets chance move a long list by about 1, and short delays still show this much.
    assert task_capacities(x, table["8_V[V]"]).nonlinear_interval[0] > 0.6


def test_the_silverbox_is_linear_at_its_lowest_level(recordings):
    files = {
        k: recordings / f"repeated/silverbox_noel/SNJP_{k}_full_FNSI_5.mat" for k in ("um", "ym")
    }
    u, y = (io.loadmat(path)[k].reshape(30, -1, 1)[5:] for k, path in files.items())
    result = task_capacities(y, u.mean(axis=0))
    assert not result.independent
    assert result.by_degree[1] == pytest.approx(1, abs=0.015)
    assert abs(result.total - result.by_degree[1]) < 0.001


def test_the_smooth_spring_mass_input_stays_within_c_ip(recordings):
    x = []
    for path in sorted(recordings.glob("reservoir/spring_mass/*.h5")):
        with h5py.File(path) as file:
            x.append(np.reshape(file["time_series/nodes/positions"][:, 1:, :2], (899, 30)))
            u = file["time_series/actuation_signals/0"][:]
    result = task_capacities(x, u, {1: 30, 2: 5})
    assert not result.independent
    assert result.total_interval[0] > 2
    assert result.unexplained_interval[0] > 0
    assert result.early is None
