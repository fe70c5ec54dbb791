"""The way to this computer's sound cards."""

from typing import Any

from innocap.errors import InstrumentError, needing_extra


def sounddevice() -> Any:
    """The package of that name. It lists the devices when it is first imported."""
    try:
        with needing_extra("audio", "a sound card"):
            import sounddevice
    except OSError:
        raise InstrumentError(
            "a sound card needs the PortAudio library; on Debian or Ubuntu, install libportaudio2"
        ) from None
    return sounddevice


def device_list() -> str:
    """A line for each device, led by the text that addresses it."""
    audio = sounddevice()
    lines = [
        f'"{device["name"]}, {audio.query_hostapis(device["hostapi"])["name"]}": '
        f"{device['max_output_channels']} outputs, {device['max_input_channels']} inputs"
        for device in audio.query_devices()
    ]
    return "\n".join(lines) or "no sound device was found"
