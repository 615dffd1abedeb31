"""Which field of a file plays which part in a case."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._sets.source import option

Choice = str | Sequence[str] | None

USUAL_NAMES = {
    "input": ("input", "inputs", "question", "text", "query", "prompt"),
    "expected": ("expected", "expected_output", "target", "ideal", "answer", "label", "gold", "category"),
    "id": ("id", "name"),
    "reason": ("reason",),
    "tags": ("tags",),
    "retired": ("retired",),
}
# These two are one expectation, and are gathered into a dict.
SOURCE_NAMES = ("expected_points", "must_cite")
KNOWN_NAMES = frozenset(name for names in (*USUAL_NAMES.values(), SOURCE_NAMES) for name in names)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A field's name without what people vary: letter case, padding, and the mark between words."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


@dataclass(frozen=True)
class Choices:
    """The fields that the user named. A list of fields makes a dict."""

    input: Choice = None
    expected: Choice = None
    id: str | None = None

    def __post_init__(self) -> None:
        for role, choice in vars(self).items():
            several = role != "id" and isinstance(choice, list | tuple) and len(choice) > 0
            if choice is not None and not all(isinstance(n, str) for n in (choice if several else [choice])):
                raise EvalError(f"{option(role)} takes the name of a field, not {choice!r}.")

    def header_score(self, cells: Iterable[str]) -> int:
        """How many of a row's cells name a field, or 0 if none names the input."""
        names = {plain(cell) for cell in cells if len(cell) < 200}
        chosen = {plain(name) for choice in vars(self).values() for name in names_in(choice)}
        inputs = map(plain, names_in(self.input) or USUAL_NAMES["input"])
        return 0 if names.isdisjoint(inputs) else len(names & (KNOWN_NAMES | chosen))


def names_in(choice: Choice) -> tuple[str, ...]:
    return (choice,) if isinstance(choice, str) else tuple(choice or ())


def assign(found: Iterable[str], choices: Choices, where: object, advice: str = "") -> dict[str, Choice]:
    """For each role, its field or fields, or None. `advice` is added where the input cannot be found."""
    spelled = {plain(name): name for name in found}
    roles: dict[str, Choice] = {role: choice for role, choice in vars(choices).items() if choice is not None}
    for role, choice in roles.items():
        for name in names_in(choice):
            if plain(name) not in spelled:
                raise EvalError(
                    f'{where} has no field "{name}", which {option(role)} asks for. Its fields are '
                    f"{listing(spelled.values(), 30)}.{suggestion(name, spelled.values())}{advice}"
                )
    taken = {plain(name) for choice in roles.values() for name in names_in(choice)}
    for role in USUAL_NAMES:
        if role not in roles:
            roles[role] = _usual_field(role, spelled, taken, where)
    if roles["input"] is None:
        raise EvalError(
            f"{where} has no field known as the input. Its fields are {listing(spelled.values(), 30)}. "
            f'Call one of them "input", or name it with {option("input")}.{advice}'
        )
    return roles


def _usual_field(role: str, spelled: dict[str, str], taken: set[str], where: object) -> Choice:
    free = [name for name in spelled if name not in taken]
    matches: list[Choice] = [name for name in free if name in USUAL_NAMES[role]]
    if role == "expected" and (sources := [name for name in SOURCE_NAMES if name in free]):
        matches.append(sources)
    if len(matches) > 1:
        rivals = [spelled[name] for match in matches for name in names_in(match)]
        noun = "expected value" if role == "expected" else role
        together = "" if role == "id" else "; several names make a dict"
        raise EvalError(
            f"{where}: {listing(rivals)} could each be the {noun}. "
            f"Choose with {option(role)}{together}. The fields are {listing(spelled.values(), 30)}."
        )
    return matches[0] if matches else None
