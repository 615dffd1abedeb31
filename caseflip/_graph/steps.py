"""Writing the tree of node calls into a result: its steps, tool calls and usage."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from caseflip._base.jsonform import Json, copied, json_form
from caseflip._graph.calls import NodeCall
from caseflip._graph.meter import ModelCall, usage_by_model, usage_of
from caseflip._graph.model_setups import ModelSetups
from caseflip._graph.retrievals import retrievals
from caseflip._graph.tool_log import ToolLog, ToolRun
from caseflip._model.draft import Draft
from caseflip._model.events import LoggedPause, Retrieval, Stop, ToolCall
from caseflip._model.messages import messages_in
from caseflip._model.step import END, RETURNED, START, stored_bills
from caseflip._model.stored import StoredStep, StoredToolCall, Watched


class StepWriter:
    """For a case whose ending the draft already holds."""

    _log: ToolLog | None = None
    _setups: ModelSetups | None = None
    _fanned_out = _any_error = _caught_beside_others = False

    def __init__(self, root: NodeCall, draft: Draft) -> None:
        self._root = root
        self._draft = draft
        self._steps: list[NodeCall] = []
        self._models: list[ModelCall] = []
        self._tools: list[StoredToolCall] = []
        self._retrievals: list[Retrieval] = []
        self._stops: list[Stop] = []
        self.watched: Watched = {}
        self.tool_calls_by_turn = [0] * (root.turn + 1)
        # Those of providers' clients that nodes and tools used directly.
        self.outages: list[str] = []

    def write(self, pauses: Sequence[tuple[LoggedPause, NodeCall | None]]) -> None:
        draft, root = self._draft, self._root
        self._add_children(root, "", 0)
        if root.models:
            self._add_models(root, "", None)
        if root.tools:
            self._add_tools(root, "", None)
        if root.searches:
            self._add_searches(root, "", None)
        draft.set_watched(self.watched, self._retrievals)
        if self._log:
            draft.set_tools(self._tools, list(self._log.uses()))
        if self._setups:
            draft.set_models(usage_of(self._models), self._setups.found, self._stops)
        if pauses:
            draft.set_pauses(self._placed(pauses))
        if self._caught_beside_others or (self._fanned_out and self._any_error and draft.result.status != "ok"):
            # How far the other branches had come when one failed is down to timing.
            draft.mark_unsteady()

    def _placed(self, pauses: Sequence[tuple[LoggedPause, NodeCall | None]]) -> Iterator[LoggedPause]:
        """A static pause has no asker. It stands at each call of its node in turn."""
        static: Counter[tuple[str, int]] = Counter()
        for pause, asker in pauses:
            if asker is None:
                where = pause.node, pause.turn
                calls = [call for call in self._steps if (call.path, call.turn) == where]
                asker = next(iter(calls[static[where] :]), None)
                static[where] += 1
            yield replace(pause, step=self._steps.index(asker) if asker in self._steps else None)

    def _add_children(self, parent: NodeCall, prefix: str, depth: int) -> None:
        superstep, last, fanned_out, failed = 0, None, False, False
        # Taken apart as it is read, so that no cycle is left for the collector to find.
        calls, parent.children = sorted(parent.children, key=NodeCall.place), []
        for number, call in enumerate(calls):
            is_call = call.name != START
            if is_call:
                moment = call.turn, call.invocation.order, call.step, call.handles is None
                if moment == last:
                    fanned_out = True
                else:
                    superstep, last = superstep + 1, moment
            if call.raised is not None:
                self._any_error = True
                failed |= not call.is_task
            inferred = bool(call.structure and call.structure.silent_routes) and self._infer_route(calls, number)
            if is_call or call.route or call.models or call.tools or call.searches or call.error:
                self._add(call, prefix, depth, superstep, inferred)
            if call.children:
                self._add_children(call, f"{prefix}{call.name}/", depth + 1)
        if self._any_error:
            fanned_out = fanned_out or any(map(_fans_out, calls))
            self._fanned_out |= fanned_out
            # A subgraph's error ends that subgraph even when the node around it carries on.
            self._caught_beside_others |= depth > 0 and fanned_out and failed

    def _infer_route(self, calls: list[NodeCall], number: int) -> bool:
        """create_agent's routers fire no callback. The next superstep shows where they led."""
        call = calls[number]
        ends = call.structure.silent_routes.get(call.name) if call.structure else None
        if not ends or call.route or call.wrote is None:
            return False
        following = _next_superstep(calls, number)
        call.route = tuple(filter(ends.__contains__, following))
        if not following and END in ends and self._graph_ended(call):
            call.route = (END,)
        return bool(call.route)

    def _graph_ended(self, call: NodeCall) -> bool:
        if call.parent is None or call.parent is self._root:
            return call.turn < self._root.turn or self._draft.result.status == "ok"
        return call.parent.wrote is not None and not call.parent.handed_over

    def _add(self, call: NodeCall, prefix: str, depth: int, superstep: int, route_inferred: bool) -> None:
        node = prefix + call.name
        step: StoredStep = {"node": node, "superstep": superstep}
        if depth:
            step["depth"] = depth
        if call.turn:
            step["turn"] = call.turn
        if call.is_task:
            step["asked"] = list(call.index)
        if call.attempts != 1:
            step["attempts"] = call.attempts
        if call.wrote:
            step["wrote"] = _state_writes(call, call.wrote)
        if call.route:
            step["route"] = sorted([prefix + node for node in call.route] if prefix else call.route)
            if route_inferred:
                step["inferred"] = True
        if call.error:
            step["error"] = call.error
        elif call.wrote is None and call.name != START:
            step["cut_short"] = True
        if call.models or call.tools or call.answers or call.searches or call.outage:
            self._add_work(call, step)
        self._draft.add_step(step, call.microseconds)
        self._steps.append(call)

    def _add_work(self, call: NodeCall, step: StoredStep) -> None:
        node, number = step["node"], len(self._steps)
        if call.models:
            self._add_models(call, node, number)
            usages = usage_by_model(call.models)
            step["models"] = {name: usage.stored() for name, usage in usages.items()}
            if bills := stored_bills(usages):
                step["bills"] = bills
        if call.searches:
            self._add_searches(call, node, number)
        if call.outage:
            self.outages.append(call.outage)
        if (call.tools or call.answers) and (count := self._add_tools(call, node, number)):
            step["tool_calls"] = count

    def _add_models(self, call: NodeCall, node: str, step: int | None) -> None:
        self._models += call.models
        self._setups = self._setups or ModelSetups()
        for model in call.models:
            if model.by_sdk != "embedding":
                self._setups.add(node, model)
            if model.by_sdk:
                self.watched["sdk_calls"] = self.watched.get("sdk_calls", 0) + 1
            if model.stop:
                self._stops.append(replace(model.stop, model=model.model, node=node, turn=call.turn, step=step))

    def _add_searches(self, call: NodeCall, node: str, step: int | None) -> None:
        self._retrievals += retrievals(call.searches, _in_requested_order(call), call.thread, node, step, call.turn)

    def _add_tools(self, call: NodeCall, node: str, step: int | None) -> int:
        runs = _in_requested_order(call)
        for run in runs:
            self._tools.append({"name": run.name, "arguments": run.arguments})
            if run.remote:
                self.watched.setdefault("remote_tools", []).append(run.name)
            if run.outage and not _was_overcome(run, runs):
                self.outages.append(run.outage)
        self.tool_calls_by_turn[call.turn] += len(runs)
        log = self._log = self._log or ToolLog()
        log.add_step(node, step, call.turn, runs if len(runs) == len(call.tools) else call.tools)
        if call.answers:
            log.add_answers(call.answers, call.within, _gives_structured_response(call))
        return len(runs)


