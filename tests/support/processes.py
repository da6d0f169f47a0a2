"""Run the installed command as a user would, against `lesionscope sim`."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from .instruments import wait_until

COMMAND = str(Path(sys.executable).with_name("lesionscope"))


def run(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=110, **options
    )


@contextmanager
def started(*arguments, **options):
    with psutil.Popen(
        [COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(), process):
                    each.kill()


def child(process, name):
    return next(each for each in process.children() if each.cmdline()[-1].endswith(name))


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Sim:
    def __init__(self, folder):
        self.folder, self.rig, self.plan = folder, folder / "rig.toml", folder / "plan.toml"
        self.armed = (
            "run",
            self.rig,
            "--plan",
            self.plan,
            "--headless",
            "--arm",
            "--log",
            folder / "log.jsonl",
        )

    def events(self, kind, after_t=0):
        lines = (self.folder / "events.jsonl").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind and event["t"] > after_t]


@contextmanager
def sim(folder, *options):
    with started("sim", folder, "--seed", 1, "--warm-up", 0.1, *options):
        wait_until((folder / "plan.toml").exists, 100)
        yield Sim(folder)
