"""Embedding calls, in cases and in builders. The server's own count of requests is the witness."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.embeddings import Embeddings
from model_servers import cases, target
from replaying import QUIET, answers, vector_of

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


@pytest.mark.parametrize("method", ["embed_query", "aembed_query"])
def test_a_vector_comes_back_exactly_by_either_method(run, service, method):
    model = service.embeddings()

    async def later(question):
        return await model.aembed_query(question)

    graphs = {"embed_query": target(lambda question: model.embed_query(question)), "aembed_query": target(later)}
    expected = [[vector_of("question 0")], [vector_of("question 1")]]
    assert answers(run(graphs[method], "record")) == expected
    assert [answers(run(graph)) for graph in graphs.values()] == [expected] * 2
    assert len(service.requests) == 2


def indexing(service, texts, **settings):
    def build():
        with ThreadPoolExecutor(1) as pool:
            vectors = pool.submit(lambda: service.embeddings(**settings).embed_documents(texts)).result()
        return target(lambda _: vectors).graph

    return cf.Target(build, input="question", answer="said")


def test_a_builders_texts_replay_in_any_batch_and_update_pays_for_new_ones(run, service):
    run(indexing(service, ["a", "b"]), "record")
    assert answers(run(indexing(service, ["b", "a", "b"])))[0] == [list(map(vector_of, "bab"))]
    assert answers(run(indexing(service, ["a", "c", "b"]), "update"))[0] == [list(map(vector_of, "acb"))]
    assert [body["input"] for _, body, _ in service.requests] == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("texts", "settings", "place"),
    [(["b"], {}, "arguments.document"), (["a"], {"model": "large"}, "model"), (["a"], {"dimensions": 8}, "settings")],
)
def test_a_builders_miss_stops_the_run_and_says_why(run, service, texts, settings, place):
    run(indexing(service, ["a"]), "record")
    with pytest.raises(cf.EvalError, match=f"(?s)While the graph was built: .*\n  {place}.*--update"):
        run(indexing(service, texts, **settings))
    assert len(service.requests) == 1


def test_a_cases_miss_leaves_it_unmeasured(run, service):
    model = service.embeddings()
    run(target(lambda question: model.embed_query(question)), "record", cases(1))
    first, second = run(target(lambda question: model.embed_query(question))).results
    assert first.passed and "has no embedding of this text" in second.unmeasured and len(service.requests) == 1


class Counting(Embeddings):
    def __init__(self, scale):
        self.scale, self.calls, self.seen = scale, 0, []

    def embed_documents(self, texts):
        self.calls += 1
        self.seen.append(texts)
        return [[self.scale * len(text), 0.1] for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def test_a_class_of_the_users_counts_by_its_settings_and_not_by_its_state(run):
    def graph(model):
        return target(lambda question: model.embed_query(question))

    recorded, fresh = run(graph(Counting(2)), "record"), Counting(2)
    assert answers(run(graph(fresh))) == answers(recorded) == [[[20, 0.1]]] * 2 and fresh.calls == 0
    assert "settings.scale" in run(graph(Counting(3))).results[0].unmeasured


def test_under_a_cassette_of_format_1_they_go_out(run, service, path):
    shutil.copy(Path(__file__).parents[1] / "release/format_1/cassette.json", path)
    model, before = service.embeddings(), path.read_bytes()
    assert run(indexing(service, ["a"])).accuracy == run(target(lambda text: model.embed_query(text))).accuracy == 1
    assert (len(service.requests), path.read_bytes()) == (3, before)
