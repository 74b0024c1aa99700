"""The report in a real browser, if Chromium or Chrome is on the PATH."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from multiway._report import figures

NAMES = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)
MARKUP = ["<img src=x.png onerror=alert(1)>", "</td><script>alert(2)</script>", r"$\bad{$"]
LONG = "w" * 150
# A4 less its margins of 16 mm, in the pixels of CSS.
PAPER = int((210 - 32) / 25.4 * 96)
# The cells that leave the page or their own box, and the numbers that break across lines.
SPOILT = r"""() => [...document.querySelectorAll("td, th")].filter(cell => {
    const text = cell.firstChild, range = document.createRange();
    const numbers = cell.cellIndex ? [...cell.textContent.matchAll(/\d+\.\d+/g)] : [];
    const isBroken = cell.closest(".numbers, .measures") && numbers.some(number => {
        range.setStart(text, number.index);
        range.setEnd(text, number.index + number[0].length);
        return range.getClientRects().length > 1;
    });
    const isOutside = cell.getBoundingClientRect().right > innerWidth;
    return isBroken || isOutside || cell.scrollWidth > cell.clientWidth + 1;
}).map(cell => cell.textContent)"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")


def assert_tables_are_whole(page):
    for media, width in ("screen", 360), ("print", PAPER):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(SPOILT) == [], media
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(cell.is_visible() for cell in page.locator("td:not(:empty)").all())


def test_wide_tables_fit_a_phone_and_a_page(run, study, write_table, monkeypatch):
    monkeypatch.setattr(figures.Drawing, "render", lambda *_: None)
    X, _ = study
    targets = {
        "concentration_of_ash": 1e-4 * X[:, 0, 0] + 1e-5 * X[:, 2, 0],
        LONG: 1e5 * X[:, 1, 0],
    }
    write_table("y.csv", **targets)
    flags = f"--target {','.join(targets)} --folds 2 --inner-folds 2"
    run(f"fit x.mat y.csv {flags} --report fit.html")
    run(f"compare x.mat y.csv {flags} --models default,latent,flat,chance --report compare.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        for name in "fit.html", "compare.html":
            page.goto(Path(name).resolve().as_uri())
            assert page.locator("table.wide").count()
            assert_tables_are_whole(page)
            assert b"/MediaBox [0 0 59" in page.pdf(prefer_css_page_size=True)


def test_the_report_in_a_browser(run, study, write_table, monkeypatch):
    monkeypatch.setattr(figures, "_DPI", 30)
    X, _ = study
    groups = np.repeat([*MARKUP, LONG], 12)
    write_table("y.csv", **{"<b>y</b>": MARKUP[:2] * 24, "<u>g</u>": groups, LONG: X[:, 2, 0]})
    columns = f"--target '<b>y</b>' --groups '<u>g</u>' --covariates {LONG} --axes '<s>a,b'"
    quick = "--norm 0 --alphas 2 --eps 0.2 --folds 2 --inner-folds 2 --permutations 1"
    score = run.json(f"fit x.mat y.csv {columns} {quick} --report r.html")["score"]

    address, requests, complaints = Path("r.html").resolve().as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: complaints.append(found))
        page.goto(address)

        assert page.inner_text("h1") == "Classification of <b>y</b>"
        assert f"{score['value']:.3f}" in page.inner_text(".answers dd")
        assert all(label in page.inner_text("body") for label in (*MARKUP, "<s>a", "<u>g</u>"))
        assert page.locator("script, u, s, img:not(figure img)").count() == 0
        assert page.locator("figure").count() == 8
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            sizes = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.width])")
            assert all(natural > 50 and 250 < shown <= width for natural, shown in sizes)
        page.set_viewport_size({"width": 1200, "height": 700})
        assert page.locator(".answers dd").first.bounding_box()["y"] < 400
        assert_tables_are_whole(page)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert not complaints
