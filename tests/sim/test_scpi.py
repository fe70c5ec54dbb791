"""The emulators' own behaviour, as transcripts: power-on state, limits and traps."""

# ruff: noqa: E501
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innocap.bench import connect, served
from innocap.errors import InputError, InstrumentError
from innocap_sim.scpi import GENERATORS, SCOPES
from innocap_sim.scpi.server import listening
from tests.drivers.scpi_bench import bench_of, data_of

TRANSCRIPTS = {
    "33522B": """
        OUTP1?;:FUNC?;:FORM:BORD?;:FUNC:ARB:FILT?    -> 0;SIN;NORM;STEP
        OUTPut1:LOAD INFinity;:SOURce1:VOLTage?      -> +2.000000000000000E-01
        VOLT 25;:VOLT?;:SYST:ERR?                    -> +2.000000000000000E+01;-222,
        FUNC:ARB:SRAT 1e8;FILT OFF;SRAT?;*CLS        -> +6.250000000000000E+07
        DATA:ARB:DAC a,1,2,3;:SYST:ERR?              -> -222,
        DATA:ARB a,0,0,0,0,0,0,0,1;:DATA:VOL:CAT?    -> "EXP_RISE","A"
        DATA:ARB a,0,0,0,0,0,0,0,1;:SYST:ERR?        -> +786,
        SOUR2:FUNC:ARB a;:SYST:ERR?                  -> +785,
        FUNC ARB;:VOLT?;:SYST:ERR?                   -> +9.93
        BURS:STAT ON;:FUNC DC;:BURS:STAT?;*CLS       -> 0
        *TRG;:OUTPU 1;:SYST:ERR?;ERR?;ERR?           -> -211,"Trigger ignored";-113,"Undefined header";+0,
    """,
    "SDG2042X": """
        C1:BSWV?        -> C1:BSWV WVTP,SINE,FRQ,1000HZ,PERI,0.001S,AMP,4V,AMPVRMS,1.414Vrms,OFST,0V
        C1:SRATE VALUE,1000;:C1:SRATE?               -> C1:SRATE MODE,DDS
        C1:SRATE MODE,TARB,VALUE,1e9;:C1:SRATE?      -> C1:SRATE MODE,TARB,VALUE,75000000Sa/s
        C2:OUTP LOAD,50;:C2:BSWV WVTP,ARB;:C2:BSWV?  -> C2:BSWV WVTP,ARB,FRQ,1000HZ,PERI,0.001S,AMP,2V,O
        C2:BSWV AMP,99;:SYST:ERR?;:C2:BSWV?          -> +0, No error;C2:BSWV WVTP,ARB,FRQ,1000HZ,PERI,0.001S,AMP,10V
        C1:WVDT WVNM,a,WAVEDATA,1234                 ->
        C1:ARWV NAME,A;:C1:ARWV?                     -> C1:ARWV NAME,StairUp.bin
        *RST;STL? USER;:C1:ARWV NAME,a;:C1:ARWV?     -> STL WVNM,a;C1:ARWV NAME,a.bin
    """,
    "DHO804": """
        :ACQ:MDEP?;*OPC?;:WAV:MODE?;FORM?;STOP?      -> 1.0000E+04;0;NORM;BYTE;1000
        :ACQ:MDEP 1.0000E+05;MDEP?;MDEP 100k;MDEP?   -> 1.0000E+04;1.0000E+05
        :WAV:SOUR CHAN2;SOUR?                        -> CHAN1
        :CHAN1:SCAL 0.3;SCAL?                        -> 2.000000E-01
        :TIM:SCAL 0.05;:SING;:TRIG:STAT?             -> AUTO
        :TIM:ROLL 0;:SING;:TRIG:STAT?                -> STOP
        :STOP;:TIM:SCAL 1;SCAL?;:ACQ:MDEP 1M;MDEP?   -> 5.000000E-02;1.0000E+05
        :RUN;:TIM:SCAL 1e-2;:ACQ:SRAT?               -> 5.000000E+05
        *CLS;:NONSENSE;:SYST:ERR?                    -> -113,"Undefined header; command cannot
    """,
    "DS1054Z": """
        :ACQ:MDEP?;:CHAN1:PROB?                      -> AUTO;1.000000E+01
        :CHAN2:DISP 1;:ACQ:MDEP 1200000;MDEP?        -> AUTO
        :ACQ:MDEP 600000;:STOP;:WAV:MODE RAW;PRE?    -> 0,2,1200,1,
        :WAV:STOP 250001;DATA?                       -> #9000000000
        :WAV:STOP 250000;DATA?                       -> #9000250000
    """,
    "DSOX1204G": """
        :WAV:FORM?;BYT?;UNS?;POIN?;:CHAN1:PROB?      -> BYTE;MSBF;1;+1000;+1.0
        :WAV:POIN 100000;:SYST:ERR?                  -> -222,
        :WAV:SOUR CHAN2;:CHAN2:DISP?                 -> 1
        :STOP;:WAV:DATA?                             -> #800001000
        :TIM:RANG 1;:ACQ:POIN?                       -> +1000000
    """,
    "SDS824X HD": """
        :WAV:WIDT?;:ACQ:MDEP?;:TRIG:STAT?            -> BYTE;10M;Auto
        :TIM:SCAL 0.1;:ACQ:POIN?                     -> 1.00E+07
        :ACQ:SRAT?;SRAT?;SRAT?;SRAT?;SRAT?           -> 2.00E+09;2.00E+09;2.00E+09;2.00E+09;1.00E+07
        :ACQ:MODE?;MDEP 10k;MDEP?                    -> ROLL;10M
        :ACQ:MMAN FMD;MDEP 1M;MDEP?                  -> 1M
        :TRIG:STOP;:ACQ:MDEP 10k;MDEP?               -> 1M
        INR?;:INR?                                   -> INR 8193;INR 0
        :WAV:PRE?                                    -> #9000000346WAVEDESC
        SYST:ERR?                                    ->
    """,
    "MSO24": """
        DAT:WID?                                     -> :DAT:WID 1
        HEAD 0;:HOR:MODE:RECO 5000;RECO?;*ESR?       -> 1250;32
        HOR:MODE MAN;:HOR:MODE:RECO 5000;:WFMO:NR_P? -> 1250
        DAT:STAR 9000;STOP 9001;:WFMO:NR_P?          -> 1
        DAT:STAR 20;STOP 11;:WFMO:NR_P?;PT_O?        -> 10;2490
        ACQ:STOPA SEQ;STATE 1;:VERB 0;:TRIG:STATE?   -> ARM
        *OPC?                                        ->
        TRIG:STATE?                                  -> REA
    """,
}


