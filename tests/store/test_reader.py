import numpy as np
import pytest

from innocap.errors import StoreError
from innocap.store import RunWriter, open_run
from tests.store import runs


def stored(path, places):
    """A point with a trial at each (input, noise record, repeat), which its readout spells."""
    with RunWriter.create(path, runs.HEADER) as writer:
        rows = [runs.row(0, kind="floor")]
        for input, noise_record, repeat in places:
            record, _, readout = runs.row(repeat, input=input, noise_record=noise_record)
            rows.append(
                (record, None, np.full_like(readout, 100 * input + 10 * noise_record + repeat))
            )
        writer.extend(runs.add_point(writer), rows, {i: runs.symbols(i) for i in range(2)})
    return open_run(path).points[0]


def test_a_point_gives_its_trials_as_one_labelled_array(tmp_path):
    x = stored(tmp_path, reversed(list(np.ndindex(2, 1, 3)))).to_xarray()
    assert dict(x.sizes) == {"input": 2, "trial": 3, "step": runs.STEPS, "feature": 2}
    assert x.sel(step=7, feature="v.1").values.tolist() == [[0, 1, 2], [100, 101, 102]]
    assert np.array_equal(x.symbols.sel(input=1), runs.symbols(1))


def test_a_crossed_point_does_not_pass_for_repeats(tmp_path):
    x = stored(tmp_path, np.ndindex(2, 3, 2)).to_xarray()
    assert x.dims == ("input", "noise_record", "trial", "step", "feature")
    assert (x.sel(input=1, noise_record=2, trial=1) == 121).all()


@pytest.mark.parametrize(
    ("places", "cause"),
    [([], "no trials yet"), ([(0, 0, 0), (0, 0, 1), (1, 0, 0)], "trial 1 of input 1 .* missing")],
)
def test_trials_that_make_no_array_are_refused(tmp_path, places, cause):
    with pytest.raises(StoreError, match=cause):
        stored(tmp_path, places).to_xarray()
