"""A stand-in for a chat model, so that the example needs no key.

Like a real model, it follows its prompt, varies its words, and sometimes slips. Its dice are seeded, so that you see
the same output as the tutorial does.
"""

import json
import random
import re
from collections import Counter

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

SEED = 1
times_asked: Counter[str] = Counter()


class StandIn(BaseChatModel):
    slips: float = 0.1  # the share of its answers that are wrong
    thinking: int = 0  # tokens that each call adds to its bill

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        reply = reply_to(messages, self.slips)
        read = sum(len(message.content.split()) for message in messages)
        written = len(reply.content.split()) + self.thinking
        reply.usage_metadata = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return ChatResult(generations=[ChatGeneration(message=reply)])


def reply_to(messages: list[BaseMessage], slips: float) -> AIMessage:
    rules, last = messages[0].content.partition("\n")[2], messages[-1]
    said = " ".join(message.content for message in messages if message.type == "human")
    times_asked[rules + said] += 1
    dice = random.Random(f"{SEED} {rules} {said} {times_asked[rules + said]}")
    opening = dice.choice(["Certainly.", "Of course.", "Thank you."])
    if not (number := re.search(r"\d+", said)):
        return AIMessage(f"{opening} What is the order number?")
    if last.type == "human":
        return calling("find_order", order=number[0])
    if last.name == "find_order" and "refund" in said:
        currency = "EUR" if "in euros" in rules else json.loads(last.content)["currency"]
        return calling("refund_quote", order=number[0], currency=currency)
    if dice.random() < slips:
        return AIMessage("I am not sure. Please call us.")
    if last.name == "refund_quote":
        return AIMessage(f"{opening} You will get {last.content} back.")
    return AIMessage(f"{opening} Your order is {json.loads(last.content)['status']}.")


def calling(tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": f"call_{tool}"}])
