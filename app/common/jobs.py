"""What a window and the command that it runs in another process say to each other."""

import msgspec

RUNNER = "lesionscope.app.cli.supervised"  # the module that the window starts
STOP = b"stop\n"
INTERRUPTED = 130  # the exit status after Ctrl-C or Stop


class Job(msgspec.Struct):
    arguments: list[str]
    watched: bool  # also interrupted if the window stops sending lines, as its Stop would then not work
