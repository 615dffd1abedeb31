"""What the tests of cassettes share."""

import importlib.util
import json

import pytest
from langchain_core.language_models import BaseChatModel
from model_servers import target
from pydantic import BaseModel, Field, field_validator

QUIET = [pytest.mark.filterwarnings("ignore:The first . cases", "ignore:Pydantic serializer")]

VENDORS = ["openai", *(["anthropic"] if importlib.util.find_spec("langchain_anthropic") else [])]
PATIENCE = 60
# A test of a timeout takes the first that gives its healthy part time enough, however busy the machine is.
TIMEOUTS = (0.5, 4, 30)
needs_new_versions = pytest.mark.skipif(
    not hasattr(BaseChatModel, "_iter_v2_events"), reason="these ways of streaming came with later versions"
)


def text(message):
    content = message.content
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def ways(model):
    async def ainvoke(question):
        return text(await model.ainvoke(question))

    async def astream(question):
        return "".join([text(chunk) async for chunk in model.astream(question)])

    return {
        "invoke": lambda question: text(model.invoke(question)),
        "stream": lambda question: "".join(map(text, model.stream(question))),
        "ainvoke": ainvoke,
        "astream": astream,
    }


def asking(model):
    return target(ways(model)["invoke"])


def answers(run):
    return [result.answer for result in run.results]


def stored(path):
    return {id: case["calls"] for id, case in json.loads(path.read_bytes())["cases"].items()}


class Link(BaseModel):
    url: str
    size: int = Field(alias="key")

    @field_validator("size")
    @classmethod
    def doubled(cls, size):
        return 2 * size


def with_tool(**tool):
    return {"tools": [tool]}
