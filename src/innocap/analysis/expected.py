"""What a run's protocol and bench lead one to expect at a point."""

from pydantic import ValidationError

from innocap.bench import Bench
from innocap.capacity.arrays import Array
from innocap.errors import InputError
from innocap.protocol import KNOB, Protocol
from innocap.store import Header, Point
from innocap.theory import LinearModel, bench_model


def expected(
    header: Header, point: Point, floor: Array | None
) -> tuple[float, float | None, LinearModel | None]:
    """The nominal temperature, the measured one, and the closed form with the floor in it."""
    knobs = {key: value for key, value in point.coords.items() if key.startswith(KNOB)}
    try:
        protocol = Protocol.model_validate(header.protocol).at(point.coords)
        bench = Bench.model_validate(header.bench)
    except ValidationError:
        raise InputError(
            "the stored protocol or bench is from another version of innocap"
        ) from None
    network, temperature = bench.network, protocol.noise.temperature
    gain = network.measured_noise_gain
    measured = gain and temperature * (gain / network.noise_gain) ** 2
    try:
        model = _model(protocol, bench, knobs, point, floor)
    except InputError:
        model = None  # A knob that the circuit's description lacks, or too many taps to solve.
    return temperature, measured, model


def _model(
    protocol: Protocol, bench: Bench, knobs: dict[str, float], point: Point, floor: Array | None
) -> LinearModel | None:
    if not bench.circuit:
        return None
    # The readout may have been selected since the run, so it is taken from the point.
    readout, sampling = point.readout_set, point.sampling
    channels = len(readout.features) // (readout.taps * (2 if sampling.carrier else 1))
    return bench_model(
        protocol,
        bench.changed(knobs),
        sampling.symbol_time,
        sampling.samples_per_symbol,
        floor,
        taps=readout.taps,
        cutoff=readout.cutoff,
        channels=range(channels),
        exact_only=True,
    )
