"""Reads the manual: its fenced blocks, their markers, its links and its headings."""

import dataclasses
import re
import shlex
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]

FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FLAGS = {"always", "output"}
MARKERS = {*FLAGS, "file", "frame", "needs", "norun", "shows", "skip"}


def name_of(page):
    """`cli` for docs/cli.md, and `examples-mlp` for examples/mlp/README.md."""
    return f"examples-{page.parent.name}" if page.parent.parent.name == "examples" else page.stem


@dataclasses.dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    markers: dict
    text: str

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def needs(self):
        return self.markers["needs"].split(",") if "needs" in self.markers else []


def blocks_of(page):
    text, blocks = page.read_text(), []
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start()) + 1
        language, *words = shlex.split(fence[2]) or [""]
        markers = dict(word.partition("=")[::2] for word in words)
        if unknown := markers.keys() - MARKERS:
            raise ValueError(f"{page}:{line}: unknown marker {min(unknown)}")
        if bare := [key for key, value in markers.items() if not value and key not in FLAGS]:
            raise ValueError(f"{page}:{line}: the marker {bare[0]} needs a value")
        body = re.sub(f"(?m)^{fence[1]}", "", fence[3])
        blocks.append(Block(page, line, language, markers, body))
    if re.search("```|~~~", prose_of(page)):
        raise ValueError(f"{page} has a fence that is not closed, or is of another form")
    return blocks


def prose_of(page):
    return FENCE.sub("", page.read_text())


def links_of(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    anchors = []
    for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page)):
        anchor = stem = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.append(anchor)
    return anchors
