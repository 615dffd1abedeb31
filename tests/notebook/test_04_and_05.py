"""The notebooks on traffic and on many runs, as `caseflip init` copies them."""

import pytest
from live_kernel import page_rows, page_text

pytestmark = pytest.mark.slow


def test_traffic_leads_to_the_line_and_after_accept_to_a_pass(desk):
    assert desk.run_all(desk.project / "notebooks/04_your_traffic.ipynb").error is None
    page = page_text(desk.project / "reports/your_traffic/your_traffic.html")
    for words in ("FAIL main → working tree", "prompt.txt:4", 'currency: "USD" → "EUR"', "PASS No turn changed."):
        assert words in page
    assert "kim@example.com" not in page
    row = page_rows(desk.project / "reports/your_traffic/your_traffic.html", "confirmed by reruns")[0]
    assert "Order 11, please." in row[0] and "role" not in row[0]
    assert row[1].startswith("Calls find_") and row[1].endswith("You will get 40 USD back.")


def test_many_runs_date_the_night_of_the_rewritten_prompt(desk):
    assert desk.run_all(desk.project / "notebooks/05_many_runs.ipynb").error is None
    page = desk.project / "reports/many_runs/many_runs.html"
    assert [row[:3] for row in page_rows(page, "first_failed")] == [["refund-dollars", "night 10", "night 11"]]
    assert "Ship medium." in page_text(page)
