"""A support router in two versions, and the measurements that tell them apart.

Both versions get five of six inquiries right, yet the second breaks one case and fixes another.
`compare` names them, `cost_delta` and `path_changes` show what else moved, and `write_reports` writes it up.

This file stands alone: it needs the standard library and langgraph 0.2.60 or later.
"""

# No `from __future__ import annotations`: LangGraph could not resolve State's annotations
# when this file is loaded by path and is missing from sys.modules.
import functools
import inspect
import json
import operator
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, ParamSpec, TypedDict, TypeVar, cast

from langgraph.graph import END, START, StateGraph

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

# ---- The rules and the cases

LABELS = ("환불", "배송", "기타")  # refund, shipping, other
ANSWER = {
    "환불": "환불을 도와드리겠습니다. 주문 번호를 알려 주시면 절차를 안내해 드릴게요.",
    "배송": "배송 문의를 확인해 드리겠습니다. 주문 번호나 운송장 번호를 알려 주세요.",
    "기타": "문의해 주셔서 감사합니다. 담당 상담원이 확인한 뒤 답변드리겠습니다.",
}
ROUTE = {"환불": "refund", "배송": "shipping", "기타": "other"}

GOLDEN = [
    ("환불 절차 알려 주세요", "환불"),  # Tell me how to get a refund.
    ("반품하고 싶어요", "환불"),  # I want to return this.
    ("배송비 환불되나요", "환불"),  # Is the shipping fee refunded?
    ("배송 언제 오나요", "배송"),  # When will my delivery come?
    ("영수증 좀 보내 주세요", "기타"),  # Please send me a receipt.
    ("반품 배송비는 누가 내나요", "배송"),  # Who pays for return shipping?
]


def classify_v1(text: str) -> str:
    """Refund first, then shipping."""
    if "환불" in text:
        return "환불"
    if "배송" in text:
        return "배송"
    return "기타"


def classify_v2(text: str) -> str:
    """Shipping first, then refund, which now takes in returns (반품)."""
    if "배송" in text:
        return "배송"
    if "환불" in text or "반품" in text:
        return "환불"
    return "기타"


def _classifier(version: str) -> Callable[[str], str]:
    """The module's `classify_vN` as it is now, so that a rule can be added or replaced from outside."""
    known: dict[str, Callable[[str], str]] = {
        name.removeprefix("classify_"): rule
        for name, rule in globals().copy().items()
        if name.startswith("classify_v") and callable(rule)
    }
    if not isinstance(version, str) or version not in known:
        names = ", ".join(sorted(known, key=lambda name: (len(name), name)))
        raise ValueError(f"Unknown version {version!r}. The known versions are {names}.")
    return known[version]


# ---- The ledger

# `ms` is kept but never judged. Time varies with the machine and its load, so a check on it
# flickers, and a check that flickers gets switched off. The counts are the same on every run.
PROFILE: dict[str, dict[str, Any]] = {}
_PROFILE_LOCK = threading.Lock()


def reset_profile() -> None:
    """Empty PROFILE in place. Graphs built earlier go on recording into it."""
    with _PROFILE_LOCK:
        PROFILE.clear()


def _record(name: str, result: object, started: float) -> None:
    elapsed = time.perf_counter() - started
    with _PROFILE_LOCK:
        entry = PROFILE.setdefault(name, {"calls": 0, "written": 0, "ms": 0.0})
        entry["calls"] += 1
        entry["written"] += len(result) if isinstance(result, Mapping) else 0
        entry["ms"] += elapsed * 1000


