import base64
import csv
import io
import itertools
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from types import SimpleNamespace

import msgspec
import pypdf
import pytest
from msgspec.structs import replace
from PIL import Image
from support.recordings import NOTE, START_S, made_up_run, record, status_at

from lesionscope.app.control.line import Gap, LineResult
from lesionscope.app.control.messages import Event
from lesionscope.app.control.plan import Line
from lesionscope.app.formats.reports import page, panels
from lesionscope.app.formats.reports.across import whole_doses
from lesionscope.app.formats.reports.results import results
from lesionscope.app.imaging.records import LesionMap
from lesionscope.app.recording import layout
from lesionscope.app.recording.layout import BlockLabel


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


def test_a_last_burst_does_not_read_as_more_energy_than_was_planned(tmp_path):
    began = {"index": 0, "x_mm": 0, "power_w": 8, "drive_vpp": 0.2, "max_time_s": 10, "max_energy_j": 48}
    ended = {"elapsed_s": 2.43, "energy_j": 11.76, "reason": "the target depth was reached"}
    events = [
        Event(500.1, "sonication_began", "Began", began),
        Event(502.53, "sonication_ended", "Ended", ended),
    ]
    (row,) = results(record(tmp_path / "run", [*made_up_run(range(4)), *events]))
    assert row.planned_energy_j == row.energy_j == 11.76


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
    for text in (*expected, "lacks shot 41", "before the tissue had settled"):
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
    values = [float(first[name]) for name in ("duration_s", "energy_j", "target_depth_mm")]
    assert values == pytest.approx([3, 25.2, 6]) and first["settled"] == "False"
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


def test_page_table_and_map_agree_on_the_final_size_and_the_views_are_shown(watched, cli, tmp_path):
    (row,) = rows_of(cli, watched.folder, tmp_path / "r.csv")
    shot = round(20 * (5.99 + float(row["measured_after_s"])))
    lesion = max(watched.maps[shot].summary.lesions, key=lambda each: each.area_mm2)
    assert shot >= 180 and row["settled"] == "True"
    sizes = [float(row[name]) for name in ("depth_mm", "width_mm", "area_mm2")]
    assert sizes == pytest.approx([lesion.depth_mm, lesion.width_mm, lesion.area_mm2], abs=0.0051)
    assert cli("report", watched.folder, "-o", tmp_path / "r.html")[0] == 0
    page = Page(tmp_path / "r.html")
    assert page.text.count(f"{sizes[0]:.1f} ± {float(row['depth_uncertainty_mm']):.1f}") >= 2
    assert len(page.links) == 3 and "valid only to about 50 °C" in page.text


def test_another_model_measures_again_and_the_same_one_changes_nothing(watched, ablation, cli, tmp_path):
    assert results(watched.folder, model="live") == results(watched.folder)
    (own, _), (other, _) = results(ablation.folder), results(ablation.folder, model="paper")
    assert other.model_sha256 != own.model_sha256 and other.area_mm2 != own.area_mm2
    status, _, error = cli(
        "report", ablation.folder, watched.folder, "--model", "paper", "-o", tmp_path / "r.csv"
    )
    assert status == 1 and "watched" in error and not any(tmp_path.iterdir())


def block(folder, sonications=1, at_least=False, simulated=True, sample=""):
    """Sonications of 0.2 s and 2 J at one place, and then time to settle."""

    def messages():
        yield status_at(START_S - 0.1)
        details = {
            "index": 0,
            "x_mm": -0.001,
            "power_w": 1,
            "drive_vpp": 0.1,
            "max_time_s": 0.2,
            "max_energy_j": 2,
        }
        for index in range(sonications):
            time_s = START_S + index / 4
            yield Event(time_s, "sonication_began", "Began", details)
            ended = {"index": 0, "elapsed_s": 0.2, "energy_j": 2, "reason": "the time cap was reached"}
            yield Event(time_s + 0.2, "sonication_ended", "Ended", ended)
        for each in made_up_run([0, *range(5 * sonications + 60, 5 * sonications + 90)]):
            if isinstance(each, LesionMap):
                lesions = (replace(each.summary.lesions[0], at_least=at_least),)
                each = replace(each, summary=replace(each.summary, lesions=lesions))
            yield each

    return record(folder, messages(), simulated, BlockLabel(sample=sample))


