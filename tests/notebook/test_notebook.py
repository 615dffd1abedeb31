"""The export helper, in real kernels."""

import os
import re
import time

import live_kernel
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from caseflip import EvalError, notebook

pytestmark = pytest.mark.slow

START = 'from caseflip import notebook\nOUT = notebook.start("page.html", folder="out")'
EXPORT = "from caseflip.notebook import export\nexport()"
# Each prints a word that is not in its own code, so that finding the word proves an output.
FIRST, SECOND = 'print("FIRST".lower())', 'print("SECOND".lower())'
LOAD = """import own_words, pathlib, tempfile
tempfile.NamedTemporaryFile(dir=".").close()
print(own_words.WORD, eval(pathlib.Path("words.txt").read_text()))"""
RUN_ALL = "Save the notebook, then choose Run > Run All Cells."


def save(path, *cells):
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    for index, cell in enumerate(cells):
        cell.id = f"cell{index}"
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=cells), path)


def printed(page):
    return re.findall(r'data-mime-type="text/plain"[^>]*>\s*<pre>(.*?)\s*</pre>', page.read_text("utf-8"), re.S)


def test_every_kind_of_output_in_a_browser(tmp_path, run_notebook, open_page):
    stale = new_code_cell(FIRST, outputs=[nbformat.v4.new_output("stream", text="stale")])
    save(
        tmp_path / "n.ipynb",
        new_markdown_cell("# The <title>\nIt costs $20, not $100."),
        START,
        stale,
        'with open("count", "a") as file:\n    file.write("x")',
        "from IPython.display import HTML, SVG, clear_output, display",
        "print(1)\nclear_output(wait=True)\nprint(2)",
        "handle = display(3, display_id=True)",
        "handle.update(4)\n5",
        "import tqdm.auto, tqdm.std\nfor bar in (tqdm.auto.tqdm, tqdm.std.tqdm):\n    list(bar(range(7)))",
        'SVG(\'<svg xmlns="http://www.w3.org/2000/svg" width="40" height="9"><text>환불</text></svg>\')',
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "HTML('<table>' + '<tr><td>row</td></tr>' * 5000 + '</table><script>alert(1)</script>')",
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception", "hide-input"]}),
        new_code_cell(SECOND, metadata={"tags": ["skip-execution"]}),
        "",
        new_markdown_cell("How to edit this", metadata={"tags": ["remove-cell"]}),
        EXPORT,
        new_markdown_cell("Closing words"),
        "'scratch'",
    )
    run_notebook("n.ipynb", tmp_path)
    assert (tmp_path / "count").read_text() == "x"
    assert printed(tmp_path / "out/page.html") == ["first", "2", "4", "5"]
    page = open_page(tmp_path / "out/page.html")
    text = page.inner_text("main")
    assert page.title() == "The <title>"
    assert "It costs $20, not $100." in text
    assert re.findall(r"\d/7", text) == ["7/7"]
    assert "ZeroDivisionError" in text and "How to edit" not in text
    assert text.strip().endswith("Closing words")
    assert page.locator("td").count() == 5000
    assert page.locator("details:not([open])").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]


def test_the_variable_picks_a_folder_from_where_the_command_was_typed(tmp_path, run_notebook):
    save(tmp_path / "notebooks/n.ipynb", START, "print(OUT.name)", EXPORT)
    done = run_notebook("notebooks/n.ipynb", tmp_path, to="html", env={"CASEFLIP_OUT": "my 보고서"})
    assert printed(tmp_path / "my 보고서/page.html") == ["my 보고서"]
    assert "Wrote my 보고서/page.html" in done.output.read_text("utf-8")
    assert not (tmp_path / "notebooks/out").exists()


def test_outside_jupyter(tmp_path):
    with pytest.raises(EvalError, match="only in a Jupyter notebook"):
        notebook.start("page.html", folder=tmp_path)
    with pytest.raises(EvalError, match=r"start\(\) has not run.*Run All"):
        notebook.export()


@pytest.mark.parametrize("page", ["n.ipynb", "out/page.html", ""])
def test_only_a_page_can_be_replaced(tmp_path, page):
    with pytest.raises(EvalError, match="file name that ends in .html"):
        notebook.start(page, folder=tmp_path)


class Live:
    """A kernel, and a notebook of its own."""

    def __init__(self, kernel, folder):
        self.kernel, self.folder, self.page = kernel, folder, folder / "out/page.html"

    def save(self, *cells):
        self.cells = cells
        save(self.folder / "n.ipynb", *cells)
        return self.folder / "n.ipynb"

    def send(self, code, cell_id=None, store_history=True):
        """The error's message, or None."""
        return self.kernel.execute(code, cell_id, store_history).error

    def run(self, *places):
        return [self.send(self.cells[place], f"cell{place}") for place in places][-1]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, jupyter_env):
    folder = tmp_path_factory.mktemp("live")
    with live_kernel.started(folder, jupyter_env) as kernel:
        yield Live(kernel, folder)