def instrument(name: str, fn: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """`fn`, sync or async, recording each call in `PROFILE[name]`. One that raises has written no keys."""

    # LangGraph reads a node's signature to decide whether to pass it `config`, so `wraps` must keep it.
    @functools.wraps(fn)
    def recorded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        result, started = None, time.perf_counter()
        try:
            result = fn(*args, **kwargs)
            return result
        finally:
            _record(name, result, started)

    @functools.wraps(fn)
    async def recorded_async(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        result, started = None, time.perf_counter()
        try:
            result = await cast(Any, fn(*args, **kwargs))
            return result
        finally:
            _record(name, result, started)

    return cast(Any, recorded_async) if inspect.iscoroutinefunction(fn) else recorded


# ---- The graph


class State(TypedDict, total=False):
    text: str
    clean: str
    label: str
    answer: str
    trace: Annotated[list[str], operator.add]


def normalize(state: State) -> State:
    text = state.get("text")
    if not isinstance(text, str):
        raise TypeError(f'The inquiry under "text" must be a str, not {text!r}.')
    return {"clean": " ".join(text.split()), "trace": ["normalize"]}


def refund(state: State) -> State:
    return {"label": "환불", "answer": ANSWER["환불"], "trace": ["refund"]}


def shipping(state: State) -> State:
    return {"label": "배송", "answer": ANSWER["배송"], "trace": ["shipping"]}


def other(state: State) -> State:
    return {"label": "기타", "answer": ANSWER["기타"], "trace": ["other"]}


def finish(state: State) -> State:
    return {"trace": ["finish"]}


def build_graph(version: str = "v1") -> Any:
    """The compiled router: normalize, then refund, shipping or other, then finish."""
    _classifier(version)  # An unknown version fails here, not at the first inquiry.

    def route(state: State) -> str:
        label = _classifier(version)(state["clean"])
        if not isinstance(label, str) or label not in ROUTE:
            raise ValueError(
                f"classify_{version} returned {label!r} for {state['clean']!r}. "
                f"It must return one of {', '.join(ROUTE)}."
            )
        return label

    nodes = {"normalize": normalize, "refund": refund, "shipping": shipping, "other": other, "finish": finish}
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, instrument(name, node))
    graph.add_edge(START, "normalize")
    graph.add_conditional_edges("normalize", route, dict(ROUTE.items()))
    for name in ("refund", "shipping", "other"):
        graph.add_edge(name, "finish")
    graph.add_edge("finish", END)
    return graph.compile()


def run_one(text: str, version: str = "v1") -> dict[str, Any]:
    """The `label`, `answer` and `trace` of one inquiry."""
    state = build_graph(version).invoke({"text": text})
    return {key: state[key] for key in ("label", "answer", "trace")}


# ---- The measurements


class _Outcome(NamedTuple):
    text: str
    gold: str
    got: str
    trace: list[str]

    @property
    def passed(self) -> bool:
        return self.got == self.gold


_Pair = tuple[_Outcome, _Outcome]


def _golden() -> list[tuple[str, str]]:
    cases = []
    for index, case in enumerate(GOLDEN):
        match case:
            case (str() as text, gold):
                cases.append((text, gold))
            case _:
                raise ValueError(f"GOLDEN[{index}] is {case!r}. Each case must be a pair: (text, label).")
    return cases


def _outcomes(version: str) -> list[_Outcome]:
    graph = build_graph(version)
    states = [(text, gold, graph.invoke({"text": text})) for text, gold in _golden()]
    return [_Outcome(text, gold, state["label"], state["trace"]) for text, gold, state in states]


def _correct(outcomes: list[_Outcome]) -> int:
    return sum(outcome.passed for outcome in outcomes)


def _accuracy(outcomes: list[_Outcome]) -> float:
    return _correct(outcomes) / len(outcomes) if outcomes else 0.0


class _Difference:
    """Two passes over GOLDEN, paired by position: a text may stand there twice, with different labels."""

    def __init__(self, old: list[_Outcome], new: list[_Outcome]) -> None:
        self.old, self.new = old, new
        pairs = sorted(zip(old, new, strict=True), key=lambda pair: pair[0].text)
        self.broken = [(was, now) for was, now in pairs if was.passed and not now.passed]
        self.fixed = [(was, now) for was, now in pairs if now.passed and not was.passed]
        self.still_failing = [(was, now) for was, now in pairs if not was.passed and not now.passed]
        self.rerouted = [(was, now) for was, now in pairs if was.trace != now.trace]

    def scores_and_names(self) -> dict[str, Any]:
        return {
            "old_accuracy": _accuracy(self.old),
            "new_accuracy": _accuracy(self.new),
            "newly_broken": [was.text for was, _ in self.broken],
            "newly_fixed": [was.text for was, _ in self.fixed],
        }


def _ledger_summary() -> dict[str, Any]:
    with _PROFILE_LOCK:
        calls = {name: PROFILE[name]["calls"] for name in sorted(PROFILE)}
        timed = sorted(name for name, entry in PROFILE.items() if "ms" in entry)
    busiest = min(calls, key=lambda name: (-calls[name], name), default="")
    return {"calls": calls, "total_calls": sum(calls.values()), "busiest": busiest, "timed": timed}


def _cost(old_calls: int, new_calls: int) -> dict[str, int]:
    return {"old_calls": old_calls, "new_calls": new_calls, "delta": new_calls - old_calls}


def hotspots(texts: Iterable[str], version: str = "v1") -> dict[str, Any]:
    """Reset the ledger, run `texts`, and return `calls` per node, `total_calls`, `busiest` and `timed`.

    Among nodes with equally many calls, the busiest is the first by name.
    """
    if isinstance(texts, str):
        raise TypeError(f"hotspots takes a list of inquiries. For a single one, pass [{texts!r}].")
    graph = build_graph(version)
    reset_profile()
    for text in texts:
        graph.invoke({"text": text})
    return _ledger_summary()


def evaluate(version: str = "v1") -> dict[str, Any]:
    """The `total`, `correct` and `accuracy` on GOLDEN, and the `wrong` cases in GOLDEN's order."""
    outcomes = _outcomes(version)
    return {
        "total": len(outcomes),
        "correct": _correct(outcomes),
        "accuracy": _accuracy(outcomes),
        "wrong": [{"text": o.text, "gold": o.gold, "got": o.got} for o in outcomes if not o.passed],
    }


def compare(old: str = "v1", new: str = "v2") -> dict[str, Any]:
    """`old_accuracy` and `new_accuracy` on GOLDEN, and the sorted texts `newly_broken` and `newly_fixed`."""
    return _Difference(_outcomes(old), _outcomes(new)).scores_and_names()


def cost_delta(old: str = "v1", new: str = "v2") -> dict[str, int]:
    """Node calls in one pass over GOLDEN each: `old_calls`, `new_calls`, and `delta`, new minus old."""
    texts = [text for text, _ in _golden()]
    return _cost(hotspots(texts, old)["total_calls"], hotspots(texts, new)["total_calls"])


def path_changes(old: str = "v1", new: str = "v2") -> list[dict[str, Any]]:
    """The `text` and the `old` and `new` trace of each case in GOLDEN whose trace differs, sorted by text."""
    rerouted = _Difference(_outcomes(old), _outcomes(new)).rerouted
    return [{"text": was.text, "old": was.trace, "new": now.trace} for was, now in rerouted]


# ---- The reports


def write_reports(directory: str | os.PathLike[str]) -> None:
    """Compare v1 with v2 on GOLDEN, and write eval_report.json and eval_report.md into `directory`."""
    # One pass per version feeds both files, so they agree even for a rule that answers at random.
    reset_profile()
    old, old_ledger = _outcomes("v1"), _ledger_summary()
    reset_profile()
    new, new_ledger = _outcomes("v2"), _ledger_summary()
    difference = _Difference(old, new)
    cost = _cost(old_ledger["total_calls"], new_ledger["total_calls"])
    report = {
        **difference.scores_and_names(),
        "cost": cost,
        "path_changes": len(difference.rerouted),
        "busiest": old_ledger["busiest"],
        "total_calls": old_ledger["total_calls"],
    }
    sections = {
        "어디서 무엇을 했는지 어떻게 기록했나": _on_recording(len(old), old_ledger),
        "점수만 보면 놓치는 것": _on_scores(difference),
        "비용과 경로도 회귀한다": _on_cost(difference, cost) + _on_paths(difference),
        "다음에 무엇을 하겠는가": _on_next_steps(difference) + _on_shipping(difference, cost["delta"]),
    }
    files = {
        "eval_report.json": json.dumps(report, ensure_ascii=False, indent=2),
        "eval_report.md": _markdown(sections),
    }
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        # Bytes, so that line ends and encoding are the same on every system.
        Path(directory, name).write_bytes(f"{content}\n".encode("utf-8", "backslashreplace"))


class _Prose(NamedTuple):
    """The same statement in both languages.

    A Korean particle depends on the sound before it, so none follows a name or a number that can vary.
    """

    korean: str
    english: str


def _paragraph(*statements: _Prose) -> list[_Prose]:
    korean, english = zip(*statements, strict=True)
    return [_Prose(" ".join(korean), " ".join(english))]


def _markdown(sections: dict[str, list[_Prose]]) -> str:
    blocks = ["# 평가 보고서: 문의 라우터 v1과 v2"]
    for heading, paragraphs in sections.items():
        blocks += [f"## {heading}", *(paragraph.korean for paragraph in paragraphs)]
        blocks.append("*In English.* " + " ".join(paragraph.english for paragraph in paragraphs))
    return "\n\n".join(blocks)


def _code(text: object) -> str:
    """A code span on one line, which no character of `text` can end or turn into markup."""
    line = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if line.startswith("`") or line.endswith("`") else ""
    return f"{fence}{padding}{line or ' '}{padding}{fence}"


def _name(outcome: _Outcome) -> str:
    return _code(f'"{outcome.text}"')


def _names(pairs: list[_Pair]) -> str:
    return ", ".join(_name(was) for was, _ in pairs)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _on_recording(total: int, ledger: dict[str, Any]) -> list[_Prose]:
    method = _Prose(
        "그래프의 모든 노드를 `instrument`로 감싸서, 노드가 실행될 때마다 호출 횟수(`calls`), 돌려준 키의 "
        "수(`written`), 걸린 시간(`ms`)을 장부 `PROFILE`에 더했다. 각 노드는 자기 이름을 `trace`에 남기므로 "
        "문의마다 지나간 경로도 알 수 있다. 시간은 기록만 하고 판정에는 쓰지 않는다. 기계와 부하에 따라 "
        "달라지는 값으로 검사하면 결과가 들쭉날쭉하고, 그런 검사는 결국 꺼 버리게 되기 때문이다.",
        "A wrapper on every node counts its calls and the keys that it writes, and `trace` keeps each "
        "inquiry's path. Time is recorded but never judged, as it varies with the machine and its load.",
    )
    calls, busiest = ledger["calls"], ledger["busiest"]
    if not calls:
        return [method, _Prose("이번에는 실행된 노드가 없어 장부가 비어 있다.", "No node ran this time.")]
    per_node = ", ".join(f"{_code(name)} {count}회" for name, count in calls.items())
    tied = list(calls.values()).count(calls[busiest]) > 1
    counts = _Prose(
        f"v1으로 기준 문의(`GOLDEN`) {total}건을 실행하니 노드 호출은 모두 {ledger['total_calls']}회였다"
        f"({per_node}). 가장 바쁜 노드는 {_code(busiest)} 노드다."
        + (" 호출 수가 같은 노드가 있어 이름순으로 앞선 쪽을 골랐다." if tied else ""),
        f"On {_counted(total, 'case')}, v1 made {_counted(ledger['total_calls'], 'node call')}. "
        f"The busiest node is {_code(busiest)} ({_counted(calls[busiest], 'call')}"
        + (", first by name in a tie)." if tied else ")."),
    )
    return [method, counts]


def _on_scores(difference: _Difference) -> list[_Prose]:
    total, old, new = len(difference.old), _correct(difference.old), _correct(difference.new)
    if not total:
        return [_Prose("기준 문의가 없어 점수를 매길 수 없다.", "There are no cases to score.")]
    scores = _Prose(
        f"v1은 {total}건 중 {old}건({old / total:.1%}), v2는 {total}건 중 {new}건({new / total:.1%})을 "
        "맞혔다. 점수 차이는 고쳐진 수에서 깨진 수를 뺀 값일 뿐이어서, 어느 문의의 결과가 바뀌었는지는 "
        "알려 주지 않는다.",
        f"v1 scores {old}/{total} and v2 scores {new}/{total}.",
    )
    if difference.broken and old == new:
        lesson = _Prose(
            "점수가 같으니 달라진 것이 없어 보이지만, 깨진 문의와 고쳐진 문의가 서로 상쇄된 결과다.",
            "The scores are equal only because broken and fixed cases cancel out.",
        )
    elif difference.broken and new > old:
        lesson = _Prose("점수는 올랐지만 그 뒤에 회귀가 가려져 있다.", "The higher score hides a regression.")
    elif difference.fixed and new < old:
        lesson = _Prose("점수는 내렸지만 나아진 문의도 있다.", "The lower score hides an improvement.")
    else:
        lesson = _Prose(
            "이번에는 상쇄된 문의가 없지만, 그것도 한 건씩 맞대어 보아야 알 수 있다.",
            "Nothing cancels out here, which only a case-by-case comparison can show.",
        )
    return _paragraph(scores, lesson) + _paragraph(
        _cases(_Prose("새로 깨진 문의", "Newly broken"), difference.broken),
        _cases(_Prose("새로 고쳐진 문의", "Newly fixed"), difference.fixed),
        _cases(_Prose("두 버전 모두 틀린 문의", "Failing in both"), difference.still_failing),
    )


def _cases(kind: _Prose, pairs: list[_Pair]) -> _Prose:
    if not pairs:
        return _Prose(f"{kind.korean}는 없다.", f"{kind.english}: none.")
    details = ", ".join(
        f"{_name(was)}(정답 {_code(was.gold)}, v1 {_code(was.got)}, v2 {_code(now.got)})" for was, now in pairs
    )
    return _Prose(f"**{kind.korean}는 {len(pairs)}건**이다: {details}.", f"{kind.english}: {_names(pairs)}.")


def _on_cost(difference: _Difference, cost: dict[str, int]) -> list[_Prose]:
    delta = f"{cost['delta']:+}" if cost["delta"] else "0"
    totals = _Prose(
        f"노드 호출은 v1이 {cost['old_calls']}회, v2가 {cost['new_calls']}회로 차이(delta)는 {delta}회다.",
        f"Node calls: {cost['old_calls']} in v1, {cost['new_calls']} in v2, a delta of {delta}.",
    )
    lengths = {len(outcome.trace) for outcome in difference.old + difference.new}
    if cost["delta"] == 0 and len(lengths) == 1:
        (length,) = lengths
        meaning = _Prose(
            f"다만 모든 경로의 길이가 노드 {length}개로 같아서, 문의를 어디로 보내든 합계는 변하지 않는다. "
            "차이가 0이라는 것은 단계가 늘거나 반복이 생기지 않았다는 뜻일 뿐, 같은 노드가 일했다거나 실제 "
            "비용이 같다는 뜻은 아니다. 한 분기만 비싼 모델을 부른다면 합계가 그대로여도 청구액은 달라진다.",
            f"Every path is {_counted(length, 'node')} long, so no change of routing can move the total. "
            "A delta of 0 shows that no step or loop was added, not that the same nodes ran or cost as much.",
        )
    else:
        meaning = _Prose(
            "이 합계는 실행된 단계의 수만 센다. 어느 노드가 일했는지, 그 노드가 얼마나 비싼지는 알 수 없다.",
            "The total counts steps. It does not say which nodes ran, or what each one costs.",
        )
    return _paragraph(totals, meaning)


def _on_paths(difference: _Difference) -> list[_Prose]:
    rerouted = difference.rerouted
    if not rerouted:
        return [_Prose("경로도 문의마다 비교했으나 바뀐 문의는 없다.", "No case changed its path.")]
    details = ", ".join(
        f"{_name(was)}(v1 {_code(' → '.join(was.trace))}, v2 {_code(' → '.join(now.trace))})" for was, now in rerouted
    )
    return [
        _Prose(
            f"그래서 경로도 문의마다 비교했다. **경로가 바뀐 문의는 {len(rerouted)}건**이다: {details}. "
            "두 경로가 갈라지는 곳이 코드에서 먼저 살펴볼 자리다.",
            f"The path changed for {_counted(len(rerouted), 'case')}: {_names(rerouted)}.",
        )
    ]


def _on_next_steps(difference: _Difference) -> list[_Prose]:
    total = len(difference.old)
    if not total:
        return [_Prose("먼저 `GOLDEN`에 정답이 달린 문의를 넣는다.", "First add labelled cases to `GOLDEN`.")]
    steps = []
    if broken := _names(difference.broken):
        steps.append(_Prose(f"먼저 v2가 깨뜨린 문의({broken})부터 바로잡는다.", f"First fix {broken}."))
    if fixed := _names(difference.fixed):
        steps.append(_Prose(f"v2가 고친 문의({fixed})는 계속 통과하게 지킨다.", f"Keep {fixed} passing."))
    if failing := _names(difference.still_failing):
        steps.append(_Prose(f"두 버전 모두 틀린 문의({failing})는 따로 고친다.", f"Look into {failing}."))
    habits = _Prose(
        f"기준 문의 {total}건에 맞춰 다듬은 규칙은 그 문의에서만 잘 맞을 수 있으므로, 규칙을 만들 때 보지 "
        "않은 실제 문의를 모아 다시 잰다. 규칙을 바꿀 때마다 `newly_broken`이 비어 있는지도 확인한다.",
        "Measure again on real inquiries that played no part in writing the rule, and require an empty "
        "`newly_broken` of every change.",
    )
    return _paragraph(*steps, habits)


class _Decision(NamedTuple):
    ship: bool
    reason: _Prose

    @property
    def verdict(self) -> _Prose:
        if self.ship:
            return _Prose("결정: v2를 배포한다.", "Decision: ship v2.")
        return _Prose("결정: v1을 유지하고 v2는 배포하지 않는다.", "Decision: keep v1; do not ship v2.")


def _decide(total: int, broken: int, fixed: int, delta: int) -> _Decision:
    """Notebook 01 has the same rule in a cell, and writes no report if the two disagree."""
    if not total:
        reason = _Prose("잰 것이 없으니 바꿀 근거도 없다.", "Nothing was measured that could justify a change.")
        return _Decision(False, reason)
    if broken:
        reason = _Prose(
            f"v2는 지금 제대로 처리되는 문의 {broken}건을 엉뚱한 곳으로 보낸다."
            + (f" 다른 문의 {fixed}건이 고쳐져도 그 고객의 불편은 사라지지 않는다." if fixed else ""),
            f"v2 misroutes {_counted(broken, 'case')} that v1 gets right"
            + (f", and fixing {_counted(fixed, 'other')} does not help those customers." if fixed else "."),
        )
        return _Decision(False, reason)
    if fixed or delta < 0:
        reason = _Prose(
            f"깨진 문의가 없고, 고쳐진 문의는 {fixed}건, 노드 호출의 차이는 {delta}회다.",
            f"It breaks nothing and fixes {_counted(fixed, 'case')}, at a delta of {delta} in node calls.",
        )
        return _Decision(True, reason)
    reason = _Prose(
        "v2는 깨뜨린 문의가 없지만 고친 문의도 없고 호출도 줄이지 못해, 바꿔서 얻는 것이 보이지 않는다.",
        "v2 breaks nothing, but it fixes nothing and saves no calls either.",
    )
    return _Decision(False, reason)


def _on_shipping(difference: _Difference, delta: int) -> list[_Prose]:
    decision = _decide(len(difference.old), len(difference.broken), len(difference.fixed), delta)
    return _paragraph(_Prose(*(f"**{words}**" for words in decision.verdict)), decision.reason)
