"""What the user sees while a run is under way: a bar, and an early word when every case goes wrong alike."""

import html
import sys
from typing import Any

from tqdm import tqdm

from caseflip._base.errors import warn
from caseflip._base.text import one_line
from caseflip._model.result_data import ResultData

# Marks the bar's output in a notebook, so that an exported page can leave it out.
PROGRESS = "caseflip_progress"

_FIRST_FEW = 3
# Providers end their messages with a request id, so only the start is compared.
_COMPARED_CHARACTERS = 100


class _NotebookBar(tqdm):  # type: ignore[type-arg]
    """Plain HTML: a widget needs ipywidgets and a live kernel, and text leaves every redraw in the saved file."""

    _handle: Any = None
    _closed = False

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        from IPython.display import display

        # Never "7 of 10": the line stays in the notebook, where it would be read as a score.
        left = (self.total or 0) - self.n
        state = "finished running" if not left else f"{'stopped' if self._closed else 'running'}, {left:,} to go"
        text = f"{self.desc}: {state}"
        bar = f'<progress value="{self.n}" max="{self.total}"></progress> ' if left else ""
        shown = {
            "text/plain": text,
            "text/html": f'<span class="tex2jax_ignore mathjax_ignore">{bar}{html.escape(text)}</span>',
        }
        if self._handle is None:
            self._handle = display(shown, raw=True, metadata={PROGRESS: True}, display_id=True)
        else:
            self._handle.update(shown, raw=True, metadata={PROGRESS: True})

    def close(self) -> None:
        if not self.disable:
            self._closed = True
            self.display()
            self.disable = True


def progress_bar(name: str, total: int, done: int) -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    label = one_line(name, 40)
    if getattr(shell, "kernel", None) is not None:
        return _NotebookBar(desc=label, total=total, initial=done, mininterval=0.25)
    return tqdm(desc=label, total=total, initial=done, unit="case", disable=None)


class EarlyWarning:
    def __init__(self, expected: int, answer: object) -> None:
        self._enough = min(_FIRST_FEW, expected)
        self._answer = answer
        self._troubles: list[str] = []

    def see(self, result: ResultData) -> None:
        if len(self._troubles) == self._enough:
            return
        self._troubles.append(self._trouble(result))
        alike = len({trouble[:_COMPARED_CHARACTERS] for trouble in self._troubles}) == 1
        if len(self._troubles) == self._enough > 1 and alike and self._troubles[0]:
            warn(f"The first {self._enough} cases all went wrong in the same way; the run goes on. {self._troubles[0]}")

    def _trouble(self, result: ResultData) -> str:
        if result.no_answer:
            return f'The final state has no "{self._answer}".'
        whole_state = self._answer is None and isinstance(result.answer, dict)
        if whole_state and not result.passed and isinstance(result.case.expected, str):
            return (
                "The answer is the whole state, and a text is expected. Name its key: Target(answer=...) or --answer."
            )
        return one_line(result.unmeasured or result.error or "", 400)
