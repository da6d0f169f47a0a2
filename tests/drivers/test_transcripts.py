"""The exact bytes of each driver, written from the protocols and not from the emulators."""

import math

import pytest
from support.instruments import make_driver

from lesionscope.drivers import link
from lesionscope.drivers.galil_program import PROGRAM
from lesionscope.drivers.roles import InstrumentError, StageStatus


class Wire:
    """A port that expects these writes, in order, and gives these replies."""

    def __init__(self, exchanges, strict=True):
        self.left, self.strict, self.pending, self.written = list(exchanges), strict, b"", []

    def write(self, data):
        self.written.append(data.decode("latin-1"))
        command, reply = self.left.pop(0) if self.left else (None, "")
        if self.strict:
            assert self.written[-1] == command
        self.pending += reply.encode("latin-1")

    def read(self, timeout_s):
        data, self.pending = self.pending, b""
        if not data and timeout_s > 0.03:
            raise TimeoutError("nothing more will come")
        return data

    def close(self):
        pass


def quantel():
    def query(key, value):
        return f"{key}\n", f"{key} = {value}\r\nOK : \r\n"

    def order(command):
        return f"{command}\n", "OK : \r\n"

    stopped, off = query("STATE", 2), query("QSW", 0)
    stop = [order("STOP"), order("QSW 0"), stopped, off, stopped, stopped, off]
    exchanges = [*stop, query("PSVERS", "1.16")]
    exchanges += [
        stopped,
        order("TRIG IE"),
        query("TRIG", "IE"),
        order("QSW 0"),
        off,
        *[order("QSPAR1 0"), query("QSPAR1", 0), order("QSPAR2 1"), query("QSPAR2", 1)],
        *[order("QSPAR3 1"), query("QSPAR3", 1)],
        order("RUN"),
        query("STATE", 4),
    ]
    exchanges += [
        query("STATE", 4),
        query("STATE", 5),
        order("QSW 1"),
        query("QSW", 1),
        query("STATE", 6),
        *stop,
    ]

    def use(laser):
        return (
            laser.open(),
            laser.start_lamp(),
            laser.is_warm(),
            laser.allow_pulses(),
            laser.poll(),
            laser.stop(),
        )

    return "laser", {"warm_up_s": 0}, exchanges, use, ["Quantel pump, firmware 1.16", False]


def galil():
    def order(*commands):
        return [(f"{command}\r", ":") for command in commands]

    def ask(operands, values):
        return [(f"MG {operands}\r", f"{values}\r\n:")]

    def assign(*pairs):
        return [e for name, value in pairs for e in order(f"{name}={value}") + ask(name, f" {value}.0000")]

    sync = ask('"sync1"', "sync1")
    stop = order("HX", "ST", "EO 0") + sync + ask("_BGX,_XQ0", " 0.0000 -1.0000")
    gentle = order("SP 150000", "AC 12000000", "DC 12000000")
    gentle += ask("_SPX,_ACX,_DCX", " 150000.0000 11999232.0000 11999232.0000")
    motor = ask(
        "_MTX,_BRX,_TLX,_KPX,_KDX,_KIX,_ERX", "-1.0000 1.0000 2.9998 15.0000 17.5000 0.0000 16384.0000"
    )
    exchanges = [*stop, *order("VF 10.4"), *motor, ("\x12\x16\r", "DMC1416 Rev 1.0\r\n:")]
    exchanges += [*stop, *motor, ("DA lspos[]\r", "?")]
    exchanges += order("\r".join(["DL", *PROGRAM.splitlines(), "\\"])) + sync
    exchanges += order("DM lspos[512]", "OE 1") + ask("_OEX", " 1.0000")
    exchanges += order("BL -2147483647", "FL 2147483647") + ask(
        "_BLX,_FLX", "-2147483647.0000 2147483647.0000"
    )
    exchanges += order("SHX") + gentle
    exchanges += assign(("offset", 32561), ("homed", 0)) + order("XQ#HOME")
    exchanges += ask("_XQ0", " 4.0000") + ask("_XQ0", "-1.0000") + ask("homed", " 1.0000")
    exchanges += order("BL -31561", "FL 7439") + ask("_BLX,_FLX", "-31561.0000 7439.0000")
    exchanges += stop + gentle + order("PA 800", "BG X") + ask("_BGX", " 0.0000") + ask("_TPX", " 799.0000")
    exchanges += order("SP 3000000", "AC 60000000", "DC 60000000")
    exchanges += ask("_SPX,_ACX,_DCX", " 3000000.0000 59999232.0000 59999232.0000")
    exchanges += assign(("lspos[0]", 800), ("lspos[1]", 750), ("entries", 2), ("window", 20))
    exchanges += assign(("entry", 0), ("pulses", 0), ("missed", 0), ("armed", 0))
    exchanges += order("XQ#SCAN") + ask("armed", " 1.0000")
    exchanges += (
        ask("pulses,missed,_XQ0", " 17.0000 0.0000 17.0000") + ask("_MOX,_XQ0", " 0.0000 17.0000") + stop
    )

    def use(tuner):
        return (
            tuner.open(),
            tuner.home(),
            tuner.start_scan([780, 775]),
            tuner.pulse_count(),
            tuner.poll(),
            tuner.stop(),
        )

    keys = {"calibration": [25561, 10], "calibration_from": "hard_stop", "home_offset_counts": 32561}
    keys |= {
        "travel_counts": 40000,
        "motor_type": -1,
        "brush_mode": 1,
        "torque_limit_v": 3,
        "kp": 15,
        "kd": 17.5,
    }
    return "tuner", keys, exchanges, use, ["Galil DMC1416 Rev 1.0", 17]


