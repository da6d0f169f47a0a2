"""The emulators' own behaviour, where no driver leads them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionscope.sim.emulators.dg645 import DG645Emulator
from lesionscope.sim.emulators.dmc import Dmc
from lesionscope.sim.emulators.ekspla import EksplaEmulator
from lesionscope.sim.emulators.ensemble import EnsembleEmulator
from lesionscope.sim.emulators.galil import GalilEmulator
from lesionscope.sim.emulators.gentec import GentecEmulator
from lesionscope.sim.emulators.keysight import KeysightEmulator
from lesionscope.sim.emulators.motion import Trajectory
from lesionscope.sim.emulators.quantel import QuantelEmulator
from lesionscope.sim.emulators.tektronix import TektronixEmulator

# For each: words to build commands from, a query, and how its answer begins.
LANGUAGES = {
    QuantelEmulator: ("RUN|STOP|QSW |QSPAR2 |TRIG |IE", "PSVERS", "PSVERS = "),
    GalilEmulator: ("MG |PA |BG X|SHX|JG |SP |DM |XQ#|a|=|[|]|@ABS[|_TPX|*", 'MG "a"', "a\r\n:"),
    EksplaEmulator: ("[|W0/S|W0/?|NL:|\\PC|700.0", "[W0/?", "[PC:W0/S"),
    DG645Emulator: ("DLAY|DLAY 2,|TSRC|LAMP|?|2,|3,", "*IDN?", "Stanford"),
    KeysightEmulator: ("FREQ |VOLT |OUTP1 |BURS:NCYC |BURS:STAT |*TRG|;|?", "*IDN?", "Agilent"),
    TektronixEmulator: (
        "OUTPUT1:STATE |SOURCE1:BURST:NCYCLES |SOURCE1:FREQUENCY:FIXED |*TRG|;|?",
        "*IDN?",
        "TEK",
    ),
    EnsembleEmulator: ("MOVEABS @0 | @0F |ABORT @0", "VERSION", "%5"),
    GentecEmulator: ("*SCS|*STL|*PWC|*SS1|*CAU|*", "VER", "MAESTRO"),
}


@pytest.mark.parametrize("kind", LANGUAGES)
@given(data=st.data())
def test_nonsense_does_not_break_an_emulator(kind, data):
    words, query, answer = LANGUAGES[kind]
    words = [
        *words.split("|"),
        "0",
        "1",
        "-",
        ".",
        ",",
        "nan",
        "inf",
        "1e999",
        "\xb2",
        kind.terminator.decode(),
    ]
    pieces = st.sampled_from(words).map(lambda word: word.encode("latin-1")) | st.binary(max_size=3)
    emulator = kind()
    emulator.receive(bytearray(b"".join(data.draw(st.lists(pieces, max_size=40))) + kind.terminator))
    assert emulator.answer(query).startswith(answer)


def test_the_galil_runs_whatever_program_it_is_given():
    controller = Dmc(counts_from_stop=0)
    controller.download(
        ["#SUM", "n=0", "sum=0", "#NEXT", "n=n+1", "sum=n*n+sum", "JP #NEXT,n<10", "x=1+2*3", "EN"]
    )
    controller.execute("XQ#SUM")
    controller.run_until(1.0)
    assert controller.execute("MG sum,x,_XQ0") == " 385.0000 9.0000-1.0000\r\n"


def test_a_careless_set_up_makes_the_generator_run_on():
    generator = KeysightEmulator()
    generator.answer("OUTP1 ON")
    assert generator.emitting
    generator.answer("OUTP1 OFF;:TRIG1:SOUR BUS;:BURS:NCYC 10;:BURS:STAT ON;:FREQ 7e6")
    assert not generator.emitting
    assert float(generator.answer("BURS:NCYC?")) == pytest.approx(9.9e37)
    assert generator.answer("SYST:ERR?").startswith("-221")


def test_a_burst_cut_short_delivers_only_its_beginning():
    events = []
    generator = KeysightEmulator(events.append)
    generator.answer("TRIG1:SOUR BUS;:FREQ 5e6;:VOLT 1;:BURS:NCYC 1e8;:BURS:STAT 1;:OUTP1 1;*TRG;*TRG;:ABOR")
    assert [event["event"] for event in events] == ["hifu_burst", "hifu_abort"]
    assert generator.energy_j(0, float("inf")) == pytest.approx(40 * events[1]["delivered_s"])
    assert generator.answer("SYST:ERR?").startswith("-211")


@given(st.floats(-50, 50).filter(lambda end: abs(end) > 0.01), st.floats(1, 100), st.floats(10, 1000))
def test_a_move_keeps_to_its_speed_and_acceleration(end, speed, acceleration):
    move = Trajectory(0, end, 0, speed, acceleration)
    times, step = np.linspace(-0.1 * move.ends_s, 1.1 * move.ends_s, 200, retstep=True)
    path = np.array([move.position(time_s) for time_s in times])
    assert (path[0], path[-1]) == (0, end)
    assert np.abs(np.diff(path)).max() <= speed * step * 1.001
    assert np.abs(np.diff(path, 2)).max() <= acceleration * step**2 * 1.001
