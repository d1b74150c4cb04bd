"""Real Chromium on the real MLflow UI and on report.html."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from scripts import MlflowServer, run, write_script

from cgpi_ray import Study

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("own_ray")]

NAME = "<script>alert(1)</script> =1+1 100% a_b & é"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1500, "height": 1000})
        dialogs = []
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        yield page
        page.screenshot(path="last.png")
        assert not dialogs


def test_from_the_printed_link_to_the_curves_and_the_report(page):
    write_script(name=NAME, steps=12_000, tuning_seeds=3)
    link = re.search(r"http://127.0.0.1:5000(\S+)", run("--cpus", "2"))[1]
    study = Study("study")
    iqm = study.summary.query("role == 'tuning' and targets == 'all' and metric == 'iqm' and method == 'CGPI-T'")
    ranking, by_iqm = (
        [name.split()[1] for name in table["config"]] for table in (study.ranking, iqm.nlargest(2, "value"))
    )

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("study/report.html").absolute().as_uri())
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator(".finding")).to_contain_text("has the highest IQM")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1500] * 9
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []

    with MlflowServer() as server:
        page.goto(server.uri + link)
        page.get_by_role("link", name=f"{NAME} (laptop budget").click()
        expect(page.get_by_text("iqm/all/CGPI-T").first).to_be_visible()
        sweep = page.url

        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").first.click()
        expect(page.frame_locator("iframe").locator("h1")).to_have_text(NAME)

        def follow(text):
            page.goto(sweep)
            page.goto(server.uri + "/" + page.get_by_role("link", name=text).get_attribute("href"))

        follow("as parallel coordinates")
        expect(page.locator(".parcoords .axis-title")).to_have_count(2)
        expect(page.locator(".parcoords .axis-title").first).to_have_text("lr")
        for text, order in (("by CGPI-T's IQM", by_iqm), ("by source score", ranking)):
            follow(text)
            expect(page.get_by_role("link", name=re.compile("^lr="))).to_have_text(order)

        page.get_by_role("link", name=ranking[0]).click()
        page.get_by_role("link", name="seed=1", exact=True).click()
        page.get_by_role("tab", name="Model metrics").click()
        expect(page.get_by_text("source_return").first).to_be_visible()
        expect(page.locator(".scatterlayer path.js-line").first).to_be_visible()
