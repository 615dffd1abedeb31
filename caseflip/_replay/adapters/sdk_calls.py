"""Calls to a model that pass no other adapter, as through a vendor's SDK. The cassette stands in for the server."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, urlsplit

from caseflip._base.jsonform import Json, JsonObject
from caseflip._llm.secrets import Secrets
from caseflip._llm.settings import describe_request
from caseflip._llm.transport.as_langchain import report
from caseflip._llm.transport.outgoing import Answer, Outgoing, StandIn
from caseflip._llm.transport.replies import events_in, failure_in
from caseflip._replay.adapters.inner_calls import InnerCalls
from caseflip._replay.adapters.live_call import LiveCall
from caseflip._replay.context import current
from caseflip._replay.player import Caller, NotRecorded, Player
from caseflip._replay.store.calls import Call, Part, Request
from caseflip._replay.store.clock import Moment
from caseflip._replay.store.failures import error_form
from caseflip._replay.store.responses import body_of, response_form

# The fields of a body that hold what the model is told, in the order in which it reads them. The rest are settings.
_SYSTEM = ("system", "instructions", "systemInstruction")
_TOLD = (*_SYSTEM, "messages", "contents", "input", "prompt", "questions", "documents", "texts", "requests", "content")
_KINDS = {"user": "human", "assistant": "ai", "model": "ai", "developer": "system"}
# The recording is of the last attempt, so the SDK need not wait and ask again.
_FINAL = {"x-should-retry": "false"}


def answer_request(request: Outgoing) -> None:
    """One of the transport's watchers."""
    caller = current.get() or request.context.get(current)
    if isinstance(caller, InnerCalls):
        report(request, caller)
    elif isinstance(caller, Caller) and caller.takes_calls():
        try:
            with caller.own_work():
                _lead(caller, request)
        except NotRecorded as miss:
            # Not raised, since an SDK would take that for a broken connection and try again.
            refusal = json.dumps({"error": {"code": 400, "message": str(miss)}}).encode()
            request.stand_in = StandIn(400, {"content-type": "application/json"}, iter([refusal]))


def _lead(caller: Caller, request: Outgoing) -> None:
    is_readable = request.api and request.readable and isinstance(request.json, dict)
    if is_readable and request.kind == "embedding":
        _embed(caller, request)
    elif is_readable and isinstance(caller, Player):
        _ask(caller, request)
    elif not (caller.rules.pending or request.is_local):
        caller.warnings.add(
            f"This replay let requests go out to {request.host}. A cassette answers only the calls to models that it "
            "can read, and the tools that it names."
        )


def _ask(player: Player, request: Outgoing) -> None:
    # An SDK's retry is the same call: it gets the same recording, or takes the place of the attempt before it.
    earlier = request.notes.get("cassette")
    if isinstance(earlier, Call):
        _play(player, earlier, request)
        return
    secrets, site = _secrets(request), player.sites.here()
    if isinstance(earlier, _LiveRequest):
        player.live_calls.remove(earlier)
        asked = Call(earlier.call.site, earlier.call.request, earlier.call.moment)
    else:
        described, told = _described(request, secrets)
        tools, part = described.pop("tools", None), player.requests.part
        asked = player.asking(site, Request(part(described), tools and part(tools), tuple(map(part, _messages(told)))))
        if not player.holds(asked) and _goes_out_as_before(player, request):
            return
        if recorded := player.find(asked, streaming=True):
            request.notes["cassette"] = recorded
            _play(player, recorded, request)
            return
    live = request.notes["cassette"] = _LiveRequest(player, site, asked, secrets)
    live.leave = request.leave
    request.on_end.append(lambda answer: live.finish(partial(_outcome, request, answer, secrets)))


class _LiveRequest(LiveCall):
    leave: Callable[[], None]

    def cut_short(self) -> None:
        self.leave()


