"""The contract of evalkit.py, on a lone copy loaded by path, as a grader would load it."""

import ast
import asyncio
import importlib.util
import inspect
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

pytestmark = pytest.mark.both_versions

CHECKOUT = Path(__file__).parent.parent
BROKEN, FIXED, STEADY = "배송비 환불되나요", "반품하고 싶어요", "배송 언제 오나요"
NODES = {"환불": "refund", "배송": "shipping", "기타": "other"}
HEADINGS = [
    "## 어디서 무엇을 했는지 어떻게 기록했나",
    "## 점수만 보면 놓치는 것",
    "## 비용과 경로도 회귀한다",
    "## 다음에 무엇을 하겠는가",
]
# The keywords present, and the labels of v1 and v2.
TRUTH = {
    (): ("기타", "기타"),
    ("환불",): ("환불", "환불"),
    ("배송",): ("배송", "배송"),
    ("반품",): ("기타", "환불"),
    ("환불", "배송"): ("환불", "배송"),
    ("환불", "반품"): ("환불", "환불"),
    ("배송", "반품"): ("배송", "배송"),
    ("환불", "배송", "반품"): ("환불", "배송"),
}
inquiries = st.lists(st.sampled_from(["환불", "배송", "반품", "환", "불", " ", "\n", "\u3000", "a"])).map("".join)
labelled_sets = st.lists(st.tuples(inquiries, st.sampled_from(list(NODES))), min_size=1, max_size=8)


def true_labels(text):
    return TRUTH[tuple(keyword for keyword in ("환불", "배송", "반품") if keyword in text)]


def trace_of(label):
    return ["normalize", NODES[label], "finish"]


@pytest.fixture
def kit(tmp_path):
    spec = importlib.util.spec_from_file_location("lone", shutil.copy(CHECKOUT / "evalkit.py", tmp_path))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def reports(kit, tmp_path):
    def reports(golden=None):
        kit.GOLDEN = kit.GOLDEN if golden is None else golden
        kit.write_reports(tmp_path / "new" / "folder")
        data, text = (tmp_path / "new" / "folder" / f"eval_report.{kind}" for kind in ("json", "md"))
        return json.loads(data.read_bytes()), text.read_text(encoding="utf-8")

    return reports


