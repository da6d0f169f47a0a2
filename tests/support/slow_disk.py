"""A child process: the recorder, on a disk of DISK_MB_PER_S that stalls for 1 s after each 30 MB."""

import os
import runpy
import time

from lesionscope.app.recording.writer import Writer

write, written_mb = Writer.write, 0.0


def write_slowly(self, rows):
    global written_mb
    size_mb = (
        sum(len(value) for row in rows for value in row.values if isinstance(value, bytes | memoryview)) / 1e6
    )
    stalls, written_mb = divmod(written_mb + size_mb, 30)
    time.sleep(size_mb / float(os.environ["DISK_MB_PER_S"]) + stalls)
    write(self, rows)


if __name__ == "__main__":
    Writer.write = write_slowly
    runpy.run_module("lesionscope.app.pipeline.recorder", run_name="__main__")
