"""Models of the user's own, caches and rate limiters under a cassette."""

from typing import ClassVar

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_openai import ChatOpenAI
from model_servers import anything, cases, target
from replaying import QUIET, answers, asking, stored, text, ways

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


def test_a_class_defined_inside_a_node_that_calls_super(round_trip, run, server, path):
    def graph(manner):
        def ask(question):
            class Mannered(ChatOpenAI):
                def _generate(self, messages, *rest, **options):
                    return super()._generate([SystemMessage(manner), *messages], *rest, **options)

            return text(server.openai(kind=Mannered).invoke(question))

        return target(ask)

    round_trip(graph("Be polite."))
    assert [len(calls) for calls in stored(path).values()] == [1, 1]
    assert "\n  code" in run(graph("Be rude.")).results[0].unmeasured


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    preface: str = "Think first."
    _llm_type: ClassVar[str] = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        draft = self.inner.invoke([SystemMessage(self.preface), *messages])
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(draft.content))])


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_model_that_wraps_a_model(round_trip, run, server, way):
    def graph(inner=None, **fields):
        return target(ways(Wrapper(inner=inner or server.openai(), **fields))[way])

    plain = cf.evaluate(graph(), cases(), anything)
    server.requests.clear()
    assert round_trip(graph()).results == plain.results
    assert "settings.preface" in run(graph(preface="Guess.")).results[0].unmeasured
    assert "settings.inner.model" in run(graph(server.openai(model="larger"))).results[0].unmeasured


@pytest.mark.slow
@pytest.mark.parametrize("edit", [("brief", "kind"), ("-3", "-5"), ("Rules.", "Laws."), ("Hi.", "Yo.")])
def test_an_edit_to_the_prompt_inside_a_model_class_is_a_miss(round_trip, run, server, edit):
    source = """
import typing

GREETING = "Hi."

class Trimming(Wrapper):
    RULES: typing.ClassVar[str] = "Rules."

    def _generate(self, messages, stop=None):
        reply = self.inner.invoke([("system", "Be brief."), self.RULES, GREETING, *messages[-3:]])
        return ChatResult(generations=[ChatGeneration(message=reply)])
"""

    def graph(source):
        exec(source, namespace := dict(globals()))
        return asking(namespace["Trimming"](inner=server.openai()))

    round_trip(graph(source))
    assert run(graph(source.replace("reply", "answer"))).accuracy == 1
    assert "\n  code" in run(graph(source.replace(*edit))).results[0].unmeasured


def test_the_llm_cache_is_neither_read_nor_written(round_trip, server):
    model = server.openai(cache=InMemoryCache())
    cached = model.invoke("question 0").content
    assert round_trip(asking(model)).results[0].answer == ["reply number 2 to question 0"]
    assert model.invoke("question 0").content == cached
    assert model.invoke("question 1").content == "reply number 4 to question 1"


class Turnstile(BaseRateLimiter):
    passed = 0

    def acquire(self, *, blocking=True):
        self.passed += 1

    async def aacquire(self, *, blocking=True):
        self.passed += 1


@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_only_calls_that_go_out_wait_for_the_rate_limiter(round_trip, run, server, way):
    limiter = Turnstile()
    graph = target(ways(server.openai(rate_limiter=limiter))[way])
    round_trip(graph)
    run(graph, "update", cases(3))
    assert limiter.passed == len(server.requests) == 3


def test_a_scripted_model_plays_todays_script(run, path):
    for mode, reply in (("record", "old"), ("replay", "new")):
        scripted = [cf.Case("q", "hello", extra={"script": [reply]})]
        assert answers(run(asking(cf.ScriptedModel()), mode, scripted)) == [[reply]]
    assert stored(path) == {}
