"""One case, side by side."""

import io
import sys

import pytest
import shown_chats
import shown_runs
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from shown_runs import chain, echo, run

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._report import case_of
from caseflip._report.case.alignment import links
from caseflip._report.case.entries import Entry, said
from caseflip._report.case.marks import lines_of


def told(view):
    return [(row.entry.heading, *(text for _, text in row.entry.fields)) for row in view.rows]


def marked(entry, other):
    return [span.text for line in lines_of(entry, other)[0] for span in line.spans if span.look == "marked"]


def talking(*nodes):
    graph = StateGraph(MessagesState)
    for number, node in enumerate(nodes):
        graph.add_node(f"n{number}", node).add_edge(f"n{number - 1}" if number else START, f"n{number}")
    return graph.compile()


def test_it_reads_as_a_conversation():
    assert told(shown_chats.shop().old.case("refund-a1")) == [
        ("User", "I want a refund for A1."),
        ("Model", "Let me look that up."),
        ("Calls find_order", "A1"),
        ("find_order returns", "A1", "20", "[{name: kettle, count: 1}]"),
        ("Calls refund_quote", "A1", "USD"),
        ("refund_quote returns", "20 USD"),
        ("Model", "You will get 20 USD back."),
    ]


def test_the_argument_is_marked_past_a_rewording_a_renamed_node_and_an_added_step():
    view = shown_chats.shop(reworded=True, node="agent", guard=lambda state: {}).case("refund-a1")
    assert [row.same for row in view.rows] == [True, False, False, True, True, False, False, False]
    first = view.rows[view.first]
    assert first.entry.heading == "Calls refund_quote"
    assert (marked(first.old, first.new), marked(first.new, first.old)) == (["USD"], ["EUR"])
    after_the_flag = str(view).partition("The first difference that matters")[2].splitlines()
    assert after_the_flag[3].split() == ["!", "currency:", "«USD»", "|", "currency:", "«EUR»"]


def test_the_ending_has_each_note_the_path_and_the_cost():
    def polite(case, result):
        return cf.Score(0.25, passed=False, note="No greeting.")

    shown = str(cf.evaluate(shown_chats.clerk(), shown_chats.CASES, [polite]).case("where-c3"))
    # gpt-4o costs $2.50 and $10 for a million tokens in and out.
    for part in ["polite: fail (0.25): No greeting.", "model → tools → model", "2,100 tokens, $0.00600, 2 model calls"]:
        assert part in shown


def test_a_message_that_is_handed_on_is_told_once_and_one_said_twice_is_told_twice():
    def hands_on(state):
        return {"messages": [*state["messages"], AIMessage("b")]}

    def says(state):
        return {"messages": [AIMessage("a")]}

    graph = talking(says, says, hands_on, talking(lambda state: {"messages": ("ai", "c")}))
    assert [text for _, text in told(cf.evaluate(graph, [cf.Case("c", "q", "")]).case("c"))] == list("qaabc")


def test_a_tool_that_a_node_calls_itself_is_shown():
    graph = echo(lambda text: shown_chats.refund_quote.invoke({"order": text, "currency": "USD"}))
    assert ("Calls refund_quote", "A1", "USD") in told(run(graph, [cf.Case("c", "A1", "")]).case("c"))


def test_equal_stretches_fold_and_a_difference_deep_in_a_long_text_shows():
    def version(word):
        steps = {f"n{number}": lambda state, number=number: {"notes": [number]} for number in range(9)}
        last = {"last": lambda state: {"label": "x " * 2_000 + word + " y" * 2_000}}
        return run(chain(**steps, **last), [cf.Case("c", "q", "")], word)

    shown = str(cf.compare(version("before"), version("after")).case("c"))
    assert "… 9 equal entries …" in shown and "«before»" in shown and "«after»" in shown and len(shown) < 8_000


