"""Outputs go off however a run ends, with a driver that does nothing to help."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from innocap import InnocapError, open_run
from innocap.bench import connect, connection, load_bench
from tests.bench import stranger

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
windows = pytest.mark.skipif(sys.platform != "win32", reason="sends Windows' events")


@pytest.fixture
def log(monkeypatch):
    lines = []
    monkeypatch.setattr(connection, "_plug_in", stranger.plug_in(lines.append))
    return lines


@pytest.fixture
def ctrl_c():
    """Let SIGINT raise, even if the tests were started in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_outputs_go_off_first_and_after_an_error(log):
    with pytest.raises(ZeroDivisionError), connect(load_bench("sim-rlc-direct")):
        log.append("on")
        raise ZeroDivisionError
    assert log == ["turning off", "off", "on", "turning off", "off"]


def test_ctrl_c_does_not_cut_the_last_turning_off_short(log, ctrl_c):
    with suppress(KeyboardInterrupt), connect(load_bench("sim-rlc-direct")) as connected:

        def impatient(line):
            signal.raise_signal(signal.SIGINT)
            log.append(line)

        connected.rig.log = impatient
        log.clear()
    assert log == ["turning off", "off"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(("outage", "recovers"), [(0.5, True), (60, False)])
def test_turning_off_is_tried_for_the_whole_timeout(log, outage, recovers):
    def unreachable(line):
        if time.monotonic() < began + outage:
            raise ConnectionError("the network is down")
        log.append(line)

    try:
        with connect(
            load_bench("sim-rlc-direct", {"timeout": 2 if recovers else 0.5})
        ) as connected:
            connected.rig.log, began = unreachable, time.monotonic()
            log.clear()
    except InnocapError as error:
        assert "may still be on; turn them off by hand (the network is down)" in str(error)
    assert ("off" in log) == recovers
    assert time.monotonic() - began >= 0.5


@contextmanager
def running(folder, inputs):
    """A process whose output is on, and a function that gives the output's last state."""

    def state():
        return (folder / "log").read_text().splitlines()[-1:] if (folder / "log").exists() else []

    def as_from_a_terminal():
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        os.setpgid(0, 0)

    command = [sys.executable, stranger.__file__, folder, str(inputs)]
    with subprocess.Popen(command, preexec_fn=as_from_a_terminal) as process:
        try:
            while state() != ["on"]:
                assert process.poll() is None
                time.sleep(0.01)
            yield process, state
        finally:
            process.kill()


@posix
@pytest.mark.parametrize("names", [["SIGQUIT"], ["SIGHUP", "SIGTERM"], ["SIGINT"] * 100])
def test_outputs_go_off_before_signals_end_the_process(tmp_path, names):
    with running(tmp_path, 1000) as (process, state):
        for name in names:
            process.send_signal(getattr(signal, name))
            time.sleep(0.001)
        assert process.wait(60) != 0
        assert state() == ["off"]


@posix
def test_ctrl_z_turns_outputs_off_and_the_run_goes_on_afterwards(tmp_path):
    with running(tmp_path, 2) as (process, state):
        process.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        assert state() == ["off"]
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    assert open_run(tmp_path / "run").committed == 8


def close_the_console(event):
    """Windows calls each handler on a thread of its own, and then ends the process."""
    import ctypes

    from innocap.bench import windows

    handlers, register = [], windows._kernel.SetConsoleCtrlHandler

    def registering(handler, add):
        handlers.append(handler)
        assert register(handler, add)

    def end_the_session():
        find = ctypes.windll.user32.FindWindowW
        while not (window := find("STATIC", "innocap")):
            time.sleep(0.01)
        ctypes.windll.user32.SendMessageW(window, 0x16, 1, 0)

    return registering, end_the_session if event == "log-off" else lambda: handlers[0](event)


@windows
@pytest.mark.parametrize("stuck", [False, True])
@pytest.mark.parametrize("event", [2, 6, "log-off"], ids=["close", "shutdown", "log-off"])
def test_windows_waits_for_the_outputs_to_go_off(log, ctrl_c, monkeypatch, event, stuck):
    registering, send = close_the_console(event)
    monkeypatch.setattr("innocap.bench.windows._kernel.SetConsoleCtrlHandler", registering)
    at_the_end = []
    # It begins late, since an interrupt inside `start` would break the thread's own lock.
    system = threading.Timer(0.5, lambda: (send(), at_the_end.extend(log)))
    system.daemon = True
    with pytest.raises(KeyboardInterrupt), connect(load_bench("sim-rlc-direct")):
        log[:] = ["on"]
        system.start()
        if stuck:
            system.join(20)  # Like a socket, this does not return for Ctrl-C on Windows.
        time.sleep(20)
    system.join(20)
    assert at_the_end == ["on", "turning off", "off"]
