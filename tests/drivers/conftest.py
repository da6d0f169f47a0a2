"""Fixtures of the contract suites, which run on the emulators or, with --rig, on real instruments."""

import tomllib
from contextlib import ExitStack

import pytest
from support.instruments import FakeWorld, make_driver


@pytest.fixture
def bench_options():
    """Override or parametrise this to change the emulated rig."""
    return {}


@pytest.fixture
def events():
    return []


@pytest.fixture
def bench(bench_options, events):
    """Always emulators, whatever --rig says."""
    from lesionscope.sim.emulators.bench import Bench
    from lesionscope.sim.head import PAPER

    options = {"warm_up_s": 0.05, "on_event": events.append, **bench_options}
    with Bench(FakeWorld(options.pop("head", PAPER)), **options) as running:
        yield running


@pytest.fixture
def rig(request):
    """The instruments' tables: {role: {"driver": name, ...}}."""
    if path := request.config.getoption("--rig"):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    tables = request.getfixturevalue("bench").settings()
    return {role: table | {"timeout_s": 3} if "address" in table else table for role, table in tables.items()}


@pytest.fixture
def delay_us(rig):
    """The rig's own: a laboratory may have lengthened it to lower the pulse energy."""
    return rig.get("timing", {}).get("qswitch_delay_us", 235.0)


@pytest.fixture
def instrument(rig):
    """`instrument(role)` is that role's driver, opened; it is closed after the test."""
    with ExitStack() as stack:

        def opened(role):
            if role not in rig:
                pytest.skip(f"this rig has no {role}")
            driver = make_driver(role, rig[role])
            stack.callback(driver.close)
            driver.open()
            return driver

        yield opened


@pytest.fixture
def output_allowed(request):
    """Every contract test that emits or moves asks for this, ahead of its other fixtures."""
    if request.config.getoption("--rig") and not request.config.getoption("--allow-output"):
        pytest.skip("it emits or moves: add --allow-output")