def ekspla():
    ready = ("[SAY]", r"[MS:READY\D1]")
    old, new = ("[W0/?]", r"[PC:W0/S700.0\NL]"), ("[W0/?]", r"[MS:DONE\D1][PC:W0/S812.3\NL]")
    exchanges = [ready, old, ready, ready, old, ("[W0/S812.3]", ""), ready, old, ready]
    exchanges += [("[SAY]", r"[PC:BUSY=0\NL]"), ready, new]
    return (
        "tuner",
        {},
        exchanges,
        lambda tuner: (tuner.open(), tuner.tune(812.34)),
        ["Ekspla tuner at 700 nm"],
    )


def dg645():
    def order(command):
        return f"{command}\nLERR?\n", "0\r\n"

    def ask(query, reply):
        return f"{query}\n", f"{reply}\r\n"

    identity = "Stanford Research Systems,DG645,s/n004321,ver1.14.10E"
    delay, idle = ask("DLAY?2", "0,+0.000235000000"), ask("TSRC?", 5)
    stop = [("TSRC 5\n", ""), delay, idle, delay, idle]
    exchanges = [*stop, ask("*IDN?", identity), order("*CLS"), ask("LPOL?1", 1)]
    exchanges += [order("BURM 0"), ask("BURM?", 0)]
    exchanges += [order("ADVT 0"), ask("ADVT?", 0), order("INHB 1"), ask("INHB?", 1)]
    exchanges += [order("TLVL 1"), ask("TLVL?", "+1.00"), order("LOFF 1,0"), ask("LOFF?1", "+0.00")]
    exchanges += [order("LAMP 1,2.5"), ask("LAMP?1", "+2.50")]
    exchanges += [order("DLAY 2,0,500.0000e-6"), ask("DLAY?2", "0,+0.000500000000")]
    exchanges += [order("DLAY 3,2,10.0000e-6"), ask("DLAY?3", "2,+0.000010000000")]
    exchanges += [order("DLAY 2,0,235.0000e-6"), delay, ask("INSR?", 7), order("TSRC 1")]
    exchanges += [ask("TSRC?", 1), delay, ask("INSR?", 5), *stop]
    return "timer", {}, exchanges, lambda timer: (timer.open(), timer.start(235), timer.stop()), [identity]


def keysight33500():
    def order(*commands):
        return [(f"{command};:SYST:ERR?\n", '+0,"No error"\n') for command in commands]

    identity = "Agilent Technologies,33522B,MY52802702,2.09-1.19-2.00-52-00"
    stop = [("OUTP1 0\nABOR\n", ""), ("FUNC?;:FUNC?\n", "SIN;SIN\n"), ("OUTP1?\n", "0\n")]
    queries = (
        "COMB:FEED?;:OUTP1:LOAD?;:OUTP1:MODE?;:SUM:STAT?;"
        ":FUNC?;:FREQ?;:VOLT:UNIT?;:VOLT:OFFS?;:VOLT?;:TRIG1:SOUR?;:TRIG1:DEL?;:TRIG1:COUN?;:INIT1:CONT?;"
        ":BURS:MODE?;:BURS:NCYC?;:BURS:PHAS?;:BURS:STAT?\n"
    )
    replies = (
        "NONE;+5.0E+01;NORM;0;SIN;+5.000000000000000E+06;VPP;+0.0E+00;"
        "+3.000000000000000E-01;BUS;+0.0E+00;+1;1;TRIG;+2.0E+05;+0.0E+00;1\n"
    )
    exchanges = [*stop, ("*IDN?\n", identity + "\n"), *stop]
    exchanges += order("*CLS", "COMB:FEED NONE", "OUTP1:LOAD 50.0", "OUTP1:MODE NORM", "SUM:STAT 0")
    exchanges += order(
        "FUNC SIN", "FREQ 5000000", "VOLT:UNIT VPP", "VOLT:OFFS 0", "VOLT 0.3", "TRIG1:SOUR BUS"
    )
    exchanges += order("TRIG1:DEL 0", "TRIG1:COUN 1", "INIT1:CONT 1", "BURS:MODE TRIG", "BURS:NCYC 200000")
    exchanges += [*order("BURS:PHAS 0", "BURS:STAT 1"), (queries, replies), *order("OUTP1 1")]
    exchanges += [
        ("OUTP1?;:" + queries, "1;" + replies),
        ("*TRG;:OUTP1?;:SYST:ERR?\n", '1;+0,"No error"\n'),
        *stop,
    ]

    def use(hifu):
        return hifu.open(), hifu.prepare(5, 0.3, 0.04), hifu.burst(), hifu.stop()

    return "hifu", {}, exchanges, use, [identity]