def instrument_of(emulation, model):
    return emulation.generator if model in GENERATORS else emulation.scope


def serving(model):
    return served(bench_of(**{"generator" if model in GENERATORS else "scope": model}))


@pytest.mark.parametrize("model", TRANSCRIPTS)
def test_transcript(model):
    with serving(model) as emulation:
        for line in TRANSCRIPTS[model].strip().splitlines():
            message, start = (part.strip().encode() for part in line.split("->"))
            reply = instrument_of(emulation, model).handle(message)
            assert reply.startswith(start) if start else not reply, (message, reply[:100])


@pytest.mark.parametrize("model", TRANSCRIPTS)
def test_no_command_with_any_argument_breaks_an_emulator(model):
    with serving(model) as emulation:
        instrument = instrument_of(emulation, model)
        specs = [spec for spec, _ in instrument.routes()]
        words = [w for setting in instrument.SETTINGS.values() for w in setting.options.split()]
        words += [
            "",
            "0",
            "-1",
            "3",
            "1e-30",
            "1e30",
            "nan",
            "ON",
            "MODE,TARB,VALUE,0",
            "a,#14",
            "é",
        ]

        @settings(max_examples=60)
        @given(
            st.lists(
                st.tuples(*map(st.sampled_from, (specs, "129", ["", "?"], words))), min_size=10
            )
        )
        def check(commands):
            instrument.handle(b"*RST")
            for spec, number, query, word in commands:
                header = spec.replace("[?]", query).replace("#", number)
                reply = instrument.handle(
                    f"{header.replace('[', '').replace(']', '')} {word}".encode()
                )
                assert isinstance(reply, bytes)
            assert instrument.handle(b"*IDN?").decode() == instrument.identity

        check()


def test_the_default_mode_of_the_siglent_generator_loses_a_spike():
    spike = np.zeros(1_000_000, "<i2")
    spike[1001:1007] = 16384
    with serving("SDG2042X") as emulation:
        generator = emulation.generator
        generator.handle(b"C1:WVDT WVNM,spike,WAVEDATA," + spike.tobytes() + b"\n")
        generator.handle(b"C1:ARWV NAME,spike")
        assert generator.signal(1).volts.max() == 0
        generator.handle(b"C1:SRATE MODE,TARB")
        assert generator.signal(1).volts.max() == 1


def test_the_siglent_generator_is_refused_on_a_raw_socket():
    with (
        serving("SDG2042X") as emulation,
        listening(emulation.generator) as address,
        pytest.raises(InstrumentError, match="cannot take a waveform over a raw socket"),
    ):
        connect(emulation.bench.changed({"generator.address": address})).__enter__()


def test_a_sine_triggers_a_scope_on_its_own_edge_and_clips_at_the_end_codes():
    with serving("DHO804") as emulation:
        scope = emulation.scope
        emulation.generator.handle(b"VOLT 1;:FREQ 10;:OUTP 1")
        scope.handle(b":CHAN1:SCAL 0.2;:TIM:SCAL 1e-2;:TRIG:EDGE:LEV 0.5;:WAV:FORM WORD;:SING")
        while scope.poll() != "stopped":
            pass
        codes = data_of(scope, b":WAV:DATA?", "<u2")
    # Twice the 0.5 V that was set, since the load is not 50 ohms.
    expected = np.sin(2 * np.pi * (np.arange(1000) - 500) / 1000 + np.pi / 6)
    volts = (codes - 32768.0) * 0.2 / 7500
    np.testing.assert_allclose(volts, np.clip(expected, -0.874, 0.874), atol=0.04)
    assert (codes.min(), codes.max()) == (0, 65535)


def test_the_bandwidth_limit_lowers_the_noise_and_the_bench_file_can_set_it():
    def noise(commands, **overrides):
        with served(bench_of(**overrides)) as emulation:
            emulation.scope.handle(commands + b";:STOP;:WAV:MODE RAW;FORM WORD;STOP 10000")
            codes = data_of(emulation.scope, b":WAV:DATA?", "<u2")
        assert not (codes % 16).any()
        return codes.std() * 0.05 / 7500

    assert noise(b":CHAN1:BWL OFF") / noise(b":CHAN1:BWL 20M") == pytest.approx(2, rel=0.05)
    assert noise(b":CHAN1:BWL 20M", **{"simulation.floor": 5e-3}) == pytest.approx(5e-3, rel=0.03)


def test_a_model_is_named_in_any_case_and_an_unknown_one_gets_the_list():
    with served(bench_of(scope="sds824xhd")) as emulation:
        assert emulation.scope.model == "SDS824X HD"
    with pytest.raises(InputError, match=f"simulation.digitiser = 'TDS210'.*{', '.join(SCOPES)}"):
        served(bench_of(scope="TDS210")).__enter__()
