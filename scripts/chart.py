#!/usr/bin/env python3
"""Draws docs/launch.svg from the tables of docs/performance.md. With --check, fails if it is out of date."""

import html
import re
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
# Each group's title, and the first heading of its table. The second column is in microseconds.
GROUPS = {
    "CUDA, from Rust": "CUDA launch",
    "Vulkan, from Rust": "Vulkan launch",
    "CUDA, from Python": "Launch from Python",
}
TITLE = "Host time of one launch on an NVIDIA H100, in µs. Shorter is better."
WIDTH, MARGIN, LABELS, LONGEST_BAR, ROW = 720, 16, 270, 380, 22
# It has a background of its own, since a page's theme need not be the one that the browser prefers.
STYLE = """
text { font: 13px sans-serif; fill: #1f2328 } .bold { font-weight: bold }
.back { fill: #ffffff } .ours { fill: #0969da } .other { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .back { fill: #0d1117 } .ours { fill: #4493f8 } .other { fill: #6e7681 }
}
"""


def rows_of(page: str, heading: str) -> list[tuple[str, str]]:
    """The name and the time in each row of a table."""
    table = re.search(rf"^\| {re.escape(heading)} \| [^|]*µs \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    if table is None:
        sys.exit(f"docs/performance.md has no table `{heading}` with times in its second column")
    cells = [re.sub("[*`]", "", line).split("|") for line in table[1].splitlines()]
    return [(name.strip(), time.strip()) for _, name, time, *_ in cells]


def text(x: float, y: int, content: str, *, bold: bool, anchor: str = "start") -> str:
    weight = ' class="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}"{weight}>{html.escape(content)}</text>'


def draw(page: str) -> str:
    groups = {title: rows_of(page, heading) for title, heading in GROUPS.items()}
    scale = LONGEST_BAR / max(float(time) for rows in groups.values() for _, time in rows)
    y = MARGIN + ROW // 2
    shapes = [text(MARGIN, y, TITLE, bold=False)]
    for title, rows in groups.items():
        y += ROW * 3 // 2
        shapes.append(text(MARGIN, y, title, bold=True))
        for name, time in rows:
            y += ROW
            is_ours, length = name.startswith("kernpak"), float(time) * scale
            kind = "ours" if is_ours else "other"
            shapes += [
                text(LABELS - 8, y, name, bold=is_ours, anchor="end"),
                f'<rect class="{kind}" x="{LABELS}" y="{y - 12}" width="{length:.1f}" height="15"/>',
                text(LABELS + length + 6, y, time, bold=is_ours),
            ]
    size = f'width="{WIDTH}" height="{y + MARGIN}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + MARGIN}" role="img">',
        f"<title>{TITLE}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="back" {size} rx="6"/>',
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])


if __name__ == "__main__":
    chart, drawn = DOCS / "launch.svg", draw((DOCS / "performance.md").read_text("utf-8"))
    if sys.argv[1:] == []:
        chart.write_text(drawn, "utf-8")
    elif sys.argv[1:] != ["--check"]:
        sys.exit("usage: scripts/chart.py [--check]")
    elif chart.read_text("utf-8") != drawn:
        sys.exit("docs/launch.svg is out of date; run scripts/chart.py")
