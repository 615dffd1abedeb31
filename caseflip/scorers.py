"""Built-in scorers."""

from caseflip._builtin import Builtin

__all__ = ["exact"]

exact = Builtin(
    "exact",
    1,
    {},
    lambda case, result: result.answer == case.expected,
    lambda case: "an expected value" if case.expected is None else None,
)
