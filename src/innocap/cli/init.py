"""`innocap init`."""

from pathlib import Path
from typing import Annotated

import typer

from innocap.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    ni: Annotated[bool, typer.Option("--ni", help="For an NI-DAQmx card, not a scope.")] = False,
) -> None:
    """Write a commented bench.toml and protocol.toml to start from."""
    from innocap import config, disk

    bench, protocol = folder / "bench.toml", folder / "protocol.toml"
    sources = {
        bench: config.locate("sim-rlc-ni" if ni else "sim-rlc", "bench", "innocap.benches"),
        protocol: config.locate("rlc-quick", "protocol", "innocap.protocols"),
    }
    for target in sources:
        if target.exists():
            raise InputError(f"{target} exists; move it away, or name another folder")
    with disk.draft(bench) as new_bench, disk.draft(protocol) as new_protocol:
        new_bench.write_bytes(sources[bench].read_bytes())
        new_protocol.write_bytes(sources[protocol].read_bytes())
    print(
        f"Wrote {bench} and {protocol}. The bench is simulated until you give your instruments'\n"
        "addresses and delete its [simulation] table. Then:\n"
        f"  innocap check {bench}    # with the circuit disconnected\n"
        f"  innocap tune {bench}\n"
        f"  innocap run {protocol} --bench {bench} --out run.zarr"
    )
