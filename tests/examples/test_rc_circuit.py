import numpy as np
import pytest

from examples.rc_circuit import Rc
from innocap.bench.circuit import Stretch


def test_it_charges_by_one_time_constant():
    rc, volts = Rc(kind="rc", resistance=950, capacitance=1e-6), np.empty(1, np.float32)
    step = Stretch(np.ones((1, 100), np.float32), rate=1e4, source_resistance=50)
    rc.simulate(step, None).sample("out", 1e-3, 1e-4, volts)
    assert volts[0] == pytest.approx(1 - np.exp(-1), abs=1e-6)
