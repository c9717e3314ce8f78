"""What the manual points to exists: pages, headings, files and make targets."""

import re

import pytest

from tests.support.shared_data import REPOSITORY

README = REPOSITORY / "README.md"
DOCS = sorted(REPOSITORY.glob("docs/*.md"))
PAGES = [README, *DOCS, *REPOSITORY.glob("examples/*/README.md")]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY))
)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    """Each relative link, as its file and its anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


@each_page
def test_named_files_exist(page):
    folders = "gateway|schema|resolvers|tests|bench|deploy|scripts"
    names = re.findall(rf"`((?:{folders})/[\w./-]*)`", prose(page))
    missing = {name for name in names if not (REPOSITORY / name).exists()}
    # The build makes this one.
    assert missing <= {"gateway/pages/vendor/"}


@each_page
def test_named_make_targets_exist(page):
    targets = re.findall(r"^([a-z-]+):", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
    code = FENCED.findall(page.read_text("utf-8")) + re.findall(r"`([^`]+)`", prose(page))
    named = re.findall(r"\bmake (?:[A-Z0-9]+=\S+ )*([a-z-]+)", "\n".join(code))
    assert set(named) <= set(targets)


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {file for file, _ in links(README)}
