"""A measured figure stands in docs/performance.md. The chart and the README's headlines only repeat it."""

import re
import subprocess
import sys

import pytest
from pages import PAGES, ROOT, anchors_of, name_of, prose_of

PERFORMANCE = ROOT / "docs/performance.md"
BOLD_NUMBER = r"\*\*(\d+(?:\.\d+)?)[*:]"


def test_the_chart_is_drawn_from_the_tables():
    subprocess.run([sys.executable, ROOT / "scripts/chart.py", "--check"], check=True)


def test_each_headline_is_in_the_section_that_it_links_to():
    sections = dict(
        zip(anchors_of(PERFORMANCE), re.split("(?m)^#+ ", prose_of(PERFORMANCE))[1:], strict=True)
    )
    headlines = [line for line in prose_of(ROOT / "README.md").splitlines() if re.search(BOLD_NUMBER, line)]
    assert headlines
    for line in headlines:
        section = sections[re.search(r"performance\.md#([\w-]+)", line)[1]]
        assert set(re.findall(BOLD_NUMBER, line)) <= set(re.findall(BOLD_NUMBER, section)), line


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if page != PERFORMANCE], ids=name_of)
def test_no_other_page_has_a_timing(page):
    assert (
        re.findall(
            r".*(?:\d (?:[nµm]s|GB/s)\b|(?:\d|three|four) times (?:faster|slower|as long)).*", prose_of(page)
        )
        == []
    )