def tektronix_afg():
    def order(*commands):
        return [(f"{command};:SYSTEM:ERROR?\n", '0,"No error"\n') for command in commands]

    identity = "TEKTRONIX,AFG3252C,C010203,SCPI:99.0 FV:3.2.3"
    marker = ("TRIGGER:SEQUENCE:SOURCE?;:TRIGGER:SEQUENCE:SOURCE?\n", "TIM;TIM\n")
    stop = [("OUTPUT1:STATE 0\n", ""), marker, ("OUTPUT1:STATE?\n", "0\n")]
    settings = [
        "OUTPUT1:IMPEDANCE 50.0",
        'SOURCE1:COMBINE:FEED ""',
        "SOURCE1:FUNCTION SIN",
        "SOURCE1:FREQUENCY:FIXED 1100000",
        "SOURCE1:PHASE:ADJUST 0",
        "SOURCE1:VOLTAGE:UNIT VPP",
        "SOURCE1:VOLTAGE:OFFSET 0",
        "SOURCE1:VOLTAGE:AMPLITUDE 0.0612",
        "TRIGGER:SEQUENCE:SOURCE EXT",
        "SOURCE1:BURST:STATE 1",
        "SOURCE1:BURST:MODE TRIG",
        "SOURCE1:BURST:NCYCLES 44000",
        "SOURCE1:BURST:TDELAY 0",
    ]
    queries = ";:".join(setting.split()[0] + "?" for setting in settings) + "\n"
    replies = '5.0E+1;"";SIN;1.10000000000E+6;0.0E+0;VPP;0.0E+0;6.120E-2;EXT;1;TRIG;44000;0.0E+0\n'
    exchanges = [*stop, ("*IDN?\n", identity + "\n"), *stop, *order("*CLS", *settings), (queries, replies)]
    exchanges += [*order("OUTPUT1:STATE 1"), ("OUTPUT1:STATE?;:" + queries, "1;" + replies)]
    exchanges += [("*TRG;:OUTPUT1:STATE?;:SYSTEM:ERROR?\n", '1;0,"No error"\n'), *stop]

    def use(hifu):
        return hifu.open(), hifu.prepare(1.1, 0.061234, 0.04), hifu.burst(), hifu.stop()

    return "hifu", {}, exchanges, use, [identity]


def ensemble():
    def ask(command, data=""):
        return f"{command}\n", f"%{data}\n"

    def status(word, position):
        return [ask("AXISSTATUS(@0)", word), ask("AXISFAULT(@0)", 0), ask("PFBKPROG(@0)", position)]

    tripped, no_wait = ask("AXISFAULT(@0)", 2048), ask("WAIT MODE NOWAIT")
    exchanges = [
        ask("ABORT @0"),
        tripped,
        no_wait,
        no_wait,
        tripped,
        ask("AXISSTATUS(@0)", 0),
        tripped,
        ask("FAULTACK @0"),
        ask("VERSION", "5.05"),
    ]
    exchanges += [tripped, ask("FAULTACK @0"), ask("ENABLE @0"), no_wait, *status(5, 0), ask("HOME @0")]
    unshifted = [ask("PFBKPROG(@0)", 0), ask("PFBKCAL(@0)", 0)]
    exchanges += [*status(7, 0), *unshifted, *status(7, 0), *unshifted, ask("MOVEABS @0 -5.0000 @0F 10.0000")]
    exchanges += [*status(7, 0), *status(7 - 2**31, -5.0001)]

    def use(stage):
        return stage.open(), stage.home(), stage.move_to(-5), stage.status(), stage.status()

    results = ["Aerotech Ensemble 5.05", StageStatus(0, True, True), StageStatus(-5.0001, False, True)]
    return "stage", {"min_mm": -5, "max_mm": 5}, exchanges, use, results