def test_each_repeat_can_be_chosen():
    diff = cf.compare(shown_runs.scripted("aab"), shown_runs.scripted("cad"))

    def answers(repeat):
        return [side.fields[0][1] for side in case_of(inner(diff), "c", repeat).facts[1][:2]]

    assert [answers(repeat) for repeat in (None, 2, (2, 1))] == [["a", "c"], ["b", "d"], ["b", "a"]]
    assert "new: repeats 0, 2 failed" in str(case_of(inner(diff), "c"))
    with pytest.raises(cf.EvalError, match='"old" has no repeat 3 of the case "c". Its repeats are: 0, 1, 2'):
        case_of(inner(diff), "c", 3)


def test_other_wording_matters_only_where_a_case_does_not_pass():
    def saying(words):
        graph = talking(lambda state: {"messages": [AIMessage(words)]})
        return cf.evaluate(graph, [cf.Case("c", "Where is it?", "shelf 4")], [cf.scorers.contains()])

    old = saying("It is on shelf 4.")
    assert cf.compare(old, saying("Try shelf 4!")).case("c").first is None
    assert cf.compare(old, saying("Try shelf 5!")).case("c").first == 1


def test_every_outcome_opens_and_a_slip_is_explained():
    diff = shown_runs.every_outcome()
    for outcome in ["newly_fixed", "flaky", "added", "retired", "missing", "changed", "unmeasured"]:
        view = case_of(inner(diff), outcome)
        assert str(view).startswith(outcome.replace("_", " ").capitalize()) and outcome in view._repr_html_()
    with pytest.raises(cf.EvalError, match='Neither run has the case "flakey". Did you mean "flaky"'):
        case_of(inner(diff), "flakey")
    with pytest.raises(cf.EvalError, match="is retired"):
        diff.new.case("retired")


def test_values_that_would_look_alike_differ():
    for old, new in [(1, "1"), ("a b", "a\u200b b"), ([], "[]"), ("a", "a ")]:
        diff = cf.compare(*(run(echo(lambda _, it=it: it), [cf.Case("c", "q", old)]) for it in (old, new)))
        assert case_of(inner(diff), "c").first == 1


def test_columns_line_up_and_nothing_acts_on_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "61")
    golden = shown_runs.golden()
    lines = [line for line in str(case_of(inner(golden), golden.newly_broken[0])).splitlines() if line.startswith("!")]
    # In EUC-KR a Korean syllable has two bytes, as it has two columns.
    assert {len(line.partition("|")[0].replace("→", ">").encode("euc-kr", "replace")) for line in lines} == {31}
    diff = shown_runs.awkward()
    assert not set("".join(str(case_of(inner(diff), id)) for id in shown_runs.AWKWARD)) & set("\0\a\x1b\ud800")


def test_a_cp1252_console_prints_a_case_and_a_comparison(monkeypatch):
    diff = shown_runs.golden()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True))
    print(diff, case_of(inner(diff), diff.newly_broken[0]))
    printed = sys.stdout.buffer.getvalue().decode("cp1252")
    assert printed.startswith("FAIL: v1 -> v2") and r"«\ud658\ubd88»" in printed


ENTRIES = st.lists(
    st.builds(
        Entry, st.sampled_from(["model", "call", "step"]), st.sampled_from("ab"), st.sampled_from("xyz").map(said)
    ),
    max_size=8,
)


@pytest.mark.slow
@given(ENTRIES, ENTRIES, st.sampled_from([90_000, 4]))
def test_an_alignment_holds_each_entry_once_and_in_order(old, new, most_weighed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("caseflip._report.case.alignment._MOST_WEIGHED", most_weighed)
        found = links(old, new)
    for side, entries in enumerate((old, new)):
        assert [link[side] for link in found if link[side] is not None] == list(range(len(entries)))


@given(st.text("ab \n退.", max_size=30), st.text("ab \n退.", max_size=30))
def test_marking_loses_no_character(text, other):
    (line,), _ = lines_of(Entry("model", fields=said(text)), Entry("model", fields=said(other)))
    assert "".join(span.text for span in line.spans) == text
