"""`innocap devices` and `innocap calibrate`, for sound cards."""

from typing import Annotated

import typer

from innocap.cli.options import BenchName, Overrides


def devices() -> None:
    """List this computer's sound cards, by the address to give in a bench file."""
    from innocap.bench.sound import device_list

    print(device_list())


def calibrate(
    bench: BenchName,
    overrides: Overrides = None,
    seconds: Annotated[float, typer.Option(min=0.5, max=25, help="How long to play.")] = 15,
) -> None:
    """Find a sound card's volts from one reading of an AC voltmeter on its output."""
    from innocap import config
    from innocap.acquisition import sound_card
    from innocap.bench import load_bench

    loaded = load_bench(bench, config.parse_overrides(overrides or []))
    print(f"Playing a tone for {seconds:g} s. Read the meter while it lasts.", flush=True)
    keys = sound_card.calibrate(
        loaded, seconds, lambda: float(typer.prompt("Volts rms on the meter", type=float))
    )
    print("Put these in the bench file, and leave the card's volume and gain as they are:")
    for key, value in keys.items():
        table, name = key.split(".")
        print(f'[{table}]\n{name} = "{value}"')
