"""Files from other tools, and files that were damaged on their way."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caseflip import Case, EvalError, EvalSet
from caseflip._base.errors import EvalWarning
from caseflip._base.wrapping import inner
from caseflip._cli import main
from caseflip._sets.cells import list_in
from caseflip._sets.linting import lint

pytestmark = pytest.mark.filterwarnings("error::caseflip._base.errors.EvalWarning")

LANGSMITH = {"inputs": {"question": "Hi", "lang": "en"}, "outputs": {"output": "Hello"}, "metadata": {"key": "k1"}}


@pytest.mark.parametrize(
    ("header", "chosen", "rival"),
    [
        ("Question,Category,Best Answer", "Category", "Best Answer"),
        ("question,answer,ground_truth", "answer", "ground_truth"),
        ("question,answer,golden", "answer", "golden"),
        ("question,label,Reference Answer", "label", "Reference Answer"),
        ("question,reference,outputs", "reference", "outputs"),
    ],
)
def test_a_guess_in_doubt_names_both_columns(load, header, chosen, rival):
    with pytest.warns(EvalWarning, match=f'"{chosen}" is read as the expected value, but that could be "{rival}"'):
        assert load("set.csv", f"{header}\nq,first,second\n").cases[0].expected == "first"
    assert load("set.csv", f"{header}\nq,first,second\n", expected=rival).cases[0].expected == "second"


@pytest.mark.parametrize(
    "header", ["input,expected,reference", "question,answer,reference_contexts", "text,label,reply"]
)
def test_a_clear_choice_is_made_in_silence(load, header):
    assert load("set.csv", f"{header}\nq,first,second\n").cases[0].expected == "first"


def test_the_names_of_ragas_and_langsmith_are_known(load, tmp_path):
    ragas = load("ragas.csv", "user_input,response,reference\nHi,Yo,Hello\n")
    assert ragas.cases == (Case("Hi", "Hi", "Hello", extra={"response": "Yo", "reference": "Hello"}),)
    assert load("older.jsonl", '{"question": "Hi", "ground_truth": "Hello"}').cases[0].expected == "Hello"
    assert load("smith.jsonl", json.dumps(LANGSMITH)).cases[0].expected == {"output": "Hello"}
    for evalset in (ragas, EvalSet([Case("a", "Hi", extra={"reference": "ticket 7"})])):
        evalset.save(tmp_path / "saved.json")
        assert EvalSet.load(tmp_path / "saved.json") == evalset


def test_langfuses_items_have_their_expectation_and_the_archived_ones_are_retired(load):
    items = [
        {"id": "1", "status": "ACTIVE", "input": "q", "expectedOutput": "a"},
        {"id": "2", "status": "ARCHIVED", "input": "r", "expectedOutput": "b"},
    ]
    files = {
        "api.json": json.dumps({"data": items, "meta": {"page": 1}}),
        "ui.csv": pd.DataFrame(items).to_csv(index=False),
    }
    for name, content in files.items():
        read = [(case.id, case.expected, case.retired or None) for case in load(name, content)]
        assert read == [("1", "a", None), ("2", "b", "archived in Langfuse")]
    assert not load("own.csv", "input,expected,status\nq,a,ARCHIVED\n").cases[0].retired


def test_a_dotted_name_reaches_into_a_field(load):
    options = {"input": "inputs.question", "expected": "Outputs.Output", "id": "metadata.key"}
    cells = pd.DataFrame([{name: json.dumps(value) for name, value in LANGSMITH.items()}]).to_csv(index=False)
    flat = pd.json_normalize([LANGSMITH]).to_csv(index=False)
    for name, content in {"a.jsonl": json.dumps(LANGSMITH), "cells.csv": cells, "flat.csv": flat}.items():
        (case,) = load(name, content, **options)
        assert (case.id, case.input, case.expected) == ("k1", "Hi", "Hello")
    (case,) = load("a.jsonl", json.dumps(LANGSMITH), input=["inputs.question", "inputs.lang"])
    assert case.input == {"question": "Hi", "lang": "en"}
    with pytest.raises(EvalError, match=r'no field "inputs.text".*"inputs" holds "question", "lang"'):
        load("a.jsonl", json.dumps(LANGSMITH), input="inputs.text")


@pytest.mark.parametrize("key", ["examples", "tests", "evals"])
def test_the_list_of_cases_may_have_another_name(load, key):
    evalset = load("set.json", json.dumps({"version": "2", key: [{"input": "Hi"}], "authors": ["A"]}))
    assert (evalset.cases, evalset.version, inner(evalset).others) == ((Case("Hi", "Hi"),), "2", {"authors": ["A"]})


@pytest.mark.parametrize(
    "document", [{"tests": [{"input": "a"}], "examples": [{"input": "b"}]}, {"input": "a", "script": [{"text": "b"}]}]
)
def test_no_list_is_picked_where_another_reading_is_as_good(load, document):
    with pytest.raises(EvalError, match="must hold a list of cases"):
        load("set.json", json.dumps(document))


@pytest.mark.parametrize("kind", [list, np.array])
def test_lists_are_read_as_pandas_writes_them(load, kind):
    frame = pd.DataFrame({"input": ["Hi"], "tags": [kind(["shop", "it's, late"])]})
    assert load("set.csv", frame.to_csv(index=False)).cases[0].tags == ("shop", "it's, late")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=30))
def test_any_list_of_texts_is_read_back_from_its_cell(texts):
    assert list_in(str(texts)) == list_in(json.dumps(texts)) == list_in(str(np.array(texts, dtype=object))) == texts


@pytest.mark.parametrize(
    "cell", ["[doc-rag]", "[urgent] call me [now]", "[__import__('os')]", "[1], [2]", "[" * 9999 + "]"]
)
def test_other_text_in_brackets_stays_text(cell):
    assert list_in(cell) == cell


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.csv", "text,label\n<<<<<<< HEAD\nb,y\n=======\nb,z\n>>>>>>> main\n", "row 2"),
        ("a.tsv", "text\tlabel\nb\ty\n=======\nb\tz\n", "row 3"),
        ("a.txt", "text\nb\n>>>>>>> 1a2b3c (Add a, b)\n", "row 3"),
        ("a.json", '[\n<<<<<<< HEAD\n{"input": "a"}\n=======\n>>>>>>> main\n]', "line 2"),
        ("a.yaml", "- input: a\r\n<<<<<<< HEAD\r\n", "line 2"),
    ],
)
def test_a_merge_conflict_is_refused(load, name, content, place):
    with pytest.raises(EvalError, match=f"{place}: .* marks a merge conflict"):
        load(name, content)


def test_a_question_may_quote_a_merge_conflict(load):
    text = "Fix this:\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main\nThanks"
    assert [case.input for case in load("a.csv", f'text,label\n"{text}",git\n=======,junk\n')] == [text, "======="]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.yaml", "a.xlsx"])
def test_a_git_lfs_pointer_is_named(load, name):
    with pytest.raises(EvalError, match="Git LFS pointer.*git lfs pull"):
        load(name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n")


def test_lint_warns_of_labels_that_differ_only_in_case_or_punctuation(tmp_path):
    labels = ["lost_card", "lost_card", {"answer": "Lost card."}, "1.5 kg", "15 kg", "-15 kg", "C", "C++", ["ok", "OK"]]
    EvalSet(Case(at, at, label) for at, label in enumerate(labels)).save(tmp_path / "set.json")
    (warning,) = lint(tmp_path / "set.json", {}, None, None).warnings
    assert warning.startswith('The labels "lost_card" (2 cases), "Lost card." (1 case) differ only')


def test_commands_say_which_columns_they_chose(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("set.csv").write_text("Question,Label\nHi,Hello\n")
    Path("agent.py").write_text("from small_graphs import answering\ngraph = answering(str)\n")
    for command in (
        "lint set.csv",
        "convert set.csv -o set.json --version 1",
        "run agent.py:graph set.csv -o run.jsonl",
    ):
        main(command.split())
        assert 'Fields read: input = "Question"; expected = "Label".' in "".join(capsys.readouterr())