@pytest.fixture
def live(kernel):
    for path in kernel.folder.glob("*.ipynb"):
        path.unlink()
    kernel.save(START, FIRST, SECOND, EXPORT)
    return kernel


@pytest.mark.parametrize("order", ["0123", "01230123", "011223", "012123", "01233", "03123", "0213123"])
def test_cells_may_run_again_on_the_way_down(live, order):
    assert live.run(*map(int, order)) is None
    assert printed(live.page) == ["first", "second"]


@pytest.mark.parametrize(
    ("order", "cell", "fault"),
    [
        ("013", SECOND, "has not run"),
        ("0213", SECOND, "is out of date"),
        ("012313", SECOND, "is out of date"),
    ],
)
def test_a_run_out_of_order_is_refused(live, order, cell, fault):
    assert live.run(0, 1, 2, 3) is None
    assert f'No page was written: the cell "{cell}" {fault}' in live.run(*map(int, order))
    assert live.page.exists() == ("3" in order[:-1])


def test_a_failed_cell_counts_until_it_is_mended(live):
    live.run(0)
    live.send("1 / 0", "cell1")
    assert 'the cell "1 / 0" failed with ZeroDivisionError' in live.run(2, 3)
    assert live.run(1, 2, 3) is None


def test_a_failed_run_leaves_no_page(live):
    assert live.run(0, 1, 2, 3) is None
    live.run(0)
    live.send("1 / 0", "cell1")
    assert list(live.page.parent.iterdir()) == []


def test_a_refusal_has_no_traceback(live):
    live.run(0)
    refused = live.kernel.execute(EXPORT, "cell3")
    assert refused.traceback == f"EvalError: {refused.error}"


def test_an_editor_is_told_that_markdown_comes_from_the_saved_file(live):
    live.run(0, 1, 2)
    assert "An unsaved edit to Markdown is left out" in live.kernel.execute(EXPORT, "cell3").text


def test_the_date_moves_only_with_the_content(live):
    live.run(0, 1, 2, 3)
    earlier = re.sub(r"<time>[^<]*", "<time>2001-02-03 04:05 UTC", live.page.read_text("utf-8"))
    live.page.write_text(earlier, "utf-8")
    live.run(0, 1, 2, 3)
    assert live.page.read_text("utf-8") == earlier
    live.save(START, FIRST, "6 * 7", EXPORT)
    live.run(2, 3)
    assert "2001-02-03" not in live.page.read_text("utf-8")


def test_an_edit_that_ran_needs_only_a_save(live):
    live.run(0)
    live.send('print("EDITED".lower())', "cell1")
    live.send("print('a variable viewer')", store_history=False)
    assert live.run(2, 3).endswith("ran with an edit that is not saved. Save the notebook, then run this cell again.")
    live.save(START, 'print("EDITED".lower())', SECOND, EXPORT)
    assert live.run(3) is None
    assert printed(live.page) == ["edited", "second"]


@pytest.mark.parametrize("place", [0, 2])
def test_an_edit_that_was_saved_and_never_ran_is_refused(live, place):
    cells = [new_code_cell("LIMIT = 1", metadata={"tags": ["parameters"]}), START, "print(LIMIT)", EXPORT]
    live.kernel.run_all(live.save(*cells))
    live.kernel.run_all(live.save(*cells))
    page = live.page.read_bytes()
    cells[place] = new_code_cell("LIMIT = 2", metadata={"tags": ["parameters"]})
    file = live.save(*cells)
    # A file's time is coarser than the clock.
    os.utime(file, (time.time() + 1,) * 2)
    assert live.run(3) == f'No page was written: the cell "LIMIT = 2" was edited after it ran. {RUN_ALL}'
    assert live.page.read_bytes() == page
    assert live.kernel.run_all(file).error is None


def test_a_scratch_cell_costs_one_refusal_and_no_page(live):
    assert live.run(0, 1, 2, 3) is None
    live.send("6 * 7", "scratch")
    assert live.run(3) == f'No page was written: the cell "6 * 7" ran, but is not in the saved notebook. {RUN_ALL}'
    assert printed(live.page) == ["first", "second"]
    assert live.run(0, 1, 2, 3) is None