def _outcome(request: Outgoing, answer: Answer, secrets: Secrets) -> JsonObject:
    outcome: JsonObject = {"output": response_form(answer, unfolded=True)} if answer.status else {}
    if error := answer.error or failure_in(request, answer, events_in(answer)):
        outcome |= {"error": error_form(error)} | ({"raised": True} if answer.error else {})
        hidden = secrets.hide_in_error(outcome | {"classes": None}, error)
        hidden["error"]["classes"] = outcome["error"]["classes"]
        return {name: hidden[name] for name in outcome}
    return outcome if answer.whole else outcome | {"cut_short": True}


def _play(player: Player, call: Call, request: Outgoing) -> None:
    """An error of the connection is raised where it came: before any response, or after what had arrived."""
    ending: Callable[[], Exception] | None = None
    if "raised" in call.outcome:
        ending = partial(player.error_of, call, player)
    elif "cut_short" in call.outcome:
        ending = partial(player.miss_of_the_rest, call.site)
    if ending and "output" not in call.outcome:
        request.stand_in = ending()
    else:
        request.stand_in = _stand_in(call.outcome["output"], ending)


def _stand_in(form: JsonObject, ending: Callable[[], Exception] | None = None) -> StandIn:
    def chunks(body: bytes) -> Iterator[bytes]:
        yield body
        if ending:
            raise ending()

    return StandIn(form["status"], {"content-type": form["content_type"]} | _FINAL, chunks(body_of(form)))


def _embed(caller: Caller, request: Outgoing) -> None:
    """Kept with the vectors, which serve every case and the code that builds the graph."""
    described, told = _described(request, _secrets(request))
    texts = Part(told)
    asked = Call({}, Request(Part(described), arguments=texts), Moment.now() if texts.has_stamps else None)
    if recorded := caller.vectors.find(asked):
        request.stand_in = _stand_in(recorded.outcome["output"])
    elif caller.vectors.pending:
        request.on_end.append(partial(_keep_vectors, caller, asked, request))
    elif not _goes_out_as_before(caller, request):
        raise caller.miss(caller.site(), f"has no embedding of this text.\n{caller.vectors.why_missed(asked)}")


def _keep_vectors(caller: Caller, asked: Call, request: Outgoing, answer: Answer) -> None:
    with suppress(NotRecorded), caller.own_work():
        if answer.whole and not failure_in(request, answer, events_in(answer)):
            asked.outcome = {"output": response_form(answer, unfolded=False)}
            caller.vectors.add([asked])


def _goes_out_as_before(caller: Caller, request: Outgoing) -> bool:
    if goes_out := caller.rules.predates_sdk_calls and not caller.rules.pending:
        caller.warnings.add(
            f"{caller.rules.cassette} is from a release that recorded no call through a vendor's SDK, so this replay "
            f'sent such calls to {request.host}. Record them with mode="update", or --update.'
        )
    return goes_out


def _secrets(request: Outgoing) -> Secrets:
    settings = {name: value for name, value in request.json.items() if name not in _TOLD}
    return Secrets({"headers": dict(request.headers), "query": dict(parse_qsl(urlsplit(request.url).query))}, settings)


def _described(request: Outgoing, secrets: Secrets) -> tuple[JsonObject, JsonObject]:
    """Whom it asks and how, and what it tells. The host is no part of either."""
    settings = {name: value for name, value in request.json.items() if name not in _TOLD}
    told = {name: request.json[name] for name in _TOLD if name in request.json}
    described = {"sdk": request.operation, "model": request.model} | describe_request(settings, request.headers)
    return secrets.hide(described), secrets.hide(told)


def _messages(told: JsonObject) -> Iterator[JsonObject]:
    """In the form of a chat model's, so that each is stored once and a miss names the one that differs."""
    for field, held in told.items():
        if field in ("messages", "contents", "input") and isinstance(held, list):
            yield from map(_message, held)
        else:
            yield {"type": "system" if field in _SYSTEM else field, "content": held}


def _message(item: Json) -> JsonObject:
    fields = item if isinstance(item, dict) else {"content": item}
    role = str(fields.get("role"))
    return {"type": _KINDS.get(role, role), "content": None} | fields
