"""Sets as people keep them."""

import csv
import datetime
import io
import json
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from caseflip import Case, EvalError, EvalSet
from caseflip._base.errors import EvalWarning

CLEAN = 'id,text,label\nq1,"환불, 되나요",NA\nq2,"£5; ""why""",01\nq3,bye,None\n'
CASES = (Case("q1", "환불, 되나요", "NA"), Case("q2", '£5; "why"', "01"), Case("q3", "bye", "None"))
ROWS = list(csv.reader(io.StringIO(CLEAN)))
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(*sheets, edit=lambda book: None):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


SAME_SET = {
    "clean.csv": CLEAN,
    "upper.CSV": CLEAN,
    "semicolons.csv": delimited(ROWS, ";"),
    "tabs.tsv": delimited(ROWS, "\t"),
    "tabs.txt": delimited(ROWS, "\t"),
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "empty-rows.csv": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "margin.csv": delimited([["", *row] for row in ROWS]),
    "title.csv": "Text\nExported today, by hand\n\n" + CLEAN,
    "sep-line.csv": "sep=;\n" + delimited(ROWS, ";"),
    "padded.csv": delimited([[" ID", "Text ", " LABEL "], *([f" {c}\xa0" for c in row] for row in ROWS[1:])]),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "joined.csv": delimited([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "joined-marks.csv": "\ufeff" + delimited(ROWS[:2]) + '\ufeff"ID",Text,label\n' + delimited(ROWS[2:]),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(record)}\n" for record in RECORDS),
    "list.json": json.dumps(RECORDS),
    "object.json": "\ufeff" + json.dumps({"cases": RECORDS}),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "set.YML": "- {id: q1, text: '환불, 되나요', label: NA}\n- {id: q2, text: £5; \"why\", label: 01}\n"
    "- {ID: q3, Text: bye, Label: None}",
    "book.xlsx": workbook([["Notes about the set"]], [["Our cases"], [], *ROWS]),
}


@pytest.mark.parametrize("name", SAME_SET)
def test_every_form_gives_the_same_cases(load, name):
    assert load(name, SAME_SET[name]).cases == CASES


CELLS = st.text(st.sampled_from("ab ,;\t\"'\n=환"), min_size=1).map(str.strip).filter(bool)


@pytest.mark.filterwarnings("ignore:.*each look like a row")
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(load, rows, separator):
    assume(separator != "\t" or not any("\t" in cell and "\n" in cell for row in rows for cell in row))
    loaded = load("a.csv", delimited([("text", "label"), *rows], separator))
    assert [(case.input, case.expected) for case in loaded] == rows


def test_one_column_may_hold_any_separator(load):
    assert [case.input for case in load("a.txt", "question\nHi, there; you\nb\tc")] == [
        "Hi, there; you",
        "b\tc",
    ]


def test_tab_separated_text_needs_no_quoting(load):
    assert load("a.tsv", 'text\tlabel\n"Hi" he said\ta\n').cases[0].input == '"Hi" he said'


def pairs(evalset):
    return [(case.input, case.expected) for case in evalset]


def test_quotes_may_hold_lines_and_tabs(load):
    rows = [("def f():\n\treturn 1", "a"), ("two\nlines", "b"), ("Hi,\nyou", "c")]
    for separator in ",\t":
        assert pairs(load("a.txt", delimited([("text", "label"), *rows], separator))) == rows


def test_quotes_that_join_rows_of_a_csv_are_pointed_out(load):
    with pytest.warns(EvalWarning, match="row 2: double quotes make one row of 3 lines"):
        load("a.csv", 'text,label\n"Where,a\nrefund,b\nTV of 55",c\n')


def test_naming_the_input_settles_a_doubt(load):
    assert pairs(load("a.csv", "Is it urgent?,question\nno,hi\n", input="question")) == [("hi", None)]
    assert pairs(load("a.xlsx", REFUSED["notes.xlsx"][0], input="utterance", expected="intent")) == [("a", "b")]
    assert pairs(load("a.csv", "text,label\nhi,question\n")) == [("hi", "question")]
    assert len(load("a.csv", 'prompt\n"a,b"\n"c,d"\n')) == 2


@pytest.mark.parametrize("word", ["N/A", "None", "active", "in use", "아니오", "FALSE", "-"])
def test_a_word_for_no_retires_nothing(load, word):
    assert load("a.csv", f"text,retired\na,{word}\n").cases[0].retired is None
    assert load("a.json", json.dumps([{"text": "a", "retired": word}])).cases[0].retired is None


def merging(*ranges):
    return lambda book: [book["S0"].merge_cells(cells) for cells in ranges]


def test_a_cell_merged_downwards_counts_in_each_row(load):
    rows = [["Our cases"], [], ["context", "text", "label"], ["p", "a", "x"], [None, "b"], [None, "c", "y"]]
    loaded = load("a.xlsx", workbook(rows, edit=merging("A1:C2", "A4:A5", "C4:C5", "C6:C9")), input=["context", "text"])
    assert [(*case.input.values(), case.expected) for case in loaded] == [
        ("p", "a", "x"),
        ("p", "b", "x"),
        ("", "c", "y"),
    ]


@pytest.mark.parametrize(
    ("value", "layout", "shown"),
    [
        (2.5, "0", "3"),
        (-2.5, "00", "-03"),
        (0.125, "0%", "13%"),
        (0.25, "0.0", "0.3"),
        (1.005, "0.00", "1.01"),
        (0.285, "0%", "29%"),
        (1e30, "0", "1" + "0" * 30),
    ],
)
def test_a_half_rounds_away_from_zero(load, value, layout, shown):
    content = workbook([["text"], [value]], edit=lambda book: setattr(book["S0"]["A2"], "number_format", layout))
    assert load("a.xlsx", content).cases[0].input == shown


def test_an_error_among_the_notes_does_no_harm(load):
    assert load("a.xlsx", workbook(ROWS, [["#REF!"]])).cases == CASES


def test_a_cell_may_be_long(load):
    assert len(load("a.csv", "text,label\n" + "x" * 500_000 + ",a").cases[0].input) == 500_000


def test_fields_can_be_named_and_gathered(load):
    text = "Key,Q,context,a,b,label\nk,hi,,1,,x\n"
    loaded = load("a.csv", text, input=["q", "context"], expected=["a", "b"], id="key")
    assert loaded.cases == (Case("k", {"q": "hi", "context": ""}, {"a": "1"}, extra={"label": "x"}),)
    assert load("a.csv", "hi;x\nyo, you;y", columns=["text", "label"]).cases[1] == Case("yo, you", "yo, you", "y")


def test_a_table_holds_reasons_tags_retirement_and_scripts(load):
    header = ["text", "Reason", "tags", "retired", "script"]
    rows = [
        header,
        ["a", "why", "x, y", "no", '[{"text": "hi"}]'],
        ["b", "", "", "TRUE"],
        ["c", "", "", "old"],
    ]
    assert load("a.csv", delimited(rows)).cases == (
        Case("a", "a", reason="why", tags=["x", "y"], extra={"script": [{"text": "hi"}]}),
        Case("b", "b", retired=True),
        Case("c", "c", retired="old"),
    )


def test_points_and_sources_are_one_expectation(load):
    expected = {"expected_points": ["p"], "must_cite": []}
    assert load("a.json", json.dumps([{"question": " q ", **expected}])).cases == (Case("q", " q ", expected),)


def test_yaml_has_the_types_of_json(load):
    text = """
        version: 1.10
        shared: &shared {reason: r}
        cases:
          - <<: *shared
            input: [yes, no, on, 01, 0x1F, 12:30, 2024-05-01, 1_000, "3", 3, -1.5, true, null]
    """
    loaded = load("a.yaml", text)
    texts = ["yes", "no", "on", "01", "0x1F", "12:30", "2024-05-01", "1_000", "3"]
    assert (loaded.version, loaded.cases[0].reason) == ("1.10", "r")
    assert loaded.cases[0].input == [*texts, 3, -1.5, True, None]


def test_a_workbook_gives_what_its_cells_show(load):
    def pad(book):
        book["S0"]["B3"].number_format = "00"

    values = [3.0, 1, True, datetime.datetime(2024, 5, 1), 0.1 + 0.2, "a_x000D_\nb"]
    content = workbook([["text", "label"], *enumerate(values)], edit=pad)
    assert [case.expected for case in load("a.xlsx", content)] == [
        "3",
        "01",
        "TRUE",
        "2024-05-01",
        "0.3",
        "a\nb",
    ]


@pytest.mark.parametrize(("encoding", "text"), [("cp949", "환불"), ("gbk", "退款"), ("utf-16", "£")])
def test_an_encoding_is_named_and_never_guessed(load, encoding, text):
    content = f"text,label\n{text},a\n".encode(encoding)
    with pytest.raises(EvalError, match=f"not UTF-8.*encoding=.*--encoding.*{encoding}"):
        load("a.csv", content)
    assert load("a.csv", content, encoding=encoding).cases[0].input == text


def aliases_upon_aliases():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(12)]
    return "\n".join([*lines, "cases: [{input: *a11}]"])


