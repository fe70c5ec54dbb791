"""Protocol and bench files."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap import InnocapError
from innocap.api import load
from innocap.config import parse_overrides
from innocap.protocol import load_protocol

CLEAN = """trials = 3

[drive]
amplitude = "0.1 V"
symbol_time = "100 us"
law = "binary"

[sweep]
noise.temperature = [0.1, 1]
"""


def loaded(*settings, protocol="rlc-quick"):
    return load(protocol, "sim-rlc", parse_overrides(settings))


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("[drive]", "[Drive]").replace("law", "LAW").replace("binary", "Binary"),
        CLEAN.replace('"0.1 V"', '"100mV"').replace('"100 us"', '"100 µs"'),
        CLEAN.replace('"0.1 V"', "0.1").replace('"100 us"', '"1e-4"').replace("= 3", "= 3.0"),
        CLEAN.replace("noise.temperature", '"noise.temperature"'),
    ],
)
def test_variants_read_as_the_clean_file(tmp_path, variant):
    (tmp_path / "clean.toml").write_bytes(CLEAN.encode())
    (tmp_path / "variant.toml").write_bytes(variant.encode())
    assert load_protocol(tmp_path / "variant.toml") == load_protocol(tmp_path / "clean.toml")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (b"My protocol\n" + CLEAN.encode(), "not valid TOML.*line 1"),
        (CLEAN.replace('"0.1 V"', "0,1").encode(), "decimal point"),
        (CLEAN.replace("0.1 V", "0,1 V").encode(), "drive.amplitude.*comma"),
        (b"TRIALS = 2\n" + CLEAN.encode(), "trials is given twice"),
        (CLEAN.replace("amplitude", "amplitud").encode(), "did you mean drive.amplitude"),
        (b"", "drive is missing"),
        (b"#" * 2_000_000, "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, cause):
    (tmp_path / "p.toml").write_bytes(content)
    with pytest.raises(InnocapError, match=cause):
        load_protocol(tmp_path / "p.toml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("trails=3", "did you mean trials?"),
        ("temperature=1", "did you mean noise.temperature?"),
        ("digitizer.rate=1e6", "did you mean digitiser.rate?"),
        ("simulation.trigger_jiter=0", "did you mean simulation.trigger_jitter?"),
        ("circuit.inductence=1", "did you mean circuit.inductance?"),
        ("sweep.noise.temprature=[1]", "did you mean noise.temperature?"),
        ("sweep.interleave=[true, false]", "cannot be swept"),
        ("sweep.paired=[true, false]", "cannot be swept"),
        ("drive.symbol_time=10 kHz", "drive.symbol_time: '10 kHz' is not in s"),
        ("drive.amplitude=5 m", 'such as "5 V"'),
        ("drive.carrier=103.7kHz", 'set drive.carrier = "100 kHz"'),
        ("noise.rate=205kHz", "20.5 noise values"),
        ("noise.temperature=nan", "noise.temperature = nan"),
        ("trials=true", "needs a number"),
        ("trials=2.5", "trials = 2.5"),
        ("trials=100000000", "the limit is"),
        ("trials", "KEY=VALUE"),
        ("digitiser.readout=1", "must all differ"),
        ("generator.address=TCPIP::scope::INSTR", "remove [simulation]"),
    ],
)
def test_a_wrong_setting_names_its_key_and_the_fix(setting, message):
    with pytest.raises(InnocapError, match=re.escape(message)):
        loaded(setting)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InnocapError, match=r"shipped: .*rlc-quick"):
        loaded(protocol="rlc-quik")


def test_overrides_reach_either_file_and_end_a_sweep_of_their_key():
    protocol, bench = loaded(
        "noise.temperature=3", "simulation.trigger_jitter=2us", protocol="rlc-temperature"
    )
    assert (protocol.grid(), protocol.noise.temperature) == ([{}], 3)
    assert bench.simulation.trigger_jitter == 2e-6
    protocol, bench = load("duffing-sweep", "sim-duffing", {"circuit": {"beta": 1}})
    assert (list(protocol.sweep), bench.circuit.beta) == (["noise.temperature"], 1)


@given(
    size=st.integers(1, 999), prefix=st.sampled_from(list("pnumkM")), gap=st.sampled_from(["", " "])
)
def test_prefixes_scale_as_si_says(size, prefix, gap):
    protocol, _ = loaded(f"noise.density={size}{gap}{prefix}V/sqrt(Hz)")
    power = {"p": -12, "n": -9, "u": -6, "m": -3, "k": 3, "M": 6}[prefix]
    assert protocol.noise.density == pytest.approx(size * 10.0**power)
