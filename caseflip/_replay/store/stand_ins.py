"""The parts of a replayed error or reply that are no plain data. Using one that was not kept is a miss."""

import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from caseflip._base.jsonform import Json, JsonObject

# Takes the name of what was asked for, makes the case unmeasured, and gives the exception to raise.
Lost = Callable[[str], Exception]

_USES = ("getattribute", "repr", "bool", "eq", "hash", "len", "iter", "getitem", "call", "int", "float", "lt", "gt")


def not_kept(name: str, lost: Lost) -> object:
    """A value, since an error that caught the lookup itself could not be of the provider's exact class."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise lost(name)

    return type("NotKept", (), {f"__{use}__": refuse for use in _USES})()


def only_text(kind: str, text: str, shown: str, lost: Lost) -> object:
    """For an object that a tool returned. A model is shown only its text."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise lost(kind)

    def attribute(_: object, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else lost(f"{kind}.{name}")

    uses = {f"__{use}__": refuse for use in ("bool", "len", "iter", "getitem", "call", "int", "float", "lt", "gt")}
    return type(kind, (), uses | {"__getattr__": attribute, "__str__": lambda _: text, "__repr__": lambda _: shown})()


class Response:
    """What handlers read from an error's HTTP response."""

    def __init__(self, form: JsonObject, lost: Lost) -> None:
        vars(self).update({name: form[name] for name in ("status_code", "text", "reason_phrase") if name in form})
        self.headers = Headers("response.headers", lost)
        self._lost = lost

    def json(self) -> Json:
        return json.loads(self.text)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else self._lost(f"response.{name}")


class Headers(dict[str, str]):
    """None is stored. A dict, since LangChain copies the headers of every error, and that must be no miss."""

    def __init__(self, label: str, lost: Lost) -> None:
        self._label = label
        self._lost = lost

    def __reduce__(self) -> tuple[Any, ...]:
        # A graph may pickle the reply that holds these.
        return dict, ()

    def _kept(self, name: object) -> str:
        # LangChain looks for headers of its own in every error, for its traces alone.
        by_langchain = sys._getframe(2).f_globals.get("__name__", "").startswith("langchain_core.")
        if not by_langchain:
            raise self._lost(f"{self._label}[{name!r}]")
        return str(name).lower()

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(self._kept(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._kept(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(self._kept(name), default)
