import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import settings
from support.wall_clock import uses_wall_clock

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    group = parser.getgroup("hardware in the loop")
    group.addoption("--rig", type=Path, help="run the contract suites on the instruments of this rig file")
    group.addoption("--allow-output", action="store_true", help="with --rig: also tests that emit or move")


def pytest_configure(config):
    config.addinivalue_line("markers", "trap(link): guards against a fault reported in similar software")
    config.addinivalue_line("markers", "realtime: runs against the wall clock, so it must run alone")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for trap in tomllib.loads(Path(__file__).with_name("traps.toml").read_text("utf-8")).values():
        for item in items:
            if item.originalname in trap["tests"]:
                item.add_marker(pytest.mark.trap(trap["link"]))
    for item in items:
        if uses_wall_clock(item):
            item.add_marker(pytest.mark.realtime)


@pytest.fixture(scope="session", autouse=True)
def private_logs(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared_data():
    """Third-party test data, which is kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party test data is not at ../shared/data")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command in this process; returns (exit status, stdout, stderr)."""
    from lesionscope.app.cli.main import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
