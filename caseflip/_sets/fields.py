"""Which field of a file plays which part in a case."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from caseflip._base.errors import EvalError, listing, suggestion, warn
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
# The names of LangSmith, ragas and Langfuse, best first. They count only where no usual name does, so that they never
# turn a file with one clear choice into an ambiguous one.
FALLBACK_NAMES = {
    "input": ("user_input",),
    "expected": ("ground_truth", "reference", "reference_outputs", "outputs", "expectedoutput"),
}
KNOWN_NAMES = frozenset(
    name for names in (*USUAL_NAMES.values(), SOURCE_NAMES, FALLBACK_NAMES["input"]) for name in names
)

# A field of any other name may hold a topic, or what an older model said.
_SURELY_EXPECTED = ("expected", "expected_output", "ideal", "gold")
_LIKE_EXPECTED = re.compile(
    r"(ground_?truth|reference|expected|gold(en)?|ideal|correct|best|true|right|target)_"
    r"(answer|output|response|reply|result|label|value)s?|ground_?truths?|gt|golden|reference|outputs"
)
_LIKE_AN_ANSWER = re.compile(r"(.*_)?(answer|output|response|reply|solution|intent)s?")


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
        inputs = list(map(plain, names_in(self.input) or USUAL_NAMES["input"] + FALLBACK_NAMES["input"]))
        # A dotted name may reach into a column.
        inputs += [name.partition(".")[0] for name in inputs]
        return 0 if names.isdisjoint(inputs) else len(names & KNOWN_NAMES.union(chosen, inputs))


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
            fallbacks = (name for name in FALLBACK_NAMES.get(role, ()) if name in spelled and name not in taken)
            roles[role] = _usual_field(role, spelled, taken, where) or next(fallbacks, None)
    if roles["input"] is None:
        raise EvalError(
            f"{where} has no field known as the input. Its fields are {listing(spelled.values(), 30)}. "
            f'Call one of them "input", or name it with {option("input")}.{advice}'
        )
    free = {name: spelling for name, spelling in spelled.items() if name not in taken}
    for role in FALLBACK_NAMES:
        if isinstance(guess := roles[role], str) and getattr(choices, role) is None:
            _warn_of_rivals(role, guess, free, where)
    return roles


def _warn_of_rivals(role: str, guess: str, free: dict[str, str], where: object) -> None:
    if rivals := [spelling for name, spelling in free.items() if name != guess and _is_rival(role, guess, name)]:
        warn(
            f'{where}: "{free[guess]}" is read as the {_noun(role)}, but that could be {listing(rivals)}. '
            f"Choose with {option(role)}."
        )


def _is_rival(role: str, guess: str, name: str) -> bool:
    if role == "input":
        return guess != "input" and name in FALLBACK_NAMES["input"]
    if guess in _SURELY_EXPECTED:
        return False
    return bool(_LIKE_EXPECTED.fullmatch(name) or (guess == "category" and _LIKE_AN_ANSWER.fullmatch(name)))


def _noun(role: str) -> str:
    return "expected value" if role == "expected" else role


def described(roles: dict[str, Choice], found: Iterable[str]) -> str:
    """Which fields were read, as the file spells them. Empty where each is called after its role."""
    spelled = {plain(name): name for name in found}
    chosen = {role: [spelled[plain(name)] for name in names_in(roles[role])] for role in ("input", "expected", "id")}
    if not chosen["id"]:
        del chosen["id"]
    if all(names == [role] for role, names in chosen.items()):
        return ""
    return f"Fields read: {'; '.join(f'{role} = {listing(names)}' for role, names in chosen.items())}."


def _usual_field(role: str, spelled: dict[str, str], taken: set[str], where: object) -> Choice:
    free = [name for name in spelled if name not in taken]
    matches: list[Choice] = [name for name in free if name in USUAL_NAMES[role]]
    if role == "expected" and (sources := [name for name in SOURCE_NAMES if name in free]):
        matches.append(sources)
    if len(matches) > 1:
        rivals = [spelled[name] for match in matches for name in names_in(match)]
        together = "" if role == "id" else "; several names make a dict"
        raise EvalError(
            f"{where}: {listing(rivals)} could each be the {_noun(role)}. "
            f"Choose with {option(role)}{together}. The fields are {listing(spelled.values(), 30)}."
        )
    return matches[0] if matches else None
