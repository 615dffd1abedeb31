"""A stand-in for a chat model, so that the example needs no key. Like a real one, it knows only what it is sent."""

import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

TOOL_FOR = {"cancel": "cancel_order", "where": "find_order"}


class RuleModel(BaseChatModel):
    """Applies the customer's latest wish to the latest order that the customer named."""

    @property
    def _llm_type(self) -> str:
        return "rules"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=reply_to(messages))])


def reply_to(messages: list[BaseMessage]) -> AIMessage:
    if messages[-1].type == "tool":
        return AIMessage(messages[-1].content)
    if "thank" in messages[-1].content.lower():
        return AIMessage("You are welcome.")
    said = " ".join(message.content.lower() for message in messages if message.type == "human")
    wishes, orders = re.findall("|".join(TOOL_FOR), said), re.findall(r"\d+", said)
    if not wishes:
        return AIMessage("What can I do for you?")
    if not orders:
        return AIMessage("Which order do you mean?")
    call = {"name": TOOL_FOR[wishes[-1]], "args": {"order": orders[-1]}, "id": f"call_{len(messages)}"}
    return AIMessage("", tool_calls=[call])