def packed_zeros():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(257):
            part.write(bytes(2**20))
    return content.getvalue()


REFUSED = {
    "no-input.csv": ("utterance,intent\nhi,question\n", '"utterance", "intent".*input=.*--input-field'),
    "no-header.csv": ("hi,a\nyo,b\n", "columns=.*--columns"),
    "two-inputs.csv": ("text,prompt\na,b\n", '"text", "prompt" could each be the input.*--input-field'),
    "two-labels.csv": ("text,label,gold\na,b,c\n", '"label", "gold".*--expected-field'),
    "two-ids.csv": ("text,id,name\na,b,c\n", '"id", "name".*--id-field'),
    "same-name.csv": ("text,Text\na,b\n", '2 columns called "text"'),
    "wide-title.csv": ("Exported,today\ntext,label\na,b\n", "header is row 2, delete the title"),
    "same-id.csv": ("id,text\nq7,a\n\nq7,b\n", 'row 4: the id "q7" is also that of row 2'),
    "stray-comma.csv": ("text,label,\nhi, you,a\n", "row 2 has 3 cells"),
    "open-quote.csv": ('text,label\na,b\n"c,d\ne,f\n', "row 3: a cell opens with a double quote"),
    "inches.tsv": ('text\tlabel\n"Where\ta\nrefund\tb\nTV of 55"\tc\nhi\td\n', "row 2: .* one row of 3 lines"),
    "ditto.tsv": ('text\tlabel\na\tx\nb\t"\nc\t"\n', "row 3: .* one row of 2 lines"),
    "mixed.tsv": ('text\tlabel\n"two\nlines"\ta\n"Hi" she said\tb\n', "row 3: a cell opens with a double quote"),
    "case-first.csv": ("How are you?,question\nFine.,statement\n", "row 1 could be the header or a case.*--columns"),
    "label-first.csv": ("why,question\nfine,statement\nhow,question\n", "row 1 could be the header or a case"),
    "usual-title.csv": ("Prompt\nq,a\nhello,x\n", "If row 1 is a title"),
    "usual-titles.csv": ("Name,Prompt\n\ntext,label\nhello,x\n", "row 3 looks like a second header"),
    "joined-column.csv": ("text\na\ntext\nb\n", "row 3 looks like a second header"),
    "joined-swapped.csv": ("text,intent\na,b\nintent,text\nc,d\n", "row 3 repeats the header in another order"),
    "notes.xlsx": (
        workbook([["utterance", "intent"], ["a", "b"]], [["Question"], ["Who owns this?"]]),
        '"S1" names an input, but "S0" could be the table',
    ),
    "error.xlsx": (workbook([["text", "label"], ["a", "#N/A"]]), "cell B2 holds #N/A"),
    "heading.xlsx": (workbook([["text", "label"], ["Refunds"], ["a", "b"]], edit=merging("A2:B2")), "row 2.*A2:B2"),
    "blank-input.csv": ("text,label\n,a\n", 'row 2: the input, "text", is missing'),
    "header-only.csv": ("text,label\n", "has no cases"),
    "empty.csv": (" \n", "is empty"),
    "fenced.csv": ("```csv\ntext\na\n```", "Markdown fence"),
    "utf-16.csv": ("text\na".encode("utf-16-le"), "UTF-16.*--encoding"),
    "old.xls": ("x", r"Use .*\.xlsx"),
    "renamed.xlsx": (CLEAN, "cannot be read as a workbook"),
    "two-tables.xlsx": (workbook(ROWS, ROWS), 'several sheets.*"S0", "S1"'),
    "formula.xlsx": (workbook([["text", "label"], ["a", "=1+1"]]), "B2 holds a formula with no value"),
    "packed.xlsx": (packed_zeros, "limit of 256 MB"),
    "comma.json": ('[{"input": "a"},\n]', "line [12].*not JSON"),
    "lines.json": ('{"input": "a"}\n{"input": "b"}', r"name it \.jsonl"),
    "other.json": ('{"rows": []}', 'Its keys are "rows"'),
    "texts.json": ('["a"]', "case 1 is a, but a case is an object"),
    "key-twice.json": ('[{"input": "a", "input": "b"}]', '"input" is given twice'),
    "spelt-twice.json": ('[{"input": "a", "Input": "b"}]', "are the same field"),
    "newer.json": ('{"format": 3}', "format 3"),
    "version.json": ('{"version": 1.10, "cases": [{"input": "a"}]}', "in quotes"),
    "pins.json": ('{"pins": {"a": 1}, "cases": [{"input": "a"}]}', "list of file names"),
    "id.json": ('[{"id": [1], "input": "a"}]', "case 1: the id"),
    "deep.json": ('[{"input": ' + "[" * 70 + "]" * 70 + "}]", "limit of 64 levels"),
    "deeper.json": ("[" * 100_000, "limit of 64 levels"),
    "torn.jsonl": ('{"input": "a"}\n\n{"input": ', "line 3.*one whole case"),
    "deep.yaml": ("[" * 100_000, "limit of 64 levels"),
    "aliases.yaml": (aliases_upon_aliases, "limit of 5,000,000 values"),
    "circle.yaml": ("- &a {input: *a}", "holds itself"),
    "no-dash.yaml": ("- input: a\n  input: b", 'line 2: the key "input" is given twice'),
    "tab.yaml": ("cases:\n\t- input: a", "line 2: this is not YAML"),
    "object.yaml": ("- input: !!python/name:os.getcwd", "not YAML"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_input_is_named(load, name):
    content, message = REFUSED[name]
    with pytest.raises(EvalError, match=message) as raised:
        load(name, content() if callable(content) else content)
    assert name in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "txet"}, 'no field "txet".*Did you mean "text"'),
        ({"expected": ["label", "gone"]}, 'no field "gone"'),
        ({"input": 0}, "name of a field"),
        ({"columns": "text,label"}, "list of names"),
        ({"encoding": "klingon"}, "not the name of an encoding"),
    ],
)
def test_a_wrong_option_is_named(load, options, message):
    with pytest.raises(EvalError, match=message):
        load("a.csv", CLEAN, **options)