def test_it_imports_only_the_standard_library_and_langgraph():
    nodes = list(ast.walk(ast.parse((CHECKOUT / "evalkit.py").read_bytes())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {"langgraph"}
    assert "__future__" not in modules


def test_importing_does_no_work(kit, tmp_path):
    assert kit.PROFILE == {}
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["evalkit.py"]


def test_constants(kit):
    assert list(kit.LABELS) == list(kit.ANSWER) == ["환불", "배송", "기타"]
    assert len(set(kit.ANSWER.values())) == 3
    assert kit.ROUTE == NODES
    assert kit.GOLDEN == [
        ("환불 절차 알려 주세요", "환불"),
        (FIXED, "환불"),
        (BROKEN, "환불"),
        (STEADY, "배송"),
        ("영수증 좀 보내 주세요", "기타"),
        ("반품 배송비는 누가 내나요", "배송"),
    ]


@pytest.mark.parametrize("keywords", TRUTH)
def test_each_rule_on_each_mix_of_keywords(kit, keywords):
    text = " ".join(keywords)
    assert (kit.classify_v1(text), kit.classify_v2(text)) == TRUTH[keywords]
    for version, label in zip(("v1", "v2"), TRUTH[keywords], strict=True):
        expected = {"label": label, "answer": kit.ANSWER[label], "trace": trace_of(label)}
        assert kit.run_one(text, version) == expected


def test_decomposed_hangul_is_not_normalised(kit):
    assert kit.run_one("\u1112\u116a\u11ab\u1107\u116e\u11af")["label"] == "기타"


def test_the_rule_sees_the_cleaned_text_and_the_state_keeps_the_original(kit):
    kit.classify_v3 = mock.Mock(return_value="배송")
    state = kit.build_graph("v3").invoke({"text": " a \t\n b\u3000c "})
    kit.classify_v3.assert_called_once_with("a b c")
    assert state == {
        "text": " a \t\n b\u3000c ",
        "clean": "a b c",
        "label": "배송",
        "answer": kit.ANSWER["배송"],
        "trace": trace_of("배송"),
    }


def test_the_shape_of_the_graph(kit):
    edges = {(edge.source, edge.target, edge.conditional) for edge in kit.build_graph().get_graph().edges}
    assert edges == {
        ("__start__", "normalize", False),
        *(("normalize", node, True) for node in NODES.values()),
        *((node, "finish", False) for node in NODES.values()),
        ("finish", "__end__", False),
    }


def test_todays_answers(kit):
    assert kit.evaluate() == {
        "total": 6,
        "correct": 5,
        "accuracy": 5 / 6,
        "wrong": [{"text": FIXED, "gold": "환불", "got": "기타"}],
    }
    assert kit.compare() == {
        "old_accuracy": 5 / 6,
        "new_accuracy": 5 / 6,
        "newly_broken": [BROKEN],
        "newly_fixed": [FIXED],
    }
    assert kit.cost_delta() == {"old_calls": 18, "new_calls": 18, "delta": 0}
    assert kit.path_changes() == [
        {"text": FIXED, "old": trace_of("기타"), "new": trace_of("환불")},
        {"text": BROKEN, "old": trace_of("환불"), "new": trace_of("배송")},
    ]


@pytest.mark.slow
@settings(max_examples=30)
@given(golden=labelled_sets)
def test_any_labelled_set(kit, golden):
    kit.GOLDEN = golden
    rows = [(text, gold, *true_labels(text)) for text, gold in golden]
    wrong = [{"text": text, "gold": gold, "got": new} for text, gold, _, new in rows if new != gold]
    right = len(rows) - len(wrong)
    accuracy = right / len(rows)
    assert kit.evaluate("v2") == {"total": len(rows), "correct": right, "accuracy": accuracy, "wrong": wrong}
    assert kit.compare() == {
        "old_accuracy": sum(old == gold for _, gold, old, _ in rows) / len(rows),
        "new_accuracy": accuracy,
        "newly_broken": sorted(text for text, gold, old, new in rows if old == gold != new),
        "newly_fixed": sorted(text for text, gold, old, new in rows if old != gold == new),
    }
    assert kit.path_changes() == [
        {"text": text, "old": trace_of(old), "new": trace_of(new)} for text, _, old, new in sorted(rows) if old != new
    ]
    calls = Counter(node for *_, new in rows for node in trace_of(new))
    assert kit.hotspots((text for text, _ in golden), "v2") == {
        "calls": calls,
        "total_calls": 3 * len(rows),
        "busiest": "finish",
        "timed": sorted(calls),
    }


def test_no_texts(kit):
    kit.run_one("환불")
    assert kit.hotspots([]) == {"calls": {}, "total_calls": 0, "busiest": "", "timed": []}


def test_rules_are_read_at_call_time(kit):
    graph = kit.build_graph("v2")
    kit.classify_v2 = kit.classify_v1
    kit.classify_v10 = lambda text: "기타"
    assert graph.invoke({"text": BROKEN})["label"] == "환불"
    assert kit.path_changes() == []
    assert kit.evaluate("v10")["correct"] == 1
    with pytest.raises(ValueError, match="'v3'.*v1, v2, v10"):
        kit.build_graph("v3")


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda kit: kit.hotspots(["a"], "V1"), ValueError, "'V1'.*v1, v2"),
        (lambda kit: kit.compare("v1", 2), ValueError, "2.*v1, v2"),
        (lambda kit: kit.hotspots("환불"), TypeError, r"pass \['환불'\]"),
        (lambda kit: kit.run_one(None), TypeError, "must be a str, not None"),
        (lambda kit: (kit.GOLDEN.append("환불"), kit.evaluate()), ValueError, r"GOLDEN\[6\] is '환불'"),
        (
            lambda kit: (setattr(kit, "classify_v3", lambda text: "refund"), kit.run_one("a", "v3")),
            ValueError,
            "classify_v3 returned 'refund' for 'a'.*환불, 배송, 기타",
        ),
    ],
)
def test_a_mistake_is_named(kit, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(kit)


def counts(kit):
    return {name: (entry["calls"], entry["written"]) for name, entry in kit.PROFILE.items()}


def test_a_graph_goes_on_recording_after_a_reset(kit):
    profile, graph = kit.PROFILE, kit.build_graph()
    graph.invoke({"text": "배송"})
    kit.reset_profile()
    graph.invoke({"text": "환불"})
    graph.invoke({"text": "환불"})
    assert kit.PROFILE is profile
    assert counts(kit) == {"normalize": (2, 4), "refund": (2, 6), "finish": (2, 2)}
    assert {key: type(value) for key, value in profile["finish"].items()} == {
        "calls": int,
        "written": int,
        "ms": float,
    }


def test_instrument_passes_everything_through(kit):
    def node(state, extra=0, *, name, fn):
        seen.append((state, extra, name, fn))
        return state

    seen, result, wrapped = [], {"a": 1, "b": 2}, kit.instrument("node", node)
    assert kit.PROFILE == {}
    assert wrapped(result, 1, name=2, fn=3) is result
    assert wrapped(None, name=4, fn=5) is None
    assert seen == [({"a": 1, "b": 2}, 1, 2, 3), (None, 0, 4, 5)]
    assert inspect.signature(wrapped) == inspect.signature(node)
    assert counts(kit) == {"node": (2, 2)}


def test_a_node_that_raises_is_counted(kit):
    with pytest.raises(ZeroDivisionError):
        kit.instrument("node", lambda: 1 / 0)()
    assert counts(kit) == {"node": (1, 0)}


def test_an_async_node_gets_its_config(kit):
    async def node(state, config: RunnableConfig):
        return {"label": config["configurable"]["label"]}

    graph = StateGraph(kit.State)
    graph.add_node("node", kit.instrument("node", node))
    graph.add_edge(START, "node")
    state = asyncio.run(graph.compile().ainvoke({"text": ""}, {"configurable": {"label": "x"}}))
    assert (state["label"], counts(kit)) == ("x", {"node": (1, 1)})


def test_threads_lose_no_count(kit):
    class Update(dict):
        # Python code inside the ledger's update gives another thread the chance to cut in.
        def __len__(self):
            return sum(1 for _ in self)

    node, usual = kit.instrument("node", lambda _: Update(a=1, b=2)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: list(map(node, range(5000))), range(8)))
    finally:
        sys.setswitchinterval(usual)
    assert counts(kit) == {"node": (40_000, 80_000)}


