"""A baseline and a cassette that commit 9fd43ab stored must serve every later release.

`store` wrote the files in baseline/ on that commit. Never write them again, and never edit the agent, the cases or the
scorers here: they stand for a user's code, which an upgrade leaves as it is.
"""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from model_servers import Provider

import caseflip as cf
from caseflip import scorers
from caseflip._replay.store import storage

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:The runs were made on langgraph")]

STORED = Path(__file__).with_name("baseline")
CORPUS = {"doc-refund": "Refunds take seven days.", "doc-parcel": "Parcels take two days.", "doc-fax": "No fax."}
CITATION = r"\[(doc-\w+)\]"
LONGEST = 60


def case(topic, point, tag):
    expected = {
        "answer": f"[doc-{topic}] {CORPUS[f'doc-{topic}']}",
        "contains": [point],
        "matches": point,
        "expected_points": [point],
        "must_cite": [f"doc-{topic}"],
        "path": ["agent", "tools", "agent"],
        "tools": [{"name": "look_up", "arguments": {"topic": topic}}],
    }
    return cf.Case(topic, f"문의: {topic}", expected, reason="Needs the tool.", tags=[tag], extra={"longest": 50})


CASES = cf.EvalSet(
    [case("refund", "seven days", "money"), case("parcel", "two days", "post"), case("fax", "email", "post")],
    name="desk",
    version="1",
)


@tool
def look_up(topic: str) -> str:
    """Look a policy up."""
    return f"[doc-{topic}] {CORPUS[f'doc-{topic}']}"


def respond(body, number):
    first, last = body["messages"][0]["content"], body["messages"][-1]
    if "<rubric>" in str(body["messages"]):
        return json.dumps({"reason": "Read.", "verdict": "fail" if "No fax" in last["content"] else "pass"})
    if last["role"] == "tool":
        return last["content"]
    topic = last["content"].split()[-1]
    return "Soon" if (first, topic) == ("Be quick.", "parcel") else [("look_up", {"topic": topic})]