def test_a_missing_or_huge_file_is_refused(tmp_path):
    with pytest.raises(EvalError, match="Cannot read .*a.csv: No such file"):
        EvalSet.load(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(EvalError, match="limit of 256 MB"):
        EvalSet.load(tmp_path / "a.csv")


def test_a_misspelt_key_of_the_set_is_pointed_out(load):
    with pytest.warns(EvalWarning, match='"pin" is ignored. Did you mean "pins"'):
        load("a.json", '{"pin": ["c"], "cases": [{"input": "a"}]}')


@pytest.mark.slow
@given(st.sampled_from([".csv", ".json", ".jsonl", ".yaml"]), st.data())
def test_a_damaged_file_loads_or_is_refused_in_words(load, kind, data):
    text = CLEAN if kind == ".csv" else json.dumps(RECORDS if kind != ".jsonl" else RECORDS[0])
    at = data.draw(st.integers(0, len(text)))
    text = text[:at] + data.draw(st.text('",:[]{}\n\t\0*&!1', max_size=3)) + text[at + data.draw(st.integers(0, 9)) :]
    try:
        assert len(load(f"a{kind}", text)) > 0
    except EvalError as error:
        assert f"a{kind}" in str(error)


def test_the_files_of_other_tools_load_as_they_are(shared_data):
    folder = shared_data / "other-tools"
    for name, input, expected in [
        ("biology_qa", "question", "answer"),
        ("security_guide", "input", "target"),
    ]:
        path = folder / f"inspect/{name}.jsonl"
        records = map(json.loads, path.read_text("utf-8").splitlines())
        assert [(c.input, c.expected) for c in EvalSet.load(path)] == [(r[input], r[expected]) for r in records]
    ranges = EvalSet.load(folder / "pydantic-evals/time_range_v2.yaml")
    assert (len(ranges), ranges.cases[0].id) == (10, "Single day mention")
    assert ranges.cases[0].input["now"] == "2023-10-28T09:30:00Z"
