"""How every judge asks its model and reads the reply."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from caseflip._base.jsonform import Json, JsonObject, exact_json_form
from caseflip._base.text import as_text, one_line
from caseflip._model.active import active_case
from caseflip._model.messages import reply_text
from caseflip._scorers.builtin import Unmeasured
from caseflip._scorers.pictures import Pictures

_T = TypeVar("_T")

_AGAIN = (
    "That reply could not be read. Reply with the one JSON object that the instructions ask for, and nothing else. "
    "Escape each double quote and backslash inside its texts."
)
# Any other prose may qualify the object, or quote it.
_LEAD_IN = re.compile(
    r"\Ahere( is|'s) (my|the) (json|verdict|evaluation|assessment|judge?ment)( object)?:\s*", re.IGNORECASE
)
_FENCED = re.compile(r"\A```(?:json)?(.*)```\Z", re.DOTALL | re.IGNORECASE)
_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(')?""")


class Judge:
    """`source` is a chat model, or a function that builds one. `holder` names the scorer in errors."""

    def __init__(self, source: Any, holder: str) -> None:
        from caseflip._llm.portable import PortableModel

        self._model = PortableModel(source, holder)
        self.description = self._model.description

    def ask(
        self,
        instructions: str,
        shown: JsonObject,
        pictures: Pictures,
        read: Callable[[JsonObject], _T | None],
        wanted: str,
    ) -> _T:
        """What `read` finds in the reply's object. Where it finds None, the model is asked once more for `wanted`."""
        shown = pictures.taken_from(shown)
        question = json.dumps(shown, ensure_ascii=False, indent=1)
        messages: list[Any] = [("system", instructions), ("human", pictures.after(question))]
        for _ in range(2):
            form = exact_json_form(self._model.invoke(messages))
            reply = as_text(form) if (text := reply_text(form)) is None else text
            fields = _sole_object(reply)
            if fields and not _is_quoted(fields, shown) and (found := read(fields)) is not None:
                return found
            # Providers refuse an empty message.
            messages = [*messages, ("ai", reply.strip() or "(no reply)"), ("human", _AGAIN)]
        raise unusable(f'asked twice, its reply holds no {wanted}: "{one_line(reply, 200)}"')


def unusable(why: str) -> Unmeasured:
    active = active_case.get()
    advice = '\nThe cassette keeps this reply. To ask again, rescore with mode="record", or --record.'
    return Unmeasured(why + (advice if active and active.has_cassette else ""))


def reason_in(fields: JsonObject) -> str:
    return as_text(fields.get("reason") or "")


def noted(note: str, left_out: Iterable[str]) -> str:
    unseen = "; ".join(dict.fromkeys(left_out))
    return f"{note} (The judge did not see {unseen}.)".lstrip() if unseen else note


def _sole_object(reply: str) -> JsonObject:
    """Empty unless the whole reply is one object. An object found inside other text may be anyone's."""
    text = _FENCED.sub(r"\1", _LEAD_IN.sub("", reply.strip()))
    # A backslash that starts no escape of JSON's, as in LaTeX or a Windows path, stands for itself.
    text = _ESCAPE.sub(lambda found: found[1] or found[2] or r"\\", text)
    try:
        found = json.loads(text, strict=False, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    fields = {name.lower(): value for name, value in pairs}
    return fields if len(fields) == len(pairs) else {}


def _is_quoted(fields: JsonObject, shown: JsonObject) -> bool:
    """Whether every field stands in what the judge was shown, in any order, spacing or quoting."""
    letters = _letters(" ".join(map(as_text, shown.values())))
    return all(_letters(name + as_text(value)) in letters for name, value in fields.items())


def _letters(text: str) -> str:
    return re.sub(r"\\[nrt]|[\W_]", "", text).casefold()
