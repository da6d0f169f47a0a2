"""The README and docs/, as they stand: every link resolves, every command parses, and the quick ones run.

The slow ones are reported as skipped, or run with LESIONSCOPE_SLOW=1.
tests/test_api.py runs the examples of docs/how-to/script-with-python.md.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from PyQt6.QtCore import QSettings, QTimer
from support import processes
from support.instruments import wait_until
from support.network import free_port
from support.stand_ins import supply, write_rig

from lesionscope.app.cli.main import build_parser
from lesionscope.app.control.plan import load_plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Patterns for a command's start. A later option overrides an earlier one, so adding to a command shortens it.
SHORTENED = {
    "demo|view|run(?!.*--arm).*--headless": "--seconds 5",
    "study new": "--wavelengths 780,775 --averages 4",
    "study collect.*--arm": "--settle-s 0",
    "study (simulate|score)": "--averages 4",
    "study train": "--steps 2",
    "train-breast": "--steps 2",
}
SLOW = (
    r"train-breast|bench|study (collect|simulate|select|train|report|score)|sim|processor|view"
    r"|.*--(arm|listen|igtl)|study label \w+$"
)
NEVER = r".*--imagenet"  # it downloads
SERVERS = r"sim|processor|run .*--listen"  # they are left running until the page ends
WINDOWS = r"(run|replay)(?!.*--headless)|breast .*--view|study (window|label(?!.*--(mask|photo)))"


def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def examples(page):
    """Each shell line as its words, and each other block whole, with its language."""
    for token in tokens(page):
        if token.type == "fence" and token.info in ("", "sh"):
            for line in token.content.replace("\\\n", " ").splitlines():
                if re.match(r"(lesionscope|pytest|python3?) ", line):
                    yield "sh", shlex.split(line, comments=True)
        elif token.type == "fence":
            yield token.info, token.content


def is_left_out(words):
    line = shlex.join(words)
    return bool(re.match(NEVER, line) or (re.match(SLOW, line) and not os.environ.get("LESIONSCOPE_SLOW")))


def anchors(page):
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_and_the_files_named_exist(page):
    for token in tokens(page):
        link = urlsplit(unquote(token.attrs.get("href") or token.attrs.get("src") or ""))
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists() and (not link.fragment or link.fragment in anchors(target)), link.geturl()
        if token.type in ("fence", "code_inline"):
            for name in re.findall(r"(?<![\w/.])(?:tests|\.tools|app|sim|drivers)/[\w/.]*\w", token.content):
                assert (ROOT / name).exists(), name


def test_the_tests_that_the_safety_page_names_exist():
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/explanations/safety.md").read_text("utf-8"))
    assert named and [name for name in named if f"def {name}(" not in sources] == []


@each_page
def test_commands_parse(page, cli):
    for language, example in examples(page):
        if language == "sh" and example[0] == "lesionscope":
            assert "run" in build_parser().parse_args(example[1:])
    for token in tokens(page):  # one in a sentence may lack its arguments
        if token.type == "code_inline" and (
            found := re.match(r"lesionscope((?: [a-z][a-z-]*)+)", token.content)
        ):
            status, usage, _ = cli(*found[1].split(), "--help")
            assert status == 0, token.content
            assert set(re.findall(r" (--[\w-]+)", token.content)) <= set(re.findall(r"--[\w-]+", usage))


@pytest.fixture(scope="module")
def emulators(tmp_path_factory):
    with processes.sim(tmp_path_factory.mktemp("emulators")) as made:
        yield made


@pytest.fixture
def lesionscope(cli, qapp, emulators, tmp_path, monkeypatch):
    """Runs a command of the manual in an empty folder, with stand-ins for the reader's own files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "lesionscope.app.gui.console.frame.QSettings",
        lambda: QSettings("settings.ini", QSettings.Format.IniFormat),
    )
    address, servers, closer = f"127.0.0.1:{free_port()}", [], QTimer(timeout=qapp.closeAllWindows)

    def run(words):
        words = [re.sub(r"^[\w.]+:\d+$", address, word) for word in words]  # no other computer is called
        line = shlex.join(words)
        words += [word for start, more in SHORTENED.items() if re.match(start, line) for word in more.split()]
        supply(words, emulators)
        if re.match(SERVERS, line):
            servers.append(stack.enter_context(processes.started(*words)))
            if words[0] == "sim":
                wait_until(Path(words[1], "plan.toml").exists, 100)
            return
        if re.match(WINDOWS, line):
            closer.start(1000)
        status, _, errors = cli(*words)
        closer.stop()
        faulty = any("--fault" in server.cmdline() for server in servers)
        assert status == faulty and "Traceback" not in errors, f"{line}\n{errors}"
        assert all(server.poll() is None for server in servers)
        if words[0] == "init":  # the reader fills in the instruments' addresses
            write_rig(Path(words[1]), emulators)

    with ExitStack() as stack:
        yield run


@each_page
@pytest.mark.timeout(3600 if os.environ.get("LESIONSCOPE_SLOW") else 120)
def test_examples_run_in_order(page, lesionscope):
    """A page with a command that was left out is reported as skipped, once all its others have passed."""
    left_out = []
    for language, example in examples(page):
        if language == "sh" and example[0] == "lesionscope" and is_left_out(example[1:]):
            left_out.append(shlex.join(example[1:]))
        elif language == "sh" and example[0] == "lesionscope":
            lesionscope(example[1:])
        elif language == "sh" and example[1] == "-c":
            subprocess.run([sys.executable, *example[1:]], check=True)
        elif language == "python" and page.name != "script-with-python.md":
            exec(example, {"__name__": "example"})
        elif language == "toml" and "sonication" in tomllib.loads(example):
            Path("example.toml").write_text(example, "utf-8")
            assert load_plan(Path("example.toml")).sonication
    if left_out:
        pytest.skip(f"slow (LESIONSCOPE_SLOW=1 runs them) or downloading, so not run: {'; '.join(left_out)}")
