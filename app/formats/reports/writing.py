"""From recordings to a report's file, of whichever kind its name asks for."""

from collections.abc import Sequence
from pathlib import Path

from ...common.writing import check_output
from ...recording.reader import is_recording
from .results import find_recordings, open_recording, opened


def write_report(
    paths: Sequence[Path],
    out: Path,
    *,
    model: str | None = None,
    every_map: bool = False,
    overwrite: bool = False,
) -> None:
    """One recording gets its run report; several, or a folder of them, get results across blocks."""
    kind = out.suffix.lower()
    if kind not in (".html", ".htm", ".pdf", ".csv"):
        raise ValueError(f"{out} must end in .html, .pdf or .csv")
    if every_map and kind != ".csv":
        raise ValueError("--every-map goes with an output that ends in .csv")
    check_output(out, overwrite=overwrite)
    folders = find_recordings(paths)
    if kind == ".csv":
        from .measurements import write_csv

        write_csv(opened(folders, model), out, every_map=every_map)
        return

    # These load Matplotlib, which a CSV has no need of.
    from .account import account_of
    from .across import report_across
    from .document import write_html

    if len(paths) == 1 and (is_recording(paths[0]) or not paths[0].is_dir()):
        with open_recording(paths[0], model) as recording:
            document = account_of(recording)
    else:
        document = report_across(opened(folders, model))
    if kind == ".pdf":
        from .pdf import write_pdf

        write_pdf(document, out)
    else:
        write_html(document, out)
