import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links_in(prose):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose))
    return [link for link in links if not link.startswith(("http://", "https://"))]


def anchors_of(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_index_lists_every_page_once():
    index = prose_of(README).partition("\n## Manual\n")[2]
    assert sorted(ROOT / link for link in links_in(index)) == PAGES


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links_in(prose_of(page)) if not resolves(page, link)] == []


@pytest.mark.parametrize("link", ["docs/nowhere.md", "docs/api.md#nowhere", "#nowhere"])
def test_broken_link_is_noticed(link):
    assert [resolves(README, each) for each in links_in(f"See [`this`]({link}).")] == [False]
