"""The manual is complete, and its snippets run."""

import re
import tomllib
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from multiway._workflow.options import ModelOptions

ROOT = Path(__file__).parents[2]
DOCS, PROJECT = ROOT / "docs", tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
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


def test_the_map_has_the_layers_in_their_order():
    contracts = PROJECT["tool"]["importlinter"]["contracts"]
    layers = [layer.split(" | ") for each in contracts for layer in each.get("layers", [])]
    rows = re.findall(r"(?m)^\| (`[\w`, ]+`) \|", (DOCS / "architecture.md").read_text("utf-8"))
    assert [re.findall(r"\w+", row) for row in rows] == layers


def test_the_page_on_installing_has_every_extra_for_users():
    rows = re.findall(r"(?m)^\| (`[\w`, ]+`) \|", (DOCS / "install.md").read_text("utf-8"))
    for_contributors = {"test", "docs", "lint", "scale-test", "benchmarks"}
    extras = PROJECT["project"]["optional-dependencies"].keys() - for_contributors
    assert set(re.findall(r"\w+", " ".join(rows))) == extras


def test_the_page_on_choosing_has_every_model():
    text = (DOCS / "choosing.md").read_text("utf-8")
    models = get_args(get_args(get_type_hints(ModelOptions)["model"])[0])
    assert set(re.findall(r"--model ([\w-]+)", text)) == set(models)
