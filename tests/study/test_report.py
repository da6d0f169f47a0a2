import re
from html.parser import HTMLParser

import pytest
from support.toy_study import toy_study

from lesionscope.app.study import recipe
from lesionscope.app.study.report import PUBLISHED_F1, _decreases, _published


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tables, self.links, self._cell = {}, [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self._rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._cell = True
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._cell:
            self._rows[-1][-1] += data


@pytest.mark.timeout(400)
def test_the_report_holds_the_tables_beside_the_papers(cli, tmp_path, monkeypatch):
    brief = recipe.Budget(2, 8, (64, 64))
    monkeypatch.setitem(recipe.PRESETS, "quick", recipe.Preset(brief, brief, 30, 300))
    study, path = toy_study(tmp_path / "a&b", 3), tmp_path / "report.html"
    status, _, err = cli("study", "report", study.path, "-o", path)
    assert status == 0, err
    page = Page(text := path.read_text("utf-8"))
    head, three, two = page.tables["f1"]
    assert head[1:6] == ["QDA", "Neural network", "SVM", "Random forest", "Paper's CNN"]
    ours = [
        float(re.fullmatch(rf"(.*) \({theirs}\)", row[1])[1]) for row, theirs in ((three, 82.7), (two, 78.5))
    ]
    assert min(ours) > 95
    assert float(page.tables["decreases"][1][1].split()[0]) == pytest.approx(ours[0] - ours[1], abs=0.11)
    assert ">1000" in page.tables["times"][1][3] and len(page.tables["harder"]) == 1 + 7 + 7
    assert len(page.links) == 5 and all(link.startswith("data:image/") for link in page.links)
    assert "One held-out block gives no interval" in text
    assert "Study a&amp;b" in text and "SIMULATION" not in text
    assert {each.suffix for each in (tmp_path / "report-models").iterdir()} == {".onnx"}


def test_the_copied_table_4_gives_the_papers_table_5():
    decreases = [list(row.values()) for row in _decreases(_published(PUBLISHED_F1)).values()]
    assert [value for row in decreases for value in row] == pytest.approx(
        [6.57, 7.2, 7.14, 4.8, 3.37, 0.13, 0.74, 0.75, 0.46, 2.21,
         1.93, 1.91, 1.68, 2.07, -2.55, 4.26, 4.61, 4.34, 4.42, 3.81]
    )  # fmt: skip