def desk(server, prompt="Cite your source."):
    # A cassette keeps a digest of an address, and of a value that may be a key.
    settings = {"temperature": 0, "max_tokens": 200, "extra_body": {"docs": "http://127.0.0.1/", "shard_key": "east"}}
    model = server.openai(**settings).bind_tools([look_up])

    def agent(state):
        return {"messages": [model.invoke([SystemMessage(prompt), *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([look_up]))
    builder.add_edge(START, "agent").add_edge("tools", "agent").add_conditional_edges("agent", tools_condition)
    return builder.compile()


class Strict(BaseChatModel):
    """A user's own model class, which a cassette knows by a digest of its code."""

    inner: BaseChatModel
    _llm_type = "strict"

    def _generate(self, messages, stop=None):
        reply = self.inner.invoke([SystemMessage("Be strict."), *messages[-2:]])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def length(result):
    return len(result.answer)


def brief(case, result):
    return cf.Score(length(result), passed=length(result) <= LONGEST, note="characters")


def at_most(case, result, *, calls):
    return result.model_calls <= calls


@dataclass
class Lacks:
    pattern: re.Pattern

    def __call__(self, case, result):
        return not self.pattern.search(result.answer)


def wrapping(scorer):
    return lambda case, result: scorer(case, result)


def every_scorer(server):
    return {
        "exact": scorers.exact,
        "well_formed": scorers.well_formed(),
        "well_formed_endings": scorers.well_formed(endings=".。"),
        "well_formed_list": scorers.well_formed(endings=["days.", "fax."]),
        "contains": scorers.contains(),
        "contains_texts": scorers.contains(["DOC"], ignore_case=True),
        "matches": scorers.matches(),
        "matches_pattern": scorers.matches(r"\w+\.$"),
        "citations": scorers.citations(CORPUS),
        "citations_any": scorers.citations(CORPUS, pattern=CITATION, support="any"),
        "must_cite": scorers.must_cite(),
        "must_cite_pattern": scorers.must_cite(pattern=CITATION),
        "covers_points": scorers.covers_points(),
        "covers_points_any_case": scorers.covers_points(pattern=CITATION, ignore_case=True),
        "path": scorers.path(),
        "tools": scorers.tools(),
        **{f"path_{match}": scorers.path(match=match) for match in ("any_order", "subset", "superset")},
        **{f"tools_{match}": scorers.tools(match=match) for match in ("any_order", "subset", "superset")},
        "judge": scorers.judge(server.openai(model="gpt-judge", temperature=0), "The reply helps."),
        "judge_built": scorers.judge(lambda: server.openai(), "The reply is polite."),
        "judge_own_class": scorers.judge(Strict(inner=server.openai()), "The reply is right."),
        "own_function": brief,
        "own_lambda": lambda case, result: length(result) <= case.extra["longest"],
        "own_partial": partial(at_most, calls=2),
        "own_object": Lacks(re.compile("sorry", re.IGNORECASE)),
        "own_wrapper": wrapping(scorers.tools(match="superset")),
    }


def store(folder):
    with Provider() as server:
        server.respond = respond
        for name, graph in {"old": desk(server), "new": desk(server, "Be quick.")}.items():
            cassette = cf.Cassette(folder / "cassette.json", "update")
            cf.evaluate(graph, CASES, every_scorer(server), out=folder / f"{name}.jsonl", cassette=cassette)


def header(path):
    return json.loads(path.read_bytes().splitlines()[0])


def scores(run):
    return {(one.id, name): (score.value, score.passed) for one in run.results for name, score in one.scores.items()}


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The file of today's run, played from the stored cassette."""
    out, before = tmp_path_factory.mktemp("replayed") / "run.jsonl", (STORED / "cassette.json").read_bytes()
    with Provider() as server:
        cf.evaluate(desk(server), CASES, every_scorer(server), out=out, cassette=cf.Cassette(STORED / "cassette.json"))
    assert server.requests == [] and (STORED / "cassette.json").read_bytes() == before
    return out


def test_a_replay_scores_and_compares_as_the_baseline_did(replayed):
    baseline, today = cf.Run.load(STORED / "old.jsonl"), cf.Run.load(replayed)
    assert [result.unmeasured for result in today.results] == [None] * 3
    assert scores(today) == scores(baseline)
    found = cf.compare(baseline, today)
    assert (sorted(found.still_passing), found.still_failing) == (["parcel", "refund"], ["fax"])
    assert (found.path_changes, found.cost["tokens"]["delta"], found.verdict().status) == ([], 0, "pass")


def test_a_stored_run_that_broke_a_case_fails_against_todays(replayed):
    found = cf.compare(cf.Run.load(replayed), cf.Run.load(STORED / "new.jsonl"))
    assert (found.newly_broken, found.verdict().status) == (["parcel"], "fail")


@pytest.mark.parametrize("part", ["scorers", "set"])
def test_scorers_and_cases_keep_their_identities(replayed, part):
    assert header(replayed)[part] == header(STORED / "old.jsonl")[part]


def test_the_baseline_can_be_scored_again():
    baseline = cf.Run.load(STORED / "old.jsonl")
    with Provider() as server:
        again = cf.rescore(baseline, CASES, every_scorer(server), cassette=cf.Cassette(STORED / "cassette.json"))
    assert (scores(again), server.requests) == (scores(baseline), [])


def released_part(today, released):
    """`today` without the keys that were added since."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: released_part(today[key], released[key]) for key in today if key in released}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(released_part, today, released))
    return today


def requests(folder):
    """Read through the cassette's own reader, since the two formats lay a request out differently."""
    recorded = storage.read(folder / "cassette.json").calls
    return {execution: [call.request.form() for call in calls] for execution, calls in recorded.items()}


@pytest.mark.slow
def test_a_new_recording_stores_the_same_requests_and_digests(tmp_path):
    store(tmp_path)
    assert released_part(requests(tmp_path), requests(STORED)) == requests(STORED)
