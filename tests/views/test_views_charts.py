"""The charts, drawn for real, and the layout of the graph's picture."""

import io
import shutil
import subprocess
import warnings
from itertools import combinations

import pytest
import shown_runs
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure

import caseflip as cf
from caseflip import views
from caseflip.views._layout import lay_out

CHARTS = [views.plot_by_node, views.plot_node_changes, views.plot_flips, views.plot_graph]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn(ax):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_the_bars_are_the_counts():
    diff = shown_runs.agents()
    ax = drawn(views.plot_by_node(diff, counter="tokens", top=2))
    assert texts(ax.get_yticklabels())[0] == "write/draft"
    assert [bars[0].get_width() for bars in ax.containers] == [7 * 110, 5 * 110]
    assert ax.get_title("left") == "Tokens per node: the first 2 of 7"
    assert texts(drawn(views.plot_node_changes(diff)).texts)[0] == "-2 (-29%)"
    assert [bars[0].get_width() for bars in drawn(views.plot_flips(diff)).containers] == [-1, 0]


@pytest.mark.parametrize("chart", CHARTS[:3])
def test_long_names_leave_room_for_the_counts_and_a_phone_can_read_them(chart):
    cases = [cf.Case(str(n), name, name) for n, name in enumerate(["W" * 300, "card_payment_wrong_exchange_rate"])]
    old = shown_runs.run(shown_runs.echo(node="W" * 300), cases)
    ax = drawn(chart(cf.compare(old, shown_runs.run(shown_runs.echo(lambda text: "z"), cases))))
    for count in filter(lambda count: count.get_text(), ax.texts):
        box = count.get_window_extent()
        assert ax.bbox.x0 <= box.x0 and box.x1 <= ax.bbox.x1
    assert ax.get_yticklabels()[0].get_fontsize() / 72 * 360 / ax.figure.get_figwidth() > 9  # pixels, on a phone


def test_the_graph_shows_traffic_change_and_new_nodes():
    shown = texts(drawn(views.plot_graph(shown_runs.agents())).texts)
    assert {"legal (new)", "start of write", "draft", "2 (-2)", "3 (+3)", "0 (-3)"} <= set(shown)


def test_unknown_tokens_are_labelled_so():
    graph = shown_runs.chain(ask=lambda state: {"label": shown_runs.Metered(model="m").invoke("?").content})
    run = shown_runs.run(graph, [cf.Case("a", "a", "ok")])
    assert texts(views.plot_by_node(cf.compare(run, run), counter="tokens").texts) == ["unknown"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("chart", CHARTS)
def test_users_text_draws_without_formulas_or_missing_glyphs(chart):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=ko"])):
        pytest.skip("no font with Hangul is installed")
    ax = drawn(chart(shown_runs.awkward()))
    users = [text for text in [*ax.texts, *ax.get_yticklabels()] if "$" in text.get_text()]
    assert users and not any(text.get_parse_math() for text in users)


@pytest.mark.slow
def test_a_font_installed_after_matplotlib_made_its_cache_is_found(monkeypatch):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=ko"])):
        pytest.skip("no font with Hangul is installed")
    bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    ax = drawn(views.plot_flips(shown_runs.awkward()))
    fonts = [font_manager.findfont(name) for label in ax.get_yticklabels() for name in label.get_fontfamily()[1:]]
    assert any(ord("환") in font_manager.get_font(font).get_charmap() for font in fonts)


@pytest.mark.parametrize("chart", CHARTS)
def test_a_chart_draws_on_the_given_axes_even_with_no_shared_case(chart):
    runs = [shown_runs.run(shown_runs.echo(), [cf.Case(text, text, text)]) for text in "ab"]
    ax = Figure().subplots()
    assert drawn(chart(cf.compare(*runs), ax=ax)) is ax
    assert not pyplot.get_fignums()


NODES = st.sampled_from("abcdefgh")


@given(st.dictionaries(st.tuples(NODES, NODES).filter(lambda edge: edge[0] != edge[1]), st.integers(5, 60)))
def test_nothing_overlaps_in_the_layout_of_any_graph(labels):
    boxes = {node: 30 + 9 * number for number, node in enumerate("abcdefghz")}
    layout = lay_out(boxes, labels, last="z")
    placed = [(*layout.nodes[node], boxes[node]) for node in boxes]
    placed += [(*layout.labels[edge], labels[edge]) for edge in labels]
    placed += [(*at, 0) for e, points in layout.edges.items() for at in points[1:-1] if at != layout.labels[e]]
    for (x, layer, width), (other_x, other_layer, other_width) in combinations(placed, 2):
        assert layer != other_layer or abs(x - other_x) > (width + other_width) / 2
    for (source, target), points in layout.edges.items():
        assert (points[0], points[-1]) == (layout.nodes[source], layout.nodes[target])
