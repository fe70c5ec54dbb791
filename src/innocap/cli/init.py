"""`innocap init`."""

import json
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from innocap.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    ni: Annotated[bool, typer.Option("--ni", help="For an NI-DAQmx card, not a scope.")] = False,
    audio: Annotated[bool, typer.Option("--audio", help="For a sound card.")] = False,
    duffing: Annotated[
        bool, typer.Option("--duffing", help="Start from the Duffing circuit, not the RLC.")
    ] = False,
    netlist: Annotated[
        Path | None, typer.Option(help="Start from your own circuit, in this SPICE file.")
    ] = None,
    inputs: Annotated[str, typer.Option(help="The netlist's input nodes, as in a,b.")] = "in",
    outputs: Annotated[str, typer.Option(help="The netlist's nodes to read.")] = "out",
) -> None:
    """Write a commented bench.toml and protocol.toml to start from."""
    from innocap import config, disk
    from innocap.bench import load_bench

    if audio and (ni or duffing or netlist):
        raise InputError("--audio writes a sound card with an RLC circuit; give it by itself")
    if duffing and netlist:
        raise InputError("--duffing and --netlist are two circuits; give one of them")
    if not netlist and (inputs, outputs) != ("in", "out"):
        raise InputError("--inputs and --outputs name a netlist's nodes; add --netlist FILE")
    bench, protocol = folder / "bench.toml", folder / "protocol.toml"
    for target in (bench, protocol):
        if target.exists():
            raise InputError(f"{target} exists; move it away, or name another folder")
    name, first = ("sim-duffing", "duffing-sweep") if duffing else ("sim-rlc", "rlc-quick")
    if audio:
        name, first = "sim-rlc-audio", "audio-quick"
    shipped = config.locate(f"{name}-ni" if ni else name, "bench", "innocap.benches")
    bench_text = shipped.read_text("utf-8")
    if netlist:
        bench_text = _with_netlist(shipped, folder, netlist, inputs, outputs)
    protocol_text = config.locate(first, "protocol", "innocap.protocols").read_text("utf-8")
    with disk.draft(bench) as new_bench, disk.draft(protocol) as new_protocol:
        new_bench.write_bytes(bench_text.encode())
        new_protocol.write_bytes(protocol_text.encode())
    drives = load_bench(bench).drives
    one_drive = f" --set generator.drive={drives[0]}" if len(drives) > 1 else ""
    print(
        f"Wrote {bench} and {protocol}. The bench is simulated until you give your instruments'\n"
        "addresses and delete its [simulation] table. Then:\n"
        f"  innocap check {bench}{one_drive}    # with the circuit disconnected\n"
        f"  innocap tune {bench}{one_drive}\n"
        f"  innocap run {protocol} --bench {bench} --out run.zarr"
    )


def _with_netlist(shipped: Path, folder: Path, netlist: Path, inputs: str, outputs: str) -> str:
    """A shipped bench's text, with a netlist for its circuit and a channel for each output."""
    from innocap.bench import load_bench

    keys = {"kind": "netlist", "file": netlist, "inputs": inputs, "outputs": outputs}
    try:
        bench = load_bench(shipped).changed({"circuit": keys})
    except InputError as error:
        said = str(error).removeprefix("bench: circuit: ")
        raise InputError(re.sub(r"circuit\.(inputs|outputs)", r"--\1", said)) from None
    assert bench.circuit
    nodes = bench.circuit.output_nodes
    channels = [bench.digitiser.readout[0] + place for place in range(len(nodes))]
    lines = {
        r"\A.*": "# Your own netlist, between simulated instruments.",
        r"^readout =.*": f"readout = {channels}  # wired to its outputs, in their order",
        r"^load_resistance =.*": 'load_resistance = "0 ohm"      # the least the circuit shows',
    }
    if (count := len(bench.circuit.input_nodes)) > 1:
        drives = [bench.drives[0] + place for place in range(count)]
        lines[r"^drive =.*\nnoise =.*"] = f"drive = {drives}  # wired to its inputs, in their order"
    if bench.driver == "scpi" and bench.digitiser.trigger in channels:
        raise InputError(
            f"a scope has room for 2 readouts beside its reference and trigger, not {len(nodes)}; "
            "add --ni for a card with more inputs"
        )
    if bench.driver != "scpi":
        # One converter of 1 MS/s serves every input, in turn.
        rate = next((rate for rate in (500, 200, 100) if rate * (len(nodes) + 1) <= 1000), 20)
        lines[r"^rate =.*"] = f'rate = "{rate} kS/s"              # one converter serves them all'
    try:
        file = Path(os.path.relpath(netlist, folder)).as_posix()
    except ValueError:  # On Windows, another drive.
        file = netlist.resolve().as_posix()
    lines[r"^\[circuit].*(\n.+)*"] = (
        f'[circuit]\nkind = "netlist"\nfile = {json.dumps(file, ensure_ascii=False)}\n'
        f"inputs = {json.dumps(bench.circuit.input_nodes)}\noutputs = {json.dumps(nodes)}"
    )
    text = shipped.read_text("utf-8")
    for old, new in lines.items():
        text = re.sub(old, new.replace("\\", r"\\"), text, count=1, flags=re.MULTILINE)
    return text
