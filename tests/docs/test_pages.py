"""Every page's fenced commands are run, top to bottom, in a folder of the page's own.

`sh` and `python` blocks must succeed, and `console` and `pycon` blocks must also print what they
show. rules.py has every exception.
"""

import doctest
import gzip
import re
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from markdown_it import MarkdownIt
from processes import ROOT
from rules import NOT_COMMANDS, NOT_RUN, REFUSED, REWRITTEN
from terminal import Terminal, commands_in

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SALES = b"day,name,price\n2024-03-02,nut,10\n2024-03-01,bolt,9.5\n"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens_of(text):
    return MarkdownIt().enable("table").parse(text)


def lay_out_samples():
    """What a reference page may take for granted: a clone, and some files."""
    for name in ("deploy", "scripts"):
        Path(name).symlink_to(ROOT / name)
    keys = np.random.default_rng(0).integers(2**64, size=1000, dtype="uint64")
    np.save("keys.npy", keys)
    keys.tofile("keys.bin")
    Path("sales.csv").write_bytes(SALES)
    for name in ("jan.csv.gz", "feb.csv.gz"):
        Path(name).write_bytes(gzip.compress(SALES))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("sales.csv"), "sales.parquet")


class Reader:
    """Has a method for each language that it follows."""

    def __init__(self, terminal):
        self._terminal, self._names = terminal, {}

    def sh(self, block):
        for command in commands_in(block):
            if any(re.search(pattern, command) for pattern in NOT_RUN):
                continue
            for pattern, replacement in REWRITTEN.items():
                command = re.sub(pattern, replacement, command)
            ran = self._terminal.run(command)
            refusals = [own for pattern, own in REFUSED.items() if re.search(pattern, command)]
            if refusals:
                assert f"returned error: {refusals[0]}" in ran.stderr, ran
            else:
                assert ran.returncode == 0, ran
        self._terminal.wait_for("/readyz")

    def console(self, block):
        """`cat` of a file that is not there yet makes it."""
        assert block.startswith("$ ")
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            if re.fullmatch(r"cat \S+", command) and not (file := Path(command[4:])).exists():
                file.write_text(shown)
            ran = self._terminal.run(command)
            # Of standard error, the pages show only a failure's message.
            printed = ran.stderr.splitlines()[-1] if ran.returncode else ran.stdout
            assert printed.strip() == shown.strip(), command

    def python(self, block):
        exec(self._terminal.on_own_ports(block), self._names)

    def pycon(self, block):
        if "torch" in block:
            pytest.importorskip("torch")
        block = self._terminal.on_own_ports(block)
        session = doctest.DocTestParser().get_doctest(block, self._names, "the block", None, 0)
        outcome = doctest.DocTestRunner().run(session, clear_globs=False)
        self._names = session.globs
        assert outcome.attempted
        assert not outcome.failed


def follow(text, folder, home):
    with Terminal(folder, home) as terminal:
        reader = Reader(terminal)
        for block in tokens_of(text):
            if block.type == "fence" and block.info not in NOT_COMMANDS:
                assert hasattr(reader, block.info), f"no rule for a block in {block.info}"
                getattr(reader, block.info)(block.content)


@pytest.fixture
def folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path, tmp_path_factory.mktemp("home")


@each_page
def test_its_commands_work(page, folders):
    if page.name != "README.md":  # whose reader has nothing yet
        lay_out_samples()
    follow(page.read_text(), *folders)


@pytest.mark.parametrize(
    ("language", "block", "complaint"),
    [
        ("sh", "false | cat\ntrue", "returncode=1"),
        ("sh", "echo $unset", "unbound"),
        ("sh", "gpusort serve --workers -1", "Bad --workers"),
        ("sh", "gpusort serve --workers 0 &\ncurl localhost:8000/jobs/1", "404"),
        ("console", "$ echo 1\n2", "echo 1"),
        ("python", "assert 1 == 2, 'wrong'", "wrong"),
        ("pycon", ">>> 1\n2", "failed=1"),
        ("bash", "true", "no rule"),
    ],
)
def test_a_wrong_block_is_caught(language, block, complaint, folders):
    with pytest.raises(AssertionError, match=complaint):
        follow(f"1. In a list:\n\n   ```{language}\n{block}\n```".replace("\n", "\n   "), *folders)


def anchors_of(page):
    tokens = tokens_of(page.read_text())
    titles = [tokens[at + 1].content for at, own in enumerate(tokens) if own.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_its_links_lead_somewhere(page):
    spans = [span for token in tokens_of(page.read_text()) for span in token.children or ()]
    for link in filter(None, (span.attrGet("href") or span.attrGet("src") for span in spans)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link
