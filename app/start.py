"""Set up a checkout, then open the demo or run the tests: python3 app/start.py demo|test [OPTIONS]

It makes .venv and installs LesionScope there. On Debian and Ubuntu it also installs the system packages
that are missing, through sudo unless it runs as root. It runs before anything is installed, so it imports
only the standard library.

`test` alone runs most tests on all cores, and then the real-time ones, which need an otherwise idle computer.
With options, it is pytest.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FONTS = "fonts-dejavu-core"
TEST_PACKAGES = ["xvfb", "xauth", "octave", "octave-instrument-control", "dicom3tools"]
MOSTLY_WAITING = ["tests/control", "tests/drivers", "tests/scanner"]  # so two can share a computer
ON_ALL_CORES = ["--numprocesses=logical", "--maxprocesses=8", "--dist=worksteal"]
# These libraries' idle threads spin, and would starve the tests on the other cores.
ONE_THREAD_EACH = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def run_quietly(*command: str | Path) -> None:
    """Run a step of setting up, and show what it printed only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        sys.exit(f"Setting up failed at: {' '.join(map(str, command))}")


def run_to_its_end(*command: str | Path, **options: Any) -> int:
    """Ctrl-C reaches the command too. `subprocess.call` would kill it before it had tidied up."""
    with subprocess.Popen(command, **options) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.wait()
            raise


def install_system_packages(testing: bool) -> None:
    if not shutil.which("apt-get"):
        return
    libraries = dict(line.split() for line in (ROOT / "app/gui/libraries.txt").read_text().splitlines())
    load = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    missing = [
        package for name, package in libraries.items() if not succeeds(sys.executable, "-Sc", load, name)
    ]
    for package in [FONTS, *TEST_PACKAGES] if testing else [FONTS]:
        status = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}", package], capture_output=True)
        if status.stdout != b"installed":
            missing.append(package)
    if not succeeds(sys.executable, "-c", "import ensurepip"):
        missing.append("python3-venv")
    if missing:
        print("Installing system packages:", *missing, flush=True)
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        if os.geteuid() != 0:
            apt.insert(0, "sudo")
        run_quietly(*apt, "update")
        run_quietly(*apt, "install", "-y", "--no-install-recommends", *missing)


def install_python_packages(testing: bool) -> None:
    extra = "[dev]" if testing else ""
    project_hash = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamp = VENV / f"installed{extra}-{project_hash}"
    if not stamp.exists():
        print(f"Installing LesionScope in {VENV}; this takes a few minutes, once.", flush=True)
        run_quietly(sys.executable, "-m", "venv", VENV)
        run_quietly(PYTHON, "-m", "pip", "install", "-e", f"{ROOT}{extra}")
        stamp.touch()


def pytest(*arguments: str, environment: Mapping[str, str] = os.environ) -> int:
    return run_to_its_end(PYTHON.with_name("pytest"), *arguments, cwd=ROOT, env=environment)


def run_all_tests() -> int:
    """Run the suite in its three parts, and end with one verdict on all."""
    with tempfile.TemporaryDirectory() as folder:
        shared = [*ON_ALL_CORES, "-m", "not realtime", f"--junitxml={folder}/shared.xml"]
        paired = ["--numprocesses=2", "-m", "realtime", *MOSTLY_WAITING, f"--junitxml={folder}/paired.xml"]
        alone = ["-m", "realtime", *(f"--ignore={each}" for each in MOSTLY_WAITING)]
        statuses = [
            pytest(*shared, environment=os.environ | ONE_THREAD_EACH),
            pytest(*paired, environment=os.environ | ONE_THREAD_EACH),
            pytest(*alone, f"--junitxml={folder}/alone.xml"),
        ]
        counts = Counter()
        for report in Path(folder).iterdir():
            for suite in ElementTree.parse(report).iter("testsuite"):
                for name in ("tests", "failures", "errors", "skipped"):
                    counts[name] += int(suite.attrib[name])
    failed = counts["failures"] + counts["errors"]
    passed = counts["tests"] - failed - counts["skipped"]
    verdict = "FAILED" if any(statuses) else "OK"
    print(f"{verdict}: {passed} passed, {failed} failed, {counts['skipped']} skipped")
    return int(any(statuses))


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("LesionScope needs Python 3.11 or newer.")
    if sys.argv[1:2] not in (["demo"], ["test"]):
        sys.exit(__doc__)
    if not (ROOT / "pyproject.toml").is_file():
        sys.exit("This script sets up a clone. Where LesionScope is installed, run `lesionscope demo`.")
    testing = sys.argv[1] == "test"
    try:
        install_system_packages(testing)
        install_python_packages(testing)
    except OSError as error:
        sys.exit(f"Setting up failed: {error}")
    if testing:
        return pytest(*sys.argv[2:]) if sys.argv[2:] else run_all_tests()
    return run_to_its_end(PYTHON.with_name("lesionscope"), *sys.argv[1:])


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
