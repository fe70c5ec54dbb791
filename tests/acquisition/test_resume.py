"""A resumed run is the measurement that an unbroken one would have been."""

from dataclasses import replace

import numpy as np
import pytest

from innocap import InnocapError, analyze, open_run
from innocap.acquisition import measurement, resume, stimulus
from innocap.store import RunWriter
from innocap_sim.direct import DirectRig
from tests.runs import Listener, key, measured, trials_of

SWEEP = {"sweep.noise.temperature": [0.1, 1]}
QUIET = {"inputs": 1, "noise.temperature": 0}


@pytest.fixture
def stopped(take, one_by_one):
    def stopped(overrides=None, after=2):
        with pytest.raises(KeyboardInterrupt):
            take(overrides, operator=Listener(after))

    return stopped


@pytest.fixture
def upgrade_numpy(monkeypatch):
    """Call it to make every seed give other numbers."""

    def upgrade():
        for name in ("random_symbols", "gaussian"):
            draw = getattr(stimulus, name)
            monkeypatch.setattr(stimulus, name, lambda *args, draw=draw: draw(*args)[::-1].copy())

    return upgrade


def test_a_resumed_run_plays_what_an_unbroken_one_would(take, one_by_one, tmp_path):
    whole = take(SWEEP, "whole")
    for patience in (1, 6, 11):
        with pytest.raises(KeyboardInterrupt):
            take(SWEEP, resume=True, operator=Listener(patience))
        assert open_run(tmp_path / "run").committed == patience
    for resumed, unbroken in zip(take(SWEEP, resume=True).points, whole.points, strict=True):
        assert len({key(resumed.records[row]) for row in resumed.rows("trial")}) == 8
        np.testing.assert_allclose(trials_of(resumed), trials_of(unbroken), atol=5e-3)


def test_resume_retakes_damaged_trials(take):
    (before,) = take().points
    x = trials_of(before)
    for array in ("readout", "symbols"):
        before.arrays[array].file(0).write_bytes(b"")
    (after,) = take(resume=True).points
    np.testing.assert_allclose(trials_of(after), x, atol=5e-3)
    assert after.symbols(0).shape == (200,)


def test_a_used_folder_is_refused_before_any_instrument_is_touched(take, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    take()
    before = contents()
    monkeypatch.delattr(DirectRig, "make_safe")
    with pytest.raises(InnocapError, match="already holds a run"):
        take()
    with pytest.raises(InnocapError, match="protocol's trials was 4 and is 5"):
        take({"trials": 5}, resume=True)
    with pytest.raises(InnocapError, match=r"bench's network\.drive_gain"):
        take({"network.drive_gain": 2}, resume=True)
    with RunWriter.resume(tmp_path / "run"), pytest.raises(InnocapError, match="another writer"):
        take(resume=True)
    assert contents() == before


def test_the_stored_symbols_are_played_whatever_numpy_now_draws(take, stopped, upgrade_numpy):
    stopped(QUIET)
    upgrade_numpy()
    (x,) = trials_of(take(QUIET, resume=True).points[0])
    assert np.abs(x - x[0]).max() < 0.02 * x.std()  # The first steps too, after the wash-out.


def test_a_run_of_the_first_release_keeps_its_drawn_wash_out(take, stopped, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(measurement, "draw_checksums", dict)
        patch.setattr(stimulus.Stimulus, "_with_washout", stimulus.Stimulus._drawn)
        stopped(QUIET)
    (x,) = trials_of(take(QUIET, resume=True).points[0])
    assert np.abs(x - x[0]).max() < 0.02 * x.std()


def test_this_numpy_draws_as_that_of_the_first_release():
    assert stimulus.draw_checksums() == resume._FIRST_RELEASE_DRAWS


def test_no_noise_is_played_twice(take, stopped):
    stopped({"inputs": 1, "drive.amplitude": 1e-3})
    (x,) = trials_of(take({"inputs": 1, "drive.amplitude": 1e-3}, resume=True).points[0])
    assert np.abs(np.corrcoef(x.reshape(4, -1)) - np.eye(4)).max() < 0.4


def test_noise_records_that_cannot_be_drawn_again_are_refused(take, stopped, upgrade_numpy):
    stopped({"noise.records": 2})
    upgrade_numpy()
    with pytest.raises(InnocapError, match=r"noise records cannot be drawn again.*numpy=="):
        take({"noise.records": 2}, resume=True)


def test_lost_symbols_are_not_replaced_by_others(take, upgrade_numpy):
    take().points[0].arrays["symbols"].file(0).write_bytes(b"")
    upgrade_numpy()
    with pytest.raises(InnocapError, match="damaged symbols cannot be drawn again"):
        take(resume=True)


def test_harmless_changes_and_other_instruments_are_accepted_and_kept(take, stopped, monkeypatch):
    stopped()
    other = {"generator": "another", "digitiser": "another"}
    monkeypatch.setattr(DirectRig, "describe", lambda rig: other)
    run = take({"timeout": 30, "notes": "after lunch", "limits.voltage": 2}, resume=True)
    (resumption,) = run.resumptions
    assert (run.committed, resumption.committed, resumption.instruments) == (8, 2, other)
    assert resumption.changes == {
        "protocol's notes": "after lunch",
        "bench's timeout": 30,
        "bench's limits.voltage": 2,
    }


def test_a_gain_that_changed_while_the_run_was_stopped_is_refused(take, stopped, monkeypatch):
    stopped()
    play = DirectRig.play
    monkeypatch.setattr(DirectRig, "play", lambda rig, volts: play(rig, volts / 2))
    with pytest.raises(InnocapError, match=r"gain is 0\.(49|5)\d* times what it was"):
        take(resume=True)


@pytest.mark.parametrize("factor", [1.25, 0.8])
def test_a_digitiser_that_now_records_at_another_rate_gives_the_same_trials(
    take, stopped, monkeypatch, factor
):
    whole = take(name="whole").points[0]
    stopped()
    configure = DirectRig.configure

    def at_another_rate(rig, request):
        rig._settings = replace(configure(rig, request), digitiser_rate=factor * 250e3)
        return rig._settings

    monkeypatch.setattr(DirectRig, "configure", at_another_rate)
    (point,) = take(resume=True).points
    assert point.sampling == whole.sampling
    np.testing.assert_allclose(trials_of(point), trials_of(whole), atol=5e-3)


def test_the_same_card_at_another_address_is_no_other_instrument(tmp_path, one_by_one):
    small = {"symbols": 200, "inputs": 1}
    with pytest.raises(KeyboardInterrupt):
        measured(tmp_path, bench="sim-rlc-ni", overrides=small, operator=Listener(2))
    run = measured(tmp_path, bench="sim-rlc-ni", overrides=small, resume=True)
    assert run.resumptions[0].instruments != run.header.instruments
    assert analyze(run, tasks=False).points[0].findings == []
