"""The built site, as a reader meets it. `make site-test` builds it, and names this file to pytest.

MULTIWAY_CLEAN is an environment with only `pip install ".[all]"`, and Jupyter's kernel in `kernel`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

from multiway._cli import main
from tests.cli.test_browser import BROWSER

ROOT = Path(__file__).parents[2]
SITE, CLEAN = ROOT / "build" / "docs", Path(os.environ["MULTIWAY_CLEAN"])
PYTHON = str(CLEAN / "bin" / "python")
EXAMPLES = {"tutorial": "tutorial"} | {file.stem: "gallery" for file in ROOT.glob("examples/*.py")}
# No data folder, no checkout, no back end for Matplotlib, and no `multiway` on the PATH.
BARE = {"PATH": os.defpath, "HOME": str(CLEAN), "OMP_NUM_THREADS": "1"}

FIRST_HITS = {
    "missing values": "missing-values",
    "missing data": "missing-values",
    "NaN": "missing-values",
    "class imbalance": "comparing",
    "imputation": "missing-values",
    "install": "install",
    "choosing a model": "choosing",
    "loss": "choosing",
    "cross-validation": "cross-validation",
    "confidence interval": "cross-validation",
    "p-value": "permutation-tests",
    "permutation test": "permutation-tests",
    "significance": "significance",
    "covariates": "covariates",
    "confound": "covariates",
    "leakage": "groups",
    "survival": "clinical",
    "outliers": "trust",
    "EEG": "eeg",
    "BIDS": "bids",
    "bad channels": "eeg",
    "decoding over time": "along",
    "MATLAB": "files",
    "Excel": "tables",
    "GPU": "scale",
    "PARAFAC": "factors",
    "TensorClassifier": "multiway.TensorClassifier-class",
}


def download(name, ending, folder):
    """Copy the file that the example's page links to."""
    page = SITE / "generated" / EXAMPLES[name] / f"{name}.html"
    link = re.search(rf'href="([^"]*_downloads/[^"]*\{ending})"', page.read_text("utf-8"))[1]
    return Path(shutil.copy(page.parent / link, folder))


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_the_script_runs(name, tmp_path, monkeypatch):
    script = download(name, ".py", tmp_path)
    subprocess.run([PYTHON, script.name], cwd=tmp_path, env=BARE, check=True, timeout=600)
    if name == "tutorial":
        monkeypatch.chdir(tmp_path)
        text = script.read_text("utf-8").replace("\\\n#", "")
        for line in re.findall(r"^#     multiway (.*)", text, re.MULTILINE):
            # Scores and reports have tests of their own, and take most of the time.
            assert main(shlex.split(line.replace("--report report.html", "--no-score"))) == 0
        assert len(Path("predictions.csv").read_text().splitlines()) == 241


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_the_notebook_runs_and_its_claims_hold(name, tmp_path, tmp_path_factory, monkeypatch):
    notebook = nbformat.read(download(name, ".ipynb", tmp_path), as_version=4)
    assert not [cell for cell in notebook.cells if re.search(r":\w+:`", cell.source)]
    claims = str(Path(__file__).with_name("claims.py"))
    check = f"""
import runpy, multiway
assert multiway.__file__.startswith({str(CLEAN)!r})
runpy.run_path({claims!r})[{name!r}](**globals())
"""
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    del notebook.cells[-1]["id"]  # The gallery writes a format from before cells had ids.

    jupyter = tmp_path_factory.mktemp("jupyter")
    kernel = jupyter / "kernels" / notebook.metadata.kernelspec.name
    kernel.mkdir(parents=True)
    argv = [PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "clean"}))
    monkeypatch.setenv("JUPYTER_PATH", str(jupyter))
    environment = BARE | {"PYTHONPATH": str(CLEAN / "kernel")}
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path, env=environment)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.fixture
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


def test_a_search_finds_its_page_first(browser):
    page, hits = browser.new_page(offline=True), {}
    page.goto((SITE / "search.html").as_uri())
    # This is what the page does to order its results. Loading it for each query would be slow.
    best = """query => {
        history.replaceState(null, "", `?q=${query}`);
        return Search._performSearch(...Search._parseQuery(query)).at(-1)[0];
    }"""
    for query in FIRST_HITS:
        hits[query] = page.evaluate(best, query).rpartition("/")[2]
    assert hits == FIRST_HITS
    page.goto(f"{(SITE / 'search.html').as_uri()}?q=missing+values")
    assert page.locator("ul.search li a").first.inner_text().startswith("Missing values")


def test_pages_fit_a_phone_and_output_is_not_wrapped(browser):
    # The layout needs no scripts, and they take most of the time.
    size = {"width": 360, "height": 700}
    phone = browser.new_page(offline=True, viewport=size, java_script_enabled=False)
    # The reference's pages are all made alike, so the widest kinds stand for the others.
    reference = ["flags", "section-00", "multiway.TraceNormClassifierCV-class", "multiway.evaluate"]
    pages = [page for page in SITE.glob("**/*.html") if not page.parent.name.startswith("_")]
    pages = [page for page in pages if page.parent.name != "reference" or page.stem in reference]
    wrapping = "[...document.querySelectorAll('pre')].map(e => getComputedStyle(e).whiteSpace)"
    for page in pages:
        phone.goto(page.as_uri())
        assert phone.evaluate("document.documentElement.scrollWidth") <= 360, page.name
        assert set(phone.evaluate(wrapping)) <= {"pre"}, page.name
