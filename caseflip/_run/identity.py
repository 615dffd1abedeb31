"""Telling whether two runs used the same scorer."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from caseflip._base.jsonform import Json, digest, exact_json_form, is_instance
from caseflip._model.mismatch import WEIGHTS
from caseflip._scorers.builtin import Builtin, Scorer
from caseflip._usercode.fitted import weights_digest
from caseflip._usercode.reader import CodeReader

# For each state in which a run left a scorer, the identity that the scorer had going in.
_before_its_run: dict[str, dict[str, Json]] = {}


def identify(scorer: Scorer) -> dict[str, Json]:
    identity = _identify_now(scorer)
    return _before_its_run.get(digest(identity), identity)


def ignore_state_changes(scorers: Mapping[str, Scorer], identities: Mapping[str, Json]) -> None:
    """Whatever a scorer changed in itself while scoring, such as a counter or a memo, is state and not behaviour."""
    for name, scorer in scorers.items():
        if not isinstance(scorer, Builtin):
            _before_its_run.setdefault(digest(_identify_now(scorer)), identities[name])
        elif scorer.inner:
            ignore_state_changes({name: scorer.inner}, {name: identities[name]["inner"]})


def _identify_now(scorer: Scorer) -> dict[str, Json]:
    if isinstance(scorer, Builtin):
        arguments = {name: digest(exact_json_form(value)) for name, value in scorer.arguments.items()}
        return {"builtin": scorer.name, "revision": scorer.revision, "arguments": arguments} | _of_inner(scorer)
    reader = _Reader(scorer)
    if isinstance(scorer, FunctionType):
        body, reads = reader.read_function(scorer)
        identity = {"source": digest(body), "reads": {name: digest(form) for name, form in reads.items()}}
    else:
        identity = {"source": digest(reader.describe(scorer))}
    if weights := weights_digest(reader.closed_objects):
        identity[WEIGHTS] = weights
    return identity | ({"reads_extra": True} if "extra" in reader.names else {})


def _of_inner(scorer: Builtin) -> dict[str, Json]:
    if scorer.inner is None:
        return {}
    inner = identify(scorer.inner)
    return {"inner": inner} | ({"reads_extra": True} if inner.get("reads_extra") else {})


class _Reader(CodeReader):
    """Knows built-in scorers by their arguments, and chat models by their settings."""

    def _describe(self, value: Any) -> Json:
        return _identify_now(value) if isinstance(value, Builtin) else super()._describe(value)

    def _library_object(self, value: Any) -> Json:
        if is_instance(value, "langchain_core.language_models.chat_models", "BaseChatModel"):
            from caseflip._llm.settings import describe

            return describe(value)
        return super()._library_object(value)