def path_and_tools(calls: list[NodeCall], prefix: str = "") -> tuple[list[str], list[ToolCall]]:
    """As a result will give them, for a case that is still under way."""
    path, tools = [], []
    for call in sorted(calls, key=NodeCall.place):
        inner_path, inner_tools = path_and_tools(call.children, f"{prefix}{call.name}/")
        path += [prefix + call.name] * (call.name != START) + inner_path
        tools += [ToolCall(run.name, copied(run.arguments)) for run in _in_requested_order(call)] + inner_tools
    return path, tools


def _next_superstep(calls: list[NodeCall], number: int) -> list[str]:
    call, names = calls[number], []
    for place in range(number + 1, len(calls)):
        later = calls[place]
        if later.turn != call.turn or later.step - call.step not in (0, 1):
            break
        if later.step > call.step and later.handles is None and later.name != START:
            names.append(later.name)
    return names


def _gives_structured_response(call: NodeCall) -> bool:
    """create_agent asks for one as a tool call, and its model node answers that call itself."""
    keys = call.structure.state_keys if call.structure else None
    return call.name == "model" and "structured_response" in (keys or ())


def _was_overcome(run: ToolRun, runs: list[ToolRun]) -> bool:
    return any((other.name, other.arguments, other.status) == (run.name, run.arguments, "ok") for other in runs)


def _fans_out(call: NodeCall) -> bool:
    structure = call.invocation.structure
    following = (*call.route, *(structure.fixed_edges.get(call.name, ()) if structure else ()))
    return call.is_task or len(following) - following.count(END) > 1


def _state_writes(call: NodeCall, returned: dict[str, Json]) -> dict[str, Json]:
    """LangGraph drops the keys that a node returns and the state does not have."""
    known = call.structure.state_keys if call.structure else None
    if known is None or known.issuperset(returned):
        return returned
    return {key: value for key, value in returned.items() if key in known or key == RETURNED}


def _in_requested_order(call: NodeCall) -> list[ToolRun]:
    """A tool node starts its tools in threads, so only the model's request has an order that holds."""
    runs = call.runs()
    if len(runs) < 2:
        return runs
    held = (
        call.inputs.get("messages") if isinstance(call.inputs, dict) else getattr(call.inputs, "messages", call.inputs)
    )
    messages = messages_in(json_form(held[-1:])) if isinstance(held, list) else []
    ordered = []
    for request in messages[-1].get("tool_calls") or () if messages else ():
        asked = (request.get("name", ""), request.get("args")) if isinstance(request, dict) else None
        if run := next((run for run in runs if (run.name, run.arguments) == asked), None):
            runs.remove(run)
            ordered.append(run)
    return ordered + runs
