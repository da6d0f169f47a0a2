"""The generators' limits, and our Tektronix driver and emulator against the vendor's package, tm_devices."""

import importlib
from contextlib import closing
from functools import reduce

import pytest
import pyvisa
from support.instruments import make_driver

from lesionscope.drivers.tektronix import LIMITS_BY_MODEL
from lesionscope.sim.emulators.keysight import KeysightEmulator
from lesionscope.sim.emulators.tektronix import TektronixEmulator


@pytest.fixture(scope="module")
def vendor():
    """Imported only when needed, as that takes seconds."""
    return importlib.import_module("tm_devices")


def test_limits_are_known_before_opening_and_narrow_to_the_model():
    assert make_driver("hifu", KeysightEmulator().settings()).limits.frequency_mhz[1] == 6
    with TektronixEmulator() as emulator:
        emulator.identity = "TEKTRONIX,AFG3011C,C000000,SCPI:99.0 FV:3.2.3"
        with closing(make_driver("hifu", emulator.settings(), timeout_s=5)) as hifu:
            hifu.limits.require(7, 0.01, 0.04)
            with pytest.raises(ValueError, match=r"burst_s must be from .* to 0\.02,"):
                hifu.limits.require(50, 0.01, 0.03)  # over a million cycles
            hifu.open()
            with pytest.raises(ValueError, match=r"frequency_mhz must be from 0\.01 to 5,"):
                hifu.prepare(7, 0.1, 0.04)


@pytest.mark.parametrize("model", LIMITS_BY_MODEL)
def test_each_models_limits_are_the_vendors(vendor, model):
    family = vendor.drivers.afgs.afg31k.AFG31K if len(model) == 7 else vendor.drivers.AFG3KC
    device = object.__new__(family)
    vars(device)["model"] = model + "1"
    ours = LIMITS_BY_MODEL[model]
    theirs = device.get_waveform_constraints(
        vendor.helpers.enums.SignalGeneratorFunctionsAFG.SIN,
        frequency=1e6,
        load_impedance=vendor.helpers.LoadImpedanceAFG.FIFTY,
    )
    assert ours.drive_vpp == pytest.approx((theirs.amplitude_range.lower, theirs.amplitude_range.upper))
    assert ours.frequency_mhz[1] == theirs.frequency_range.upper / 2e6


class Overheard(TektronixEmulator):
    """It keeps the header of every setting that it is sent."""

    def __init__(self, on_event):
        super().__init__(on_event, transducer_mhz=1.1)
        self.headers = set()

    def _obey(self, header, argument):
        self.headers.add(header)
        super()._obey(header, argument)


def test_the_vendors_driver_and_ours_get_the_same_burst_in_the_same_words(vendor):
    events = []
    with Overheard(events.append) as theirs:
        address = theirs.settings()["address"]
        terminations = {"read_termination": "\n", "write_termination": "\n"}
        with pyvisa.ResourceManager("@py").open_resource(address, **terminations) as resource:
            entry = vendor.helpers.DeviceConfigEntry(
                device_type="AFG", address="127.0.0.1", connection_type="SOCKET", lan_port=theirs.port
            )
            device = vendor.drivers.afgs.afg31k.AFG31K(entry, False, resource, 5000)
            sine = device.source_device_constants.functions.SIN
            device.setup_burst(1.1e6, sine, amplitude=0.5, offset=0, burst_count=33_000, channel="SOURCE1")
            device.generate_burst()
    with Overheard(events.append) as ours, closing(make_driver("hifu", ours.settings(), timeout_s=5)) as hifu:
        hifu.open()
        hifu.prepare(1.1, 0.5, 0.03)
        hifu.burst()
    bursts = [(event["duration_s"], event["power_w"]) for event in events if event["event"] == "hifu_burst"]
    assert bursts == [pytest.approx((0.03, 10))] * 2

    # What only we send must be in the vendor's command tree, which lacks the AFG31000's own commands.
    only_ours = ours.headers - {"*CLS", "*TRG", "SEQCONTROL:STATE"} - theirs.headers
    assert len(only_ours) >= 4
    tree = vendor.commands.AFG3KCCommands()
    for header in only_ours - {"SOURCE1:FUNCTION", "SOURCE1:VOLTAGE:OFFSET"}:  # these omit optional words
        assert reduce(getattr, header.lower().split(":"), tree).cmd_syntax.upper() == header


@pytest.mark.parametrize(
    "model",
    [
        "3051",
        "3252B",
        "3011C",
        "3021C",
        "3052C",
        "3101C",
        "3151C",
        "3252C",
        "31021",
        "31051",
        "31101",
        "31152",
        "31251",
    ],
)
def test_every_model_among_the_vendors_simulated_devices_is_known(model):
    """The AFG3101 is of the older series, although its name begins as an AFG31000's does."""
    with Overheard(None) as emulator:
        emulator.identity = f"TEKTRONIX,AFG{model},C100101,SCPI:99.0 FV:1.0"
        with closing(make_driver("hifu", emulator.settings(), timeout_s=5)) as hifu:
            hifu.open()
            hifu.prepare(1.1, 0.1, 0.01)
    is_31000 = len(model.rstrip("BC")) == 5
    assert ("SEQCONTROL:STATE" in emulator.headers) == is_31000
    assert (hifu.limits.drive_vpp[0] == 0.001) == is_31000