@pytest.mark.parametrize("name", ["words.txt", "own_words.py"])
def test_a_file_that_changed_after_it_was_loaded_is_refused(live, name):
    (live.folder / "words.txt").write_bytes(b"'old'\n")
    (live.folder / "own_words.py").write_bytes(b"WORD = 'old'\n")
    live.save(f"%reset -f\n{START}", LOAD, EXPORT)
    assert live.run(0, 1, 2) is None
    file = live.folder / name
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert live.run(2) is None
    written, before = live.page.read_bytes(), file.stat()
    file.write_bytes(file.read_bytes().replace(b"old", b"new").replace(b"\r", b""))
    # The same size and time as when it was compiled.
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert live.run(1, 2).endswith(f'{name}" changed on disk after being loaded. {RUN_ALL}')
    assert live.page.read_bytes() == written
    assert live.run(0, 1, 2) is None
    assert printed(live.page) == ["old new" if name == "words.txt" else "new old"]


def test_without_a_reset_modules_stay_and_an_edit_asks_for_a_restart(live):
    (file := live.folder / "kept_words.py").write_text("WORD = 'old'")
    live.save(f"import kept_words, sys\n{START}", "assert sys.modules['kept_words'] is kept_words", EXPORT)
    try:
        assert live.run(0, 1, 2, 0, 1, 2) is None
        file.write_text("WORD = 'newer'")
        assert "Restart Kernel and Run All" in live.run(2)
        assert "Restart Kernel and Run All" in live.run(0, 1, 2)
        live.save(f"import importlib\n{START}", "kept_words = importlib.reload(kept_words)", EXPORT)
        assert live.run(0, 1, 2) is None
    finally:
        live.send("del sys.modules['kept_words']")


def test_what_the_run_itself_writes_is_no_edit(live):
    for name in ("count", "swapped", "gone"):
        (live.folder / name).write_text("1")
    work = """import os, pathlib, psutil, subprocess, tempfile
for name in ("count", "swapped", "gone"):
    pathlib.Path(name).read_text()
log = open("count", "a")
pathlib.Path("count").read_text()
log.write("1"), log.close(), psutil.cpu_times()
pathlib.Path("draft").write_text("2"), os.replace("draft", "swapped"), os.remove("gone")
with tempfile.TemporaryDirectory() as folder:
    subprocess.run(["sh", "-c", "echo 1 > from_a_child"], cwd=folder, check=True)
    pathlib.Path(folder, "from_a_child").read_text()"""
    live.save(START, work, EXPORT)
    assert live.run(0, 1, 2) is None


def test_a_new_cell_needs_only_a_save(live):
    live.run(0, 1, 2)
    live.send("6 * 7", "new")
    assert 'the cell "6 * 7" ran, but is not in the saved notebook' in live.run(3)
    saved = nbformat.read(live.folder / "n.ipynb", 4)
    saved.cells.insert(3, new_code_cell("6 * 7", id="new"))
    nbformat.write(saved, live.folder / "n.ipynb")
    assert live.run(3) is None
    assert printed(live.page) == ["first", "second", "42"]


def test_equal_cells_without_ids_keep_their_own_outputs(live):
    live.save(START + "\nn = 0", "n += 1\nn", "n += 1\nn", EXPORT)
    assert [live.send(code) for code in live.cells] == [None] * 4
    assert printed(live.page) == ["1", "2"]


def test_a_parameter_cell_may_stand_above_start(live):
    live.save('WHERE = "chosen"', START.replace('"out"', "WHERE"), FIRST, EXPORT)
    assert live.run(0, 1, 2, 3) is None
    assert printed(live.folder / "chosen/page.html") == ["first"]
    live.send('WHERE = "edited"', "cell0")
    assert "has not run as it is saved" in live.run(1, 2, 3)


def test_changing_the_working_folder_moves_nothing(live):
    live.save(START, "import os\nos.chdir('out')", FIRST, EXPORT)
    try:
        assert live.run(0, 1, 2, 3, 0) is None
        assert not (live.folder / "out/out").exists()
    finally:
        live.send("os.chdir('..')")


def test_the_notebook_is_found_among_others_or_the_doubt_is_named(live):
    (live.folder / "damaged.ipynb").write_text("[")
    save(live.folder / "n.nbconvert.ipynb", *live.cells)
    nbformat.write(new_notebook(cells=[new_code_cell(EXPORT)]), live.folder / "another.ipynb")
    assert live.run(0, 1, 2, 3) is None
    save(live.folder / "copy.ipynb", *live.cells, new_markdown_cell("Other words"))
    assert 'fit each of "copy.ipynb", "n.ipynb"' in live.run(3)
    for path in live.folder.glob("*.ipynb"):
        path.unlink()
    assert "no notebook in" in live.run(3)


def test_a_folder_that_cannot_be_written_stops_the_first_cell(live):
    assert "n.ipynb is not a folder" in live.send(START.replace('"out"', '"n.ipynb"'))
