"""What a model's server sent over HTTP, to and from its stored form. Of the headers, only the content type is kept."""

import base64
import json
from contextlib import suppress

from caseflip._base.jsonform import JsonObject
from caseflip._llm.transport.outgoing import Answer


def response_form(answer: Answer, unfolded: bool) -> JsonObject:
    """A reply that is `unfolded` can be read in a diff. A vector would take a line for each number."""
    form = {"status": answer.status, "content_type": answer.content_type}
    if unfolded and answer.whole:
        with suppress(ValueError):
            return form | {"json": json.loads(answer.body)}
    try:
        return form | {"text": answer.body.decode()}
    except UnicodeDecodeError:
        return form | {"base64": base64.b64encode(answer.body).decode()}


def body_of(form: JsonObject) -> bytes:
    if "base64" in form:
        return base64.b64decode(form["base64"])
    text: str = json.dumps(form["json"]) if "json" in form else form["text"]
    return text.encode()
