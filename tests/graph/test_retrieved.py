"""What LangChain's retrievers returned is recorded, stored once, shown, and compared."""

import pytest
from langchain_core.retrievers import BaseRetriever
from model_servers import anything
from small_graphs import answering, chain
from warranty_desk import SHIPPING, WARRANTY, agent, call, pipeline, retriever, scripted

import caseflip as cf

pytestmark = pytest.mark.both_versions

ASKED = [cf.Case("w", "warranty?", "2 years")]


def retrieved(run):
    return [(found.text, found.metadata, found.node) for found in run.results[0].retrieved]


def test_each_document_has_its_text_metadata_and_node(tmp_path):
    run = cf.evaluate(pipeline(retriever(k=2)), ASKED, [anything], out=tmp_path / "run.jsonl")
    assert retrieved(run) == [(WARRANTY, {"page": 1}, "retrieve"), (SHIPPING, {"page": 2}, "retrieve")]
    assert cf.Run.load(tmp_path / "run.jsonl").results == run.results
    assert cf.evaluate(answering(str), ASKED).results[0].retrieved == []


def test_an_async_node_in_a_subgraph_is_heard():
    async def look(state):
        return {"out": (await retriever().ainvoke(state["text"]))[0].page_content}

    target = cf.Target(chain(research=chain(look=look).compile()).compile(), input="text", answer="out")
    assert retrieved(cf.evaluate(target, ASKED)) == [(WARRANTY, {"page": 1}, "research/look")]


@pytest.mark.parametrize("passes_callbacks", [True, False])
def test_what_a_reranker_dropped_is_no_evidence(passes_callbacks):
    class Reranker(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            config = {"callbacks": run_manager.get_child()} if passes_callbacks else None
            return retriever(k=2).invoke(query, config)[1:]

    assert retrieved(cf.evaluate(pipeline(Reranker()), ASKED)) == [(SHIPPING, {"page": 2}, "retrieve")]


def test_a_search_after_a_failed_one_is_heard():
    class Down(BaseRetriever):
        def _get_relevant_documents(self, query):
            raise KeyError("index")

    assert retrieved(cf.evaluate(pipeline(Down().with_fallbacks([retriever()])), ASKED))[0][0] == WARRANTY


def test_a_replayed_tool_keeps_its_documents(tmp_path):
    case = scripted(call("search", query="warranty"), call("search", query="shipping"), "Done.")
    for mode in ("record", "replay"):
        run = cf.evaluate(
            agent(), [case], [anything], cassette=cf.Cassette(tmp_path / "c.json", mode, tools=["search"])
        )
        assert retrieved(run) == [(WARRANTY, {"page": 1}, "tools"), (SHIPPING, {"page": 2}, "tools")]


def test_a_text_is_stored_once_for_the_whole_run(tmp_path):
    text = WARRANTY + " It covers parts and labour." * 20
    cases = [cf.Case(str(number), f"warranty {number}") for number in range(3)]
    run = cf.evaluate(pipeline(retriever(text), "Two years."), cases, [anything], out=tmp_path / "run.jsonl")
    assert (tmp_path / "run.jsonl").read_text().count(WARRANTY) == 1
    loaded = cf.Run.load(tmp_path / "run.jsonl")
    assert loaded.results == run.results and loaded.results[2].retrieved[0].text == text


def test_the_case_view_shows_the_documents_as_text():
    view = cf.evaluate(pipeline(retriever(k=2), "<b>Two</b>"), ASKED).case("w")
    assert all(part in str(view) for part in ("document 1", WARRANTY, "document 2", "page"))
    html = cf.evaluate(pipeline(retriever("<i>warranty</i>"), "Two"), ASKED).case("w")._repr_html_()
    assert "&lt;i&gt;warranty" in html and "<i>warranty" not in html


def test_other_documents_for_the_same_query_are_the_lead():
    searches = retriever(), retriever("The warranty lasts 1 year.", SHIPPING)
    diff = cf.compare(*(cf.evaluate(pipeline(search), ASKED, [cf.scorers.contains()]) for search in searches))
    assert [(cause.node, cause.kind) for cause in diff.causes] == [("retrieve", "retrieved")]
    assert "retrieved other documents for the same query" in str(diff)


def test_the_same_documents_on_other_pages_are_no_lead():
    targets = pipeline(retriever(), "2 years"), pipeline(retriever(SHIPPING, WARRANTY), "99 years")
    diff = cf.compare(*(cf.evaluate(target, ASKED) for target in targets))
    assert diff.newly_broken == ["w"] and "retrieved" not in [cause.kind for cause in diff.causes]
