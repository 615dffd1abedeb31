"""How long explore.html takes to open and to filter, in chromium."""

import shutil

from playwright.sync_api import sync_playwright

ROUNDS = 7
# Reading a height makes the browser lay the page out, so that counts too.
SINCE_THE_START = "() => (document.body.offsetHeight, performance.now() / 1000)"
AFTER_SETTING = """([selector, value, event]) => {
    const control = document.querySelector(selector), before = document.getElementById("count").textContent;
    const started = performance.now();
    control.value = value;
    control.dispatchEvent(new Event(event));
    document.body.offsetHeight;
    const took = performance.now() - started;
    if (document.getElementById("count").textContent === before) throw new Error("nothing was filtered");
    return took;
}"""


def timings(path):
    if not (chromium := shutil.which("chromium")):
        print("skip There is no chromium on PATH.")
        return None
    found = {"open": [], "filter": [], "search": []}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for _ in range(ROUNDS):
            page = browser.new_page()
            page.goto(path.as_uri())
            found["open"].append(page.evaluate(SINCE_THE_START))
            found["filter"].append(page.evaluate(AFTER_SETTING, ["[name=outcome]", "still_passing", "change"]))
            found["search"].append(page.evaluate(AFTER_SETTING, ["#search", "77", "input"]))
            page.close()
    return found
