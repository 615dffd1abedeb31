"""Notebook 03's sentences."""

import pandas as pd

from caseflip import Verdict
from findings.display import BETTER, NOTABLE, WORSE, Shown, change, counted, finding, listed

ENGLISH = {
    "什么是 RAG？": "What is RAG?",
    "pgvector 是做什么的？": "What is pgvector for?",
    "HNSW 索引是怎样工作的？": "How does an HNSW index work?",
    "RAG 和微调有什么区别？": "How does RAG differ from fine-tuning?",
    "示例服务的请求配额是多少？": "What is the sample service's request quota?",
    "分块时怎样避免切断上下文？": "How can chunking avoid cutting the context?",
    "更换嵌入模型之后要做什么？": "What must follow a change of embedding model?",
    "重排序用什么模型打分？": "Which model scores passages in reranking?",
    "BM25 依据什么打分？": "What does BM25 score by?",
    "pgvector 可以建立哪些索引？": "Which indexes can pgvector build?",
}
_ANSWERS = {
    "pass": ("Decision: Ship v2.", BETTER),
    "fail": ("Decision: Keep v1.", WORSE),
    "undecided": ("This run cannot tell.", NOTABLE),
}


def in_english(question: str) -> str:
    return f"{question}\n{ENGLISH[question]}" if question in ENGLISH else question


def decision(verdict: Verdict, cases: pd.DataFrame, limit: float, set_file: str) -> Shown:
    """A script that ran out is a gap in the set, so it gives no verdict on the agent."""

    def named(outcome: str, title: str) -> str:
        ids = cases.index[cases.outcome == outcome]
        return f"{title} {counted(len(ids), 'case')}: {listed(ids, 10)}." if len(ids) else ""

    if (cases.outcome == "script ran out").any():
        return finding(
            "This run cannot tell: a script ran out.",
            named("script ran out", "The graph asked for more replies than the script holds in"),
            f'Add replies to the end of each one\'s "script" in {set_file}, and run again.',
            named("newly broken", "✗ Apart from those, v2 breaks"),
            tone=NOTABLE,
            size=19,
        )
    answer, tone = _ANSWERS[verdict.status]
    old, new = cases.old_model_calls.sum(), cases.new_model_calls.sum()
    cost, is_over = change("Model calls", old, new), round(new - old - old * limit, 9) > 0
    reasons = [reason for reason in verdict.reasons if verdict.status != "pass" and "model_calls went" not in reason]
    return finding(
        answer,
        *reasons or ["v2 breaks no case."],
        named("newly fixed", "✓ v2 fixes") or "v2 fixes no case.",
        f"✗ {cost} That is over the limit of {limit:+.0%}." if is_over else f"{cost} The limit is {limit:+.0%}.",
        tone=tone,
        size=19,
    )


def on_scores(passes: pd.DataFrame, total: int) -> Shown:
    old, new = passes.loc["all scorers"]
    return finding(f"v1 passes {old} of {counted(total, 'case')}, and v2 passes {new}.")


def on_cost(calls: pd.DataFrame) -> Shown:
    return finding(change("Model calls", calls.v1.sum(), calls.v2.sum()))


def on_cheapness(means: pd.DataFrame) -> Shown:
    if len(means) < 2:
        return finding("In v1 every case has the same result, so there is nothing to compare.")
    passing, failing = means.model_calls["a passing case"], means.model_calls["a failing case"]
    return finding(
        f"In v1, a failing case makes {failing:.1f} model calls on average, and a passing case makes {passing:.1f}.",
        "A score that rewarded low cost would favour the failures." if failing < passing else "",
    )


def on_paths(paths: pd.DataFrame) -> Shown:
    if not (cases := paths.cases.sum()):
        return finding("No case changed its path.")
    flipped = paths.newly_broken.sum() + paths.newly_fixed.sum()
    return finding(f"The path changed for {counted(cases, 'case')}.", f"The result changed for {flipped} of them.")
