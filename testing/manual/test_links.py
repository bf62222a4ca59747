"""Links lead somewhere, and the README leads to every page."""

import re

import pytest
from pages import PAGES, ROOT, anchors_of, links_of

LINKING = [
    *PAGES,
    *sorted(ROOT.glob("testing/*/README.md")),
    *sorted(ROOT.glob("testing/samples/*/README.md")),
]


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_reach_files_and_headings(page):
    broken = []
    for link in links_of(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= listed


def test_the_code_names_only_pages_that_exist():
    sources = ["crates/*/src/**/*.rs", "python/kernpak/**/*.py", "include/**/*.*", "examples/c/*.c"]
    texts = [source.read_text() for pattern in sources for source in ROOT.glob(pattern)]
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