def test_todays_reports(reports):
    data, text = reports()
    assert data == {
        "old_accuracy": 5 / 6,
        "new_accuracy": 5 / 6,
        "newly_broken": [BROKEN],
        "newly_fixed": [FIXED],
        "cost": {"old_calls": 18, "new_calls": 18, "delta": 0},
        "path_changes": 2,
        "busiest": "finish",
        "total_calls": 18,
    }
    assert re.findall("^## .*", text, re.MULTILINE) == HEADINGS
    assert text.count("*In English.*") == 4
    assert f'Newly broken: `"{BROKEN}"`. Newly fixed: `"{FIXED}"`.' in text
    assert "Every path is 3 nodes long" in text
    assert "Decision: keep v1" in text


@pytest.mark.slow
def test_the_committed_reports_are_up_to_date(kit, tmp_path):
    line = "import evalkit; evalkit.write_reports('.')"
    assert line in (CHECKOUT / "README.md").read_text(encoding="utf-8")
    subprocess.run([sys.executable, "-c", line], cwd=tmp_path, check=True, capture_output=True)
    for name in ("eval_report.json", "eval_report.md"):
        committed = (CHECKOUT / "reports" / name).read_bytes()
        assert (tmp_path / name).read_bytes() == committed, f"{name} is out of date: run `make report`"


@pytest.mark.parametrize(
    ("golden", "present", "absent"),
    [
        (
            [(FIXED, "환불")],
            ["v1 scores 0/1 and v2 scores 1/1", "결정: v2를 배포", "ship v2.**"],
            [BROKEN, "keep v1"],
        ),
        (
            [(BROKEN, "환불")],
            ["v1 scores 1/1 and v2 scores 0/1", "결정: v1을 유지"],
            [FIXED, "scores are equal"],
        ),
        ([(STEADY, "배송")], ["fixes nothing", "No case changed its path", "keep v1"], [BROKEN, FIXED]),
        ([(STEADY, "기타")], [f'Failing in both: `"{STEADY}"`', "keep v1"], [BROKEN]),
        ([(FIXED, "환불"), ("반품", "환불"), (BROKEN, "환불")], ["hides a regression", "keep v1"], ["18"]),
        ([(FIXED, "환불"), ("배송 환불", "환불"), (BROKEN, "환불")], ["hides an improvement"], ["18"]),
        ([], ["no cases", "keep v1"], ["%", "Every path"]),
    ],
)
def test_the_text_follows_the_measurements(reports, golden, present, absent):
    _, text = reports(golden)
    assert re.findall("^## .*", text, re.MULTILINE) == HEADINGS
    assert [phrase for phrase in present if phrase not in text] == []
    assert [phrase for phrase in absent if phrase in text] == []


def test_a_version_with_an_extra_step_costs_more(kit, reports):
    usual = kit.build_graph

    def build_graph(version):
        graph = usual(version).builder
        if version == "v2":
            graph.add_node("audit", kit.instrument("audit", lambda state: {"trace": ["audit"]}))
            graph.add_edge("finish", "audit")
        return graph.compile()

    kit.build_graph = build_graph
    data, text = reports()
    assert kit.cost_delta() == data["cost"] == {"old_calls": 18, "new_calls": 24, "delta": 6}
    assert (data["busiest"], data["total_calls"], data["path_changes"]) == ("finish", 18, 6)
    assert "a delta of +6" in text
    assert "Every path" not in text


def test_an_inquiry_cannot_become_markup(reports):
    inquiry = "반품\n## x ``y`` <b>$1 | \x1b\ud800"
    data, text = reports([(inquiry, "환불")])
    assert data["newly_fixed"] == [inquiry]
    assert re.findall("^## .*", text, re.MULTILINE) == HEADINGS
    assert r'```"반품\n## x ``y`` <b>$1 | \x1b\ud800"```' in text
