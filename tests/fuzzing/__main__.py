"""Feed damaged input to every reader, on Linux: in tests/, python -m fuzzing [TARGET ...] [--seeds N]

Each case must end in a result, a ValueError or an OSError, within the limits below and with no warning.
"""

import argparse
import collections
import faulthandler
import io
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random

os.environ["OPENBLAS_NUM_THREADS"] = "1"
from . import runs  # noqa: F401, which adds its targets
from .mutations import damage
from .targets import SLOW, TARGETS

CPU_S, WALL_S, MEMORY_BYTES = 5, 100, 2**30  # the memory is beyond what the valid input took


def outcome(read):
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            read()
    except (ValueError, OSError) as error:
        cause = error
        while cause.__context__:
            cause = cause.__context__
        # NumPy's own kind is an empty array of a declared size, whose pages would never have been touched.
        if type(cause) is MemoryError:
            raise
        return "refused"
    return "read"


def attempt(read):
    """In a process of its own, which exits with 0 if it read the input and with 1 if it refused it."""
    if child := os.fork():
        return {0: "read", 1 << 8: "refused"}.get(os.waitpid(child, 0)[1], "FAILED")
    try:
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
        faulthandler.enable()
        for timer, alarm, seconds in (
            (signal.ITIMER_PROF, signal.SIGPROF, CPU_S),
            (signal.ITIMER_REAL, signal.SIGALRM, WALL_S),
        ):
            faulthandler.register(alarm, all_threads=False, chain=True)
            signal.setitimer(timer, seconds)
        warnings.simplefilter("error")
        os._exit(outcome(read) == "refused")
    except BaseException:
        print(traceback.format_exc(-4)[-1500:], file=sys.stderr, flush=True)
    finally:
        os._exit(2)


def fuzz(name, seeds, keep):
    prepare, argument = TARGETS[name]
    counts, read = collections.Counter(), prepare(argument)
    originals = {path: path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}
    assert outcome(read) == "read", f"{name}: its valid input is refused"
    for seed in seeds:
        rng = Random(f"{name} {seed}")
        path = rng.choice(list(originals))
        with warnings.catch_warnings(action="ignore"):
            path.write_bytes(damage(rng, path.suffix, originals[path]))
        counts[result := attempt(read)] += 1
        if result == "FAILED":
            print(f"FAILED: {name} --first {seed} --seeds 1, in {path}", file=sys.stderr, flush=True)
            if keep:
                shutil.copytree(".", keep / f"{name}-{seed}", dirs_exist_ok=True)
        path.write_bytes(originals[path])
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seeds", type=int, default=500, help="cases for each target")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--keep", type=lambda name: Path(name).resolve(), help="a folder for what fails")
    parser.add_argument("--quick", action="store_true", help="leave out the slow targets")
    args, failed = parser.parse_args(), 0
    for name in args.targets:
        if args.quick and name in SLOW:
            continue
        with tempfile.TemporaryDirectory() as folder:
            (inside := Path(folder, "input")).mkdir()
            with chdir(inside):
                began_s, counts = (
                    time.monotonic(),
                    fuzz(name, range(args.first, args.first + args.seeds), args.keep),
                )
        print(f"{name:26}{time.monotonic() - began_s:6.1f} s", dict(counts), flush=True)
        failed += counts["FAILED"]
    return bool(failed)


sys.exit(main())
