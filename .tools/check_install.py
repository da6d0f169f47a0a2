"""Install LesionScope in an empty environment, and use it where nothing but the working folder is writable.

It needs uv (`pip install uv`), and installs what git has committed.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
# Root may write anywhere, so it gives up its capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.name != "nt" and not os.geteuid())
PREPARE = """
import importlib.util, os, pathlib, runpy, sys
import numpy as np, lesionscope.app
assert not any(map(importlib.util.find_spec, ("torch", "sklearn", "av", "pytest"))), "an extra is installed"
for folder in (*lesionscope.app.__path__, os.path.expanduser("~")):
    assert os.name == "nt" or not os.access(folder, os.W_OK), f"{folder} is writable"
files, breast = (runpy.run_path(f"{sys.argv[1]}/tests/support/{name}.py") for name in ("files", "breast"))
files["write_ipasc"]("point.hdf5", files["record"]((2, 0, 7)))
for kind, pixels in (("images", breast["scan"](breast["ellipse"]())), ("truth", breast["ellipse"]())):
    breast["save"](pathlib.Path(kind, "scan.png"), pixels)
print(sys.version.split()[0])
"""
BRIGHTEST = """
import numpy as np
result = np.load("point.npz")
row, column = np.unravel_index(result["image"].argmax(), result["image"].shape[1:])
assert np.hypot(result["x_mm"][column] - 2, result["z_mm"][row] - 7) < 0.1, "the point is misplaced"
"""


def run(*command: object, attempts: int = 1, **options: Any) -> str:
    words = [*map(str, command)]
    for _ in range(attempts):
        done = subprocess.run(words, capture_output=True, text=True, timeout=900, **options)
        if not (done.returncode or re.search(r"Traceback|\wWarning:", done.stderr)):
            return done.stdout
        print(f"Failed: {' '.join(words)[:300]}\n{done.stdout}{done.stderr}", file=sys.stderr)
    sys.exit(1)


def install(folder: Path, python: str, origin: str, lowest: bool) -> Path:
    """Returns the environment's folder of programs."""
    run(*UV, "venv", "--no-python-downloads", "--python", python, folder / "venv")
    package = f"lesionscope @ git+{ROOT.as_uri()}"
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    if origin == "wheel":
        run(*UV, "build", "--python", python, "--out-dir", folder, clone)  # by way of the source archive
        (package,) = folder.glob("*.whl")
    bounds = ["--resolution", "lowest-direct", "-r", clone / "pyproject.toml"] * lowest
    run(*UV, "pip", "install", "--python", folder / "venv", *bounds, package)
    return folder / "venv" / ("Scripts" if os.name == "nt" else "bin")


def set_writable(folder: Path, writable: bool) -> None:
    for inside, _, _ in os.walk(folder):
        Path(inside).chmod(0o755 if writable else 0o555)


def use(programs: Path, work: Path, home: Path, quick: bool) -> str:
    """Returns Python's version."""
    (work / "app").mkdir(parents=True)
    for name in ("models.py", "app/__init__.py", "sim.py", "drivers.py"):
        (work / name).write_text(f"raise SystemExit('the working folder\\'s {name} was imported')")
    kept = {
        name: text for name, text in os.environ.items() if not name.startswith(("XDG", "NUMBA", "PYTHON"))
    }
    own = {
        "HOME": str(home),
        "QT_QPA_PLATFORM": "offscreen",
        "PYTHONPYCACHEPREFIX": str(work / "bytecode"),  # uv compiles none, so each process would do it again
    }
    options = {"cwd": work, "env": kept | own}

    def python(*arguments: object) -> str:
        return run(*UNPRIVILEGED, programs / "python", *arguments, **options)

    def lesionscope(arguments: str, attempts: int = 1) -> str:
        return run(*UNPRIVILEGED, programs / "lesionscope", *arguments.split(), attempts=attempts, **options)

    def reconstruct() -> None:
        lesionscope("reconstruct point.hdf5 -o point")
        python("-c", BRIGHTEST)

    def outline(method: str) -> None:
        lesionscope(f"breast images -o {method} --method {method} --truth truth")
        (row,) = csv.DictReader((work / method / "measurements.csv").read_text("utf-8-sig").splitlines())
        assert float(row["dice"]) > 0.7, row

    if not quick:  # on Windows, PyQt5 broke ONNX Runtime's loading if it came first
        python("-c", "import PyQt6.QtWidgets, onnxruntime")
        python("-c", "import onnxruntime, PyQt6.QtWidgets")
    version = python("-c", PREPARE, work.with_name("clone")).strip()
    with ThreadPoolExecutor(2) as pool:
        for job in (pool.submit(outline, "epso"), pool.submit(reconstruct), pool.submit(outline, "network")):
            job.result()
    for window in ["--headless"] if quick else ["--headless", ""]:
        # On a busy computer, lateness alone may latch a fault.
        figures = json.loads(lesionscope(f"demo --seed 1 --seconds 2 --json {window}", attempts=3))
        assert figures["shots"] >= 20 and figures["simulated"], figures
    return version


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "python", nargs="*", default=[sys.executable], help="interpreters (default: this one)"
    )
    parser.add_argument("--quick", action="store_true", help="only a wheel, and no window")
    parser.add_argument("--lowest", action="store_true", help="with the oldest dependencies that are allowed")
    args = parser.parse_args()
    for python in args.python:
        for origin in ["wheel"] if args.quick or args.lowest else ["wheel", "git"]:
            with tempfile.TemporaryDirectory(prefix="lesionscope é ") as name:
                folder = Path(name)
                programs = install(folder, shutil.which(python) or python, origin, args.lowest)
                (home := folder / "home").mkdir(0o555)
                set_writable(programs.parent, False)
                try:
                    version = use(programs, folder / "work", home, args.quick)
                finally:
                    set_writable(programs.parent, True)
            print(f"ok  Python {version}, from {origin}{', oldest dependencies' * args.lowest}", flush=True)


if __name__ == "__main__":
    main()
