"""The README and docs/, as they stand: every link resolves, every command parses, and the quick ones run.

The reference pages must also name every command, every key of the rig and plan files, and the whole API.

The slow ones are reported as skipped, or run with LESIONSCOPE_SLOW=1.
RUN_ELSEWHERE names the pages whose Python other tests run.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
import pytest
from markdown_it import MarkdownIt
from PyQt6.QtCore import QSettings, QTimer
from support import processes
from support.instruments import wait_until
from support.network import free_port
from support.stand_ins import supply, write_rig

from lesionscope.app import api
from lesionscope.app.cli.main import build_parser
from lesionscope.app.common.settings import checked
from lesionscope.app.control.plan import KeepOut, Line, Plan, Sonication
from lesionscope.app.control.rig import Rig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_ELSEWHERE = {"script-with-python.md", "add-an-instrument.md"}  # by test_api.py and test_registry.py
RIG_TABLES = {
    field.name: type(field.default)
    for field in msgspec.structs.fields(Rig)
    if isinstance(field.default, msgspec.Struct)
}

# Patterns for a command's start. A later option overrides an earlier one, so adding to a command shortens it.
SHORTENED = {
    "demo|view|run(?!.*--arm).*--headless": "--seconds 5",
    "study new": "--averages 4",
    "study collect.*--arm": "--settle-s 0",
    "study (simulate|score)": "--averages 4",
    "study train": "--steps 2",
    "train-breast": "--steps 2",
}
SLOW = (
    r"train-breast|bench|study (collect|simulate|select|train|report|score)|sim|processor|view"
    r"|.*--(arm|listen|igtl)|study label \w+$|.*bench/"
)
NEVER = r".*--imagenet"  # it downloads
SERVERS = r"sim|processor|run .*--listen"  # they are left running until the page ends
WINDOWS = r"(run|replay)(?!.*--headless)|breast .*--view|study (window|label(?!.*--(mask|photo)))"


@cache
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


def inline_code(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


def read(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@cache
def parsers():
    """Each command's parser, by the words that call it."""
    found, pending = {}, [build_parser()]
    while pending:
        parser = pending.pop()
        found[parser.prog] = parser
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                pending += action.choices.values()
    return found


@cache
def every_option():
    """Of any command, benchmark or tool."""
    scripts = [*(ROOT / "tests/benchmarks").glob("*.py"), *(ROOT / ".tools").glob("*.py")]
    of_scripts = re.findall(r'"(--[\w-]+)"', "".join(path.read_text("utf-8") for path in scripts))
    return {*of_scripts, *(option for each in parsers().values() for option in each._option_string_actions)}


def links(page):
    """The file and the heading that each link within the project leads to."""
    for token in tokens(page):
        link = urlsplit(unquote(token.attrs.get("href") or token.attrs.get("src") or ""))
        if not link.scheme and (link.path or link.fragment):
            yield (page.parent / link.path).resolve() if link.path else page, link.fragment


def has_examples_to_run(page):
    commands = [example for language, example in examples(page) if language == "sh"]
    has_python = page.name not in RUN_ELSEWHERE and "python" in dict(examples(page))
    return has_python or any(words[0] == "lesionscope" or words[1] == "-c" for words in commands)


