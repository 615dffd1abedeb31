"""Which requests are calls to a model. The path and the body decide, since any host may imitate a vendor."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from caseflip._base.jsonform import Json


class Api(NamedTuple):
    name: str
    path: re.Pattern[str]
    # Where the team's own service could have such a path too, the body must name a model and hold one of these.
    fields: tuple[str, ...] = ()
    kind: str = "model"
    billed: bool = True


_GEMINI = r"/(?:models|tunedModels|endpoints)/[^/]+:"
# The first that fits is taken.
_APIS = (
    Api("chat", re.compile(r"/chat/completions$")),
    Api("completions", re.compile(r"/completions$"), ("prompt",)),
    Api("responses", re.compile(r"/responses(/compact)?$"), ("input", "prompt", "previous_response_id")),
    Api("decisions", re.compile(r"/decisions$"), ("questions",)),
    Api("messages", re.compile(r"/messages$"), ("messages",)),
    Api("messages", re.compile(r"/anthropic/models/(?!count-tokens)[^/]+:(raw|streamRaw)Predict$")),
    Api("content", re.compile(_GEMINI + r"(generate|streamGenerate)Content$")),
    Api("interactions", re.compile(r"/interactions$"), ("input",)),
    Api("ollama", re.compile(r"/api/(chat|generate)$"), ("messages", "prompt")),
    Api("bedrock", re.compile(r"/model/.+/(converse|invoke)(-stream|-with-response-stream)?$")),
    Api("embeddings", re.compile(r"/embed(dings)?$"), ("input", "prompt", "texts"), "embedding"),
    Api("embeddings", re.compile(_GEMINI + r"(embedContent|batchEmbedContents)$"), kind="embedding"),
    Api("embeddings", re.compile(r"/models/[^/]*embedding[^/]*:predict$"), kind="embedding"),
    Api("rerank", re.compile(r"/rerank$"), ("documents",)),
    Api("media", re.compile(r"/(images/(generations|edits)|audio/(speech|transcriptions|translations))$")),
    Api("counting", re.compile(r"/messages/count_tokens$|/responses/input_tokens$|:countTokens$"), billed=False),
    Api("moderations", re.compile(r"/v1/moderations$"), billed=False),
)
_MODEL_IN_PATH = re.compile(r"/(?:deployments/([^/]+)/|(?:models|tunedModels|endpoints)/([^/]+):\w+$|model/(.+)/)")
# On every request of the openai, anthropic and groq SDKs. With a stored prompt, theirs name no model.
_OF_A_VENDORS_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic|Groq)\w*/")


def api_of(path: str, body: Json, user_agent: str) -> Api | None:
    """For a POST."""
    fields = body if isinstance(body, dict) else {}
    names_a_model = isinstance(fields.get("model"), str) or _OF_A_VENDORS_SDK.match(user_agent)
    for api in _APIS:
        if api.path.search(path) and (not api.fields or (names_a_model and not fields.keys().isdisjoint(api.fields))):
            return api
    return None


def model_of(path: str, body: Json) -> str | None:
    """The model that is asked for."""
    if isinstance(body, dict) and isinstance(named := body.get("model"), str) and named:
        return named.removeprefix("models/")
    found = _MODEL_IN_PATH.search(path)
    return unquote(found[found.lastindex or 0]) if found else None
