"""The manual is complete, and its snippets run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: snippets
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (snippets := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in PAGES[page]:
        exec(snippet, names)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page for page in ROOT.glob("docs/*.md") if "{toctree}" not in page.read_text("utf-8")]
    assert not [page for page in pages if f"(docs/{page.name})" not in readme]


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
