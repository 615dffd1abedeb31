import csv
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest
from langgraph.graph import START, MessagesState, StateGraph

import caseflip as cf
from caseflip._cli import main

AWKWARD = ["=1+1", "+82 환불", "-退款", "@SUM(1)", "#N/A", 'a,"b"\nc', "_x0041_"]


def echo(state):
    if state["messages"][0].content == "crash":
        raise ValueError("no answer")
    return {"messages": [("ai", state["messages"][0].content)]}


def save_run(pairs):
    graph = StateGraph(MessagesState)
    graph.add_node("echo", echo)
    graph.add_edge(START, "echo")
    evalset = cf.EvalSet(cf.Case(f"{n:02}", *pair) for n, pair in enumerate(pairs))
    scorers = {"exact": cf.scorers.exact, "easy": lambda case, result: True}
    cf.evaluate(graph.compile(), evalset, scorers, out="run.jsonl")


@pytest.fixture
def review(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_run([("환불", "환불"), ("b", "b"), ("c", "x"), ("d", "x"), ("crash", "x")])

    def review(*flags):
        code = main(["review", "run.jsonl", *flags])
        return code, "".join(capsys.readouterr())

    return review


def rows_of(name):
    if name.endswith(".csv"):
        with open(name, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = openpyxl.load_workbook(name).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def fill(name, verdicts, encoding="utf-8", separator=","):
    """Save the sheet as a spreadsheet would: sorted, and with the ids turned into numbers."""
    rows = [row | {"verdict": verdicts.get(row["id"]), "id": int(row["id"])} for row in rows_of(name)]
    table = [list(rows[0]), *sorted(list(row.values()) for row in rows)]
    if name.endswith(".csv"):
        with open(name, "w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(table)
    else:
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(name)


def test_the_sample_is_seeded_balanced_and_blind(review):
    save_run([(f"t{n}", f"t{n}" if n < 40 else "x") for n in range(46)] + [("crash", "x")])
    assert "1 result" in review("--sample", "10", "-o", "a.csv")[1]
    review("--sample", "10", "-o", "b.csv")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    rows = rows_of("a.csv")
    assert list(rows[0]) == ["id", "input", "expected", "answer", "verdict", "note", "key"]
    assert {row["verdict"] for row in rows} == {""}
    passes = [row["answer"] == row["expected"] for row in rows]
    assert sum(passes) == 5 and passes not in (sorted(passes), sorted(passes, reverse=True))
    review("--sample", "30", "-o", "a.csv")
    assert len(rows_of("a.csv")) == 30


def test_no_cell_is_a_formula(review):
    save_run([(text, "x") for text in [*AWKWARD[:-1], "bell\a", "😀" * 20_000]])
    review("--sample", "99", "-o", "a.csv")
    review("--sample", "99", "-o", "a.xlsx")
    assert Path("a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert not [cell for row in rows_of("a.csv") for cell in row.values() if cell.startswith(tuple("=+-@"))]
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {*AWKWARD[:-1], "bell\\x07"} <= {cell.value for cell in cells}
    assert max(len(cell.value.encode("utf-16-le")) // 2 for cell in cells) <= 32_767


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "saved", "flags"),
    [
        ("a.xlsx", {}, []),
        ("a.csv", {"separator": ";"}, []),
        ("a.csv", {"encoding": "cp949"}, ["--encoding", "cp949"]),
    ],
)
def test_agreement_is_counted_overall_and_by_scorer(review, name, saved, flags):
    review("--sample", "9", "-o", name)
    fill(name, {"00": " Pass", "01": "실패", "02": "ＦＡＩＬ"}, **saved)
    code, out = review("--read", name, *flags)
    assert code == 0
    assert "agree with the reader on 2 of 3 (67%)" in out and "no verdict yet: 1 row" in out
    table = [" ".join(line.split()) for line in out.splitlines()]
    # By chance, exact would agree on 4 of 9. So its kappa is (6/9 - 4/9) / (1 - 4/9).
    assert "2 of 3 (67%) 1 0 0.40 exact" in table and "1 of 3 (33%) 2 0 0.00 easy" in table
    assert "neither this share nor kappa holds for the whole run" in out
    assert '"01": the scorers say pass, the reader fail' in out and '"02"' not in out


def test_there_is_no_kappa_where_all_verdicts_are_the_same(review):
    review("--sample", "9", "-o", "a.csv")
    fill("a.csv", {"00": "pass"})
    assert "1 of 1 (100%) 0 0 n/a exact" in " ".join(review("--read", "a.csv")[1].split())


def test_a_filled_sheet_is_never_overwritten(review):
    review("--sample", "9", "-o", "a.xlsx")
    fill("a.xlsx", {"00": "pass"})
    before = Path("a.xlsx").read_bytes()
    assert review("--sample", "9", "-o", "a.xlsx")[0] == 2
    assert Path("a.xlsx").read_bytes() == before


def test_mistakes_are_named(review):
    def refusal(*flags):
        code, out = review(*flags)
        assert code == 2
        return out

    assert "needs -o" in refusal("--sample", "3")
    assert "1 or more" in refusal("--sample", "0", "-o", "a.csv")
    assert ".xlsx or .csv" in refusal("--sample", "3", "-o", "a.ods")
    review("--sample", "9", "-o", "a.csv")
    assert "no verdicts yet" in refusal("--read", "a.csv")
    fill("a.csv", {"00": "maybe"})
    assert 'row 2: the verdict "maybe"' in refusal("--read", "a.csv")
    save_run([("another answer", "x")])
    assert "the run that the sheet was made from" in refusal("--read", "a.csv")
    Path("b.csv").write_text("id,verdict\n00,pass\n")
    assert 'no column "key"' in refusal("--read", "b.csv")


@pytest.mark.skipif(not shutil.which("soffice"), reason="there is no LibreOffice on PATH")
def test_libreoffice_shows_the_texts_and_its_file_reads_back(review, tmp_path):
    save_run([(text, text) for text in AWKWARD])
    review("--sample", "9", "-o", "a.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76"]
    subprocess.run([*command, "a.xlsx"], check=True, capture_output=True, timeout=300)
    assert sorted(row["answer"] for row in rows_of("a.csv")) == sorted(AWKWARD)
    Path("a.csv").write_text(Path("a.csv").read_text("utf-8").replace(",,,k", ",pass,,k"), "utf-8")
    command[-1:] = ["xlsx", "--infilter=Text - txt - csv (StarCalc):44,34,76"]
    subprocess.run([*command, "a.csv"], check=True, capture_output=True, timeout=300)
    assert "7 of 7" in review("--read", "a.xlsx")[1]
