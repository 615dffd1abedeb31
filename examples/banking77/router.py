"""A router over BANKING77's 77 intents that hands an inquiry to a person when it is unsure.

    caseflip run examples/banking77/router.py:v1 $CASEFLIP_DATA/banking77/test.csv \\
        --input text --answer label -o runs/v1.jsonl

CASEFLIP_DATA names the folder that holds banking77/train.csv.
"""

import csv
import os
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from caseflip import EvalError

ESCALATED = "escalated"


class State(TypedDict, total=False):
    text: str
    intent: str
    confidence: float
    label: str


def v1() -> Any:
    """Words, and a person below a confidence of 0.3."""
    return build(TfidfVectorizer(), threshold=0.3)


def v2() -> Any:
    """Character 2- to 4-grams, which survive typos, and a person below 0.4."""
    return build(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)), threshold=0.4)


def build(features: TfidfVectorizer, *, threshold: float) -> Any:
    model = make_pipeline(features, LogisticRegression(C=10, max_iter=1000)).fit(*training_data())

    def classify(state: State) -> State:
        chances = model.predict_proba([state["text"]])[0]
        return {"intent": str(model.classes_[chances.argmax()]), "confidence": round(float(chances.max()), 3)}

    def sure_enough(state: State) -> str:
        return "answer" if state["confidence"] >= threshold else "escalate"

    graph = StateGraph(State)
    graph.add_node("classify", classify)
    graph.add_node("answer", lambda state: {"label": state["intent"]})
    graph.add_node("escalate", lambda state: {"label": ESCALATED})
    graph.add_edge(START, "classify")
    graph.add_conditional_edges("classify", sure_enough, ["answer", "escalate"])
    graph.add_edge("answer", END)
    graph.add_edge("escalate", END)
    return graph.compile()


def training_data() -> tuple[list[str], list[str]]:
    path = Path(os.environ.get("CASEFLIP_DATA", "data"), "banking77", "train.csv").expanduser()
    if not path.is_file():
        raise EvalError(
            f"There is no {path}. Set CASEFLIP_DATA to the folder that holds banking77/train.csv; "
            "examples/banking77/README.md says where to get it."
        )
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["category"] for row in rows]