def for_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def anchors(page):
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@for_pages([*PAGES, ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, heading in links(page):
        assert target.exists() and (not heading or heading in anchors(target)), f"{target}#{heading}"


def test_the_index_lists_every_page_and_some_page_shows_every_picture():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {target for target, _ in links(index)} == {index, ROOT / "README.md"}
    assert set((ROOT / "docs/images").iterdir()) <= {target for page in PAGES for target, _ in links(page)}


@for_pages(PAGES)
def test_the_files_and_rig_keys_named_exist(page):
    code = "\n".join(token.content for token in tokens(page) if token.type in ("fence", "code_inline"))
    for name in re.findall(
        r"(?<![\w/.])(?:tests|\.tools|app|sim|drivers|models/[a-z])[\w/.]*/[\w.]*\w", code
    ):
        assert (ROOT / name).exists(), name
    for name in re.findall(r"-m benchmarks\.([a-z_]+)", code):
        assert (ROOT / "tests/benchmarks" / f"{name}.py").exists(), name
    for table, key in re.findall(rf"(?<![\w/.])({'|'.join(RIG_TABLES)})\.(?!py\b)(\w+)", code):
        assert key in RIG_TABLES[table].__struct_fields__, f"{table}.{key}"


def test_the_pages_that_the_source_names_exist():
    folders = ("app", "drivers", "models", "sim", "tests", ".tools")
    sources = [path.read_text("utf-8") for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = set(re.findall(r"docs/[\w/-]+\.md", "".join(sources)))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_tests_that_the_safety_page_names_exist():
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", read("explanations/safety.md"))
    assert named and [name for name in named if f"def {name}(" not in sources] == []


@for_pages(PAGES)
def test_commands_parse_and_options_exist(page):
    for language, example in examples(page):
        if language == "sh" and example[0] == "lesionscope":
            arguments = parsers()["lesionscope"].parse_args(example[1:])
            assert "run" in arguments or arguments.version
        elif language == "sh" and shlex.join(example).startswith("python3 app/start.py demo"):
            parsers()["lesionscope demo"].parse_args(example[3:])
    for code in inline_code(page):  # a command in a sentence may lack its arguments, or its first word
        command = re.match(r"(lesionscope )?((?:[a-z][a-z-]*(?: |$))*)", code)
        name = f"lesionscope {command[2]}".strip()
        if command[1] or (command[2] and name in parsers()):
            known = parsers()[name]._option_string_actions
        elif code.startswith("--"):
            known = every_option()
        else:
            continue
        assert set(re.findall(r"(?<!\S)--[\w-]+", code)) <= set(known), code


@for_pages(PAGES)
def test_rig_tables_and_plans_load(page):
    for language, example in examples(page):
        tables = tomllib.loads(example) if language == "toml" else {}
        if "sonication" in tables or "line" in tables:
            checked(tables, Plan, "the plan")
        for name in tables.keys() & RIG_TABLES.keys():
            checked(tables[name], RIG_TABLES[name], name)


def test_the_reference_has_every_command():
    commands = {name for name in parsers() if name.count(" ") == 1}
    assert commands <= set(inline_code(ROOT / "docs/reference/commands.md"))


@pytest.mark.parametrize("name", RIG_TABLES)
def test_the_reference_has_every_rig_key_with_its_default(name):
    section = read("reference/rig-file.md").partition(f"## `[{name}]`")[2].partition("\n## ")[0]
    defaults = dict(re.findall(r"^\| `(\w+)` \| ([^|]+) \|", section, re.MULTILINE))
    fields = msgspec.structs.fields(RIG_TABLES[name])
    assert defaults.keys() == {field.name for field in fields}
    for field in fields:
        if isinstance(field.default, int | float):
            assert float(defaults[field.name]) == field.default, field.name


def test_the_reference_has_every_plan_key():
    keys = {key for table in (Sonication, Line, KeepOut) for key in table.__struct_fields__}
    assert keys - words_in_code(read("reference/plan-file.md").split("```")[2]) == {
        "of_line"
    }  # set by arming


def test_the_reference_has_the_whole_api():
    methods = {name for name in vars(api.Operator) if not name.startswith("_")}
    assert {*api.__all__, *methods} - words_in_code(read("reference/python-api.md")) == set()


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


@for_pages(list(filter(has_examples_to_run, PAGES)))
@pytest.mark.timeout(3600 if os.environ.get("LESIONSCOPE_SLOW") else 120)
def test_examples_run_in_order(page, lesionscope, emulators):
    """A page with a command that was left out is reported as skipped, once all its others have passed."""
    left_out = []
    for language, example in examples(page):
        if language == "sh" and example[0] == "lesionscope" and is_left_out(example[1:]):
            left_out.append(shlex.join(example[1:]))
        elif language == "sh" and example[0] == "lesionscope":
            lesionscope(example[1:])
        elif language == "sh" and example[1] == "-c":
            subprocess.run([sys.executable, *example[1:]], check=True)
        elif language == "python":
            supply(["python", *re.findall(r'"(\w+)"', example)], emulators)
            exec(example, {"__name__": "example"})
    if left_out:
        pytest.skip(f"slow (LESIONSCOPE_SLOW=1 runs them) or downloading, so not run: {'; '.join(left_out)}")