def gentec():
    scale, auto = ("*GCR", "Range : 23\r\n"), ("*GAS", "AutoScale: 0\r\n")
    stop = [("*CSU", "\x01\x81"), scale, auto, scale]
    exchanges = [*stop, ("*VER", "MAESTRO Version 1.00.18\r\n"), ("*GMD", "Mode: 1\r\n")]
    exchanges += [("*GAT", "Attenuator: 0\r\n"), ("*GUM", "User Multiplier: 1.0000000E+00\r\n")]
    exchanges += [("*GUO", "User Offset: 0\r\n"), ("*ET0*COU*GZO", "Zero: 0\r\n")]
    exchanges += [("*SAS0*GAS", "ACK\r\nAutoScale: 0\r\n"), ("*SCS23*GCR", "\r\nRange: 23\r\n")]
    exchanges += [("*STL02.0*GTL", "Trigger Level: 2.0\r\n"), ("*PWC00780*GWL", "PWC: 780\r\n")]
    exchanges += [("*SS11*GBM", "Binary Joulemeter Mode: 1\r\n"), *stop, ("*CAU*GCR", "Range: 23\r\n\x40")]
    exchanges += [("*GCR", "\xb6\x7f\xfeRange: 23\r\n")]  # the manual's examples: 151.007 mJ, over-range
    results = ["Gentec-EO MAESTRO Version 1.00.18", [pytest.approx(151.007, abs=0.001), math.inf]]
    return (
        "meter",
        {"range_mj": 200},
        exchanges,
        lambda meter: (meter.open(), meter.start(), meter.read()),
        results,
    )


SCRIPTS = pytest.mark.parametrize(
    "script", [quantel, galil, ekspla, dg645, keysight33500, tektronix_afg, ensemble, gentec]
)


def play(script, wire):
    role, keys, _, use, _ = script()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(link, "open_port", lambda *_, **__: wire)
        driver = make_driver(role, {"driver": script.__name__, "address": "script", **keys})
        return [result for result in use(driver) if result is not None]


@SCRIPTS
def test_transcript(script):
    _, _, exchanges, _, results = script()
    wire = Wire(exchanges)
    assert play(script, wire) == results
    assert not wire.left


@pytest.mark.parametrize(
    ("script", "old", "new", "message"),
    [
        (quantel, "TRIG = IE", "TRIG = II", "TRIG = II"),
        (quantel, "STATE = 6", "STATE = 2", "interlock"),
        (galil, " 750.0000", " 0.0000", "did not take"),
        (galil, " 17.0000 0.0000 17.0000", " 17.0000 0.0000-1.0000", "not running"),
        (dg645, "0,+0.000235", "0,+0.000135", "135 us"),
        (keysight33500, "+2.0E+05", "+9.9E+37", "BURS:NCYC"),
        (keysight33500, "33522B", "33220A", "33500 series"),
        (keysight33500, '1;+0,"No error"', '1;-211,"Trigger ignored"', "-211"),
        (tektronix_afg, "44000", "9.9E+37", "NCYCLES"),
        (tektronix_afg, ";EXT;", ";TIM;", "SOURCE reads TIM"),
        (tektronix_afg, "AFG3252C", "AFG1022", "no AFG3000"),
        (gentec, "Mode: 1", "Mode: 0", "joulemeter"),
        (gentec, "\xfeRange: 23", "\xfeRange: 21", "Range is 21"),
    ],
)
def test_a_setting_that_reads_back_wrong_is_an_error(script, old, new, message):
    wire = Wire([(command, reply.replace(old, new)) for command, reply in script()[2]])
    with pytest.raises(InstrumentError, match=message):
        play(script, wire)


def test_stop_tries_its_second_command_when_the_first_fails():
    class Choked(Wire):
        def write(self, data):
            super().write(data)
            raise TimeoutError("the write timed out")

    wire = Choked([], strict=False)
    with pytest.raises(InstrumentError, match="timed out"):
        play(quantel, wire)
    assert wire.written == ["STOP\n", "QSW 0\n"]


def test_an_endless_reply_is_cut_off():
    class Babbler(Wire):
        def read(self, timeout_s):
            return b"x" * 4096

    with pytest.raises(InstrumentError, match="over 16384 bytes"):
        play(ensemble, Babbler([], strict=False))
