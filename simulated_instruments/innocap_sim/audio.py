"""An emulated sound card: a client of a private JACK server, which PortAudio lists as a device."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock
from uuid import uuid4

import numpy as np
from scipy import signal

from innocap.bench import Bench
from innocap.bench.circuit import Samples, Stretch
from innocap.bench.sound import sounddevice
from innocap.errors import InputError, InstrumentError

_DEVICE = "localhost-card"
_PERIOD = 1024
_OUTPUT_VOLTS, _INPUT_VOLTS = 2.0, 3.0
"""At full scale, whatever the bench file believes."""
_NOISE = 40e-6
_COUPLING_HERTZ = 5.0
_OVERSAMPLING = 8
_FILTER_SAMPLES = 64
_START_SECONDS = 20


class _Filter:
    """A filter of (channels, samples) blocks that keeps its state between them."""

    def __init__(self, b: Any, a: Any, channels: int) -> None:
        self._b, self._a = b, a
        self._state = np.zeros((channels, max(len(a), len(b)) - 1))

    def __call__(self, block: Any) -> Any:
        if len(self._a) > 1:
            block, self._state = signal.lfilter(self._b, self._a, block, zi=self._state)
            return block
        joined = np.hstack([self._state, block])
        self._state = joined[:, block.shape[1] :]
        return signal.fftconvolve(joined, self._b[None], "valid", axes=1)


class Card:
    """A stereo card with band-limited, AC-coupled converters. Its left output is wired."""

    def __init__(self, bench: Bench) -> None:
        assert bench.simulation
        if not set(bench.channels) <= {1, 2}:
            raise InputError(
                "the simulated sound card has inputs 1 and 2; set digitiser.reference and "
                "digitiser.readout to those"
            )
        if not 8e3 <= bench.digitiser.rate <= 768e3:
            raise InputError(
                "a sound card records at 8 to 768 kS/s; set digitiser.rate within that"
            )
        self.bench = bench
        self.failure: Exception | None = None
        self._rate = bench.digitiser.rate
        self._rng = np.random.default_rng(bench.simulation.seed)
        self._noise = _NOISE if bench.simulation.floor is None else bench.simulation.floor
        self._state: Any = None
        taps = _FILTER_SAMPLES * _OVERSAMPLING + 1
        band = signal.firwin(taps, 1 / _OVERSAMPLING, window=("kaiser", 9))
        coupling = signal.butter(1, _COUPLING_HERTZ, "highpass", fs=self._rate)
        self._out = _Filter(*coupling, 1), _Filter(band * _OVERSAMPLING, [1], 1)
        self._in = _Filter(band, [1], 2), _Filter(*coupling, 2)

    def set_knob(self, key: str, value: float | str) -> None:
        self.bench = self.bench.changed({key: value})

    def process(self, played: Samples) -> Samples:
        """What the two inputs hear of a block on the two outputs, as shares of full scale."""
        bench, circuit = self.bench, self.bench.circuit
        assert circuit
        coupling, band = self._out
        pulses = np.zeros((1, played.shape[1] * _OVERSAMPLING))
        pulses[:, ::_OVERSAMPLING] = coupling(_OUTPUT_VOLTS * played[:1])
        source = np.zeros((len(circuit.input_nodes), pulses.shape[1]), np.float32)
        source[:1] = bench.network.drive_gain * band(pulses)
        rate = self._rate * _OVERSAMPLING
        motion = circuit.simulate(
            Stretch(source, rate, bench.network.source_resistance), self._state
        )
        self._state = motion.state
        readouts = circuit.input_nodes if circuit.kind == "open" else circuit.output_nodes
        volts = np.zeros((2, source.shape[1]), np.float32)
        for channel, node in zip(
            bench.channels, [circuit.input_nodes[0], readouts[0]], strict=False
        ):
            motion.sample(node, 0.5 / rate, 1 / rate, volts[channel - 1])
        band, coupling = self._in
        heard = coupling(band(volts)[:, ::_OVERSAMPLING])
        heard += self._noise * self._rng.standard_normal(heard.shape)
        return np.asarray(np.clip(heard / _INPUT_VOLTS, -1, 1 - 2**-23), np.float32)


@contextmanager
def serve(bench: Bench) -> Iterator[Card]:
    """Start a JACK server with the card on it, for PortAudio in this process."""
    card = Card(bench.changed({"generator.address": _DEVICE}))
    card.process(np.zeros((2, _PERIOD), np.float32))  # Any compiling is done before JACK waits.
    audio = sounddevice()
    with ExitStack() as stack:
        # PortAudio lists its devices once, and must let go of a server before that stops.
        audio._terminate()
        stack.callback(audio._initialize)
        client = stack.enter_context(_private_server(bench.digitiser.rate))
        _attach(card, client)
        audio._initialize()
        stack.callback(audio._terminate)
        try:
            yield card
        except InstrumentError:
            if card.failure:
                raise card.failure from None
            raise


@contextmanager
def _private_server(rate: float) -> Iterator[Any]:
    """Gives the card's client on it. The server needs no hardware, and ends with its clients."""
    try:
        import jack
    except (ImportError, OSError):
        jack = None
    if not jack or not shutil.which("jackd"):
        raise InstrumentError(
            'a simulated sound card needs JACK 2 and the audio extra: install jackd2 and ".[audio]"'
        )
    name = f"innocap-{uuid4().hex[:8]}"
    settings = {"JACK_DEFAULT_SERVER": name, "JACK_NO_START_SERVER": "1"}
    command = ["jackd", "-n", name, "--temporary", "--no-realtime", "--sync", "-t", "5000"]
    command += ["-d", "dummy", "-r", f"{rate:.0f}", "-p", str(_PERIOD)]
    jack.set_error_function(lambda message: None)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, settings, JACK_NO_AUDIO_RESERVATION="1"))
        server = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )
        stack.enter_context(server)
        stack.callback(server.terminate)
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                client = jack.Client(_DEVICE, no_start_server=True, servername=name)
                break
            except jack.JackOpenError:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise InstrumentError(f"JACK did not start; try {' '.join(command)}") from None
                time.sleep(0.05)
        stack.callback(client.close)
        yield client


def _attach(card: Card, client: Any) -> None:
    """Run the card on a server that goes as fast as its clients, and so never drops a block."""
    sinks = [client.inports.register(f"playback_{n}") for n in (1, 2)]
    sources = [client.outports.register(f"capture_{n}") for n in (1, 2)]

    def process(frames: int) -> None:
        heard = np.zeros((2, frames), np.float32)
        if not sinks[0].number_of_connections or card.failure:
            time.sleep(0.002)
        else:
            try:
                heard = card.process(np.array([port.get_array() for port in sinks]))
            except Exception as error:  # Such as a circuit that left its well.
                card.failure = error
        for port, block in zip(sources, heard, strict=True):
            port.get_array()[:] = block

    client.set_process_callback(process)
    client.activate()
    client.set_freewheel(True)
