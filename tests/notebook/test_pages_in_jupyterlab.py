"""The report's two pages in a real JupyterLab with a token, untrusted and trusted."""

from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect
from shown_chats import shop

pytestmark = pytest.mark.slow


def test_the_pages_open_from_a_notebook_and_offer_no_link_that_fails(lab, project, browser):
    shop().write(project / "reports/your_graph")
    # Notebook 02's own links, as it was committed.
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks/02_your_graph.ipynb", 4)
    notebook.cells = [cell for cell in notebook.cells if cell.id == "pages"]
    nbformat.write(notebook, project / "notebooks/links.ipynb")
    live = browser.new_page(viewport={"width": 1500, "height": 900})
    live.set_default_timeout(120_000)
    live.goto(lab("notebooks/links.ipynb"))
    live.locator(".jp-OutputArea a[href*='/files/']", has_text="explore.html").click()

    page = live.frame_locator(".jp-HTMLViewer iframe")
    expect(page.get_by_text("click “Trust HTML”")).to_be_visible(timeout=120_000)
    live.get_by_text("Trust HTML", exact=True).click()
    expect(page.locator("#list b")).to_have_count(4, timeout=120_000)
    page.locator("#search").fill("31.5")
    expect(page.locator("#list b")).to_have_text(["refund-b2"])
    page.locator("#list a").click()
    expect(page.locator(".cf-first mark")).to_have_text(["USD", "EUR"])

    # Jupyter serves a page in a sandbox, which sends no referer, and refuses a request that has none.
    live.locator(".lm-DockPanel-tabBar").get_by_text("links.ipynb").click()
    live.locator(".jp-OutputArea a", has_text="eval_report.html").click()
    plain = live.frame_locator(".jp-HTMLViewer iframe >> visible=true")
    expect(plain.get_by_text("open explore.html from the file browser")).to_be_visible(timeout=120_000)
    expect(plain.locator(".cf-explore a")).to_be_hidden()
