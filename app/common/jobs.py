"""What a window and the command that it runs in another process say to each other."""

import msgspec

RUNNER = "lesionscope.app.cli.supervised"  # the module that the window starts
STOP = b"stop\n"
INTERRUPTED = 130  # the exit status after Ctrl-C or Stop


class Job(msgspec.Struct):
    arguments: list[str]
    watched: bool  # also interrupted if the window stops sending lines, as its Stop would then not work


class JobProgress(msgspec.Struct, tag=True):
    """How far the command's present task has come."""

    task: str
    done: float
    total: float | None
    remaining_s: float | None


class Said(msgspec.Struct, tag=True):
    """A line that the command printed."""

    text: str


class Failed(msgspec.Struct, tag=True):
    """Why the command gave up."""

    reason: str


Report = JobProgress | Said | Failed  # each is a line of JSON on the command's standard output
