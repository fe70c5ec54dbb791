"""Ask a card what it can do, and refuse one that cannot do what the bench file asks."""

from dataclasses import dataclass
from typing import Any

from nidaqmx.constants import ProductCategory, TerminalConfiguration

from innocap.bench import Bench
from innocap.errors import InstrumentError
from innocap_drivers.ni_daqmx.link import CardLink

TERMINALS = {
    "differential": TerminalConfiguration.DIFF,
    "rse": TerminalConfiguration.RSE,
    "nrse": TerminalConfiguration.NRSE,
}
_KEYS = {
    "ao": "generator.drive or generator.noise, or remove the latter to sum the noise in",
    "ai": "digitiser.reference or digitiser.readout",
}
_UNFIT = {
    ProductCategory.DSA: "its sigma-delta converters filter the waveform and share no sample clock",
    ProductCategory.USBDAQ: "its inputs cannot run on its outputs' sample clock",
}


@dataclass(frozen=True)
class Card:
    identity: dict[str, Any]
    outputs: list[str]
    """Physical names, in the order of `Bench.outputs`."""
    inputs: list[str]
    output_ranges: list[float]
    """Plus or minus volts, rising."""
    input_ranges: list[float]
    multiplexed: bool
    rate: float
    """The fastest that these inputs and outputs can run together."""
    current: float


def survey(link: CardLink, bench: Bench) -> Card:
    system = link.system()
    present = system.devices.device_names
    if link.device.lower() not in (name.lower() for name in present):
        raise InstrumentError(
            f"NI-DAQmx has no device {link.device!r}; it has: {', '.join(present) or 'none'}. "
            "Check the card's cable and power, and its name in generator.address"
        )
    device = system.devices[link.device]
    model, category = device.product_type, device.product_category
    label = f"{link.device} ({model})"
    unfit = _UNFIT.get(category)
    if unfit or not device.ao_samp_clk_supported:
        raise InstrumentError(
            f"{label} cannot be used: {unfit or 'its outputs have no sample clock'}; "
            "use an X Series or M Series card"
        )
    outputs = _channels(label, device.ao_physical_chans, "ao", bench.outputs)
    inputs = _channels(label, device.ai_physical_chans, "ai", bench.channels)
    for name in inputs:
        possible = device.ai_physical_chans[name.rpartition("/")[2]].ai_term_cfgs
        if TERMINALS[bench.digitiser.terminals] not in possible:
            ways = [way for way, wiring in TERMINALS.items() if wiring in possible]
            raise InstrumentError(
                f"{name} of a {model} cannot be wired as digitiser.terminals = "
                f"{bench.digitiser.terminals!r}; use another input, or {' or '.join(ways)}"
            )
    multiplexed = not device.ai_simultaneous_sampling_supported
    scan_rate = device.ai_max_multi_chan_rate / (len(inputs) if multiplexed else 1)
    return Card(
        identity={
            "model": model,
            "serial": f"{device.serial_num:08X}",
            "address": link.address,
            "driver": "NI-DAQmx " + ".".join(map(str, system.driver_version)),
        },
        outputs=outputs,
        inputs=inputs,
        output_ranges=_symmetric(device.ao_voltage_rngs),
        input_ranges=_symmetric(device.ai_voltage_rngs),
        multiplexed=multiplexed,
        rate=min(scan_rate, device.ai_max_single_chan_rate, device.ao_max_rate),
        # No property gives the drive current, so other series get the least that any offers.
        current=5e-3 if category is ProductCategory.X_SERIES_DAQ else 2e-3,
    )


def _channels(card: str, collection: Any, kind: str, numbers: list[int]) -> list[str]:
    present = {name.rpartition("/")[2]: name for name in collection.channel_names}
    for number in numbers:
        if f"{kind}{number}" not in present:
            raise InstrumentError(
                f"{card} has no {kind}{number}: it has {len(present)}, counted from 0; "
                f"change {_KEYS[kind]}"
            )
    return [present[f"{kind}{number}"] for number in numbers]


def _symmetric(ends: list[float]) -> list[float]:
    """NI lists ranges as low, high, low, high..."""
    return sorted(high for low, high in zip(ends[::2], ends[1::2], strict=True) if low == -high)
