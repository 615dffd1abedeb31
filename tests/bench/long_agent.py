"""A create_agent whose model calls a tool 30 times in a row. Each result is 20 KB of JSON text, and no two are alike.

The model and the tool do next to no work, so that the harness's share is as large as it can be.
"""

import json

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

import caseflip as cf

STEPS = 30
RESULT_BYTES = 20_000
ANSWER = "I have read every page."

_ROWS = json.dumps([{"row": row, "text": "A line of the manual, with its words."} for row in range(400)])


@tool
def read_page(book: str, page: int) -> str:
    """Read one page of a book."""
    return f"{book}, page {page}: {_ROWS}"[:RESULT_BYTES]


_SCHEMAS = [convert_to_openai_tool(read_page)]


class Reader(BaseChatModel):
    @property
    def _llm_type(self):
        return "reader"

    def bind_tools(self, tools, **options):
        return self.bind(tools=_SCHEMAS)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        page = len(messages) // 2
        call = {"name": "read_page", "args": {"book": messages[1].content, "page": page}, "id": f"call_{page}"}
        usage = {"input_tokens": 5000 * page, "output_tokens": 20, "total_tokens": 5000 * page + 20}
        said = {"content": "", "tool_calls": [call]} if page <= STEPS else {"content": ANSWER}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**said, usage_metadata=usage))])


def graph():
    return create_agent(Reader(), [read_page], system_prompt="Read the whole book, one page at a time. " * 50)


def cases(count):
    return cf.EvalSet([cf.Case(f"b{number}", f"book {number}", ANSWER) for number in range(count)])