def test_a_folder_of_blocks_gives_one_table_with_each_once(cli, tmp_path):
    first = block(tmp_path / "all/monday/1", sample="=heart")
    block(tmp_path / "all/tuesday/1", sonications=2, at_least=True, simulated=False)
    rows = rows_of(cli, first, tmp_path / "r.csv", "--overwrite") + rows_of(
        cli, tmp_path / "all", tmp_path / "a.csv"
    )
    assert [(each["recording"], each["sample"], each["merged_with"]) for each in rows] == [
        ("1", "'=heart", ""),
        ("monday/1", "'=heart", ""),
        ("tuesday/1", "", "2"),
        ("tuesday/1", "", "1"),
    ]
    assert [rows[1][name] for name in ("x_mm", "depth_mm", "depth_uncertainty_mm")] == ["0.0", "0.4", "0.24"]
    found = results(first, tmp_path / "all")
    assert [(each.planned_energy_j, each.depth_at_least) for each in found] == [
        (2, False),
        (2, True),
        (2, True),
    ]
    assert [each.date for each in found] == [each["date"] for each in rows[1:]]
    assert cli("report", tmp_path / "all", "-o", tmp_path / "r.html")[0] == 0
    page = Page(tmp_path / "r.html")
    for text in ("at least 0.4", "merged with 2", "Simulated and measured recordings are mixed"):
        assert text in page.text
    assert "-0.0" not in page.text and len(page.links) == 2


def test_a_resumed_sonication_is_plotted_once_at_its_whole_energy(tmp_path):
    (row,) = results(block(tmp_path / "one"))
    attempts = [replace(row, energy_j=8, depth_mm=2), replace(row, energy_j=1, depth_mm=4)]
    wholes = whole_doses([*attempts, replace(row, recording="two", energy_j=5, depth_mm=3)])
    assert [(each.energy_j, each.depth_mm) for each in wholes] == [(9, 4), (5, 3)]


def test_a_long_table_has_its_head_on_every_page(cli, tmp_path):
    block(tmp_path / "all/1", sonications=40, sample="肝 " * 500)
    assert cli("report", tmp_path / "all", "-o", tmp_path / "r.pdf")[0] == 0
    texts = [page.extract_text() for page in pypdf.PdfReader(tmp_path / "r.pdf").pages]
    with_rows = [text for text in texts if "2.0 of 2.0" in text]
    assert len(with_rows) > 1 and all("Outcome" in text for text in with_rows)


def test_the_numbers_of_close_targets_never_overlap():
    places_mm = [*range(-7, 8, 2), *range(-6, 7, 2)]
    found = [SimpleNamespace(number=n, began=SimpleNamespace(x_mm=x)) for n, x in enumerate(places_mm, 1)]
    with page.styled_figure(4.5, 3) as figure:
        ax = figure.subplots(subplot_kw={"xlim": (-25, 25)})
        panels.draw_numbers(ax, found, 300)
        figure.draw_without_rendering()
        boxes = [each.get_window_extent().padded(-1.5) for each in ax.texts if each.get_text().isdigit()]
    assert len(boxes) == 15 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_gap_that_was_not_filled_is_on_top(cli, tmp_path):
    def finished(*gaps):
        line = Line(x_mm=(0, 9), depth_mm=4, power_w=5)
        result = LineResult(line=line, length_mm=1, least_depth_mm=0, greatest_depth_mm=4, gaps=gaps)
        return Event(
            START_S, "line_finished", f"Line 1: {result}", {"block_lines": msgspec.to_builtins([result])}
        )

    lines = [finished(Gap(1, 2, 0), Gap(5, 6, 0)), finished(Gap(5, 6, 0))]
    record(tmp_path, [*made_up_run(range(12)), *lines])
    assert cli("report", tmp_path, "-o", tmp_path / "r.html")[0] == 0
    top, _, rest = Page(tmp_path / "r.html").text.partition("Before and after")
    assert (
        "a gap at x = 5.0 to 6.0 mm" in top and "x = 1.0" not in top and "a gap at x = 1.0 to 2.0 mm" in rest
    )
    assert "and so miss a gap" in rest
