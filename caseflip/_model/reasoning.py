"""Reasoning that a model writes into its reply, in think tags, where its server does not set it apart."""

import re

# One that is never closed ran out of tokens.
_OPENED = re.compile(r"(?:\s*(?:<(think(?:ing)?)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)))+", re.DOTALL)
# Many chat templates put the opening tag into the prompt. A tag in JSON, in code or in a sentence is only mentioned.
_UNOPENED = re.compile(
    r"""(?!\s*[{`])(?:(?!</?think>).)*+(?:(?<![ `"'])</think>|</think>(?= *\n|\s*\{|\s*```|\s*\Z))""", re.DOTALL
)


def after_reasoning(text: str) -> str:
    if "think" not in text and "[THINK]" not in text:
        return text
    found = _OPENED.match(text) or _UNOPENED.match(text)
    return text[found.end() :].lstrip() if found else text
