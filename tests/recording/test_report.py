import base64
import csv
import io
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import pypdf
import pytest
from PIL import Image
from support.recordings import NOTE, made_up_run, record, status_at

from lesionscope.app.control.messages import Event
from lesionscope.app.recording import layout


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def rows_of(cli, folder, out, *options):
    assert cli("report", folder, "-o", out, *options)[0] == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def first_lesion(ablation):
    """In the last map before the stage moves."""
    return max(ablation.maps[99].summary.lesions, key=lambda lesion: lesion.area_mm2)


def test_the_page_is_whole_self_contained_and_keeps_notes_as_text(ablation, cli, tmp_path):
    assert cli("report", ablation.folder, "-o", tmp_path / "r.html")[0] == 0
    page = Page(tmp_path / "r.html")
    expected = (
        "SIMULATION",
        NOTE,
        "the time cap was reached",
        "0.250 Vpp",
        "25.2 J",
        "the laser is not answering",
    )
    for text in (*expected, "lacks shot 41", f"{first_lesion(ablation).depth_mm:.1f} mm"):
        assert text in page.text
    assert "script" not in page.tags and len(page.links) == 3
    for link in page.links:
        assert (
            Image.open(io.BytesIO(base64.b64decode(link.removeprefix("data:image/jpeg;base64,")))).width
            > 1000
        )


def test_the_pdf_is_marked_on_every_page_and_loses_no_letter(ablation, cli, tmp_path):
    assert cli("report", ablation.folder, "-o", tmp_path / "r.pdf")[0] == 0
    pages = pypdf.PdfReader(tmp_path / "r.pdf").pages
    texts = [page.extract_text() for page in pages]
    assert all("SIMULATION" in text for text in texts) and sum(len(page.images) for page in pages) == 3
    assert NOTE.replace("肝", "[U+809D]") in " ".join(" ".join(texts).split())


def test_the_csv_has_each_sonication_and_no_formula(ablation, cli, tmp_path):
    first, second = rows_of(cli, ablation.folder, tmp_path / "r.csv")
    lesion = first_lesion(ablation)
    values = [
        float(first[name]) for name in ("duration_s", "energy_j", "target_depth_mm", "depth_mm", "width_mm")
    ]
    assert values == pytest.approx([3, 25.2, 6, lesion.depth_mm, lesion.width_mm], abs=1e-3)
    assert (first["notes"], first["simulated"], second["x_mm"], second["notes"]) == (
        f"'{NOTE}",
        "True",
        "5.0",
        "",
    )
    rows = rows_of(cli, ablation.folder, tmp_path / "all.csv", "--every-map")
    assert len(rows) == sum(len(each.summary.lesions or ()) for each in ablation.maps.values())


def test_a_run_killed_while_sonicating_reports_what_was_delivered(ablation, cli, tmp_path):
    with (
        closing(layout.connect(ablation.folder, "ro")) as whole,
        closing(sqlite3.connect(tmp_path / layout.DATABASE)) as cut,
    ):
        whole.backup(cut)
        cut.executescript(
            "".join(f"DELETE FROM {table} WHERE time_s > 502;" for table in ("shots", "states", "events"))
        )
        cut.executescript("DELETE FROM about WHERE key = 'finished'")
    (row,) = rows_of(cli, tmp_path, tmp_path / "r.csv")
    assert "at least" in row["ended_because"] and float(row["energy_j"]) == pytest.approx(25 * 0.03 * 14)
    assert cli("report", tmp_path, "-o", tmp_path / "r.html")[0] == 0
    assert "was not closed" in Page(tmp_path / "r.html").text


@pytest.mark.parametrize("shots", [0, 12])
def test_a_measured_run_with_no_sonication_has_a_report_and_no_mark(cli, tmp_path, shots):
    record(tmp_path, [status_at(499.9), *made_up_run(range(shots))], simulated=False)
    assert (
        cli("report", tmp_path, "-o", tmp_path / "r.html")[0]
        == cli("report", tmp_path, "-o", tmp_path / "r.pdf")[0]
        == 0
    )
    page = Page(tmp_path / "r.html")
    assert "SIMULATION" not in page.text and len(page.links) == bool(shots)


def test_an_unknown_kind_of_output_is_refused(ablation, cli, tmp_path):
    status, _, error = cli("report", ablation.folder, "-o", tmp_path / "r.docx")
    assert status == 1 and ".pdf" in error and not any(tmp_path.iterdir())


def test_a_rearmed_run_is_numbered_through_and_what_fell_short_is_on_top(cli, tmp_path):
    def armed_run(first, depth_mm, reason):
        time_s, each = 500 + first / 20, {"power_w": 1, "max_time_s": 1, "target_depth_mm": depth_mm}
        details = {
            "index": 0,
            "x_mm": 0,
            "drive_vpp": 0.1,
            "max_energy_j": 1,
            "elapsed_s": 0.2,
            "energy_j": 0.1,
        }
        yield Event(time_s, "armed", "Armed", {"plan": {"sonication": [each]}})
        yield Event(time_s, "sonication_began", "Sonication 1 began", each | details)
        yield from made_up_run(range(first, first + 12))
        yield Event(time_s + 0.2, "sonication_ended", "Sonication 1 ended", details | {"reason": reason})

    early = Event(501.2, "plan_finished", "The plan ended early: a zone", {"early": "a zone"})
    record(tmp_path, [status_at(499.9), *armed_run(0, 0.5, "done"), *armed_run(12, 3, "a zone"), early])
    assert cli("report", tmp_path, "-o", tmp_path / "r.html")[0] == 0
    top, _, rest = Page(tmp_path / "r.html").text.partition("Before and after")
    assert "short of the target in sonication 2." in top and early.text in top
    assert "Target depth: 3 mm" in rest and rest.count("in this report") == rest.count("(No. 2 in this") == 2
